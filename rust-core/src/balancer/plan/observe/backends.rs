//! The nodes that the holders pass traffic on to.

use std::collections::BTreeSet;

use itertools::Itertools;
use uuid::Uuid;

use super::facts::Facts;
use super::services::{Phase, Service};
use crate::balancer::model::{Probe, Results};

/// Bounds the cost at rest. Those left out have the smallest shares of their Services' traffic.
const MOST_PROBED: usize = 32;

/// The health checks of the nodes with pods of a `Cluster` Service, which are made so that the pods can be marked.
pub fn probes(facts: &Facts) -> Vec<Probe> {
    let is_on = facts.settings.health_check.enabled && facts.settings.mark_pods_not_ready;
    let is_spread = |service: &&Service| is_on && service.phase == Phase::Active && !service.record.is_local();
    let nodes_of = |service: &Service| BTreeSet::from_iter(facts.input.view.nodes_of_pods(&service.key));
    // Marking helps only if the traffic has another node to go to.
    let by_service = facts.services.iter().filter(is_spread).map(nodes_of).filter(|nodes| nodes.len() > 1);
    let names = by_service.sorted_by_key(BTreeSet::len).flatten().unique();
    let nodes = names.filter_map(|name| facts.nodes.named(name)).filter(|node| node.is_reporting());
    nodes.filter_map(|node| Probe::of(facts.settings, node.known, node.nic, 0)).take(MOST_PROBED).collect()
}

impl Facts<'_> {
    /// None while most of them miss their probes or just did, which is more likely a fault on the way there.
    pub fn silent_backends(&self) -> impl Iterator<Item = Uuid> {
        let is_just_back = |it: Results| it.just_back_until(self.settings).is_some_and(|at| self.wait_until(at));
        let is_missed = |probe: &&Probe| self.results(**probe).is_none_or(|it| !it.is_alive() || is_just_back(it));
        let is_contained = self.backends.iter().filter(is_missed).count() * 2 <= self.backends.len();
        self.backends.iter().map(|probe| probe.instance).filter(move |&id| is_contained && self.silent.contains(&id))
    }
}
