//! The reads, health checks and wake-ups that a plan asks for. Every stage adds to them, and none looks at them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use crate::balancer::model::{Failure, Probe, Read, Retry};
use crate::base::clock::Moment;

pub struct Wants {
    pub now: Moment,
    resync_period: Duration,
    reads: RefCell<BTreeSet<Read>>,
    probes: RefCell<BTreeSet<Probe>>,
    watches_all: Cell<bool>,
    wake_at: Cell<Moment>,
}

impl Wants {
    pub fn new(now: Moment, resync_period: Duration) -> Self {
        let (reads, probes, watches_all) = Default::default();
        Self { now, resync_period, reads, probes, watches_all, wake_at: Cell::new(now.plus(resync_period)) }
    }

    /// The reads and the health checks, whether to watch all instances, and when to plan again.
    pub fn take(&self) -> (BTreeSet<Read>, BTreeSet<Probe>, bool, Moment) {
        (self.reads.take(), self.probes.take(), self.watches_all.get(), self.wake_at.get())
    }

    /// There will be a plan when any instance changes, and not only a holder.
    pub fn watch_all_instances(&self) {
        self.watches_all.set(true);
    }

    pub fn read(&self, read: Read) {
        self.reads.borrow_mut().insert(read);
    }

    pub fn probe(&self, probes: impl IntoIterator<Item = Probe>) {
        probes.into_iter().for_each(|probe| _ = self.probes.borrow_mut().insert(probe));
    }

    /// Whether `moment` is still to come. If so, there will be a plan then.
    pub fn wait_until(&self, moment: Moment) -> bool {
        if moment > self.now {
            self.wake_at.set(self.wake_at.get().min(moment));
        }
        moment > self.now
    }

    /// Whether work that failed is still resting. If so, there will be a plan when it is due.
    pub fn wait_for_retry(&self, failure: Option<&Failure>, retry: Retry) -> bool {
        failure.is_some_and(|failure| self.wait_until(failure.at.plus(self.rest(retry, failure.count))))
    }

    pub fn rest(&self, retry: Retry, failures: u32) -> Duration {
        retry.rest(failures, self.resync_period)
    }

    /// Asks for a read unless the last one is younger than `age`.
    pub fn keep_fresh(&self, last: Option<Moment>, age: Duration, read: Read) {
        if !last.is_some_and(|last| self.wait_until(last.plus(age))) {
            self.read(read);
        }
    }

    /// The same, for a read that is kept with its time. Gives what it found.
    pub fn latest<'k, T>(&self, known: Option<&'k (Moment, T)>, age: Duration, read: Read) -> Option<&'k T> {
        self.keep_fresh(known.map(|(at, _)| *at), age, read);
        known.map(|(_, found)| found)
    }
}
