//! The steps for one frontend, as far as they have been decided.

use uuid::Uuid;

use super::actions::Outcome;
use crate::balancer::model::{PlannedStep, Step, Subject};
use crate::balancer::plan::assign::{Frontend, Ledger};
use crate::balancer::plan::observe::{Activity, Facts};
use crate::balancer::plan::place::Bookings;
use crate::cluster::Claim;
use crate::cluster::events::Reason;

pub struct Pass<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub ledger: &'a Ledger<'a>,
    pub bookings: &'p Bookings<'a>,
    pub frontend: &'a Frontend<'a>,
    pub steps: Vec<PlannedStep>,
    pub claim_first: Option<Claim>,
    pub outcome: Outcome<'a>,
}

impl Pass<'_, '_> {
    /// Its Events go to the member that the address's mark names.
    pub fn push(&mut self, step: Step, announce: Option<(Reason, String)>) {
        let members = &self.frontend.members;
        let service = step.address().map_or(members.lead(), |address| members.signer(address));
        self.steps.push(PlannedStep { service: service.record.reference(), step, announce });
    }

    /// Whether nothing is planned or under way for it.
    pub fn may_change(&self, subject: Subject) -> bool {
        self.steps.iter().all(|planned| planned.step.subject() != subject)
            && self.facts.activity(subject) == Activity::Idle
    }

    /// What has a step planned, or one in flight that is still worth waiting for.
    pub fn changing(&self) -> impl Iterator<Item = Subject> {
        let busy = self.frontend.subjects().filter(|&subject| self.facts.activity(subject) == Activity::Busy);
        self.steps.iter().map(|planned| planned.step.subject()).chain(busy)
    }

    pub fn involves(&self, instance: Uuid) -> bool {
        self.steps.iter().any(|planned| planned.step.instances().any(|id| id == instance))
    }

    /// Whether the claim has what `add` adds, whichever write stands. If not, it will be written.
    pub fn require_claim(&mut self, add: impl Fn(&mut Claim)) -> bool {
        let has_it = |claim: &Claim| {
            let mut with_it = claim.clone();
            add(&mut with_it);
            with_it == *claim
        };
        let is_recorded = self.frontend.members.lead().possible_claims().all(has_it);
        if !is_recorded {
            add(self.claim_first.get_or_insert_default());
        }
        is_recorded
    }
}
