//! Getting an address off an instance that Oxide will not detach it from.

use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::nodes::NodeTable;
use super::service::ServiceState;
use crate::balancer::step::{Operation, PlannedStep, Step};
use crate::cluster::events::Reason;
use crate::inventory::{Address, Instance, InstanceState};
use crate::rack::Fault;

/// How long an instance that we stopped waits for its other addresses to leave.
const EVACUATION: Duration = Duration::from_secs(15);

pub enum Detachable {
    Possible,
    /// This comes first.
    Step(Box<PlannedStep>),
    Stuck(Reason, String),
}

/// Whether `task` can go ahead on an address now.
pub fn free(
    cx: &Context,
    nodes: &NodeTable,
    party: &ServiceState,
    address: &Address,
    operation: Operation,
) -> Detachable {
    let holder = address.instance.and_then(|id| cx.inventory.instances.get(id));
    match holder {
        Some(instance) if instance.state == InstanceState::Failed => {
            return recover(cx, nodes, party, address, instance);
        }
        Some(instance) if !instance.allows_address_changes() => {
            let message = format!(
                "instance {} is {}; {} leaves it as soon as Oxide allows",
                instance.name, instance.state, address.ip
            );
            return Detachable::Stuck(Reason::OxideWriteFailed, message);
        }
        None if address.instance.is_none() && matches!(operation, Operation::Detach(_)) => return Detachable::Possible,
        _ => {}
    }
    let Some(failure) = party.failure(operation) else { return Detachable::Possible };
    let longest = match failure.error.fault {
        Fault::Unauthorized | Fault::Forbidden => cx.settings.resync_period,
        _ => Duration::from_secs(2),
    };
    match cx.wait_for_retry(Some(failure), Duration::from_millis(250), longest) {
        true => Detachable::Stuck(Reason::OxideWriteFailed, format!("{}. It will be tried again", failure.error)),
        false => Detachable::Possible,
    }
}

fn recover(
    cx: &Context,
    nodes: &NodeTable,
    party: &ServiceState,
    address: &Address,
    instance: &Instance,
) -> Detachable {
    let (name, claim) = (&instance.name, &party.service.claim);
    let stuck = |remedy: &str| {
        let message = format!(
            "instance {name} has failed, and Oxide does not detach {} from a failed instance; {remedy}",
            address.ip
        );
        Detachable::Stuck(Reason::HolderFailed, message)
    };
    // An instance that is no node of ours is not ours to stop.
    let is_ours = nodes.host(instance.id).is_some() || claim.instances.contains(&instance.id);
    if !cx.settings.recover_failed_holders || !is_ours || !party.exists {
        return stuck(&format!(
            "run `oxide instance stop --instance {}`, or set loadBalancers.recoverFailedHolders",
            instance.id
        ));
    }
    let restart_recorded = claim.restart.contains(&instance.id);
    let planned = if instance.auto_restart && !restart_recorded {
        let mut claim = claim.clone();
        claim.restart.insert(instance.id);
        party.publish(cx, claim.stored_in(party.status().clone()))
    } else {
        (!nodes.is_recovering(instance.id) && !party.wait_for_retry(cx, Operation::Recover)).then(|| {
            let stop = party.planned(Step::Stop { instance: instance.id, restart_recorded });
            stop.announcing(
                Reason::HolderRecovery,
                format!("Stopped the failed instance {name} to free {}", address.ip),
            )
        })
    };
    planned.map_or_else(|| stuck("the controller is stopping it"), |planned| Detachable::Step(Box::new(planned)))
}

/// The instances that this Service has undertaken to start again and that still need it.
pub fn owed_restarts(cx: &Context, party: &ServiceState) -> impl Iterator<Item = Uuid> {
    party.service.claim.restart.iter().copied().filter(|&id| {
        match cx.inventory.instances.get(id).map(|instance| instance.state) {
            Some(InstanceState::Stopped | InstanceState::Stopping) => true,
            // A stop whose reply was lost leaves it looking failed.
            Some(InstanceState::Failed) => party.held.iter().any(|held| held.address.instance == Some(id)),
            _ => false,
        }
    })
}

/// An order to start an instance that we stopped, once its addresses have left.
pub fn restart(cx: &Context, nodes: &NodeTable, party: &ServiceState) -> Option<PlannedStep> {
    let stopped = party.service.claim.restart.iter().filter_map(|&id| cx.inventory.instances.get(id));
    let instance = stopped.filter(|instance| instance.state == InstanceState::Stopped).find(|instance| {
        // A new leader must have its turn at moving the addresses.
        let stopped_at = instance.state_change_seen.unwrap_or(cx.started());
        let is_evacuating = nodes.is_holder(instance.id) && cx.wait_until(stopped_at.plus(EVACUATION));
        !is_evacuating && !nodes.is_recovering(instance.id) && !party.wait_for_retry(cx, Operation::Recover)
    })?;
    let start = party.planned(Step::Start { instance: instance.id });
    Some(start.announcing(Reason::HolderRecovery, format!("Started instance {} again", instance.name)))
}
