//! What the loop remembers between plans. Losing it costs time, never an address.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use uuid::Uuid;

use super::plan::Orphan;
use super::step::{Departure, Operation, PlannedStep, Step};
use crate::base::clock::Moment;
use crate::cluster::{CLAIM, Service, ServiceRecord, Status, View};
use crate::rack::RackError;

/// Longer than the longest rest, so that failures in a row are counted as such.
const SETBACKS_LAST: Duration = Duration::from_secs(2 * 3600);

#[derive(Default)]
pub struct Memory {
    /// By Service UID.
    pub(super) history: HashMap<String, History>,
    /// Services that the framework has asked us to clean up, since when, and as it handed them over.
    pub(super) releasing: BTreeMap<String, (Moment, Service)>,
    /// Cleaned up. The view may lag, so these get nothing until they are ensured again.
    pub(super) released: HashSet<String>,
    /// The process is about to exit, so nothing more is taken apart.
    pub(super) draining: bool,
    /// When each orphan was first seen.
    pub(super) orphans: HashMap<Uuid, Moment>,
}

#[derive(Default)]
pub struct History {
    /// The Oxide step in flight.
    pub running: Option<PlannedStep>,
    pub sent: Option<PendingStatus>,
    /// A write failed then. It may have happened, so nothing follows before a newer list.
    pub reread_after: Option<Moment>,
    /// A create got no answer then, and may still produce an address.
    pub unanswered_create: Option<Moment>,
    pub failures: HashMap<Operation, Failure>,
    /// By address: moves that have detached and not yet attached, and when they began.
    pub departures: HashMap<Uuid, (Departure, Moment)>,
    /// Where we have attached since the last status write.
    pub placed: Option<Uuid>,
}

/// A status write. Its precondition is the resource version, so it is over once the view has another.
pub struct PendingStatus {
    pub resource_version: String,
    /// Every status sent against that version: one whose reply was lost may be the one that stands.
    pub statuses: Vec<Status>,
    /// How often it failed, and when last. `None` while in flight or awaiting the informer.
    pub failed: Option<Moment>,
    pub failures: u32,
}

pub struct Failure {
    pub error: RackError,
    pub failures: u32,
    pub at: Moment,
}

impl History {
    /// Returns whether this failure differs from the last one.
    pub fn set_back(&mut self, operation: Operation, error: RackError) -> bool {
        let earlier = self.failures.remove(&operation);
        let is_new = earlier.as_ref().is_none_or(|earlier| !error.repeats(&earlier.error));
        let failures = earlier.as_ref().map_or(0, |earlier| earlier.failures) + 1;
        let error = error.or_earlier(earlier.map(|earlier| earlier.error));
        self.failures.insert(operation, Failure { error, failures, at: Moment::now() });
        is_new
    }
}

impl Memory {
    pub fn release(&mut self, service: ServiceRecord, since: Moment) {
        self.released.remove(&service.uid);
        self.releasing.insert(service.uid.clone(), (since, Service::new(service, None)));
    }

    pub(super) fn history_mut(&mut self, uid: &str) -> &mut History {
        self.history.entry(uid.to_owned()).or_default()
    }

    pub(super) fn is_moving(&self) -> bool {
        let mut running = self.history.values().filter_map(|history| history.running.as_ref());
        running.any(|planned| matches!(planned.step, Step::Move { departure: Some(_), .. }))
    }

    pub(super) fn is_idle(&self) -> bool {
        let is_publishing = |history: &History| history.sent.as_ref().is_some_and(|sent| sent.failed.is_none());
        self.history
            .values()
            .all(|history| history.running.is_none() && history.departures.is_empty() && !is_publishing(history))
    }

    pub(super) fn begin(&mut self, planned: &PlannedStep) {
        let history = self.history_mut(&planned.service.uid);
        let Step::Publish { resource_version, status } = &planned.step else {
            history.running = Some(planned.clone());
            return;
        };
        let earlier = history.sent.take().filter(|sent| sent.resource_version == *resource_version);
        let (mut statuses, failures) = earlier.map(|sent| (sent.statuses, sent.failures)).unwrap_or_default();
        statuses
            .retain(|earlier| earlier.ingress != status.ingress || earlier.condition(CLAIM) != status.condition(CLAIM));
        statuses.push(status.clone());
        history.sent =
            Some(PendingStatus { resource_version: resource_version.clone(), statuses, failed: None, failures });
    }

    /// Starts an orphan's grace, and drops what no longer matters.
    pub(super) fn tidy(&mut self, view: &View, orphans: &[Orphan], now: Moment) {
        self.orphans =
            orphans.iter().map(|o| (o.address, self.orphans.get(&o.address).copied().unwrap_or(now))).collect();
        self.released.retain(|uid| view.service(uid).is_some());
        self.history.retain(|uid, history| {
            history.failures.retain(|_, failure| failure.at.plus(SETBACKS_LAST) > now);
            let version = view.service(uid).map(|service| &service.record.resource_version);
            history.sent.take_if(|sent| Some(&sent.resource_version) != version);
            version.is_some()
                || history.running.is_some()
                || self.releasing.contains_key(uid)
                || orphans.iter().any(|orphan| orphan.uid == *uid)
        });
    }
}
