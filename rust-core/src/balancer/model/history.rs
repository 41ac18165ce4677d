//! What has lately been done to each address and instance, and how it went.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use uuid::Uuid;

use super::node_problem::NodeProblem;
use super::silence::Silences;
use super::step::{Departure, Operation, OwnerId, PlannedStep, Step, Subject};
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family};
use crate::cluster::events::Reason;
use crate::rack::{Fault, RackError};

/// Longer than the longest rest, so that failures in a row are counted as such.
const FAILURES_LAST: Duration = Duration::from_secs(2 * 3600);

/// An address moves this often, in this time, from nodes that are alive and fail their health checks.
const MAX_PROXY_MOVES: usize = 3;
const PROXY_MOVES_LAST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct History {
    /// The Oxide steps in flight, and when each began.
    pub running: BTreeMap<Subject, (PlannedStep, Moment)>,
    /// A write failed then. It may have happened, so its subject gets no step before a newer list of this kind.
    pub reread_after: HashMap<Subject, (Moment, AddressKind)>,
    pub failures: BTreeMap<Operation, Failure>,
    /// By address: moves whose outcome no status tells yet.
    pub journeys: HashMap<Uuid, Journey>,
    /// By the UID of the Service that they were for.
    pub doubts: HashMap<String, Doubt>,
    /// When each orphan was first seen.
    pub orphans: HashMap<Uuid, Moment>,
    /// By Service UID: the faults for its Healthy condition, and from when each is told.
    pub troubled: HashMap<String, Vec<(Reason, Moment)>>,
    pub silences: Silences,
    /// By address: when it has left a node for a failing service proxy.
    proxy_moves: HashMap<Uuid, Vec<Moment>>,
}

pub struct Failure {
    pub error: RackError,
    /// How many in a row.
    pub count: u32,
    pub at: Moment,
}

impl Failure {
    /// Whether Oxide has said that it has no such address to give.
    pub fn is_refusal(&self) -> bool {
        matches!(self.error.fault, Fault::NotFound | Fault::Invalid | Fault::NoCapacity)
    }
}

/// All the moves and tries of one address since its status was last up to date.
pub struct Journey {
    pub began: Moment,
    /// From a detach until the attach that follows it, with when that move began.
    pub departure: Option<(Departure, Moment)>,
    /// Where we have last attached it, or tried to, and for the Service with which UID.
    pub placed: Option<(Uuid, String)>,
}

/// What a Service's failed writes may have left in Oxide.
#[derive(Clone, Copy)]
pub struct Doubt {
    pub since: Moment,
    /// A create got no answer then, and may still produce an address.
    pub unanswered_create: Option<Moment>,
    pub has_subnets: bool,
}

impl History {
    pub fn steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.running.values().map(|(planned, _)| planned)
    }

    pub fn step(&self, subject: Subject) -> Option<&Step> {
        self.running.get(&subject).map(|(planned, _)| &planned.step)
    }

    /// An owner's allocations in flight, each with its frontend's index.
    pub fn allocations(&self, owner: OwnerId) -> impl Iterator<Item = (u8, &Step)> {
        let all = self
            .running
            .range(Subject::NewAddress(owner, 0, Family::V4)..=Subject::NewAddress(owner, u8::MAX, Family::V6));
        all.filter_map(|(_, (planned, _))| match planned.step {
            Step::Allocate { index, .. } => Some((index, &planned.step)),
            _ => None,
        })
    }

    pub fn departure(&self, address: Uuid) -> Option<&(Departure, Moment)> {
        self.journeys.get(&address)?.departure.as_ref()
    }

    pub fn has_placed(&self, address: Uuid, instance: Uuid) -> bool {
        self.journeys.get(&address).and_then(|journey| journey.placed.as_ref()).is_some_and(|(on, _)| *on == instance)
    }

    /// Until when a failing service proxy is no reason to move this address again.
    pub fn damped_until(&self, address: Uuid) -> Option<Moment> {
        Some(self.proxy_moves.get(&address)?.iter().nth_back(MAX_PROXY_MOVES - 1)?.plus(PROXY_MOVES_LAST))
    }

    /// Whether Oxide has said that it has no address of this family for the owner.
    pub fn was_refused(&self, owner: OwnerId, family: Family) -> bool {
        self.failures.iter().any(|(operation, failure)| {
            matches!(operation, Operation::Allocate(of, _, it) if (*of, it.family()) == (owner, family))
                && failure.is_refusal()
        })
    }

    /// Each node's refusal of this address.
    pub fn refusals(&self, address: Uuid) -> impl Iterator<Item = &Failure> {
        let attach = |instance| Operation::Attach { address, instance };
        self.failures.range(attach(Uuid::nil())..=attach(Uuid::max())).map(|(_, failure)| failure)
    }

    pub fn begin(&mut self, planned: &PlannedStep, now: Moment) {
        if let Step::Move { address, .. } = &planned.step {
            self.journey(address.id, now);
        }
        self.running.insert(planned.step.subject(), (planned.clone(), now));
    }

    pub fn journey(&mut self, address: Uuid, now: Moment) -> &mut Journey {
        self.journeys.entry(address).or_insert(Journey { began: now, departure: None, placed: None })
    }

    pub fn note_departure(&mut self, address: Uuid, departure: &Departure, began: Moment) {
        if departure.cause == NodeProblem::ProxyUnhealthy && self.departure(address).is_none() {
            self.proxy_moves.entry(address).or_default().push(began);
        }
        let known = &mut self.journey(address, began).departure;
        *known = Some((departure.clone(), known.as_ref().map_or(began, |(_, first)| *first)));
    }

    /// Nobody knows whether the step took effect.
    pub fn doubt(&mut self, planned: &PlannedStep) -> &mut Doubt {
        let (now, kind) = (Moment::now(), planned.step.kind().unwrap_or(AddressKind::FloatingIp));
        self.reread_after.insert(planned.step.subject(), (now, kind));
        let first = Doubt { since: now, unanswered_create: None, has_subnets: false };
        let doubt = self.doubts.entry(planned.service.uid.clone()).or_insert(first);
        (doubt.since, doubt.has_subnets) = (now, doubt.has_subnets || kind == AddressKind::ExternalSubnet);
        doubt
    }

    /// Returns whether this failure differs from the last one.
    pub fn fail(&mut self, planned: &PlannedStep, operation: Operation, error: RackError) -> bool {
        let doubt = self.doubt(planned);
        let at = doubt.since;
        if matches!(operation, Operation::Allocate(..)) && error.fault.is_ambiguous() {
            doubt.unanswered_create = Some(at);
        }
        let earlier = self.failures.remove(&operation);
        let is_new = earlier.as_ref().is_none_or(|earlier| !error.repeats(&earlier.error));
        let count = earlier.as_ref().map_or(0, |earlier| earlier.count) + 1;
        let error = error.or_earlier(earlier.map(|earlier| earlier.error));
        self.failures.insert(operation, Failure { error, count, at });
        is_new
    }

    /// Whether a step completes what an earlier one began, and begins nothing itself.
    pub fn is_finished_by(&self, planned: &PlannedStep) -> bool {
        let mut placed = self.journeys.values().filter_map(|journey| journey.placed.as_ref());
        match &planned.step {
            Step::Move { address, to, .. } => {
                address.instance.is_none() || placed.any(|(on, uid)| on == to && *uid == planned.service.uid)
            }
            other => matches!(other, Step::Publish { .. } | Step::Start { .. }),
        }
    }

    pub fn forget_old(&mut self, now: Moment) {
        let lasts = |at: Moment| at.plus(FAILURES_LAST) > now;
        self.silences.forget_old(now);
        self.failures.retain(|_, failure| lasts(failure.at));
        self.reread_after.retain(|_, (failed, _)| lasts(*failed));
        self.proxy_moves.values_mut().for_each(|moves| moves.retain(|at| at.plus(PROXY_MOVES_LAST) > now));
        self.proxy_moves.retain(|_, moves| !moves.is_empty());
        self.doubts.retain(|_, doubt| lasts(doubt.since));
    }
}
