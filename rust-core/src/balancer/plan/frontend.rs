//! A frontend: addresses, at most one of each family, that sit on one node and move together.
//!
//! While one of them is being replaced, the frontend holds the old one too.

use std::time::Duration;

use uuid::Uuid;

use super::context::{Context, Input};
use super::service::{Findings, Problem, ServiceState};
use crate::balancer::model::history::{Failure, History};
use crate::balancer::model::output::Read;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{FrontendId, Operation, PlannedStep, Step, Subject};
use crate::base::clock::Moment;
use crate::cluster::Claim;
use crate::inventory::{Address, Attachment};

/// How long the frontend's other addresses, and its Service's status, wait for a step.
const STEP_PATIENCE: Duration = Duration::from_secs(5);

const UNFINISHED_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It bears the Service's mark.
    Owned,
    /// Upstream made it for this Service.
    Adopted,
    /// An earlier Service of this name left it.
    Reclaimed,
    /// We made it, and someone erased the mark.
    Erased,
    Borrowed,
    /// The user's own, which upstream served because of its name. It is borrowed, and kept though nothing asks for it.
    Unasked,
}

#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub address: &'a Address,
    pub ownership: Ownership,
}

impl Held<'_> {
    pub fn needs_mark(&self) -> bool {
        self.ownership != Ownership::Owned && !self.is_borrowed()
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.ownership, Ownership::Borrowed | Ownership::Unasked)
    }

    /// Enters a borrowed address, which bears no mark, in a claim.
    pub fn record_in(&self, claim: &mut Claim, service: &ServiceState) {
        claim.borrowed.insert(self.address.id);
        claim.instances.extend(self.address.instance);
        if self.ownership == Ownership::Unasked {
            claim.unasked.insert(self.address.id);
            if self.is_as_adopted(service) {
                claim.adopted = service.request.spec_digest.clone();
            }
        }
    }

    /// Whether it is from upstream, and the spec fields that upstream ignores have not been edited since.
    pub fn is_as_adopted(&self, service: &ServiceState) -> bool {
        let digest = &service.request.spec_digest;
        match self.ownership {
            Ownership::Adopted => true,
            Ownership::Unasked => service.claim.unasked.is_empty() || service.claim.adopted == *digest,
            _ => self.address.mark.as_ref().is_some_and(|mark| mark.adopted == *digest),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject::Address(self.address.id)
    }

    pub fn stands_in_for_one_of(&self, others: &[Held]) -> bool {
        let earlier = self.address.mark.as_ref().and_then(|mark| mark.instead_of);
        others.iter().any(|other| Some(other.address.id) == earlier)
    }

    pub fn is_among(&self, others: &[Held]) -> bool {
        others.iter().any(|other| other.address.id == self.address.id)
    }
}

pub struct Frontend<'a> {
    pub id: FrontendId,
    /// Whose request, ports, status and Events.
    pub service: &'a ServiceState<'a>,
    pub history: &'a History,
    pub held: Vec<Held<'a>>,
}

/// Whether a step on something, or the read after one that failed, is under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Busy,
    /// For so long that nothing else waits for it.
    Overdue,
}

impl<'a> Frontend<'a> {
    pub fn of(input: &Input<'a>, service: &'a ServiceState<'a>) -> Self {
        let id = FrontendId::of_service(&service.record.uid);
        Self { history: input.memory.history(&id), id, service, held: Vec::new() }
    }

    /// The instances that its addresses are attached to.
    pub fn instances(&self) -> impl Iterator<Item = Uuid> {
        self.held.iter().filter_map(|held| held.address.instance)
    }

    /// The instance that an address is on its way to, or else attached to.
    pub fn position(&self, held: Held) -> Option<Uuid> {
        self.history.destination_of(held.subject()).or(held.address.instance)
    }

    /// Whether an address is attached, or was when its move began.
    pub fn has_holder(&self, held: Held) -> bool {
        let moving = self.history.steps().find_map(|planned| match &planned.step {
            Step::Move { address, .. } if address.id == held.address.id => Some(address),
            _ => None,
        });
        moving.unwrap_or(held.address).instance.is_some()
    }

    pub fn failure(&self, operation: Operation) -> Option<&'a Failure> {
        self.history.failures.get(&operation)
    }

    pub fn wait_for_retry(&self, cx: &Context, operation: Operation) -> bool {
        cx.wait_for_retry(self.failure(operation), Retry::Routine)
    }

    /// Asks for the read that a failed write calls for, and for a plan when the wait becomes overdue.
    pub fn watch(&self, cx: &Context, subject: Subject) -> Activity {
        let running = self.history.running.iter().find(|(planned, _)| planned.step.subject() == subject);
        let unread = || self.history.reread_after.get(&subject).filter(|&&failed| !cx.require_addresses_after(failed));
        let since = match (running, unread()) {
            (Some((planned, began)), _) => self.left_while_served(&planned.step).unwrap_or(began),
            (None, Some(_)) if cx.inventory.addresses.error.is_some() => return Activity::Overdue,
            (None, Some(failed)) => failed,
            (None, None) => return Activity::Idle,
        };

        if cx.wait_until(since.plus(STEP_PATIENCE)) { Activity::Busy } else { Activity::Overdue }
    }

    /// When the main address left its node, if this step resumes that move and the status has yet to tell of it.
    fn left_while_served(&self, step: &Step) -> Option<&Moment> {
        let Step::Move { address, .. } = step else { return None };
        let is_main = self.service.status().proxy_ips().next() == Some(address.ip);
        let (_, left) = self.history.departures.get(&address.id)?;
        (is_main && address.instance.is_none() && self.service.is_served()).then_some(left)
    }

    /// Asks whether an attach has finished, unless a step is finding that out. Returns whether a first answer is still to come.
    pub fn watch_attachment(&self, cx: &Context, held: Held) -> bool {
        let is_running = self.history.steps().any(|planned| planned.step.subject() == held.subject());
        let Some(instance) = held.address.instance.filter(|_| !is_running) else { return false };
        let ((attachment, learnt), read) = (held.address.attachment, || Read::Attachments(instance));
        match attachment {
            Attachment::Finished => {}
            Attachment::Unread => cx.read(read()),
            Attachment::Unreadable => {
                cx.keep_fresh(Some(learnt), cx.settings.resync_period, read);
            }
            Attachment::Unfinished => {
                cx.keep_fresh(Some(learnt), UNFINISHED_PERIOD, read);
                // A rollback shows only in the address itself.
                cx.keep_fresh(cx.inventory.addresses.tried, UNFINISHED_PERIOD, || Read::Addresses);
            }
        }
        attachment == Attachment::Unread
    }

    /// Everything that [`Self::watch`] may find to be under way.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.history.steps().map(|planned| planned.step.subject()).chain(self.history.reread_after.keys().copied())
    }
}

/// What one pass has decided for a frontend so far.
#[derive(Default)]
pub struct NextSteps {
    pub steps: Vec<PlannedStep>,
    /// A step waits until the Service's claim has these additions.
    pub claim_first: Option<Claim>,
    pub findings: Findings,
    /// Why an address that should move cannot.
    pub stuck: Option<Problem>,
}

impl NextSteps {
    /// Whether nothing is planned or under way for it.
    pub fn may_change(&self, cx: &Context, frontend: &Frontend, subject: Subject) -> bool {
        !self.steps.iter().any(|planned| planned.step.subject() == subject)
            && frontend.watch(cx, subject) == Activity::Idle
    }

    pub fn involves(&self, instance: Uuid) -> bool {
        self.steps.iter().any(|planned| planned.step.instances().any(|id| id == instance))
    }

    /// Whether the status already holds what `add` adds. If not, it will be written.
    pub fn require_claim(&mut self, service: &ServiceState, add: impl Fn(&mut Claim)) -> bool {
        let mut claim = service.claim.clone();
        add(&mut claim);
        if claim != service.claim {
            add(self.claim_first.get_or_insert_default());
        }
        claim == service.claim
    }
}
