//! What a replica does while another leads, so that it can fail over as soon as it takes the lease.
//!
//! A health check counts only against a node that has answered before, so a standby probes the holders too.

use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::probes;
use super::state::Balancer;
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::cluster::{Change, View};
use crate::inventory::{Pace, Session};
use crate::rack::RackResult;
use crate::shared::Shared;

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
                let probes = memory.health.for_published_holders(&view, &shared.config.settings);
                memory.health.want(probes, Moment::now());
            }
            probes::start_wanted(shared, balancer);
            tokio::time::sleep(shared.config.settings.health_check.period).await;
        }
    }

    async fn follow_rack(&self, shared: &Shared) {
        loop {
            tokio::time::sleep(shared.config.settings.health_check.period).await;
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
        let nics = async {
            session.list_instances(Moment::now(), Pace::Now).await?;
            session.load_outdated_nics(&self.view).await
        };
        // Only the client keeps anything of these. It learns how long a page is, which saves the new leader's
        // first list a second request, and how long a read takes, which lets that list serve as a move's last look.
        let is_in_use = |kind: &AddressKind| {
            self.view.lock().services().flat_map(|service| &service.published).any(|own| own.kind == *kind)
        };
        let lists = try_join_all(AddressKind::ALL.into_iter().filter(is_in_use).map(|kind| session.api(kind).list()));
        let (nics, lists, project) = tokio::join!(nics, lists, session.rack.project());
        nics.and(lists).and(project).map(drop)
    }
}
