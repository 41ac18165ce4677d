//! Where an address is, and whether something is being done to it.

use std::time::Duration;

use uuid::Uuid;

use super::facts::Facts;
use crate::balancer::model::{Read, Step, Subject};
use crate::balancer::plan::findings::Unresolved;
use crate::inventory::Address;
use crate::inventory::Attachment::{Finished, Unfinished, Unread, Unreadable};

/// How long a frontend's other addresses, and its statuses, wait for a step.
const STEP_PATIENCE: Duration = Duration::from_secs(5);
/// A read and a detach take no longer, even on a slow rack.
const DETACH_TAKES: Duration = Duration::from_millis(1200);
const UNFINISHED_PERIOD: Duration = Duration::from_secs(2);

/// How far an address is on the instance that it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// Oxide has said that the attach is finished.
    Attached,
    /// Oxide has not said, so the status's word stands.
    Recorded,
    /// An attach or a detach is under way.
    Unsettled,
    Detached,
}

/// Whether a step on something, or the read after one that failed, is under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Busy,
    /// For so long that nothing else waits for it.
    Overdue,
}

impl Facts<'_> {
    pub fn whereabouts(&self, address: &Address) -> Whereabouts {
        let (subject, (attachment, learnt)) = (Subject::Address(address.id), address.attachment);
        let (step, activity) = (self.history.running.get(&subject), || self.activity(subject));
        match (step.filter(|(planned, _)| planned.step.instances().next().is_some()), attachment) {
            _ if address.instance.is_none() => Whereabouts::Detached,
            // A detach that leaves no trace must not take Served back and forth with each try.
            (Some((_, began)), Finished) if learnt > *began && activity() == Activity::Overdue => Whereabouts::Recorded,
            (None, Finished) if step.is_none() && activity() != Activity::Idle => Whereabouts::Recorded,
            (None, Finished) => Whereabouts::Attached,
            (None, Unread | Unreadable) if self.history.departure(address.id).is_none() => Whereabouts::Recorded,
            _ => Whereabouts::Unsettled,
        }
    }

    /// Asks for the read that a failed write calls for, and for a plan when the wait becomes overdue.
    pub fn activity(&self, subject: Subject) -> Activity {
        let since = match (self.history.running.get(&subject), self.history.reread_after.get(&subject)) {
            (Some((_, began)), _) => *began,
            (None, Some(&(failed, kind))) => match self.require_addresses_after(kind, failed) {
                Ok(()) => return Activity::Idle,
                Err(Unresolved::Waiting) => failed,
                Err(Unresolved::Problem(_)) => return Activity::Overdue,
            },
            (None, None) => return Activity::Idle,
        };
        if self.wait_until(since.plus(STEP_PATIENCE)) { Activity::Busy } else { Activity::Overdue }
    }

    /// Whether its status may still wait for its moves. All of them, and their retries, share one clock.
    pub fn wait_for_journey(&self, address: &Address) -> bool {
        self.history.journeys.get(&address.id).is_none_or(|journey| self.wait_until(journey.began.plus(STEP_PATIENCE)))
    }

    /// Whether a move in flight should have got it off its old holder by now. If not yet, there will be a plan then.
    pub fn is_detach_late(&self, address: &Address) -> bool {
        let began = self.history.running.get(&Subject::Address(address.id)).map(|&(_, began)| began);
        address.instance.is_some_and(|id| self.destination(address) != Some(id))
            && began.is_some_and(|at| !self.wait_until(at.plus(DETACH_TAKES)))
    }

    /// Whether an address is attached, or was when its move began.
    pub fn has_holder(&self, address: &Address) -> bool {
        let step = self.history.step(Subject::Address(address.id)).filter(|step| step.destination().is_some());
        step.and_then(Step::address).unwrap_or(address).instance.is_some()
    }

    /// The instance that a step in flight is taking an address to.
    pub fn destination(&self, address: &Address) -> Option<Uuid> {
        self.history.step(Subject::Address(address.id))?.destination()
    }

    /// The instance that an address is on its way to, or else attached to.
    pub fn position(&self, address: &Address) -> Option<Uuid> {
        self.destination(address).or(address.instance)
    }

    /// Asks whether an attach has finished, unless a step is finding that out. Returns whether a first answer is still to come.
    pub fn watch_attachment(&self, address: &Address) -> bool {
        let is_running = self.history.step(Subject::Address(address.id)).is_some();
        let Some(instance) = address.instance.filter(|_| !is_running) else { return false };
        let (kind, (attachment, learnt)) = (address.kind, address.attachment);
        let read = Read::Attachments(kind, instance);
        match attachment {
            Finished => {}
            Unread => self.read(read),
            Unreadable => self.keep_fresh(Some(learnt), self.settings.resync_period, read),
            Unfinished => {
                self.keep_fresh(Some(learnt), UNFINISHED_PERIOD, read);
                // A rollback shows only in the address itself.
                self.keep_fresh(self.address_list(kind).tried, UNFINISHED_PERIOD, Read::Addresses(kind));
            }
        }
        attachment == Unread
    }
}
