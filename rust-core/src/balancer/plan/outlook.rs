//! Looks ahead to a holder's failure: which nodes to probe, and what `check` should warn of.

use std::time::Duration;

use super::context::Context;
use super::eligibility::Requirements;
use super::nodes::NodeTable;
use super::search::Search;
use super::shortage;
use super::sleds::{self, Separation};
use crate::balancer::model::health::{Answer, Probe};
use crate::balancer::model::node_problem::NodeProblem;
use crate::balancer::model::output::Risk;
use crate::balancer::model::read::Read;
use crate::base::net::Family;
use crate::cluster::Readiness;

/// For further holders, the likely next ones are probed only at the moment of a failure.
const MAX_SEARCHES: usize = 4;
/// Probes that get lost now and then must not keep the rack listing.
const READ_AHEAD_GAP: Duration = Duration::from_secs(1);

/// The likely next holders are worked out once for each of a holder's probes, which `searched` collects.
pub fn probe_holders(required: &Requirements, families: &[Family], searched: &mut Vec<Probe>) {
    let cx = required.cx;
    let holders = required.addresses.iter().filter_map(|held| required.nodes.holder_of(held.address));
    for probe in holders.flat_map(|holder| required.probes(holder)) {
        cx.probe(probe);
        read_ahead(required, probe);
        let has_answered = cx.health(probe).is_some_and(|results| results.has_answered);
        if has_answered && searched.len() < MAX_SEARCHES && !searched.contains(&probe) {
            searched.push(probe);
            Search::new(required, Some(NodeProblem::NodeNotAnswering)).probe_likely_nodes(families);
        }
    }
}

/// For while no Service is planned, so that a new leader's probes go on from the standby's.
pub fn probe_published_holders(cx: &Context) {
    cx.memory.health.for_published_holders(cx.view, cx.settings).into_iter().for_each(|probe| cx.probe(probe));
}

/// Reads while a holder's failure is still being noticed, so that the move need not.
fn read_ahead(required: &Requirements, probe: Probe) {
    let (cx, check) = (required.cx, required.cx.settings.health_check);
    let Some(results) = cx.health(probe).filter(|results| results.has_answered) else { return };
    for kind in required.addresses.iter().map(|held| held.address.kind) {
        if results.misses == 1 && cx.inventory.addresses[kind].tried < Some(results.at.minus(READ_AHEAD_GAP)) {
            // It may be a stop, which Oxide can confirm before the next probes do.
            if !cx.inventory.instances.listed_after(results.at) {
                cx.read(Read::Instances);
            }
            cx.read(Read::Addresses(kind));
        } else if results.misses > 1 && results.misses + 1 == check.threshold {
            // On a slow rack, this list arrives about when the last probe fails.
            let due = results.at.plus(check.period / 2);
            if !cx.wait_until(due) {
                cx.require_addresses_after(kind, due);
            }
        }
    }
}

/// A failure counts only while another node answers, which need not be one that could take the address.
pub fn probe_enough_nodes(cx: &Context, nodes: &NodeTable) {
    let ready = nodes.all.iter().filter(|node| node.is_up() && node.known.record.ready == Readiness::True);
    let candidates = ready.filter_map(|node| node.probe(cx, cx.settings.health_check.port));
    cx.memory.health.witnesses(&cx.probes(), candidates).into_iter().for_each(|probe| cx.probe(probe));
}

/// A former holder that fails while its Node is Ready would otherwise look eligible again.
pub fn probe_failing_nodes(cx: &Context, nodes: &NodeTable) {
    for (probe, results) in cx.memory.health.all_current(cx.settings, cx.now) {
        // A `Local` Service's check rightly fails where it has no pod.
        let is_about_node = results.answer == Answer::Silent || probe.port == cx.settings.health_check.port;
        let is_ready =
            nodes.get(probe.instance).is_some_and(|node| node.is_up() && node.known.record.ready == Readiness::True);
        if results.is_failing() && is_about_node && is_ready {
            cx.probe(probe);
        }
    }
}

pub fn risks(required: &Requirements) -> Vec<Risk> {
    let Requirements { cx, nodes, frontend, .. } = *required;
    let holder = required.addresses.iter().find_map(|held| nodes.holder_of(held.address));
    let Some(holder) = holder.filter(|_| frontend.is_wanted) else { return Vec::new() };
    let risk = |check, message| Risk { service: frontend.service.key.clone(), check, message };
    let mut risks = Vec::new();
    let has_sibling = nodes.usage.siblings(frontend).next().is_some();
    if !has_sibling && !nodes.all.iter().any(|&node| node.id != holder.id && required.why_not_take(node).is_none()) {
        let others = shortage::explain_others(&Search::new(required, None), holder);
        risks.push(risk("failover", format!("if node {} fails, it has nowhere to go: {others}", holder.name())));
    }
    let cause = match sleds::separation(cx, nodes, frontend, holder.id) {
        Separation::Likely if has_sibling => {
            Some("the anti-affinity group of its holders has the policy allow, which promises nothing")
        }
        Separation::Unknown if has_sibling => Some("no anti-affinity group keeps its holders apart"),
        _ => None,
    };
    let remedy =
        "so one sled may carry several of its addresses; put the nodes' instances in a group with the policy fail";
    risks.extend(cause.map(|cause| risk("sleds", format!("{cause}, {remedy}"))));
    risks
}
