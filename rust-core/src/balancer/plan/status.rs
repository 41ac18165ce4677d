//! A Service's status, built from where each of its addresses really is.

use std::net::IpAddr;

use super::context::Context;
use super::eligibility::holder_trouble;
use super::frontend::{Frontend, NextSteps};
use super::locations::Location;
use super::nodes::{NodeState, NodeTable};
use super::placement::describe;
use super::ports::port_conflict;
use super::service::{Decision, Findings, Problem, ServiceState};
use crate::balancer::model::node_problem::NodeProblem;
use crate::balancer::model::output::Verdict;
use crate::balancer::model::step::PlannedStep;
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, Condition, Ingress, SERVED, Status};

const SERVED_BY: &str = "Served by node ";

/// What planning a frontend leaves for its Service's status.
pub enum Outcome<'a> {
    Decided(Decision),
    Located(Box<Located<'a>>),
}

pub struct Located<'a> {
    pub next: NextSteps,
    pub locations: Vec<Location<'a>>,
    pub claim: Claim,
    /// Why an address is not where it should be.
    pub hindrance: Option<Problem>,
    /// A step or a read is about to change the picture.
    pub is_unsettled: bool,
    /// One of them is a step for the main address, or for an instance.
    pub is_main_changing: bool,
}

impl Outcome<'_> {
    pub fn steps(&self) -> &[PlannedStep] {
        match self {
            Self::Decided(decision) => &decision.steps,
            Self::Located(located) => &located.next.steps,
        }
    }
}

pub fn decide(cx: &Context, nodes: &NodeTable, frontend: &Frontend, outcome: Outcome) -> Decision {
    let Located { mut next, locations, claim, hindrance, is_unsettled, is_main_changing } = match outcome {
        Outcome::Decided(decision) => return decision,
        Outcome::Located(located) => *located,
    };
    let service = frontend.service;
    let claim = next.claim_first.iter().fold(claim, Claim::with);
    let (status, verdict) = desired_status(service, &locations, claim.clone(), hindrance, &next.findings);
    // One write does for a whole change, but traffic that waits for its node entry waits for nothing else.
    let awaits_entry = |location: &Location| {
        let entry = location.served_by().and_then(|node| node.ip(location.family()));
        service.lists(location.ip) && entry.is_some_and(|entry| !service.lists(entry))
    };
    let is_down = locations.first().is_some_and(|main| main.problem.is_some_and(NodeProblem::stops_traffic));
    let is_urgent = locations.iter().any(awaits_entry) || (is_down && service.is_served() && !is_main_changing);
    let is_published = status == *service.status();
    let status = if is_published { status } else { with_our_cluster(cx, status) };
    if !is_published && service.wait_after_overwrite(cx, &status) {
        let manager =
            Some(&*service.record.status_manager).filter(|name| !name.is_empty()).unwrap_or("of unknown name");
        let message = format!(
            "field manager {manager} keeps overwriting this Service's status, so it is put right less and less often; stop that controller, or give the Service its loadBalancerClass"
        );
        next.findings.warn(Reason::StatusOverwritten, message);
    }
    let write = match &next.claim_first {
        // The claim goes alone, unless that would repeat what no longer holds.
        Some(_)
            if !is_urgent && (!service.is_served() || locations.first().and_then(Location::served_by).is_some()) =>
        {
            let claim = Claim { ports: service.claim.ports.clone(), ..claim };
            service.publish(cx, with_our_cluster(cx, claim.stored_in(service.status().clone())))
        }
        None if is_unsettled && !is_urgent => None,
        _ => service.publish(cx, status).map(|write| announce_repair(nodes, frontend, &locations, write)),
    };
    let is_done = is_published && !is_unsettled && next.claim_first.is_none();
    let verdict = if is_done { verdict } else { Verdict::Working };
    Decision { verdict, steps: next.steps, warnings: next.findings.warnings }.with_steps(write)
}

/// Names our cluster in a claim that borrows. That is no reason for a write by itself, since earlier releases left it out.
fn with_our_cluster(cx: &Context, status: Status) -> Status {
    let claim = Claim::of(&status);
    match !claim.borrowed.is_empty() && claim.cluster.is_empty() {
        true => Claim { cluster: cx.view.cluster_id.clone(), ..claim }.stored_in(status),
        false => status,
    }
}

/// The floating IPs, then their holders' own addresses, which are the ones kube-proxy programs.
fn desired_status(
    service: &ServiceState,
    locations: &[Location],
    claim: Claim,
    hindrance: Option<Problem>,
    findings: &Findings,
) -> (Status, Verdict) {
    // While one node serves, the entry of another that is down would only hold its ports.
    let is_any_served = locations.iter().any(|location| location.served_by().is_some());
    let with_entry = locations.iter().filter(|location| !is_any_served || location.served_by().is_some());
    let mut node_ips: Vec<_> = with_entry.filter_map(|location| location.node?.ip(location.family())).collect();
    node_ips.dedup();
    let entry = |ip: IpAddr, mode: &str| Ingress { ip: ip.to_string(), ip_mode: mode.to_owned() };
    let floating = locations.iter().map(|location| entry(location.ip, "Proxy"));
    let ingress = floating.chain(node_ips.iter().map(|&ip| entry(ip, "VIP"))).collect();
    let ports = service.record.ports.iter().copied().filter(|_| !node_ips.is_empty()).take(Claim::MAX_PORTS).collect();
    let status = Claim { ports, ..claim }.stored_in(Status { ingress, conditions: Vec::new() });

    let Some(main) = locations.first().and_then(Location::served_by) else {
        let Some(problem) = hindrance.or(findings.unmet.clone()) else {
            let holder = locations.first().and_then(|main| main.node.zip(main.problem));
            let cause = holder.map(|(node, problem)| describe(node, problem)).unwrap_or_default();
            let message = format!("{cause}the address is on its way to a node");
            return (with_condition(status, false, "Moving", message.clone()), Verdict::Blocked(message));
        };
        return (unserved(status, &problem), Verdict::Blocked(problem.message));
    };
    let message = format!("{SERVED_BY}{}", holders(main, locations));
    match findings.unmet.clone() {
        None => (with_condition(status, true, "Attached", message), Verdict::Served),
        Some(Problem { message: unmet, .. }) => {
            (with_condition(status, true, "Attached", format!("{message}, but {unmet}")), Verdict::Blocked(unmet))
        }
    }
}

fn holders(main: NodeState, locations: &[Location]) -> String {
    let serving = || locations.iter().filter_map(|location| Some((location.served_by()?, location.family())));
    match serving().all(|(node, _)| node.id == main.id) {
        true => main.name().to_owned(),
        false => text::join(serving().map(|(node, family)| format!("{} ({family})", node.name())), " and node "),
    }
}

fn with_condition(mut status: Status, is_served: bool, reason: &str, message: String) -> Status {
    status.conditions.retain(|condition| condition.kind != SERVED);
    status.conditions.push(Condition {
        kind: SERVED.to_owned(),
        status: if is_served { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: text::message(message),
    });
    status
}

fn unserved(status: Status, problem: &Problem) -> Status {
    with_condition(status, false, problem.reason.into(), problem.message.clone())
}

/// Says so if the write follows an address to a node that we did not put it on.
fn announce_repair(nodes: &NodeTable, frontend: &Frontend, locations: &[Location], write: PlannedStep) -> PlannedStep {
    let service = frontend.service;
    let found = locations.iter().filter(|location| service.lists(location.ip)).find_map(|location| {
        let (was, is) = (nodes.published(service.status(), location.family())?, location.node?);
        (was.id != is.id && !frontend.history.has_placed_on(is.id)).then_some((was.name(), is.name()))
    });
    let Some((was, is)) = found else { return write };
    let message = format!("Found the address on node {is} instead of {was}, and published it there");
    write.announcing(Reason::FloatingIPRepaired, message)
}

pub fn holder_problem(node: NodeState, problem: NodeProblem, then: Problem) -> Problem {
    Problem::new(then.reason, describe(node, problem) + &then.message)
}

/// A published address goes on serving without us, so its status stays unless Kubernetes shows that its holder is down.
pub fn without_oxide(cx: &Context, nodes: &NodeTable, service: &ServiceState, problem: Problem) -> Decision {
    // With `--node-ip` the Node may not list the published IP, but the condition names it.
    let named = service.status().condition(SERVED).and_then(|served| {
        let name = [SERVED_BY, "holder "]
            .iter()
            .find_map(|start| served.message.strip_prefix(start))?
            .split([' ', ',', ':'])
            .next()?;
        nodes.get(cx.view.node(name)?.instance?)
    });
    let holder = service.status().node_ips().next().and_then(|ip| nodes.with_ip(ip)).or(named);
    let is_about_oxide =
        service.status().condition(SERVED).is_some_and(|served| served.reason == problem.reason.to_string());
    let (problem, is_unserved) = match holder.and_then(|node| Some((node, holder_trouble(cx, service, node)?))) {
        Some((node, trouble)) => (holder_problem(node, trouble, problem), true),
        None => (problem, service.listed.is_empty() || is_about_oxide),
    };
    let write = is_unserved.then(|| service.publish(cx, unserved(service.status().clone(), &problem)));
    Decision::blocked(problem).with_steps(write.flatten())
}

/// A write that goes before everything, and needs nothing from Oxide.
pub fn urgent_write(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<PlannedStep> {
    let lacks_finalizer = !service.record.has_finalizer();
    withdrawal(cx, nodes, service).or_else(|| lacks_finalizer.then(|| service.publish(cx, service.status().clone()))?)
}

/// A step to take back each node entry whose port is someone else's.
fn withdrawal(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<PlannedStep> {
    let conflict = |ip| match nodes.with_ip(ip) {
        Some(node) => port_conflict(cx, nodes, service, node),
        None => nodes
            .ports
            .clash(service, nodes.listener(ip))
            .map(|(port, user)| format!("{port} on {ip} belongs to Service {user}")),
    };
    let cause = service.status().node_ips().find_map(conflict)?;
    let mut status = service.status().clone();
    status.ingress.retain(|entry| entry.node_ip().and_then(conflict).is_none());
    let mut claim = service.claim.clone();
    claim.ports.retain(|_| status.node_ips().next().is_some());
    let message = format!("{cause}, so this Service is no longer published there; change the port or add a node");
    let problem = Problem::new(Reason::PortConflict, message);
    Some(service.publish(cx, unserved(claim.stored_in(status), &problem))?.announcing(problem.reason, problem.message))
}
