//! Getting an address off an instance that Oxide will not detach it from.

use std::time::Duration;

use uuid::Uuid;

use super::actions::{Actions, Pass};
use crate::balancer::model::{Failure, Operation, PlannedStep, Retry, Step, Subject};
use crate::balancer::plan::assign::Ledger;
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Service};
use crate::balancer::plan::place::Bookings;
use crate::inventory::{Address, Attachment, Instance, InstanceState};
use crate::rack::Fault;

/// How long an instance that we stopped waits for its other addresses to leave.
const EVACUATION: Duration = Duration::from_secs(15);
/// Fewer may be no more than an attach that takes its time.
const MAX_REFUSALS: u32 = 4;

impl Pass<'_, '_> {
    /// Succeeds if `operation` can go ahead on an address now. Plans what has to come first.
    pub fn prepare_detach(&mut self, address: &Address, operation: Operation) -> Result<(), Unresolved> {
        let (facts, failure) = (self.facts, self.facts.failure(operation));
        let Some(holder) = address.instance else {
            return require_rested(facts, failure.filter(|_| !matches!(operation, Operation::Detach(_))), None);
        };
        // A failure says nothing about the instance's next state.
        let instance = facts.instances.get(holder);
        let failure = failure.filter(|failure| Some(failure.at) > instance.and_then(|it| it.state_change_seen));
        let is_refusal = |failure: &&Failure| failure.error.fault == Fault::Invalid;
        let failed = instance.filter(|instance| instance.state == InstanceState::Failed);
        if let Some((instance, refusal)) = failed.zip(failure.filter(is_refusal)) {
            // An instance whose start was undone is `failed` too. It allows the detach, and refuses a stop.
            let was_undone =
                facts.failure(Operation::Recover(holder)).filter(is_refusal).map(|it| it.at) > Some(refusal.at);
            let must_stop = !was_undone && facts.wait_for_retry(failure, Retry::FailedHolder);
            return if must_stop { self.recover(address, instance) } else { Ok(()) };
        }
        if let Some(Instance { name, state, .. }) =
            instance.filter(|it| failed.is_none() && !it.allows_address_changes())
        {
            let message = format!("instance {name} is {state}; {} leaves it as soon as Oxide allows", address.ip);
            return Err(Unresolved::problem(Reason::OxideWriteFailed, message));
        }
        self.require_sled(holder, address)?;
        // Oxide refuses a detach for as long as an attach is unfinished, which is for good if its Nexus has died.
        let is_refused = failure.is_some_and(|it| it.error.fault == Fault::Unavailable && it.count >= MAX_REFUSALS);
        if is_refused && address.attachment.0 == Attachment::Unfinished && self.finish_attach(address, holder).is_ok() {
            return Err(Unresolved::Waiting);
        }
        require_rested(facts, failure, None)
    }

    /// Attaches an address again to the instance that it shows, which finishes an unfinished attach.
    pub fn finish_attach(&mut self, address: &Address, to: Uuid) -> Result<(), Unresolved> {
        let (facts, attach) = (self.facts, Operation::Attach { address: address.id, instance: to });
        self.require_sled(to, address)?;
        require_rested(facts, facts.failure(attach), Some(Retry::AttachUnattached))?;
        let (address, node, told) = (address.clone(), facts.name_of(to), Vec::new());
        self.push(Step::Move { address, to, node, departure: None, is_trial: false, told }, None);
        Ok(())
    }

    fn require_sled(&self, instance: Uuid, address: &Address) -> Result<(), Problem> {
        let is_tried = self.steps.iter().any(|planned| planned.step.instances().any(|id| id == instance));
        let is_silent = self.actions.bookings.wait_for_sled(self.facts, instance)
            || (is_tried && self.facts.silence(instance).is_some());
        if is_silent { Err(self.silent_sled(instance, address)) } else { Ok(()) }
    }

    pub fn silent_sled(&self, instance: Uuid, address: &Address) -> Problem {
        let (node, ip) = (self.facts.name_of(instance), address.ip);
        let message = format!(
            "Oxide does not finish attaching or detaching {ip} on node {node}, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it"
        );
        Problem::new(Reason::SledNotAnswering, message)
    }

    fn recover(&mut self, address: &Address, instance: &Instance) -> Result<(), Unresolved> {
        let (service, id, name, ip) = (self.frontend.members.lead(), instance.id, &instance.name, address.ip);
        let cause = format!("instance {name} has failed, and Oxide does not detach {ip} from a failed instance");
        let stuck = |remedy: &str| Err(Unresolved::problem(Reason::HolderFailed, format!("{cause}; {remedy}")));
        if !self.facts.may_stop(id, service) {
            return stuck(&format!(
                "run `oxide instance stop --instance {id}` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders"
            ));
        }
        self.require_claim(|claim| claim.restart.extend(instance.auto_restart.then_some(id)))?;
        if !may_recover(self.facts, &self.actions.bookings, id) || !self.may_change(Subject::Instance(id)) {
            return stuck("the controller is stopping it");
        }
        let announce = (Reason::HolderRecovery, format!("Stopped the failed instance {name} to free {ip}"));
        self.push(Step::Stop { instance: id, restart_recorded: service.claim.restart.contains(&id) }, Some(announce));
        Err(Unresolved::Waiting)
    }
}

/// Fails while the last try is resting: for `retry`, or else as a detach does.
fn require_rested(facts: &Facts, failure: Option<&Failure>, retry: Option<Retry>) -> Result<(), Unresolved> {
    let Some(Failure { error, .. }) = failure else { return Ok(()) };
    let needs_a_person = matches!(error.fault, Fault::Unauthorized | Fault::Forbidden);
    let retry = retry.unwrap_or(if needs_a_person { Retry::Routine } else { Retry::Detach });
    let resting =
        Unresolved::problem(error.reason(Reason::OxideWriteFailed), format!("{error}. It will be tried again"));
    if facts.wait_for_retry(failure, retry) { Err(resting) } else { Ok(()) }
}

fn may_recover(facts: &Facts, bookings: &Bookings, instance: Uuid) -> bool {
    bookings.may_change(facts, Subject::Instance(instance)) && facts.wait_after(Operation::Recover(instance)).is_none()
}

/// The instances that a Service has undertaken to start again and that still need it.
pub fn owed_restarts<'a>(facts: &Facts<'a>, service: &Service) -> impl Iterator<Item = &'a Instance> {
    // A stop ends auto-restart even if it is refused, or its reply is lost.
    let is_down =
        |it: &&Instance| matches!(it.state, InstanceState::Stopped | InstanceState::Stopping | InstanceState::Failed);
    service.claim.restart.iter().filter_map(|&id| facts.instances.get(id)).filter(is_down)
}

/// Starts the instances that we stopped, once their addresses have left.
pub fn add_restarts<'a>(facts: &Facts<'a>, ledger: &Ledger, service: &Service, actions: &mut Actions<'a>) {
    let owed =
        owed_restarts(facts, service).filter(|it| facts.blindness.is_none() && it.state != InstanceState::Stopping);
    for &Instance { id, ref name, state_change_seen, .. } in owed {
        // A new leader must have its turn at moving the addresses.
        let until = state_change_seen.unwrap_or(facts.started).max(facts.started).plus(EVACUATION);
        let is_holder = facts.addresses().any(|it| it.instance == Some(id) && ledger.register.user(it).is_some());
        // A start fails while an address is in transition.
        let must_wait = (is_holder && facts.wait_until(until)) || actions.bookings.busy.contains(&id);
        if !must_wait && may_recover(facts, &actions.bookings, id) {
            let announce = Some((Reason::HolderRecovery, format!("Started instance {name} again")));
            let (service, step) = (service.record.reference(), Step::Start { instance: id });
            actions.add(facts, PlannedStep { service, step, announce });
        }
    }
}
