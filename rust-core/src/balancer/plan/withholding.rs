//! Which of a Service's several addresses its ingress shows, while Oxide cannot say where they are.

use super::context::Context;
use super::findings::Problem;
use super::nodes::{NodeState, NodeTable};
use super::served::{holder_problem, pause_note, served, served_by, unserved};
use super::service::ServiceState;
use super::trouble::{holder_trouble, instance_trouble, pod_trouble};
use crate::balancer::model::node_problem::NodeProblem;
use crate::base::net::{AddressKind, Family};
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Ingress, Published, SERVED, Status};

/// Nothing moves without these lists, so each address is taken to be where the claim says.
pub fn applies(cx: &Context, service: &ServiceState, problem: &Problem) -> bool {
    let published = &service.claim.published;
    let is_unlisted = |kind| cx.inventory.addresses[kind].listed.is_none();
    problem.reason == Reason::OxideUnavailable
        && published.first().map(|own| own.index) != published.last().map(|own| own.index)
        && (cx.inventory.instances.listed.is_none()
            || is_unlisted(AddressKind::FloatingIp)
            || published.iter().all(|own| is_unlisted(own.kind)))
}

/// `None` once no address of the main family is known to serve. Only Oxide can confirm one that has been down.
pub fn served_status(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<Status> {
    let serving_holder = |own: &Published| {
        let node = nodes.get(own.holder?)?;
        (service.status().is_in_ingress(own.ip) && trouble(cx, service, true, node).is_none()).then_some(node)
    };
    let holders: Vec<_> = main_addresses(service).filter_map(serving_holder).collect();
    if holders.is_empty() || !service.is_served() {
        return None;
    }
    let status = showing(service, |own| serving_holder(own).is_some());
    if status == *service.status() {
        return Some(status);
    }
    let is_paused = status.condition(SERVED).is_some_and(|served| served.message.contains(&pause_note()));
    let mut message = served_by(holders.iter().map(|node| node.name()), is_paused);
    let withheld = service.claim.published.iter().map(|own| own.ip).filter(|&ip| !status.is_in_ingress(ip));
    message += &format!(", but the status leaves out {} until Oxide can be read", text::first_few(withheld));
    Some(served(status, message))
}

/// It shows the addresses that are likeliest to work, withheld ones included.
pub fn unserved_status(cx: &Context, nodes: &NodeTable, service: &ServiceState, problem: Problem) -> (Status, Problem) {
    let status = showing(service, |own| may_work(cx, nodes, service, own));
    let holders: Vec<_> = main_addresses(service).filter_map(|own| own.holder).map(|id| nodes.get(id)).collect();
    let has_another_cause = !service.is_served()
        && status.condition(SERVED).is_some_and(|served| served.reason != problem.reason.to_string());
    let problem = match holders.iter().flatten().find_map(|&node| Some((node, trouble(cx, service, false, node)?))) {
        Some((node, trouble)) => holder_problem(node, trouble, problem),
        None if has_another_cause => return (status, problem),
        None if holders.iter().all(Option::is_some) => problem,
        None => Problem::new(problem.reason, format!("a holder's Node is gone; {}", problem.message)),
    };
    (unserved(status, &problem), problem)
}

/// It must not depend on whether the address is in the ingress, or the status could alternate.
fn may_work(cx: &Context, nodes: &NodeTable, service: &ServiceState, own: &Published) -> bool {
    let Some(node) = own.holder.and_then(|holder| nodes.get(holder)) else { return false };
    // With `--node-ip` no Node may list an entry's IP, and then it may be this one's.
    let may_be_its_entry = |ip| {
        Family::of(ip) == Family::of(own.ip)
            && service.claim.published.iter().all(|address| address.ip != ip)
            && nodes.with_ip(ip).is_none_or(|named| named.id == node.id)
    };
    let needs_entry = own.kind.takes_node_ports() && service.request.publishes_node_ip;
    let worked_before = node.known.went_down == Some(node.known.readiness_since)
        && service.endpoints.as_ref().is_none_or(|by_node| by_node.contains_key(node.name()));
    trouble(cx, service, worked_before, node).is_none()
        && (!needs_entry || service.status().programmed_ips().any(may_be_its_entry))
}

fn trouble(cx: &Context, service: &ServiceState, gets_settle_time: bool, node: NodeState) -> Option<NodeProblem> {
    (instance_trouble(node).filter(|_| cx.inventory.confirmed))
        .or_else(|| holder_trouble(cx, gets_settle_time, node))
        .or_else(|| pod_trouble(service, node))
}

fn is_main(service: &ServiceState, own: &Published) -> bool {
    service.status().ips().next().map(Family::of) == Some(Family::of(own.ip))
}

fn main_addresses<'a>(service: &'a ServiceState) -> impl Iterator<Item = &'a Published> {
    service.claim.published.iter().filter(|own| is_main(service, own))
}

/// The status with each family's addresses that pass the test, or with all of a family if none does.
/// Node entries stay, since one could not be made again without its node's NICs.
fn showing(service: &ServiceState, test: impl Fn(&Published) -> bool) -> Status {
    let (mut status, all) = (service.status().clone(), &service.claim.published);
    let passing: Vec<_> = all.iter().filter(|own| test(own)).collect();
    let has_stand_in = |own: &Published| passing.iter().any(|other| Family::of(other.ip) == Family::of(own.ip));
    let mut shown: Vec<_> = all.iter().filter(|own| passing.contains(own) || !has_stand_in(own)).collect();
    if all.iter().all(|own| shown.contains(&own) == status.is_in_ingress(own.ip)) {
        return status;
    }
    shown.sort_by_key(|own| (!is_main(service, own), own.index));
    status.ingress.retain(|entry| all.iter().all(|own| entry.ip.parse() != Ok(own.ip)));
    status.ingress.splice(0..0, shown.iter().map(|own| Ingress::of_address(own.ip, own.kind)));
    status
}
