//! What a replica does while another leads, so that it can fail over as soon as it takes the lease.
//!
//! A health check counts only against a node that has answered before, so a standby probes the holders too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::model::health::{Health, Probe};
use super::probes;
use super::state::Balancer;
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::cluster::{Change, Holders, Readiness, View};
use crate::config::Settings;
use crate::inventory::{Pace, Session};
use crate::rack::RackResult;
use crate::shared::Shared;

/// How soon a standby probes a new holder.
const FOLLOW_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Standby {
    /// Its watches may have fallen behind, so no plan is ever made from it.
    view: Mutex<View>,
    over: CancellationToken,
}

impl Standby {
    pub fn observe(&self, change: Change) {
        let mut view = self.view.lock();
        if !self.over.is_cancelled() {
            view.apply(change);
        }
    }

    pub async fn run(self: Arc<Self>, shared: Arc<Shared>, balancer: Arc<Balancer>) {
        let both = async { tokio::join!(self.probe(&shared, &balancer), self.follow_rack(&shared)) };
        self.over.run_until_cancelled(both).await;
    }

    /// The leader keeps the answers to the probes, and the NICs. It lists everything else anew.
    pub fn take_over(&self, shared: &Shared) {
        self.over.cancel();
        *self.view.lock() = View::default();
        if let Ok(session) = shared.session() {
            session.inventory.lock().instances.require_new_list();
        }
    }

    async fn probe(&self, shared: &Arc<Shared>, balancer: &Arc<Balancer>) {
        loop {
            {
                let (view, mut memory) = (self.view.lock(), balancer.memory.lock());
                let probes = wanted_probes(&view, &memory.health, &shared.config.settings);
                memory.health.want(probes, Moment::now());
            }
            probes::start_wanted(shared, balancer);
            tokio::time::sleep(FOLLOW_PERIOD).await;
        }
    }

    async fn follow_rack(&self, shared: &Shared) {
        loop {
            tokio::time::sleep(FOLLOW_PERIOD).await;
            let has_addresses = self.view.lock().services().any(|service| !service.published.is_empty());
            if let Some(session) = shared.session().ok().filter(|_| has_addresses) {
                if let Err(error) = self.read(&session).await {
                    tracing::debug!(%error, "Cannot read from Oxide as a standby");
                }
                tokio::time::sleep(shared.config.settings.resync_period).await;
            }
        }
    }

    async fn read(&self, session: &Session) -> RackResult<()> {
        session.list_instances(Moment::now(), Pace::Now).await?;
        session.load_outdated_nics(&self.view).await?;
        for kind in AddressKind::ALL {
            let is_in_use =
                self.view.lock().services().flat_map(|service| &service.published).any(|own| own.kind == kind);
            // The leader is changing them, so the result is dropped. The client learns how long a page is,
            // which saves the new leader's first list a second request.
            if is_in_use {
                session.api(kind).list().await?;
            }
        }
        Ok(())
    }
}

/// Each holder, and enough other nodes to judge its failure.
fn wanted_probes(view: &View, health: &Health, settings: &Settings) -> BTreeSet<Probe> {
    let holders = Holders::new(view);
    let mut probes = BTreeSet::new();
    for service in view.services().filter(|service| service.is_ours(settings)) {
        let nodes = holders.of(service).into_iter().filter_map(|(_, node)| node);
        probes.extend(nodes.filter_map(|node| Probe::of(settings, node, None, service.record.health_check_node_port)));
    }
    let ready = view.nodes().filter(|node| node.record.ready == Readiness::True);
    probes.extend(health.witnesses(&probes, ready.filter_map(|node| Probe::of(settings, node, None, 0))));
    probes
}
