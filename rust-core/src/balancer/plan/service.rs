//! A Service as one planning pass sees it, and what the pass concludes about it.

use std::net::IpAddr;
use std::ops::Deref;

use super::context::{Context, Input};
use crate::balancer::model::memory::PendingStatus;
use crate::balancer::model::output::Verdict;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{PlannedStep, Step};
use crate::base::clock::Moment;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, SERVED, Service, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Active,
    /// The framework asked for its release then.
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
    // Without the finalizer a deletion would pass us by, so nothing new is made before it is there.
    let is_guarded = record.has_finalizer() || (record.is_ours() && !service.listed.is_empty());
    if !is_guarded || record.load_balancer_class.is_some() || input.memory.released.contains(&record.uid) {
        Phase::Unmanaged
    } else if record.is_ours() && !record.deleting {
        Phase::Active
    } else {
        Phase::Leaving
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
        (self.exists && status != *self.status() && !self.pending.is_some_and(must_wait))
            .then(|| self.step(Step::Publish { resource_version: self.record.resource_version.clone(), status }))
    }

    pub fn publish_claim(&self, cx: &Context, claim: &Claim) -> Option<PlannedStep> {
        self.publish(cx, claim.stored_in(self.status().clone()))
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
        Self { reason, message: message.into() }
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
        self.warnings.push(Problem { reason, message });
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
