//! A Service as one planning pass sees it.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use super::context::Context;
use super::{Input, Verdict};
use crate::balancer::memory::{Failure, History, PendingStatus};
use crate::balancer::step::{Operation, PlannedStep, Step};
use crate::base::clock::{Moment, backoff};
use crate::cluster::SERVED;
use crate::cluster::events::Reason;
use crate::cluster::{Service, Status};
use crate::inventory::Address;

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
}

#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub address: &'a Address,
    pub ownership: Ownership,
}

impl Held<'_> {
    pub fn needs_mark(&self) -> bool {
        !matches!(self.ownership, Ownership::Owned | Ownership::Borrowed)
    }
}

pub struct ServiceState<'a> {
    pub service: &'a Service,
    pub phase: Phase,
    /// Its place by age, oldest first.
    pub rank: usize,
    pub history: &'a History,
    pub held: Vec<Held<'a>>,
    /// False for a Service that is being released and has left the cluster.
    pub exists: bool,
}

/// Every Service that matters, oldest first.
pub fn classify<'a>(input: &Input<'a>) -> Vec<ServiceState<'a>> {
    static NO_NOTES: LazyLock<History> = LazyLock::new(History::default);
    let memory = input.memory;
    let gone =
        memory.releasing.values().map(|(_, service)| service).filter(|s| input.view.service(&s.record.uid).is_none());
    let services = input.view.services().map(|service| (service, true)).chain(gone.map(|service| (service, false)));
    let party = |(service, exists): (&'a Service, bool)| {
        let history = memory.history.get(&service.record.uid).unwrap_or(&NO_NOTES);
        ServiceState { service, phase: phase(input, service), rank: 0, history, held: Vec::new(), exists }
    };
    let mut parties: Vec<_> = services.map(party).collect();
    parties.sort_by_key(|party| (party.service.record.created, &party.service.key));
    parties.iter_mut().enumerate().for_each(|(rank, party)| party.rank = rank);
    parties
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
        &self.service.record.status
    }

    pub fn is_served(&self) -> bool {
        self.status().condition(SERVED).map_or(!self.service.listed.is_empty(), |served| served.status == "True")
    }

    pub fn lists(&self, ip: IpAddr) -> bool {
        self.service.listed.contains(&ip)
    }

    fn sent(&self) -> Option<&'a PendingStatus> {
        self.history.sent.as_ref().filter(|sent| sent.resource_version == self.service.record.resource_version)
    }

    /// Statuses that may already stand although the view does not show them.
    pub fn sent_statuses(&self) -> &'a [Status] {
        self.sent().map_or(&[], |sent| &sent.statuses)
    }

    pub fn is_publishing(&self) -> bool {
        self.sent().is_some_and(|sent| sent.failed.is_none())
    }

    pub fn failure(&self, operation: Operation) -> Option<&'a Failure> {
        self.history.failures.get(&operation)
    }

    /// Whether a task that failed must wait, where it is not urgent.
    pub fn wait_for_retry(&self, cx: &Context, operation: Operation) -> bool {
        cx.wait_for_retry(self.failure(operation), Duration::from_millis(250), cx.settings.resync_period)
    }

    pub fn planned(&self, step: Step) -> PlannedStep {
        PlannedStep::new(self.service.record.reference(), step)
    }

    /// An order to write `status`, unless that would change nothing or has to wait.
    pub fn publish(&self, cx: &Context, status: Status) -> Option<PlannedStep> {
        let must_wait = |sent: &PendingStatus| {
            let rest = backoff(sent.failures, Duration::from_millis(200), Duration::from_secs(10));
            sent.failed.is_none_or(|failed| cx.wait_until(failed.plus(rest)))
        };
        (self.exists && status != *self.status() && !self.sent().is_some_and(must_wait)).then(|| {
            self.planned(Step::Publish { resource_version: self.service.record.resource_version.clone(), status })
        })
    }
}

/// What a pass concludes for one Service.
pub struct Decision {
    pub verdict: Verdict,
    pub planned: Option<PlannedStep>,
    pub warnings: Vec<(Reason, String)>,
}

impl Decision {
    pub fn new(verdict: Verdict) -> Self {
        Self { verdict, planned: None, warnings: Vec::new() }
    }

    pub fn working() -> Self {
        Self::new(Verdict::Working)
    }

    pub fn step(planned: PlannedStep) -> Self {
        Self { planned: Some(planned), ..Self::working() }
    }

    pub fn blocked(reason: Reason, message: String) -> Self {
        Self { warnings: vec![(reason, message.clone())], ..Self::new(Verdict::Blocked(message)) }
    }
}

/// The problems found with one Service.
#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<(Reason, String)>,
    /// The first reason why it does not have what it asks for.
    pub unmet: Option<(Reason, String)>,
}

impl Findings {
    pub fn warn(&mut self, reason: Reason, message: String) {
        self.warnings.push((reason, message));
    }

    pub fn fail(&mut self, reason: Reason, message: String) {
        self.unmet.get_or_insert((reason, message.clone()));
        self.warn(reason, message);
    }
}
