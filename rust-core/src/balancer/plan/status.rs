//! A Service's status, built from where each of its addresses really is.

use std::net::IpAddr;

use super::context::Context;
use super::eligibility::port_conflict;
use super::frontend::{Frontend, NextSteps};
use super::locations::Location;
use super::nodes::{NodeState, NodeTable};
use super::service::{Decision, Findings, Problem, ServiceState};
use crate::balancer::model::output::Verdict;
use crate::balancer::model::step::PlannedStep;
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, Condition, Ingress, SERVED, Status};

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
    let Located { next, locations, claim, hindrance, is_unsettled } = match outcome {
        Outcome::Decided(decision) => return decision,
        Outcome::Located(located) => *located,
    };
    let service = frontend.service;
    let (status, verdict) = desired_status(service, &locations, claim, hindrance, &next.findings);
    // One write does for a whole change, but traffic that waits for its node entry waits for nothing else.
    let awaits_entry = |location: &Location| {
        let entry = location.served_by().and_then(|node| node.ip(location.family()));
        service.lists(location.ip) && entry.is_some_and(|entry| !service.lists(entry))
    };
    let is_published = status == *service.status();
    let write = match &next.claim_first {
        Some(claim) => service.publish_claim(cx, claim),
        None if is_unsettled && !locations.iter().any(awaits_entry) => None,
        None => service.publish(cx, status).map(|write| announce_repair(nodes, frontend, &locations, write)),
    };
    let is_done = is_published && !is_unsettled && next.claim_first.is_none();
    let verdict = if is_done { verdict } else { Verdict::Working };
    Decision { verdict, steps: next.steps, warnings: next.findings.warnings }.with_steps(write)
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
    let ports = service.record.ports.iter().copied().filter(|_| !node_ips.is_empty()).collect();
    let status = Claim { ports, ..claim }.stored_in(Status { ingress, conditions: Vec::new() });

    let Some(main) = locations.first().and_then(Location::served_by) else {
        let pending = || Problem::new(Reason::OxideWriteFailed, "waiting to try Oxide again; see the Service's Events");
        let problem = hindrance.or(findings.unmet.clone()).unwrap_or_else(pending);
        return (unserved(status, &problem), Verdict::Blocked(problem.message));
    };
    let message = format!("Served by {}", holders(main, locations));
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
        true => format!("node {}", main.name()),
        false => text::join(serving().map(|(node, family)| format!("node {} ({family})", node.name())), " and "),
    }
}

fn with_condition(mut status: Status, is_served: bool, reason: &str, message: String) -> Status {
    status.conditions.retain(|condition| condition.kind != SERVED);
    status.conditions.push(Condition {
        kind: SERVED.to_owned(),
        status: if is_served { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message,
    });
    status
}

pub fn unserved(status: Status, problem: &Problem) -> Status {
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

/// A step to take back each node entry whose port is someone else's. It needs nothing from Oxide.
pub fn withdrawal(cx: &Context, nodes: &NodeTable, service: &ServiceState) -> Option<PlannedStep> {
    let conflict = |ip| match nodes.with_ip(ip) {
        Some(node) => port_conflict(nodes, service, node),
        None => nodes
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
