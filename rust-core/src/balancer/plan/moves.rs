//! The step that takes each address to its target.

use std::time::Duration;

use uuid::Uuid;

use super::addresses::AddressSet;
use super::context::Context;
use super::eligibility::Requirements;
use super::findings::Problem;
use super::frontend::{Activity, Frontend, NextSteps};
use super::held::{Held, Ownership};
use super::inheritance::{Inheritance, Takeover};
use super::nodes::NodeState;
use super::ownership::AddressOwners;
use super::recovery::{self, Detachable};
use super::targets::Targets;
use crate::balancer::model::node_problem::NodeProblem;
use crate::balancer::model::step::{Departure, Operation, Step};
use crate::cluster::events::Reason;
use crate::inventory::{Address, Attachment, InstanceState};

/// After this many nodes have refused within the window, the fault is hardly theirs.
const MAX_QUICK_REFUSALS: usize = 3;
const QUICK_REFUSALS_WINDOW: Duration = Duration::from_secs(1);

pub fn add_moves<'a>(
    requirements: &Requirements<'a, '_>,
    owners: &AddressOwners<'a>,
    addresses: &AddressSet<'a>,
    targets: &Targets<'a>,
    next: &mut NextSteps,
) {
    let Requirements { cx, frontend, .. } = *requirements;
    for &(held, target) in &targets.each {
        if requirements.finished_holder(held).is_some_and(|holder| holder.id == target.id)
            || !target.is_up()
            || !next.may_change(cx, frontend, held.subject())
        {
            continue;
        }
        if !stays_ours_when_detached(requirements, owners, held) {
            next.stuck = next.stuck.take().or(failed_mark(frontend, held));
        } else if held.address.instance == Some(target.id) {
            if held.address.attachment.0 != Attachment::Unread && require_record(frontend, held, None, next) {
                recovery::finish_attach(cx, requirements.nodes, frontend, held.address, next);
            }
        } else if !wait_after_refusals(cx, frontend, held) {
            next_move(requirements, addresses, held, target, next);
        }
    }
    let delayed = addresses.all().find_map(|held| delay(requirements, targets, held));
    next.stuck = next.stuck.take().or(delayed);
}

/// Until it is marked, only the status shows that an address is ours, or the node that it is on.
fn stays_ours_when_detached<'a>(requirements: &Requirements<'a, '_>, owners: &AddressOwners<'a>, held: Held) -> bool {
    let Requirements { cx, nodes, frontend, .. } = *requirements;
    let is_listed = frontend.service.lists(held.address.ip);
    if held.ownership != Ownership::Reclaimed {
        return is_listed || !held.needs_mark();
    }
    let detached = Address { instance: None, ..held.address.clone() };
    is_listed && matches!(Inheritance::of(cx, nodes, owners, frontend).takeover(&detached), Takeover::Take)
}

fn failed_mark(frontend: &Frontend, held: Held) -> Option<Problem> {
    let (ip, error) = (held.address.ip, &frontend.failure(Operation::UpdateMark(held.address.id))?.error);
    let message =
        format!("{ip} cannot move until its description names this Service, and writing that failed: {error}");
    Some(Problem::new(Reason::OxideWriteFailed, message))
}

fn next_move<'a>(
    requirements: &Requirements<'a, '_>,
    addresses: &AddressSet<'a>,
    held: Held<'a>,
    target: NodeState,
    next: &mut NextSteps,
) {
    let Requirements { cx, nodes, frontend, .. } = *requirements;
    let address = held.address;
    match recovery::prepare_detach(cx, nodes, frontend, address, Operation::Detach(address.id), next) {
        Detachable::Now => {}
        Detachable::Soon => return,
        Detachable::Stuck(problem) => {
            next.stuck.get_or_insert(problem);
            return;
        }
    }
    let has_failed =
        |id| cx.inventory.instances.get(id).is_some_and(|instance| instance.state == InstanceState::Failed);
    let is_trial = address.instance.is_some_and(|id| has_failed(id) || nodes.silence(cx, id).is_some());
    if require_record(frontend, held, (!is_trial).then_some(target.id), next) {
        let (node, departure) = (target.name().to_owned(), departure(requirements, addresses, held));
        next.steps.push(frontend.service.step(Step::Move {
            address: address.clone(),
            to: target.id,
            node,
            departure,
            is_trial,
        }));
    }
}

/// A borrowed address bears no mark, so the status must say that it is in use, and where, before it gets there.
fn require_record(frontend: &Frontend, held: Held, going_to: Option<Uuid>, next: &mut NextSteps) -> bool {
    !held.is_borrowed()
        || next.require_claim(frontend.service, |claim| {
            held.record_in(claim, frontend.service);
            claim.instances.extend(going_to);
        })
}

fn wait_after_refusals(cx: &Context, frontend: &Frontend, held: Held) -> bool {
    let is_refusal =
        |operation: &Operation| matches!(operation, Operation::Attach { address, .. } if *address == held.address.id);
    let refusals = frontend.history.failures.iter().filter(|(operation, _)| is_refusal(operation));
    refusals.filter(|(_, failure)| cx.wait_until(failure.at.plus(QUICK_REFUSALS_WINDOW))).count() >= MAX_QUICK_REFUSALS
}

/// Why an address that is not where it belongs has been waiting for too long.
fn delay<'a>(requirements: &Requirements<'a, '_>, targets: &Targets<'a>, held: Held<'a>) -> Option<Problem> {
    let Requirements { cx, frontend, .. } = *requirements;
    let is_moving = frontend.destination(held).is_some();
    let is_astray = is_moving || (targets.get(held).is_some() && !targets.has_arrived(requirements, held));
    if !is_astray || frontend.watch(cx, held.subject()) != Activity::Overdue {
        return None;
    }
    let silent =
        held.address.instance.or(frontend.position(held)).filter(|&id| requirements.nodes.silence(cx, id).is_some());
    Some(match (frontend.outage(cx), silent) {
        (Some(cause), _) => Problem::new(Reason::OxideUnavailable, cause),
        (None, Some(instance)) => recovery::silent_sled(cx, requirements.nodes, instance, held.address),
        (None, None) => {
            Problem::new(Reason::OxideWriteFailed, format!("Oxide has not yet finished moving {}", held.address.ip))
        }
    })
}

fn departure<'a>(requirements: &Requirements<'a, '_>, addresses: &AddressSet<'a>, held: Held<'a>) -> Option<Departure> {
    let Requirements { cx, nodes, frontend, .. } = *requirements;
    let (service, address) = (frontend.service, held.address);
    let published = nodes.published_for(frontend, address.family()).filter(|_| service.lists(address.ip));
    let Some(instance) = address.instance else {
        if let Some((departure, _)) = frontend.history.departures.get(&address.id) {
            return Some(departure.clone());
        }
        // Deleting an instance detaches its addresses.
        let is_deleted = published.is_some_and(|node| node.instance.is_none());
        let had_holder = match service.claim.published.is_empty() {
            true => service.status().programmed_ips().next().is_some(),
            false => frontend.published.iter().any(|own| own.holder.is_some()),
        };
        let was_attached = service.lists(address.ip) && had_holder;
        return was_attached.then(|| Departure {
            instance: published.map(|node| node.id),
            node: published.map_or("no node", |node| node.name()).to_owned(),
            cause: if is_deleted { NodeProblem::InstanceMissing } else { NodeProblem::Drift },
        });
    };
    let Some(holder) = nodes.get(instance) else {
        let name = nodes.name_of(cx, instance);
        let cause = if published.is_some() { NodeProblem::Drift } else { NodeProblem::NodeRemoved };
        return Some(Departure { instance: Some(instance), node: name, cause });
    };
    let has_drifted = published.is_some_and(|node| node.id != instance) && !frontend.history.has_placed_on(instance);
    let problem = requirements.for_addresses(addresses.required()).why_not_keep(holder).filter(|_| !has_drifted);
    Some(Departure {
        instance: Some(instance),
        node: holder.name().to_owned(),
        cause: problem.unwrap_or(NodeProblem::Drift),
    })
}
