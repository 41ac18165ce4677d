//! Getting an address off an instance that Oxide will not detach it from.

use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::findings::Problem;
use super::frontend::{Frontend, NextSteps};
use super::nodes::NodeTable;
use crate::balancer::model::history::Failure;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{Operation, Step, Subject};
use crate::base::clock::Moment;
use crate::cluster::events::Reason;
use crate::inventory::{Address, Attachment, Instance, InstanceState};
use crate::rack::{Fault, RackError};

/// How long an instance that we stopped waits for its other addresses to leave.
const EVACUATION: Duration = Duration::from_secs(15);

/// Fewer may be no more than an attach that takes its time.
const MAX_REFUSALS: u32 = 4;

pub enum Detachable {
    Now,
    /// After what has just been planned.
    Soon,
    Stuck(Problem),
}

/// Whether `operation` can go ahead on an address. Plans what has to come first.
pub fn prepare_detach(
    cx: &Context,
    nodes: &NodeTable,
    frontend: &Frontend,
    address: &Address,
    operation: Operation,
    next: &mut NextSteps,
) -> Detachable {
    let Some(holder) = address.instance else {
        let failure = frontend.failure(operation).filter(|_| !matches!(operation, Operation::Detach(_)));
        return wait_after(cx, failure);
    };
    let instance = cx.inventory.instances.get(holder);
    // A failure says nothing about the instance's next state.
    let changed = instance.and_then(|instance| instance.state_change_seen);
    let failure = frontend.failure(operation).filter(|failure| Some(failure.at) > changed);
    match instance {
        Some(instance) if instance.state == InstanceState::Failed => {
            if let Some(refusal) = failure.filter(|failure| failure.error.fault == Fault::Invalid) {
                // An instance whose start was undone is `failed` too. It allows the detach, and refuses a stop.
                let refused_stop =
                    frontend.failure(Operation::Recover(holder)).filter(|stop| stop.error.fault == Fault::Invalid);
                let was_stop_refused = refused_stop.is_some_and(|stop| stop.at > refusal.at);
                return match was_stop_refused || !cx.wait_for_retry(failure, Retry::FailedHolder) {
                    true => Detachable::Now,
                    false => recover(cx, nodes, frontend, address, instance, next),
                };
            }
        }
        Some(instance) if !instance.allows_address_changes() => {
            let (name, state, ip) = (&instance.name, instance.state, address.ip);
            let message = format!("instance {name} is {state}; {ip} leaves it as soon as Oxide allows");
            return Detachable::Stuck(Problem::new(Reason::OxideWriteFailed, message));
        }
        _ => {}
    }
    let is_being_tried = nodes.silence(cx, holder).is_some() && next.involves(holder);
    if nodes.wait_for_sled(cx, holder) || is_being_tried {
        return Detachable::Stuck(silent_sled(cx, nodes, holder, address));
    }
    // Oxide refuses a detach for as long as an attach is unfinished, which is for good if its Nexus has died.
    let is_refused =
        failure.is_some_and(|failure| failure.error.fault == Fault::Unavailable && failure.count >= MAX_REFUSALS);
    if is_refused && address.attachment.0 == Attachment::Unfinished && finish_attach(cx, nodes, frontend, address, next)
    {
        return Detachable::Soon;
    }
    wait_after(cx, failure)
}

fn wait_after(cx: &Context, failure: Option<&Failure>) -> Detachable {
    let Some(Failure { error, .. }) = failure else { return Detachable::Now };
    let needs_a_person = matches!(error.fault, Fault::Unauthorized | Fault::Forbidden);
    match cx.wait_for_retry(failure, if needs_a_person { Retry::Routine } else { Retry::Detach }) {
        true => Detachable::Stuck(will_retry(error)),
        false => Detachable::Now,
    }
}

fn will_retry(error: &RackError) -> Problem {
    Problem::new(error.reason(Reason::OxideWriteFailed), format!("{error}. It will be tried again"))
}

/// Attaches an address again to the instance that it shows, which finishes an unfinished attach. Returns whether that is due.
pub fn finish_attach(
    cx: &Context,
    nodes: &NodeTable,
    frontend: &Frontend,
    address: &Address,
    next: &mut NextSteps,
) -> bool {
    let Some(to) = address.instance else { return false };
    let failure = frontend.failure(Operation::Attach { address: address.id, instance: to });
    let obstacle = match failure.filter(|_| cx.wait_for_retry(failure, Retry::AttachUnattached)) {
        _ if nodes.wait_for_sled(cx, to) => silent_sled(cx, nodes, to, address),
        Some(failure) => will_retry(&failure.error),
        None => {
            let step = Step::Move {
                address: address.clone(),
                to,
                node: nodes.name_of(cx, to),
                departure: None,
                is_trial: false,
            };
            next.steps.push(frontend.service.step(step));
            return true;
        }
    };
    next.stuck.get_or_insert(obstacle);
    false
}

pub fn silent_sled(cx: &Context, nodes: &NodeTable, instance: Uuid, address: &Address) -> Problem {
    let (node, ip) = (nodes.name_of(cx, instance), address.ip);
    let message = format!(
        "Oxide does not finish attaching or detaching {ip} on node {node}, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it"
    );
    Problem::new(Reason::SledNotAnswering, message)
}

fn recover(
    cx: &Context,
    nodes: &NodeTable,
    frontend: &Frontend,
    address: &Address,
    instance: &Instance,
    next: &mut NextSteps,
) -> Detachable {
    let (service, id, name, ip) = (frontend.service, instance.id, &instance.name, address.ip);
    let stuck = |remedy: &str| {
        let message =
            format!("instance {name} has failed, and Oxide does not detach {ip} from a failed instance; {remedy}");
        Detachable::Stuck(Problem::new(Reason::HolderFailed, message))
    };
    // An instance that is no node of ours is not ours to stop.
    let is_ours = nodes.get(id).is_some() || service.claim.instances.contains(&id);
    if !cx.settings.recover_failed_holders || !is_ours || !service.exists {
        return stuck(&format!(
            "run `oxide instance stop --instance {id}` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders"
        ));
    }
    if instance.auto_restart && !next.require_claim(service, |claim| claim.restart.extend([id])) {
        return Detachable::Soon;
    }
    if !may_recover(cx, nodes, frontend, id, next) {
        return stuck("the controller is stopping it");
    }
    let stop = service.step(Step::Stop { instance: id, restart_recorded: service.claim.restart.contains(&id) });
    next.steps
        .push(stop.announcing(Reason::HolderRecovery, format!("Stopped the failed instance {name} to free {ip}")));
    Detachable::Soon
}

fn may_recover(cx: &Context, nodes: &NodeTable, frontend: &Frontend, instance: Uuid, next: &NextSteps) -> bool {
    !nodes.is_recovering(instance)
        && next.may_change(cx, frontend, Subject::Instance(instance))
        && !frontend.wait_for_retry(cx, Operation::Recover(instance))
}

/// The instances that this frontend's Service has undertaken to start again and that still need it.
pub fn owed_restarts(cx: &Context, frontend: &Frontend) -> impl Iterator<Item = Uuid> {
    // A stop ends auto-restart even if it is refused, or its reply is lost.
    let is_down = |instance: &Instance| {
        matches!(instance.state, InstanceState::Stopped | InstanceState::Stopping | InstanceState::Failed)
    };
    frontend
        .service
        .claim
        .restart
        .iter()
        .copied()
        .filter(move |&id| cx.inventory.instances.get(id).is_some_and(is_down))
}

/// Starts the instances that we stopped, once their addresses have left.
pub fn add_restarts(cx: &Context, nodes: &NodeTable, frontend: &Frontend, next: &mut NextSteps) {
    let owed = frontend.service.claim.restart.iter().filter_map(|&id| cx.inventory.instances.get(id));
    for instance in owed.filter(|instance| matches!(instance.state, InstanceState::Stopped | InstanceState::Failed)) {
        // A new leader must have its turn at moving the addresses.
        let stopped_at = instance.state_change_seen.into_iter().fold(cx.started(), Moment::max);
        let is_evacuating = nodes.is_holder(instance.id) && cx.wait_until(stopped_at.plus(EVACUATION));
        // A start fails while an address is in transition.
        let is_busy = nodes.is_busy(instance.id) || next.involves(instance.id);
        if !is_evacuating && !is_busy && may_recover(cx, nodes, frontend, instance.id, next) {
            let start = frontend.service.step(Step::Start { instance: instance.id });
            next.steps
                .push(start.announcing(Reason::HolderRecovery, format!("Started instance {} again", instance.name)));
        }
    }
}
