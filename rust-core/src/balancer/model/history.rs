//! What has lately been done for one Service, and how it went.

use std::collections::HashMap;

use uuid::Uuid;

use super::step::{Departure, Operation, PlannedStep, Step, Subject};
use crate::base::clock::Moment;
use crate::rack::RackError;

#[derive(Default)]
pub struct History {
    /// The Oxide steps in flight, and when each began.
    pub running: Vec<(PlannedStep, Moment)>,
    /// A write failed then. It may have happened, so its subject gets no step before a newer list.
    pub reread_after: HashMap<Subject, Moment>,
    /// A create got no answer then, and may still produce an address.
    pub unanswered_create: Option<Moment>,
    pub failures: HashMap<Operation, Failure>,
    /// By address: moves that have detached and not yet attached, and when they began.
    pub departures: HashMap<Uuid, (Departure, Moment)>,
    /// By address: where we have attached it since the Service was last served.
    pub placed: HashMap<Uuid, Uuid>,
}

pub struct Failure {
    pub error: RackError,
    /// How many in a row.
    pub count: u32,
    pub at: Moment,
}

impl History {
    pub fn steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.running.iter().map(|(planned, _)| planned)
    }

    pub fn has_placed_on(&self, instance: Uuid) -> bool {
        self.placed.values().any(|&placed| placed == instance)
    }

    pub fn note_departure(&mut self, address: Uuid, departure: &Departure, began: Moment) {
        self.departures.entry(address).or_insert((departure.clone(), began)).0 = departure.clone();
    }

    /// Returns whether this failure differs from the last one.
    pub fn fail(&mut self, subject: Subject, operation: Operation, error: RackError) -> bool {
        let now = Moment::now();
        self.reread_after.insert(subject, now);
        if matches!(operation, Operation::Allocate(..)) && error.fault.is_ambiguous() {
            self.unanswered_create = Some(now);
        }
        let earlier = self.failures.remove(&operation);
        let is_new = earlier.as_ref().is_none_or(|earlier| !error.repeats(&earlier.error));
        let count = earlier.as_ref().map_or(0, |earlier| earlier.count) + 1;
        let error = error.or_earlier(earlier.map(|earlier| earlier.error));
        self.failures.insert(operation, Failure { error, count, at: now });
        is_new
    }

    pub fn end(&mut self, step: &Step) {
        self.running.retain(|(planned, _)| planned.step.subject() != step.subject());
    }

    /// Whether a step completes what an earlier one began, and begins nothing itself.
    pub fn is_finished_by(&self, step: &Step) -> bool {
        match step {
            Step::Move { address, to, .. } => address.instance.is_none() || self.has_placed_on(*to),
            other => matches!(other, Step::Publish { .. } | Step::Start { .. }),
        }
    }
}
