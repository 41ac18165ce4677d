//! The state that all calls and loops share.
//!
//! Locks are taken in this order: view, inventory, balancer memory. None is held across an await.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::holding::Holding;
use super::right_of_way::RightOfWay;
use crate::base::clock::Moment;
use crate::base::error::{Error, Result};
use crate::base::lease::{LAPSED, Lease};
use crate::base::net::AddressKind;
use crate::cluster::access::{self, Purpose};
use crate::cluster::data_plane::{self, Reading};
use crate::cluster::events::{Event, Reported};
use crate::cluster::outbox::Outbox;
use crate::cluster::{Change, Host, LeaderLease, NodeRecord, View};
use crate::config::Config;
use crate::inventory::{Pace, Session};
use crate::rack::{Fault, Rack, RackError, RackResult};
use crate::telemetry::metrics::Metrics;

pub struct Shared {
    pub config: Config,
    pub metrics: Arc<Metrics>,
    pub outbox: Outbox,
    pub(crate) view: Mutex<View>,
    pub lease: Arc<Lease>,
    pub(crate) right_of_way: RightOfWay,
    changed: Notify,
    /// One of the changes since the latest plan began is not routine.
    is_urgent: watch::Sender<bool>,
    node_warnings: Mutex<Reported>,
    closed: CancellationToken,
    /// Or why there is none.
    pub(crate) session: watch::Sender<Result<Arc<Session>>>,
    /// `None` while the address loop is off, or cannot act on what Oxide shows.
    pub holding: watch::Sender<Option<Holding>>,
    /// These tell of each change in the view, once that is unlocked.
    pub(crate) node_changes: watch::Sender<()>,
    /// It wakes its waiters in order, where a `watch` would pick at random and a history could not be repeated.
    pub(crate) service_changes: Notify,
    /// Access that was refused before the view was complete, for one log line to name it all.
    lacking: Mutex<Vec<Purpose>>,
    synced: watch::Sender<bool>,
    serving: AtomicBool,
}

impl Shared {
    pub fn new(config: Config) -> Arc<Self> {
        let lease = Arc::<Lease>::default();
        Arc::new(Self {
            config,
            metrics: Arc::default(),
            outbox: Outbox::new(lease.clone()),
            view: Mutex::default(),
            lease,
            right_of_way: RightOfWay::default(),
            changed: Notify::new(),
            is_urgent: watch::Sender::new(false),
            node_warnings: Mutex::default(),
            closed: CancellationToken::new(),
            session: watch::Sender::new(Err(Error::blocked("there are no Oxide credentials yet"))),
            holding: watch::Sender::new(None),
            node_changes: watch::Sender::new(()),
            service_changes: Notify::new(),
            lacking: Mutex::default(),
            synced: watch::Sender::new(false),
            serving: AtomicBool::new(false),
        })
    }

    /// Starts afresh with this rack. Nothing that was read with earlier credentials is kept.
    pub fn connect(&self, rack: Arc<dyn Rack>) {
        self.session.send_modify(|session| *session = Ok(Arc::new(Session::new(rack))));
        self.note_change();
    }

    pub(crate) fn session(&self) -> Result<Arc<Session>> {
        self.session.borrow().clone()
    }

    /// The rack, for a write that is about to be sent. Only the current leader gets it.
    pub(crate) fn writer<'s>(&self, session: &'s Session) -> RackResult<&'s dyn Rack> {
        self.lease.is_held().then_some(&*session.rack).ok_or_else(|| RackError::new(Fault::Unavailable, LAPSED))
    }

    pub fn observe(&self, change: Change) {
        let mut view = self.view.lock();
        let is_routine = match &change {
            // A status is mostly the echo of our own write.
            Change::Service(record) => view
                .service(&record.uid)
                .is_none_or(|known| known.listed.is_empty() || known.record.status != record.status),
            // So is this condition, which a burst of Services sets on one node after another.
            Change::Node(record) => view.node(&record.name).is_some_and(|known| {
                let holds_addresses = known.record.holds_addresses;
                holds_addresses != record.holds_addresses
                    && known.is_repeated_by(&NodeRecord { holds_addresses, ..*record.clone() })
            }),
            // Only a `Local` Service's address follows its pods.
            Change::Slice(slice) | Change::SliceGone(slice) => !view.is_of_local_service(slice),
            other => matches!(other, Change::ServiceGone(_)),
        };
        let is_of_node = matches!(change, Change::Node(_) | Change::NodeGone(_));
        let is_of_service = matches!(change, Change::Service(_) | Change::ServiceGone(_));
        let is_news = view.apply(change);
        drop(view);
        if is_news && is_of_service {
            self.service_changes.notify_waiters();
        }
        if is_news && is_of_node {
            self.node_changes.send_replace(());
        }
        match (is_news, is_routine) {
            (true, true) => self.note_routine_change(),
            (true, false) => self.note_change(),
            (false, _) => {}
        }
    }

    /// It comes before any Node is observed.
    pub fn runs_on(&self, host: Host) {
        self.view.lock().host = host;
    }

    pub fn observe_leader_lease(&self, lease: &LeaderLease) {
        self.view.lock().lineage.observe(lease);
    }

    /// What the next write of the leader's Lease must carry.
    pub fn lease_note(&self) -> String {
        let mut view = self.view.lock();
        // The address loop may be switched off.
        if let Some(session) = self.session().ok().filter(|_| view.synced_at.is_some() && !view.lineage.is_proven) {
            session.inventory.lock().review(&mut view, &self.config.settings);
        }
        view.lineage.note(&view.cluster_id)
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.view.lock().lineage.is_proven
    }

    /// Fails while this may be a copy of a cluster that is alive. For writers other than the address loop.
    pub(crate) async fn require_standing(&self, session: &Session) -> Result<()> {
        if self.is_proven() {
            return Ok(());
        }
        let now = Moment::now();
        let [floating_ips, subnets] = AddressKind::ALL.map(|kind| session.list_addresses(kind, now));
        // The review says so if a list that it needs has failed.
        let _ = tokio::join!(session.list_instances(now, Pace::Now), floating_ips, subnets);
        let (mut view, mut inventory) = (self.view.lock(), session.inventory.lock());
        inventory.review(&mut view, &self.config.settings);
        inventory.standing.hold.as_ref().map_or(Ok(()), |hold| Err(Error::blocked(&hold.message)))
    }

    /// What was refused is left for `check` to mention, since most clusters run none of these proxies.
    pub fn observe_data_plane(&self, readings: &[Reading]) {
        let (hazard, refused) = (data_plane::hazard(readings), data_plane::refused(readings));
        let mut view = self.view.lock();
        view.data_plane_refusals = Some(refused);
        view.is_proxy_known = data_plane::shows_proxy(readings);
        let direct_return = data_plane::direct_return(readings);
        if view.data_plane_hazard != hazard || view.direct_return != direct_return {
            (view.data_plane_hazard, view.direct_return) = (hazard, direct_return);
            self.note_change();
        }
    }

    /// The view is complete. Said again when the shim gains access to more.
    pub fn set_synced(&self, cluster_uid: String, follows_endpoints: bool) {
        let configured = &self.config.settings.cluster_id;
        let cluster_id = if configured.is_empty() { cluster_uid } else { configured.clone() };
        let lacking = [(cluster_id.is_empty(), Purpose::ClusterId), (!follows_endpoints, Purpose::Endpoints)];
        let mut lacking: Vec<_> = lacking.into_iter().filter_map(|(lacks, purpose)| lacks.then_some(purpose)).collect();
        lacking.append(&mut self.lacking.lock());
        {
            let mut view = self.view.lock();
            view.cluster_id = cluster_id;
            view.follows_endpoints = follows_endpoints;
            view.synced_at.get_or_insert_with(Moment::now);
        }
        if !self.synced.send_replace(true) && !lacking.is_empty() {
            access::log_lack(&lacking);
        }
        self.note_change();
    }

    pub(crate) fn note_lack(&self, purpose: Purpose) {
        match *self.synced.borrow() {
            true => access::log_lack(&[purpose]),
            false => self.lacking.lock().push(purpose),
        }
    }

    /// Until the view is complete, nothing is planned and no Node is called gone.
    pub(crate) async fn synced(&self) {
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    /// Only a replica that has been elected is sent the cluster.
    pub(crate) fn leads(&self) -> bool {
        *self.synced.borrow() && self.lease.is_held()
    }

    /// The service controller has started, which `--controllers` can prevent.
    pub(crate) fn note_serving(&self) {
        self.serving.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.leads() && self.serving.load(Ordering::Relaxed)
    }

    /// Wakes the address loop, and cuts its rest short.
    pub(crate) fn note_change(&self) {
        self.is_urgent.send_replace(true);
        self.note_routine_change();
    }

    /// Wakes the address loop once it has rested. For what comes by the thousand, and no traffic waits for.
    pub(crate) fn note_routine_change(&self) {
        self.changed.notify_one();
    }

    pub(crate) fn forget_urgency(&self) {
        self.is_urgent.send_replace(false);
    }

    pub(crate) async fn changed_urgently(&self) {
        let _ = self.is_urgent.subscribe().wait_for(|is_urgent| *is_urgent).await;
    }

    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Ends every loop and step, wherever it is.
    pub fn close(&self) {
        self.closed.cancel();
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub(crate) fn record(&self, event: Event) {
        let object = &event.object;
        let name = if object.namespace.is_empty() {
            object.name.clone()
        } else {
            format!("{}/{}", object.namespace, object.name)
        };
        tracing::info!(kind = object.kind, object = name, severity = ?event.severity, reason = %event.reason, "{}", event.message);
        self.outbox.record(event);
    }

    /// For problems that the framework's retries bring up again and again.
    pub(crate) fn warn_once(&self, event: Event) {
        if self.node_warnings.lock().is_news(&event) {
            self.record(event);
        }
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closed = self.closed.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = closed.cancelled() => {}
                () = task => {}
            }
        });
    }

    /// Runs a loop, and runs it again if it panics.
    pub(crate) fn keep_running<F>(self: &Arc<Self>, run: impl Fn(Arc<Self>) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        let shared = self.clone();
        self.spawn(async move {
            while AssertUnwindSafe(run(shared.clone())).catch_unwind().await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn the_echo_of_a_nodes_condition_does_not_cut_a_rest_short() {
        let shared = Shared::new(Config::default());
        let is_urgent = |node: Value| {
            shared.forget_urgency();
            shared.observe(from_value(json!({ "node": node })).unwrap());
            shared.changed_urgently().now_or_never().is_some()
        };
        assert!(is_urgent(json!({"name": "w1"})));
        assert!(!is_urgent(json!({"name": "w1", "holdsAddresses": true})));
        assert_eq!(shared.view.lock().node("w1").unwrap().record.holds_addresses, Some(true));
        assert!(is_urgent(json!({"name": "w1", "holdsAddresses": false, "unschedulable": true})));
    }
}
