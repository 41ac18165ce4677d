//! A frontend: addresses, at most one of each family, that sit on one node and move together.
//!
//! A Service has `address-count` of them. While an address is being replaced, the frontend holds the old one too.

use std::time::Duration;

use uuid::Uuid;

use super::context::{Context, Input};
use super::findings::{Findings, Problem, Unresolved};
use super::held::Held;
use super::service::ServiceState;
use crate::balancer::model::history::{Failure, History};
use crate::balancer::model::read::Read;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{Operation, PlannedStep, Step, Subject};
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family};
use crate::cluster::{Claim, Published};
use crate::inventory::{Address, Attachment};

/// How long the frontend's other addresses, and its Service's status, wait for a step.
const STEP_PATIENCE: Duration = Duration::from_secs(5);

const UNFINISHED_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Frontend<'a> {
    /// Whose request, marks and history.
    pub service: &'a ServiceState<'a>,
    /// The other Services that share its addresses.
    pub members: Vec<&'a ServiceState<'a>>,
    pub history: &'a History,
    /// Among its Service's frontends, as in the mark.
    pub index: u8,
    /// False for one that only serves until others do: the count was lowered, or its Service has joined a group.
    pub is_wanted: bool,
    /// Of the addresses that it asks for.
    pub kind: AddressKind,
    pub held: Vec<Held<'a>>,
    /// Marked for an earlier Service of this name, or an earlier group.
    pub earlier: Vec<&'a Address>,
    pub published: Vec<Published>,
    /// Its Service's other wanted frontends.
    pub siblings: Vec<Sibling<'a>>,
    /// What the history says of these is for its Service's other frontends.
    pub subjects_elsewhere: Vec<Subject>,
    /// Steps in flight on its addresses that began when another member was the group's first.
    pub taken_over: Vec<&'a (PlannedStep, Moment)>,
    /// Why its addresses may not change, as when the group's members do not agree on them.
    pub dispute: Option<Unresolved>,
    /// Whether it has to do with external subnets, which are otherwise not listed.
    pub uses_subnets: bool,
}

#[derive(Clone)]
pub struct Sibling<'a> {
    pub index: u8,
    /// Held and earlier ones.
    pub addresses: Vec<&'a Address>,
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
    /// A Service starts with one, which gets all its addresses.
    pub fn of(input: &Input<'a>, service: &'a ServiceState<'a>) -> Self {
        Self {
            service,
            members: Vec::new(),
            history: input.memory.history(&service.record.uid),
            index: 0,
            is_wanted: !service.follows_first_member(),
            kind: input.config.settings.address_kind,
            held: Vec::new(),
            earlier: Vec::new(),
            published: service.published.clone(),
            siblings: Vec::new(),
            subjects_elsewhere: Vec::new(),
            taken_over: Vec::new(),
            dispute: None,
            uses_subnets: false,
        }
    }

    /// Held and earlier ones.
    pub fn addresses(&self) -> impl Iterator<Item = &'a Address> {
        self.held.iter().map(|held| held.address).chain(self.earlier.iter().copied())
    }

    /// Its own Service, and the members that are on its addresses already.
    pub fn served_services(&self) -> impl Iterator<Item = &'a ServiceState<'a>> {
        std::iter::once(self.service).chain(self.members.iter().copied().filter(|member| member.is_served_in_group()))
    }

    /// The Service whose annotation stops all changes to these addresses.
    pub fn paused_by(&self) -> Option<&'a ServiceState<'a>> {
        self.served_services().find(|service| service.request.is_paused)
    }

    /// Whether the status says nothing of it yet.
    pub fn is_new(&self) -> bool {
        self.published.is_empty() && !self.held.iter().any(|held| self.service.lists(held.address.ip))
    }

    /// According to the status, which leaves out an address that is down while another serves.
    pub fn is_served(&self) -> bool {
        let is_in_ingress = |address: &Published| self.service.status().is_in_ingress(address.ip);
        // The second family may be listed only because no other frontend has one to stand in for it.
        let is_main = |address: &&Published| self.service.record.ip_families.first() == Some(&Family::of(address.ip));
        let is_listed = match self.published.iter().any(|address| is_main(&address)) {
            true => self.published.iter().filter(is_main).any(is_in_ingress),
            false => self.published.iter().any(is_in_ingress),
        };
        self.service.is_served() && (self.service.claim.published.is_empty() || is_listed)
    }

    fn kinds(&self) -> impl Iterator<Item = AddressKind> {
        AddressKind::ALL.into_iter().filter(|&kind| kind == AddressKind::FloatingIp || self.uses_subnets)
    }

    /// Whether its kinds of address were listed after `moment`. Asks for the lists if not.
    pub fn require_addresses_after(&self, cx: &Context, moment: Moment) -> bool {
        self.kinds().filter(|&kind| !cx.require_addresses_after(kind, moment)).count() == 0
    }

    /// Why they cannot be listed, if they cannot.
    pub fn outage(&self, cx: &Context) -> Option<String> {
        self.kinds().find_map(|kind| cx.outage(kind))
    }

    /// Whether some of its addresses may be missing from the inventory.
    pub fn is_unread(&self, cx: &Context) -> bool {
        self.kinds().any(|kind| cx.inventory.addresses[kind].listed.is_none())
    }

    /// Its steps in flight.
    pub fn steps(&self) -> impl Iterator<Item = &'a Step> {
        self.running()
            .map(|(planned, _)| &planned.step)
            .filter(|step| !self.subjects_elsewhere.contains(&step.subject()))
    }

    fn running(&self) -> impl Iterator<Item = &'a (PlannedStep, Moment)> {
        self.history.running.iter().chain(self.taken_over.iter().copied())
    }

    /// The instances that its addresses are attached to.
    pub fn instances(&self) -> impl Iterator<Item = Uuid> {
        self.held.iter().filter_map(|held| held.address.instance)
    }

    /// The instance that a step in flight is taking an address to.
    pub fn destination(&self, held: Held) -> Option<Uuid> {
        self.steps().find(|step| step.subject() == held.subject())?.destination()
    }

    /// The instance that an address is on its way to, or else attached to.
    pub fn position(&self, held: Held) -> Option<Uuid> {
        self.destination(held).or(held.address.instance)
    }

    /// Whether an address is attached, or was when its move began.
    pub fn has_holder(&self, held: Held) -> bool {
        let moving = self.steps().find_map(|step| match step {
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
        let running = self.running().find(|(planned, _)| planned.step.subject() == subject);
        let since = match (running, self.unread_failure(cx, subject)) {
            (Some((planned, began)), _) => self.left_while_served(&planned.step).unwrap_or(began),
            (None, Some(_)) if self.outage(cx).is_some() => return Activity::Overdue,
            (None, Some(failed)) => failed,
            (None, None) => return Activity::Idle,
        };

        if cx.wait_until(since.plus(STEP_PATIENCE)) { Activity::Busy } else { Activity::Overdue }
    }

    /// When a write for it failed, if no list has begun since. Asks for that list.
    pub fn unread_failure(&self, cx: &Context, subject: Subject) -> Option<&'a Moment> {
        self.history.reread_after.get(&subject).filter(|&&failed| !self.require_addresses_after(cx, failed))
    }

    /// When the main address left its node, if this step resumes that move and the status has yet to tell of it.
    fn left_while_served(&self, step: &Step) -> Option<&Moment> {
        let Step::Move { address, .. } = step else { return None };
        let is_main =
            self.service.status().ips().find(|&ip| self.published.iter().any(|own| own.ip == ip)) == Some(address.ip);
        let (_, left) = self.history.departures.get(&address.id)?;
        (is_main && address.instance.is_none() && self.is_served()).then_some(left)
    }

    /// Asks whether an attach has finished, unless a step is finding that out. Returns whether a first answer is still to come.
    pub fn watch_attachment(&self, cx: &Context, held: Held) -> bool {
        let is_running = self.steps().any(|step| step.subject() == held.subject());
        let Some(instance) = held.address.instance.filter(|_| !is_running) else { return false };
        let (kind, (attachment, learnt)) = (held.address.kind, held.address.attachment);
        let read = || Read::Attachments(kind, instance);
        match attachment {
            Attachment::Finished => {}
            Attachment::Unread => cx.read(read()),
            Attachment::Unreadable => {
                cx.keep_fresh(Some(learnt), cx.settings.resync_period, read);
            }
            Attachment::Unfinished => {
                cx.keep_fresh(Some(learnt), UNFINISHED_PERIOD, read);
                // A rollback shows only in the address itself.
                cx.keep_fresh(cx.inventory.addresses[kind].tried, UNFINISHED_PERIOD, || Read::Addresses(kind));
            }
        }
        attachment == Attachment::Unread
    }

    /// Everything that [`Self::watch`] may find to be under way.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let failed =
            self.history.reread_after.keys().copied().filter(|subject| !self.subjects_elsewhere.contains(subject));
        self.steps().map(Step::subject).chain(failed)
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
    pub fn add(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.claim_first = [self.claim_first.take(), other.claim_first].into_iter().flatten().reduce(|a, b| a.with(&b));
        self.findings.add(other.findings);
    }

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
