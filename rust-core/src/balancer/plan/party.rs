//! A Service as one planning pass sees it.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use super::context::Context;
use super::{Verdict, World};
use crate::balancer::memory::{Notes, Sent, Setback};
use crate::balancer::step::{Order, Step, Task};
use crate::base::clock::{Moment, backoff};
use crate::cluster::SERVED;
use crate::cluster::events::Reason;
use crate::cluster::{Service, Status};
use crate::inventory::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Managed,
    /// The framework asked for its release then.
    Releasing(Moment),
    /// It keeps what it has until the framework asks.
    Leaving,
    /// Another controller's, or not ours yet. Only its status matters.
    Bystander,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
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
    pub tenure: Tenure,
}

impl Held<'_> {
    pub fn needs_mark(&self) -> bool {
        !matches!(self.tenure, Tenure::Owned | Tenure::Borrowed)
    }
}

pub struct Party<'a> {
    pub service: &'a Service,
    pub role: Role,
    /// Its place by age, oldest first.
    pub rank: usize,
    pub notes: &'a Notes,
    pub held: Vec<Held<'a>>,
    /// False for a Service that is being released and has left the cluster.
    pub exists: bool,
}

/// Every Service that matters, oldest first.
pub fn gather<'a>(world: &World<'a>) -> Vec<Party<'a>> {
    static NO_NOTES: LazyLock<Notes> = LazyLock::new(Notes::default);
    let memory = world.memory;
    let gone =
        memory.releasing.values().map(|(_, service)| service).filter(|s| world.view.service(&s.record.uid).is_none());
    let services = world.view.services().map(|service| (service, true)).chain(gone.map(|service| (service, false)));
    let party = |(service, exists): (&'a Service, bool)| {
        let notes = memory.notes.get(&service.record.uid).unwrap_or(&NO_NOTES);
        Party { service, role: role(world, service), rank: 0, notes, held: Vec::new(), exists }
    };
    let mut parties: Vec<_> = services.map(party).collect();
    parties.sort_by_key(|party| (party.service.record.created, &party.service.key));
    parties.iter_mut().enumerate().for_each(|(rank, party)| party.rank = rank);
    parties
}

fn role(world: &World, service: &Service) -> Role {
    let record = &service.record;
    if let Some((since, _)) = world.memory.releasing.get(&record.uid) {
        return Role::Releasing(*since);
    }
    // Without the finalizer a deletion would pass us by, so nothing new is made before it is there.
    let is_guarded = record.has_finalizer() || (record.is_ours() && !service.listed.is_empty());
    if !is_guarded || record.load_balancer_class.is_some() || world.memory.released.contains(&record.uid) {
        Role::Bystander
    } else if record.is_ours() && !record.deleting {
        Role::Managed
    } else {
        Role::Leaving
    }
}

impl<'a> Party<'a> {
    pub fn status(&self) -> &'a Status {
        &self.service.record.status
    }

    pub fn is_served(&self) -> bool {
        self.status().condition(SERVED).map_or(!self.service.listed.is_empty(), |served| served.status == "True")
    }

    pub fn lists(&self, ip: IpAddr) -> bool {
        self.service.listed.contains(&ip)
    }

    fn sent(&self) -> Option<&'a Sent> {
        self.notes.sent.as_ref().filter(|sent| sent.resource_version == self.service.record.resource_version)
    }

    /// Statuses that may already stand although the view does not show them.
    pub fn sent_statuses(&self) -> &'a [Status] {
        self.sent().map_or(&[], |sent| &sent.statuses)
    }

    pub fn is_publishing(&self) -> bool {
        self.sent().is_some_and(|sent| sent.failed.is_none())
    }

    pub fn setback(&self, task: Task) -> Option<&'a Setback> {
        self.notes.setbacks.get(&task)
    }

    /// Whether a task that failed must wait, where it is not urgent.
    pub fn is_resting(&self, cx: &Context, task: Task) -> bool {
        cx.is_resting(self.setback(task), Duration::from_millis(250), cx.settings.resync_period)
    }

    pub fn order(&self, step: Step) -> Order {
        Order::new(self.service.record.reference(), step)
    }

    /// An order to write `status`, unless that would change nothing or has to wait.
    pub fn publish(&self, cx: &Context, status: Status) -> Option<Order> {
        let must_wait = |sent: &Sent| {
            let rest = backoff(sent.failures, Duration::from_millis(200), Duration::from_secs(10));
            sent.failed.is_none_or(|failed| cx.is_before(failed.plus(rest)))
        };
        (self.exists && status != *self.status() && !self.sent().is_some_and(must_wait)).then(|| {
            self.order(Step::Publish { resource_version: self.service.record.resource_version.clone(), status })
        })
    }
}

/// What a pass concludes for one Service.
pub struct Decision {
    pub verdict: Verdict,
    pub order: Option<Order>,
    pub notices: Vec<(Reason, String)>,
}

impl Decision {
    pub fn new(verdict: Verdict) -> Self {
        Self { verdict, order: None, notices: Vec::new() }
    }

    pub fn working() -> Self {
        Self::new(Verdict::Working)
    }

    pub fn step(order: Order) -> Self {
        Self { order: Some(order), ..Self::working() }
    }

    pub fn blocked(reason: Reason, message: String) -> Self {
        Self { notices: vec![(reason, message.clone())], ..Self::new(Verdict::Blocked(message)) }
    }
}

/// The problems found with one Service.
#[derive(Default)]
pub struct Findings {
    pub notices: Vec<(Reason, String)>,
    /// The first reason why it does not have what it asks for.
    pub unmet: Option<(Reason, String)>,
}

impl Findings {
    pub fn warn(&mut self, reason: Reason, message: String) {
        self.notices.push((reason, message));
    }

    pub fn fail(&mut self, reason: Reason, message: String) {
        self.unmet.get_or_insert((reason, message.clone()));
        self.warn(reason, message);
    }
}
