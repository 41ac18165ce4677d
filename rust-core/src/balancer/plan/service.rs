//! A Service as one planning pass sees it, and what the pass concludes about it.

use std::net::IpAddr;
use std::ops::Deref;

use super::context::{Context, Input};
use crate::balancer::model::memory::{PendingStatus, WrittenStatus};
use crate::balancer::model::output::Verdict;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{PlannedStep, Step};
use crate::base::clock::Moment;
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, SERVED, Service, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Active,
    /// The framework asked for its release then, or we saw that it never will.
    Releasing(Moment),
    /// It keeps what it has until the framework asks.
    Leaving,
    /// Another controller's, or not ours yet. Only its status matters.
    Unmanaged,
}

pub struct ServiceState<'a> {
    pub known: &'a Service,
    pub phase: Phase,
    /// Its place by age, oldest first.
    pub rank: usize,
    /// False for a Service that is being released and has left the cluster.
    pub exists: bool,
    pending: Option<&'a PendingStatus>,
}

impl Deref for ServiceState<'_> {
    type Target = Service;

    fn deref(&self) -> &Service {
        self.known
    }
}

/// Every Service that matters, oldest first.
pub fn classify<'a>(input: &Input<'a>) -> Vec<ServiceState<'a>> {
    let (view, memory) = (input.view, input.memory);
    let gone = memory.releasing.values().map(|(_, service)| service).filter(|s| view.service(&s.record.uid).is_none());
    let services = view.services().map(|service| (service, true)).chain(gone.map(|service| (service, false)));
    let state = |(known, exists): (&'a Service, bool)| {
        let pending = memory.statuses.get(&known.record.uid);
        let pending = pending.filter(|pending| pending.resource_version == known.record.resource_version);
        ServiceState { known, phase: phase(input, known), rank: 0, exists, pending }
    };
    let mut services: Vec<_> = services.map(state).collect();
    services.sort_by_key(|service| (service.known.record.created, &service.known.key));
    services.iter_mut().enumerate().for_each(|(rank, service)| service.rank = rank);
    services
}

fn phase(input: &Input, service: &Service) -> Phase {
    let record = &service.record;
    if let Some((since, _)) = input.memory.releasing.get(&record.uid) {
        return Phase::Releasing(*since);
    }
    let is_wanted = record.is_ours() && !record.deleting;
    let has_our_conditions = !record.status.conditions.is_empty();
    // Without the finalizer a deletion would pass us by, so nothing new is made before it is there.
    let is_guarded = record.has_finalizer() || has_our_conditions || !service.listed.is_empty();
    let framework_will_ask = record.has_finalizer() && (record.deleting || record.kind != "LoadBalancer");
    if input.memory.released.contains(&record.uid) {
        Phase::Unmanaged
    } else if is_wanted {
        if is_guarded { Phase::Active } else { Phase::Unmanaged }
    } else if framework_will_ask {
        if record.load_balancer_class.is_none() || has_our_conditions { Phase::Leaving } else { Phase::Unmanaged }
    } else if has_our_conditions {
        Phase::Releasing(service.requested)
    } else {
        Phase::Unmanaged
    }
}

impl<'a> ServiceState<'a> {
    pub fn status(&self) -> &'a Status {
        &self.known.record.status
    }

    pub fn is_served(&self) -> bool {
        self.status().condition(SERVED).map_or(!self.listed.is_empty(), |served| served.status == "True")
    }

    pub fn lists(&self, ip: IpAddr) -> bool {
        self.listed.contains(&ip)
    }

    /// Statuses that may already stand although the view does not show them.
    pub fn sent_statuses(&self) -> &'a [Status] {
        self.pending.map_or(&[], |pending| &pending.statuses)
    }

    pub fn is_publishing(&self) -> bool {
        self.pending.is_some_and(|pending| pending.failed.is_none())
    }

    pub fn step(&self, step: Step) -> PlannedStep {
        PlannedStep::new(self.record.reference(), step)
    }

    /// A step to write `status`, unless that would change nothing or has to wait.
    pub fn publish(&self, cx: &Context, status: Status) -> Option<PlannedStep> {
        let must_wait = |pending: &PendingStatus| {
            pending.failed.is_none_or(|failed| cx.wait_until(failed.plus(cx.rest(Retry::Status, pending.failures))))
        };
        // `kubectl replace` drops it, and the framework adds it only when the spec changes.
        let restores_finalizer = self.phase == Phase::Active && !self.record.has_finalizer();
        if !self.exists || (status == *self.status() && !restores_finalizer) || self.pending.is_some_and(must_wait) {
            return None;
        }

        let resource_version = self.record.resource_version.clone();
        (restores_finalizer || !self.wait_after_overwrite(cx, &status))
            .then(|| self.step(Step::Publish { resource_version, status, restores_finalizer }))
    }

    /// Whether we have written this very status again and again, and the next time is not due.
    pub fn wait_after_overwrite(&self, cx: &Context, status: &Status) -> bool {
        const TOLERATED: u32 = 2;
        let is_resting = |last: &WrittenStatus| {
            cx.wait_until(last.at.plus(cx.rest(Retry::Overwritten, last.repeats + 1 - TOLERATED)))
        };
        cx.memory
            .written
            .get(&self.record.uid)
            .is_some_and(|last| last.repeats >= TOLERATED && last.status == *status && is_resting(last))
    }

    pub fn add_to_claim(&self, cx: &Context, additions: &Claim) -> Option<PlannedStep> {
        self.publish(cx, self.claim.clone().with(additions).stored_in(self.status().clone()))
    }
}

/// The reason and message of a Warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: text::message(message.into()) }
    }
}

/// The problems found with one Service.
#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<Problem>,
    /// The first reason why it does not have what it asks for.
    pub unmet: Option<Problem>,
}

impl Findings {
    pub fn warn(&mut self, reason: Reason, message: String) {
        self.warnings.push(Problem::new(reason, message));
    }

    pub fn fail(&mut self, problem: Problem) {
        self.unmet.get_or_insert(problem.clone());
        self.warnings.push(problem);
    }

    /// A Service can do without the second family under `PreferDualStack`, whatever the cause.
    pub fn lack_address(&mut self, is_optional: bool, problem: Problem) {
        if is_optional { self.warn(Reason::IPFamilyUnavailable, problem.message) } else { self.fail(problem) }
    }
}

/// What a pass concludes for one Service.
pub struct Decision {
    pub verdict: Verdict,
    pub steps: Vec<PlannedStep>,
    pub warnings: Vec<Problem>,
}

impl Decision {
    pub fn new(verdict: Verdict) -> Self {
        Self { verdict, steps: Vec::new(), warnings: Vec::new() }
    }

    pub fn working() -> Self {
        Self::new(Verdict::Working)
    }

    pub fn blocked(problem: Problem) -> Self {
        Self { verdict: Verdict::Blocked(problem.message.clone()), steps: Vec::new(), warnings: vec![problem] }
    }

    pub fn with_steps(mut self, steps: impl IntoIterator<Item = PlannedStep>) -> Self {
        self.steps.extend(steps);
        self
    }
}
