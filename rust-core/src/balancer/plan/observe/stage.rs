//! Gathers the facts.

use std::collections::HashMap;

use super::facts::Facts;
use super::input::Input;
use super::nodes::Nodes;
use super::services::{self, Phase};
use super::{backends, blindness, cut_offs};
use crate::balancer::model::{CutOffs, NodeProblem};
use crate::balancer::plan::wants::Wants;
use crate::base::clock::Moment;
use crate::base::net::AddressKind;

pub fn observe<'a>(input: &'a Input<'a>, wants: &'a Wants) -> Facts<'a> {
    let Input { config, view, inventory, memory, firewall, is_dry_run, now, .. } = *input;
    let first_lists = [inventory.instances.first_listed, inventory.addresses[AddressKind::FloatingIp].first_listed];
    let started = first_lists.into_iter().chain([view.synced_at]).flatten().fold(inventory.opened, Moment::max);
    let ((services, companions), troubles) = (services::classify(input), memory.health.troubles(&config.settings, now));
    let silent = troubles.iter().filter(|(_, problem)| **problem == NodeProblem::NodeNotAnswering);
    let mut facts = Facts {
        input,
        wants,
        settings: &config.settings,
        clusters: &inventory.standing.clusters,
        instances: &inventory.instances,
        history: &memory.history,
        checks: &memory.health,
        firewall,
        is_dry_run,
        project: &inventory.project,
        pod_ranges: &config.cluster_cidrs,
        follows_endpoints: view.follows_endpoints,
        data_plane_hazard: view.data_plane_hazard.as_deref(),
        direct_return: view.direct_return.as_ref(),
        started,
        node_last_left: view.node_left_at.unwrap_or(started).max(started),
        services,
        companions,
        silent: silent.map(|(probe, _)| probe.instance).collect(),
        troubles,
        // Each of these follows from those before it.
        blindness: None,
        by_ip: HashMap::new(),
        by_name: HashMap::new(),
        claimed_pools: HashMap::new(),
        nodes: Nodes::default(),
        backends: Vec::new(),
        cut_offs: CutOffs::default(),
    };
    facts.keep_lists_fresh();
    facts.blindness = blindness::unread(&facts).or_else(|| blindness::hold(&facts));
    facts.by_ip = facts.addresses().map(|address| (address.ip, address)).collect();
    facts.by_name = facts.addresses().map(|address| ((address.kind, address.name.as_str()), address)).collect();
    let pools = view.services().flat_map(|service| &service.claim.pools);
    facts.claimed_pools = pools.filter_map(|(&ip, pool)| Some((pool.as_str(), facts.with_ip(ip)?))).collect();
    // A cluster with no load balancer is spared the work and the reads.
    if facts.settings.firewall
        || facts.services.iter().any(|service| service.phase != Phase::Unmanaged)
        || facts.addresses().any(|address| address.has_mark(|mark| facts.clusters.is_ours(&mark.cluster)))
    {
        facts.nodes = Nodes::new(view, inventory, wants, facts.is_reading_first_lists());
    }
    facts.services.iter_mut().for_each(|service| service.publications = facts.nodes.holders.publications(service));
    facts.backends = backends::probes(&facts);
    facts.cut_offs = cut_offs::advance(&facts);
    facts
}
