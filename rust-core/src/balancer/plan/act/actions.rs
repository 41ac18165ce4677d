//! What `act` hands on, and the pass over one frontend that adds to it.

use uuid::Uuid;

use crate::balancer::model::{NodeProblem, PlannedStep, Probe, Step, Subject, Weakness};
use crate::balancer::plan::assign::{Frontend, Held, Ledger, Owner};
use crate::balancer::plan::findings::{Findings, Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Activity, Facts, Service};
use crate::balancer::plan::place::{Bookings, Requirements, Targets};
use crate::cluster::Claim;

#[derive(Default)]
pub struct Actions<'a> {
    pub bookings: Bookings<'a>,
    /// Each with its owner's place in the ledger. Those for orphans have the place after the last.
    pub steps: Vec<(usize, PlannedStep)>,
    /// In the ledger's order of owners, and of their frontends. A Service that is being released has one.
    pub outcomes: Vec<Vec<Outcome<'a>>>,
    pub weaknesses: Vec<Weakness>,
    /// The holders' probes for which the likely next holders have been worked out.
    pub(super) searched: Vec<Probe>,
}

impl<'a> Actions<'a> {
    /// For the owner that is being planned, which has no outcomes yet.
    pub(super) fn add(&mut self, facts: &Facts<'a>, planned: PlannedStep) {
        self.bookings.book_step(facts, &planned.step);
        self.bookings.planned.insert(planned.step.subject(), planned.step.clone());
        self.steps.push((self.outcomes.len(), planned));
    }
}

/// How things stand with one frontend.
#[derive(Default)]
pub struct Outcome<'a> {
    /// The members that its node was chosen for.
    pub suited: Vec<&'a Service<'a>>,
    /// By rank: why no node suits that member too.
    pub left_out: Vec<(usize, Problem)>,
    pub targets: Targets<'a>,
    /// Why its addresses are off the list for DNS while they serve.
    pub draining: Option<NodeProblem>,
    /// The instance that each address is about to be attached to, which the statuses must name first.
    pub headings: Vec<(Held<'a>, Uuid)>,
    /// Why no step may be planned.
    pub halt: Option<Problem>,
    /// Why an address that should move cannot.
    pub stuck: Option<Problem>,
    pub findings: Findings,
    /// What it does not get on a holder that serves it.
    pub advice: Vec<Problem>,
    /// Why no other node could take over from that holder.
    pub no_failover: Option<String>,
    /// What has a step planned, or one in flight that is still worth waiting for.
    pub changing: Vec<Subject>,
    /// Only for a Service that is being released: whether Oxide has nothing left of it.
    pub release: Option<Result<(), Unresolved>>,
    /// What a step needs in the first member's claim before it can be taken.
    pub claim_first: Option<Claim>,
    /// A read or a status write is under way that the next step needs.
    pub is_waiting: bool,
}

impl Outcome<'_> {
    pub fn suits(&self, frontend: &Frontend, member: &Service) -> bool {
        self.suited.len() == frontend.members.len() || self.suited.iter().any(|it| it.rank == member.rank)
    }
}

pub struct Pass<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub ledger: &'a Ledger<'a>,
    pub owner: &'a Owner<'a>,
    pub frontend: &'a Frontend<'a>,
    pub actions: &'p mut Actions<'a>,
    /// They are booked when all are decided, or one would count against the frontend's next.
    pub steps: Vec<PlannedStep>,
    pub outcome: Outcome<'a>,
}

impl<'a> Pass<'a, '_> {
    /// Its Events go to the member that the address's mark names.
    pub fn push(&mut self, step: Step, announce: Option<(Reason, String)>) {
        let members = &self.frontend.members;
        let service = step.address().map_or(members.lead(), |address| members.signer(address));
        self.steps.push(PlannedStep { service: service.record.reference(), step, announce });
    }

    /// For the members that the node is chosen for, with no address yet.
    pub fn required(&self) -> Requirements<'a, '_> {
        Requirements::new(self.facts, &self.actions.bookings, self.frontend).for_services(&self.outcome.suited)
    }

    pub fn may_change(&self, subject: Subject) -> bool {
        self.steps.iter().all(|it| it.step.subject() != subject)
            && self.actions.bookings.may_change(self.facts, subject)
    }

    /// What has a step planned, or one in flight that is still worth waiting for.
    pub fn changing(&self) -> impl Iterator<Item = Subject> {
        let busy = self.frontend.subjects().filter(|&subject| self.facts.activity(subject) == Activity::Busy);
        self.steps.iter().map(|planned| planned.step.subject()).chain(busy)
    }

    /// Waits until the claim has what `add` adds, whichever write stands.
    pub fn require_claim(&mut self, add: impl Fn(&mut Claim)) -> Result<(), Unresolved> {
        let lacks_it = |claim: &Claim| {
            let mut with_it = claim.clone();
            add(&mut with_it);
            with_it != *claim
        };
        if self.frontend.members.lead().possible_claims().any(lacks_it) {
            add(self.outcome.claim_first.get_or_insert_default());
            return Err(Unresolved::Waiting);
        }
        Ok(())
    }
}
