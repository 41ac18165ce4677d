//! Getting an address off an instance that Oxide will not detach it from.

use std::time::Duration;

use uuid::Uuid;

use super::actions::Actions;
use super::pass::Pass;
use crate::balancer::model::{Failure, Operation, PlannedStep, Retry, Step, Subject};
use crate::balancer::plan::assign::Ledger;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Activity, Facts, Service};
use crate::balancer::plan::place::Bookings;
use crate::base::clock::Moment;
use crate::inventory::{Address, Attachment, Instance, InstanceState};
use crate::rack::{Fault, RackError};

/// How long an instance that we stopped waits for its other addresses to leave.
const EVACUATION: Duration = Duration::from_secs(15);

/// Fewer may be no more than an attach that takes its time.
const MAX_REFUSALS: u32 = 4;

impl Pass<'_, '_> {
    /// Whether `operation` can go ahead on an address now. Plans what has to come first, and fails if it is stuck.
    pub fn prepare_detach(&mut self, address: &Address, operation: Operation) -> Result<bool, Problem> {
        let facts = self.facts;
        let Some(holder) = address.instance else {
            return wait_after(facts, facts.failure(operation).filter(|_| !matches!(operation, Operation::Detach(_))));
        };
        let instance = facts.instances.get(holder);
        // A failure says nothing about the instance's next state.
        let changed = instance.and_then(|instance| instance.state_change_seen);
        let failure = facts.failure(operation).filter(|failure| Some(failure.at) > changed);
        match instance {
            Some(instance) if instance.state == InstanceState::Failed => {
                if let Some(refusal) = failure.filter(|failure| failure.error.fault == Fault::Invalid) {
                    // An instance whose start was undone is `failed` too. It allows the detach, and refuses a stop.
                    let refused_stop =
                        facts.failure(Operation::Recover(holder)).filter(|stop| stop.error.fault == Fault::Invalid);
                    let was_stop_refused = refused_stop.is_some_and(|stop| stop.at > refusal.at);
                    return match was_stop_refused || !facts.wait_for_retry(failure, Retry::FailedHolder) {
                        true => Ok(true),
                        false => self.recover(address, instance),
                    };
                }
            }
            Some(instance) if !instance.allows_address_changes() => {
                let (name, state, ip) = (&instance.name, instance.state, address.ip);
                let message = format!("instance {name} is {state}; {ip} leaves it as soon as Oxide allows");
                return Err(Problem::new(Reason::OxideWriteFailed, message));
            }
            _ => {}
        }
        let is_being_tried = facts.silence(holder).is_some() && self.involves(holder);
        if self.bookings.wait_for_sled(facts, holder) || is_being_tried {
            return Err(self.silent_sled(holder, address));
        }
        // Oxide refuses a detach for as long as an attach is unfinished, which is for good if its Nexus has died.
        let is_refused =
            failure.is_some_and(|failure| failure.error.fault == Fault::Unavailable && failure.count >= MAX_REFUSALS);
        if is_refused && address.attachment.0 == Attachment::Unfinished && self.finish_attach(address, holder).is_ok() {
            return Ok(false);
        }
        wait_after(facts, failure)
    }

    /// Attaches an address again to the instance that it shows, which finishes an unfinished attach.
    pub fn finish_attach(&mut self, address: &Address, to: Uuid) -> Result<(), Problem> {
        let (facts, failure) =
            (self.facts, self.facts.failure(Operation::Attach { address: address.id, instance: to }));
        if self.bookings.wait_for_sled(facts, to) {
            return Err(self.silent_sled(to, address));
        }
        if let Some(failure) = failure.filter(|_| facts.wait_for_retry(failure, Retry::AttachUnattached)) {
            return Err(will_retry(&failure.error));
        }
        let node = facts.name_of(to);
        let (address, told) = (address.clone(), Vec::new());
        self.push(Step::Move { address, to, node, departure: None, is_trial: false, told }, None);
        Ok(())
    }

    pub fn silent_sled(&self, instance: Uuid, address: &Address) -> Problem {
        let (node, ip) = (self.facts.name_of(instance), address.ip);
        let message = format!(
            "Oxide does not finish attaching or detaching {ip} on node {node}, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it"
        );
        Problem::new(Reason::SledNotAnswering, message)
    }

    fn recover(&mut self, address: &Address, instance: &Instance) -> Result<bool, Problem> {
        let (facts, service, id, name, ip) =
            (self.facts, self.frontend.members.lead(), instance.id, &instance.name, address.ip);
        let stuck = |remedy: &str| {
            let message =
                format!("instance {name} has failed, and Oxide does not detach {ip} from a failed instance; {remedy}");
            Err(Problem::new(Reason::HolderFailed, message))
        };
        if !facts.may_stop(id, service) {
            return stuck(&format!(
                "run `oxide instance stop --instance {id}` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders"
            ));
        }
        if instance.auto_restart && !self.require_claim(|claim| claim.restart.extend([id])) {
            return Ok(false);
        }
        if !may_recover(facts, self.bookings, id) || !self.may_change(Subject::Instance(id)) {
            return stuck("the controller is stopping it");
        }
        let announce = (Reason::HolderRecovery, format!("Stopped the failed instance {name} to free {ip}"));
        self.push(Step::Stop { instance: id, restart_recorded: service.claim.restart.contains(&id) }, Some(announce));
        Ok(false)
    }
}

fn wait_after(facts: &Facts, failure: Option<&Failure>) -> Result<bool, Problem> {
    let Some(Failure { error, .. }) = failure else { return Ok(true) };
    let needs_a_person = matches!(error.fault, Fault::Unauthorized | Fault::Forbidden);
    match facts.wait_for_retry(failure, if needs_a_person { Retry::Routine } else { Retry::Detach }) {
        true => Err(will_retry(error)),
        false => Ok(true),
    }
}

fn will_retry(error: &RackError) -> Problem {
    Problem::new(error.reason(Reason::OxideWriteFailed), format!("{error}. It will be tried again"))
}

fn may_recover(facts: &Facts, bookings: &Bookings, instance: Uuid) -> bool {
    !bookings.recovering.contains(&instance)
        && facts.activity(Subject::Instance(instance)) == Activity::Idle
        && facts.wait_after(Operation::Recover(instance)).is_none()
}

/// The instances that a Service has undertaken to start again and that still need it.
pub fn owed_restarts<'a>(facts: &Facts<'a>, service: &Service) -> impl Iterator<Item = &'a Instance> {
    // A stop ends auto-restart even if it is refused, or its reply is lost.
    let is_down = |instance: &&Instance| {
        matches!(instance.state, InstanceState::Stopped | InstanceState::Stopping | InstanceState::Failed)
    };
    service.claim.restart.iter().filter_map(|&id| facts.instances.get(id)).filter(is_down)
}

/// Starts the instances that we stopped, once their addresses have left.
pub fn add_restarts(facts: &Facts, ledger: &Ledger, service: &Service, actions: &mut Actions) {
    for instance in
        owed_restarts(facts, service).filter(|i| facts.blindness.is_none() && i.state != InstanceState::Stopping)
    {
        // A new leader must have its turn at moving the addresses.
        let (id, stopped_at) = (instance.id, instance.state_change_seen.into_iter().fold(facts.started, Moment::max));
        let is_holder =
            facts.addresses().any(|address| address.instance == Some(id) && ledger.register.user(address).is_some());
        // A start fails while an address is in transition.
        let must_wait =
            (is_holder && facts.wait_until(stopped_at.plus(EVACUATION))) || actions.bookings.busy.contains(&id);
        if !must_wait && may_recover(facts, &actions.bookings, id) {
            let start = PlannedStep::new(service.record.reference(), Step::Start { instance: id });
            actions.bookings.book_step(facts, &start.step);
            actions.steps[service.rank]
                .push(start.announcing(Reason::HolderRecovery, format!("Started instance {} again", instance.name)));
        }
    }
}
