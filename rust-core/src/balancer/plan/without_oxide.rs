//! The status writes that need nothing from Oxide.

use std::net::IpAddr;

use super::context::Context;
use super::findings::{Decision, Problem};
use super::nodes::{NodeState, NodeTable};
use super::ports::port_conflict;
use super::served::{SERVED_BY, holder_problem, pause_note, unserved, with_condition};
use super::service::{Membership, ServiceState};
use super::sharing;
use super::trouble::holder_trouble;
use crate::balancer::model::step::PlannedStep;
use crate::base::net::Family;
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, Ingress, SERVED, Status};

/// A published address goes on serving without us, so its status stays unless Kubernetes shows that a holder is down.
pub fn decide(cx: &Context, nodes: &NodeTable, service: &ServiceState, problem: Problem) -> Decision {
    let troubles = main_holders(cx, nodes, service)
        .into_iter()
        .map(|node| Some((node, holder_trouble(cx, service.is_served(), node)?)));
    let trouble = troubles.collect::<Option<Vec<_>>>().and_then(|all| all.first().copied());
    let is_about_oxide =
        service.status().condition(SERVED).is_some_and(|served| served.reason == problem.reason.to_string());
    let (problem, is_unserved) = match trouble {
        Some((node, trouble)) => (holder_problem(node, trouble, problem), true),
        None => (problem, service.listed.is_empty() || is_about_oxide),
    };
    let status = match is_unserved {
        true => unserved(with_all_addresses(service), &problem),
        false => with_pause_noted(service, without_down_addresses(cx, nodes, service)),
    };
    let write = (is_unserved || status != *service.status()).then(|| service.publish(cx, status));
    Decision::blocked(problem).with_steps(write.flatten())
}

/// The addresses that clients are sent to, each with its holder in the claim.
fn in_ingress<'a>(nodes: &NodeTable<'a>, service: &ServiceState) -> Vec<(IpAddr, NodeState<'a>)> {
    let holder = |ip| nodes.get(service.published.iter().find(|published| published.ip == ip)?.holder?);
    service.status().ips().filter_map(|ip| Some((ip, holder(ip)?))).collect()
}

fn is_main(service: &ServiceState, ip: IpAddr) -> bool {
    service.status().ips().next().map(Family::of) == Some(Family::of(ip))
}

fn main_holders<'a>(cx: &Context, nodes: &NodeTable<'a>, service: &ServiceState) -> Vec<NodeState<'a>> {
    let main = in_ingress(nodes, service).into_iter().filter(|&(ip, _)| is_main(service, ip));
    let mut holders: Vec<_> = main.map(|(_, node)| node).collect();
    if holders.is_empty() {
        // With `--node-ip` the Node may not list the published IP, but the condition names it.
        let named = service.status().condition(SERVED).and_then(|served| {
            let name = [SERVED_BY, "holder "]
                .iter()
                .find_map(|start| served.message.strip_prefix(start))?
                .split([' ', ',', ':'])
                .next()?;
            nodes.get(cx.view.node(name)?.instance?)
        });
        holders.extend(service.status().programmed_ips().next().and_then(|ip| nodes.with_ip(ip)).or(named));
    }
    holders
}

/// Withholds each address that is down while another of its family serves.
/// Its node entry stays, so that it can be listed again without the holder's NICs.
fn without_down_addresses(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Status {
    let mut status = service.status().clone();
    let (serving, mut down): (Vec<_>, Vec<_>) =
        in_ingress(nodes, service).into_iter().partition(|&(_, node)| holder_trouble(cx, true, node).is_none());
    down.retain(|&(ip, _)| serving.iter().any(|&(other, _)| Family::of(other) == Family::of(ip)));
    let holders: Vec<_> =
        serving.iter().filter(|&&(ip, _)| is_main(service, ip)).map(|(_, node)| node.name()).collect();
    if down.is_empty() || holders.is_empty() || !service.is_served() {
        return status;
    }
    status.ingress.retain(|entry| down.iter().all(|&(ip, _)| entry.ip.parse() != Ok(ip)));
    let withheld = service.published.iter().map(|own| own.ip).filter(|&ip| status.ips().all(|listed| listed != ip));
    let message = format!(
        "{SERVED_BY}{}, but the status leaves out {}, which went down, until Oxide can be read",
        text::join(holders, " and node "),
        text::first_few(withheld)
    );
    with_condition(status, true, "Attached", message)
}

/// With none known to serve, a withheld address is as good as any: its holder may be back.
fn with_all_addresses(service: &ServiceState) -> Status {
    let mut status = service.status().clone();
    let mut all = service.published.clone();
    if all.iter().any(|own| status.ips().all(|listed| listed != own.ip)) {
        all.sort_by_key(|own| (!is_main(service, own.ip), own.index));
        status.ingress.retain(|entry| all.iter().all(|own| entry.ip.parse() != Ok(own.ip)));
        status.ingress.splice(0..0, all.iter().map(|own| Ingress::of_address(own.ip, own.kind)));
    }
    status
}

/// A member of a group may have the note for another's annotation, so it keeps that.
fn with_pause_noted(service: &ServiceState, mut status: Status) -> Status {
    let note = pause_note();
    for served in status.conditions.iter_mut().filter(|served| served.kind == SERVED && served.status == "True") {
        let message = &mut served.message;
        if service.request.is_paused && !message.contains(&note) {
            message.insert_str(message.find(", but ").unwrap_or(message.len()), &note);
        } else if !service.request.is_paused && service.group().is_empty() {
            *message = message.replace(&note, "");
        }
    }
    status
}

/// A write that goes before everything, and needs nothing from Oxide.
pub fn urgent_write(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<PlannedStep> {
    let finalizer = || service.lacking_finalizer(cx).and_then(|_| service.publish(cx, service.status().clone()));
    displacement(cx, service).or_else(|| withdrawal(cx, nodes, service)).or_else(finalizer)
}

/// A step to take a Service off its group's addresses, on which an earlier member has one of its ports.
fn displacement(cx: &Context, service: &ServiceState) -> Option<PlannedStep> {
    let Membership::Clashes(port, user) = service.membership else { return None };
    let problem = service.is_displaced().then(|| sharing::port_clash(port, user))?;
    let claim = Claim {
        ports: Default::default(),
        published: Default::default(),
        group: String::new(),
        ..service.claim.clone()
    };
    service.publish(cx, unserved(claim.stored_in(Status::default()), &problem))
}

/// A step to take back each node entry whose port is someone else's.
fn withdrawal(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<PlannedStep> {
    let conflict = |ip| match nodes.with_ip(ip) {
        _ if service.published.iter().any(|routed| routed.ip == ip) => None,
        Some(node) => port_conflict(cx, nodes, service, node),
        None => nodes
            .ports
            .clash(service, nodes.listener(ip))
            .map(|(port, user)| format!("{port} on {ip} belongs to Service {user}")),
    };
    let cause = service.status().programmed_ips().find_map(conflict)?;
    let mut status = service.status().clone();
    status.ingress.retain(|entry| entry.programmed_ip().and_then(conflict).is_none());
    let mut claim = service.claim.clone();
    claim.ports.retain(|_| status.programmed_ips().next().is_some());
    let message = format!("{cause}, so this Service is no longer published there; change the port or add a node");
    let problem = Problem::new(Reason::PortConflict, message);
    Some(service.publish(cx, unserved(claim.stored_in(status), &problem))?.announcing(problem.reason, problem.message))
}
