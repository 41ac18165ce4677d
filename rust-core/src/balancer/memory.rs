//! What the loop remembers between plans. Losing it costs time, never an address.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use uuid::Uuid;

use super::plan::Orphan;
use super::step::{Departure, Order, Step, Task};
use crate::base::clock::Moment;
use crate::cluster::{CLAIM, Service, ServiceRecord, Status, View};
use crate::rack::RackError;

/// Longer than the longest rest, so that failures in a row are counted as such.
const SETBACKS_LAST: Duration = Duration::from_secs(2 * 3600);

#[derive(Default)]
pub struct Memory {
    /// By Service UID.
    pub(super) notes: HashMap<String, Notes>,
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
pub struct Notes {
    /// The Oxide step in flight.
    pub running: Option<Order>,
    pub sent: Option<Sent>,
    /// A write failed then. It may have happened, so nothing follows before a newer list.
    pub doubt: Option<Moment>,
    /// A create got no answer then, and may still produce an address.
    pub unanswered_create: Option<Moment>,
    pub setbacks: HashMap<Task, Setback>,
    /// By address: moves that have detached and not yet attached, and when they began.
    pub departures: HashMap<Uuid, (Departure, Moment)>,
    /// Where we have attached since the last status write.
    pub placed: Option<Uuid>,
}

/// A status write. Its precondition is the resource version, so it is over once the view has another.
pub struct Sent {
    pub resource_version: String,
    /// Every status sent against that version: one whose reply was lost may be the one that stands.
    pub statuses: Vec<Status>,
    /// How often it failed, and when last. `None` while in flight or awaiting the informer.
    pub failed: Option<Moment>,
    pub failures: u32,
}

pub struct Setback {
    pub error: RackError,
    pub failures: u32,
    pub at: Moment,
}

impl Notes {
    /// Returns whether this failure differs from the last one.
    pub fn set_back(&mut self, task: Task, error: RackError) -> bool {
        let earlier = self.setbacks.remove(&task);
        let is_new = earlier.as_ref().is_none_or(|earlier| !error.repeats(&earlier.error));
        let failures = earlier.as_ref().map_or(0, |earlier| earlier.failures) + 1;
        let error = error.or_earlier(earlier.map(|earlier| earlier.error));
        self.setbacks.insert(task, Setback { error, failures, at: Moment::now() });
        is_new
    }
}

impl Memory {
    pub fn release(&mut self, service: ServiceRecord, since: Moment) {
        self.released.remove(&service.uid);
        self.releasing.insert(service.uid.clone(), (since, Service::new(service, None)));
    }

    pub(super) fn notes_mut(&mut self, uid: &str) -> &mut Notes {
        self.notes.entry(uid.to_owned()).or_default()
    }

    pub(super) fn is_moving(&self) -> bool {
        let mut running = self.notes.values().filter_map(|notes| notes.running.as_ref());
        running.any(|order| matches!(order.step, Step::Move { departure: Some(_), .. }))
    }

    pub(super) fn is_idle(&self) -> bool {
        let is_publishing = |notes: &Notes| notes.sent.as_ref().is_some_and(|sent| sent.failed.is_none());
        self.notes.values().all(|notes| notes.running.is_none() && notes.departures.is_empty() && !is_publishing(notes))
    }

    pub(super) fn begin(&mut self, order: &Order) {
        let notes = self.notes_mut(&order.service.uid);
        let Step::Publish { resource_version, status } = &order.step else {
            notes.running = Some(order.clone());
            return;
        };
        let earlier = notes.sent.take().filter(|sent| sent.resource_version == *resource_version);
        let (mut statuses, failures) = earlier.map(|sent| (sent.statuses, sent.failures)).unwrap_or_default();
        statuses
            .retain(|earlier| earlier.ingress != status.ingress || earlier.condition(CLAIM) != status.condition(CLAIM));
        statuses.push(status.clone());
        notes.sent = Some(Sent { resource_version: resource_version.clone(), statuses, failed: None, failures });
    }

    /// Starts an orphan's grace, and drops what no longer matters.
    pub(super) fn tidy(&mut self, view: &View, orphans: &[Orphan], now: Moment) {
        self.orphans =
            orphans.iter().map(|o| (o.address, self.orphans.get(&o.address).copied().unwrap_or(now))).collect();
        self.released.retain(|uid| view.service(uid).is_some());
        self.notes.retain(|uid, notes| {
            notes.setbacks.retain(|_, setback| setback.at.plus(SETBACKS_LAST) > now);
            let version = view.service(uid).map(|service| &service.record.resource_version);
            notes.sent.take_if(|sent| Some(&sent.resource_version) != version);
            version.is_some()
                || notes.running.is_some()
                || self.releasing.contains_key(uid)
                || orphans.iter().any(|orphan| orphan.uid == *uid)
        });
    }
}
