//! What the loop remembers between plans. Losing it costs time, never an address.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::cut_offs::CutOffs;
use super::health::Health;
use super::history::History;
use super::output::{Plan, Verdict};
use super::step::{PlannedStep, Step};
use crate::base::clock::Moment;
use crate::cluster::{CLAIM, Service, ServiceRecord, Status, View};

/// Longer than the longest rest after a status was overwritten.
const WRITES_LAST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Memory {
    pub history: History,
    /// By Service UID.
    pub statuses: HashMap<String, PendingStatus>,
    /// Services that the framework has asked us to clean up, since when, and as it handed them over.
    pub releasing: BTreeMap<String, (Moment, Service)>,
    /// Cleaned up. The view may lag, so these get nothing until they are ensured again.
    pub released: HashSet<String>,
    /// The process is about to exit, so nothing more is taken apart.
    pub draining: bool,
    pub health: Health,
    pub cut_offs: CutOffs,
    /// By Service UID: the status that we wrote last.
    pub written: HashMap<String, WrittenStatus>,
}

pub struct WrittenStatus {
    pub status: Status,
    pub at: Moment,
    /// How often in a row we had written this very status before.
    pub repeats: u32,
}

/// A status write. Its precondition is the resource version, so it is over once the view has another.
pub struct PendingStatus {
    pub resource_version: String,
    /// Every status sent against that version: one whose reply was lost may be the one that stands.
    pub statuses: Vec<Status>,
    /// When it last failed. `None` while in flight or awaiting the informer.
    pub failed: Option<Moment>,
    pub failures: u32,
    /// When the first was sent.
    pub began: Moment,
}

impl Memory {
    pub fn release(&mut self, service: ServiceRecord, since: Moment) {
        self.released.remove(&service.uid);
        self.releasing.insert(service.uid.clone(), (since, Service::new(service, None)));
    }

    pub fn is_moving(&self) -> bool {
        self.history.steps().any(|planned| matches!(planned.step, Step::Move { departure: Some(_), .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.history.running.is_empty()
            && self.history.journeys.values().all(|journey| journey.departure.is_none())
            && self.statuses.values().all(|pending| pending.failed.is_some())
    }

    pub fn note_written(&mut self, uid: &str, status: &Status) {
        let repeats = self.written.get(uid).filter(|last| last.status == *status).map_or(0, |last| last.repeats + 1);
        self.written.insert(uid.to_owned(), WrittenStatus { status: status.clone(), at: Moment::now(), repeats });
    }

    /// Returns how often in a row that write has failed, unless it no longer matters.
    pub fn fail_status(&mut self, uid: &str, resource_version: &str) -> Option<u32> {
        let pending = self.statuses.get_mut(uid).filter(|pending| pending.resource_version == resource_version)?;
        pending.failed = Some(Moment::now());
        pending.failures += 1;
        Some(pending.failures)
    }

    /// Takes a plan's steps as begun, after dropping those that may not begin.
    pub fn reserve(&mut self, plan: &mut Plan, view: &View, now: Moment) {
        for (uid, _) in plan.reports.verdicts.iter().filter(|(_, (_, verdict))| *verdict == Verdict::Released) {
            // This plan still counted its ports and addresses as taken.
            if self.releasing.remove(uid).is_some() {
                plan.wake_at = now;
            }
            self.released.insert(uid.clone());
        }
        // Nobody ensures a Service that the framework does not hand to us, so being served again has to say it.
        self.released
            .retain(|uid| plan.reports.verdicts.get(uid).is_none_or(|(_, verdict)| *verdict == Verdict::Released));
        self.health.want(std::mem::take(&mut plan.probes), now);
        self.health.excused = std::mem::take(&mut plan.excused);
        self.cut_offs = std::mem::take(&mut plan.cut_offs);
        plan.settled.iter().for_each(|address| drop(self.history.journeys.remove(address)));
        let first_seen = |address| (address, self.history.orphans.get(&address).copied().unwrap_or(now));
        self.history.orphans = plan.reports.addresses.orphans().map(|orphan| first_seen(orphan.address)).collect();
        self.history.troubled = std::mem::take(&mut plan.reports.troubled);
        self.forget_what_is_over(view, now);
        if self.draining {
            plan.steps.retain(|planned| self.history.is_finished_by(planned));
        }
        plan.steps.iter().for_each(|planned| self.begin(planned, now));
    }

    fn begin(&mut self, planned: &PlannedStep, now: Moment) {
        let Step::Publish { resource_version, status, .. } = &planned.step else {
            return self.history.begin(planned, now);
        };
        let earlier = self.statuses.remove(&planned.service.uid);
        let began = earlier.as_ref().map_or(now, |earlier| earlier.began);
        let (mut statuses, failures) = earlier.map(|earlier| (earlier.statuses, earlier.failures)).unwrap_or_default();
        statuses.retain(|sent| sent.ingress != status.ingress || sent.condition(CLAIM) != status.condition(CLAIM));
        statuses.push(status.clone());
        let pending =
            PendingStatus { resource_version: resource_version.clone(), statuses, failed: None, failures, began };
        self.statuses.insert(planned.service.uid.clone(), pending);
    }

    fn forget_what_is_over(&mut self, view: &View, now: Moment) {
        self.released.retain(|uid| view.service(uid).is_some());
        self.written.retain(|uid, last| last.at.plus(WRITES_LAST) > now && view.service(uid).is_some());
        self.statuses.retain(|uid, pending| {
            view.service(uid).is_some_and(|service| service.record.resource_version == pending.resource_version)
        });
        self.history.forget_old(now);
    }
}
