//! Keeps the few nodes of a `Local` Service free of Services that can go anywhere.

use std::time::Duration;

use super::addresses::AddressSet;
use super::context::Context;
use super::eligibility::Requirements;
use super::findings::Findings;
use super::frontend::Frontend;
use super::held::Held;
use super::nodes::{NodeState, NodeTable};
use super::ownership::AddressOwners;
use super::port_table::Listener;
use super::service::{Membership, Phase};
use crate::balancer::model::node_problem::NodeProblem;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::Operation;
use crate::rack::Fault;

const REFUSAL_LASTS: Duration = Duration::from_secs(600);

/// `by_rank` has each Service's frontends.
pub fn record_needs<'a>(
    cx: &Context<'a>,
    nodes: &mut NodeTable<'a>,
    owners: &AddressOwners<'a>,
    by_rank: &[&[Frontend<'a>]],
) {
    let is_local = |frontend: &&Frontend| {
        frontend.is_wanted
            && frontend.kind.takes_node_ports()
            && frontend.service.endpoints.is_some()
            && !frontend.service.has_no_pod()
    };
    let mut blocked = Vec::new();
    for frontend in by_rank.iter().copied().flatten().filter(is_local) {
        let service = frontend.service;
        if service.endpoints.as_ref().is_some_and(|by_node| by_node.len() < nodes.all.len()) {
            service.record.ports.iter().for_each(|&port| nodes.local_services.entry(port).or_default().push(service));
        }
        let Some(addresses) = addresses_to_place(cx, nodes, owners, frontend) else { continue };
        let required = addresses.requirements(&Requirements::new(cx, nodes, frontend));
        match nodes.all.iter().find(|&&node| required.why_not_take(node).is_none()).map(|node| node.id) {
            Some(free) => nodes.awaited.extend(service.record.ports.iter().map(|&port| (free, port))),
            None => blocked.push((frontend, addresses)),
        }
    }
    for (frontend, addresses) in blocked {
        let (service, required) = (frontend.service, addresses.requirements(&Requirements::new(cx, nodes, frontend)));
        let rivals = |node: NodeState| nodes.ports.rivals(service, Listener::Node(node.id));
        let can_be_freed = |node: &&NodeState| {
            required.why_not_take(**node) == Some(NodeProblem::PortInUse)
                && !has_refused(cx, frontend, **node)
                && required.why_no_room(**node).is_none()
                && rivals(**node).iter().all(|rank| can_leave(cx, nodes, by_rank, *rank, **node))
        };
        if let Some(&node) = nodes.all.iter().find(can_be_freed) {
            let leaving: Vec<_> = rivals(node).into_iter().map(|rank| (first_member(by_rank, rank), node.id)).collect();
            nodes.making_way.extend(leaving);
        }
    }
}

/// Freeing such a node again at each retry would keep a healthy Service moving.
fn has_refused(cx: &Context, frontend: &Frontend, node: NodeState) -> bool {
    let refusal = |held: &Held| frontend.failure(Operation::Attach { address: held.address.id, instance: node.id });
    frontend.held.iter().filter_map(refusal).any(|failure| match failure.error.fault {
        Fault::Invalid => cx.wait_until(failure.at.plus(REFUSAL_LASTS)),
        _ => cx.wait_for_retry(Some(failure), Retry::AttachServing),
    })
}

/// Those of a frontend that is down, and that a node would help.
fn addresses_to_place<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable<'a>,
    owners: &AddressOwners<'a>,
    frontend: &Frontend<'a>,
) -> Option<AddressSet<'a>> {
    let required = requirements(cx, nodes, frontend);
    let mut holders = frontend.held.iter().filter_map(|&held| nodes.get(frontend.position(held)?));
    let works = holders.any(|node| !required.why_not_keep(node).is_some_and(NodeProblem::stops_traffic));
    if works || frontend.paused_by().is_some() {
        return None;
    }
    let addresses = AddressSet::of(cx, nodes, owners, frontend, &mut Findings::default());
    (!addresses.keep.is_empty() || addresses.missing.iter().any(|missing| !missing.optional)).then_some(addresses)
}

fn requirements<'a, 'p>(
    cx: &'p Context<'a>,
    nodes: &'p NodeTable<'a>,
    frontend: &'p Frontend<'a>,
) -> Requirements<'a, 'p> {
    Requirements::new(cx, nodes, frontend).for_addresses(frontend.held.iter().copied())
}

fn first_member(by_rank: &[&[Frontend]], rank: usize) -> usize {
    let service = by_rank[rank][0].service;
    match service.membership {
        Membership::Joins(first) if service.is_served_in_group() => first,
        _ => rank,
    }
}

/// True also for one that is already on its way, so that no second Service is moved meanwhile.
fn can_leave<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable<'a>,
    by_rank: &[&[Frontend<'a>]],
    rank: usize,
    node: NodeState,
) -> bool {
    by_rank[first_member(by_rank, rank)].iter().all(|frontend| {
        let services: Vec<_> = frontend.served_services().collect();
        let required = requirements(cx, nodes, frontend);
        let required = required.for_services(&services);
        let is_there = frontend.held.iter().any(|&held| frontend.position(held) == Some(node.id));
        let will_do = |&other: &NodeState| {
            other.id != node.id
                && !other.known.record.is_cordoned()
                && !required.is_awaited(other)
                && required.why_not_take(other).is_none()
        };
        frontend.service.phase == Phase::Active
            && frontend.paused_by().is_none()
            && services.iter().all(|service| service.endpoints.is_none() && service.record.external_ips.is_empty())
            && (!is_there
                || (required.preferred_node().is_none_or(|preferred| preferred.id != node.id)
                    && nodes.all.iter().any(will_do)))
    })
}
