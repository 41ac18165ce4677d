//! Getting an address off an instance that Oxide will not detach it from.

use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::frontend::{Frontend, NextSteps};
use super::nodes::NodeTable;
use super::service::Problem;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{Operation, Step, Subject};
use crate::cluster::events::Reason;
use crate::inventory::{Address, Instance, InstanceState};
use crate::rack::Fault;

/// How long an instance that we stopped waits for its other addresses to leave.
const EVACUATION: Duration = Duration::from_secs(15);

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
    let stuck = |message| Detachable::Stuck(Problem::new(Reason::OxideWriteFailed, message));
    match address.instance.and_then(|id| cx.inventory.instances.get(id)) {
        Some(instance) if instance.state == InstanceState::Failed => {
            return recover(cx, nodes, frontend, address, instance, next);
        }
        Some(instance) if !instance.allows_address_changes() => {
            let (name, state, ip) = (&instance.name, instance.state, address.ip);
            return stuck(format!("instance {name} is {state}; {ip} leaves it as soon as Oxide allows"));
        }
        None if address.instance.is_none() && matches!(operation, Operation::Detach(_)) => return Detachable::Now,
        _ => {}
    }
    let Some(failure) = frontend.failure(operation) else { return Detachable::Now };
    let needs_a_person = matches!(failure.error.fault, Fault::Unauthorized | Fault::Forbidden);
    match cx.wait_for_retry(Some(failure), if needs_a_person { Retry::Routine } else { Retry::Detach }) {
        true => stuck(format!("{}. It will be tried again", failure.error)),
        false => Detachable::Now,
    }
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
        return stuck(&format!("run `oxide instance stop --instance {id}`, or set loadBalancers.recoverFailedHolders"));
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
    frontend.service.claim.restart.iter().copied().filter(|&id| {
        match cx.inventory.instances.get(id).map(|instance| instance.state) {
            Some(InstanceState::Stopped | InstanceState::Stopping) => true,
            // A stop whose reply was lost leaves it looking failed.
            Some(InstanceState::Failed) => frontend.instances().any(|holder| holder == id),
            _ => false,
        }
    })
}

/// Starts the instances that we stopped, once their addresses have left.
pub fn add_restarts(cx: &Context, nodes: &NodeTable, frontend: &Frontend, next: &mut NextSteps) {
    let owed = frontend.service.claim.restart.iter().filter_map(|&id| cx.inventory.instances.get(id));
    for instance in owed.filter(|instance| instance.state == InstanceState::Stopped) {
        // A new leader must have its turn at moving the addresses.
        let stopped_at = instance.state_change_seen.unwrap_or(cx.started());
        let is_evacuating = nodes.is_holder(instance.id) && cx.wait_until(stopped_at.plus(EVACUATION));
        if !is_evacuating && may_recover(cx, nodes, frontend, instance.id, next) {
            let start = frontend.service.step(Step::Start { instance: instance.id });
            next.steps
                .push(start.announcing(Reason::HolderRecovery, format!("Started instance {} again", instance.name)));
        }
    }
}
