//! Looks ahead to a holder's failure: which nodes to probe, and what `check` should warn of.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;

use super::eligibility::Requirements;
use super::search::Search;
use super::shortage;
use super::sleds::{self, Separation};
use crate::balancer::model::{NodeProblem, Probe, Read, Weakness};
use crate::balancer::plan::assign::Ledger;
use crate::balancer::plan::observe::{Facts, Node};
use crate::cluster::Readiness;

/// For further holders, the likely next ones are probed only at the moment of a failure.
const MAX_SEARCHES: usize = 4;
/// Probes that get lost now and then must not keep the rack listing.
const READ_AHEAD_GAP: Duration = Duration::from_secs(1);

/// The likely next holders are worked out once for each of a holder's probes, which `searched` collects.
pub fn probe_holders(required: &Requirements, searched: &mut Vec<Probe>) {
    let facts = required.facts;
    let holders = required.addresses.iter().filter_map(|held| facts.nodes.holder_of(held.address));
    for probe in holders.flat_map(|holder| required.probes(holder)) {
        facts.probe([probe]);
        read_ahead(required, probe);
        let has_answered = facts.results(probe).is_some_and(|results| results.has_answered);
        if has_answered && searched.len() < MAX_SEARCHES && !searched.contains(&probe) {
            searched.push(probe);
            Search::new(required, Some(NodeProblem::NodeNotAnswering)).probe_likely_nodes();
        }
    }
}

/// Reads while a holder's failure is still being noticed, so that the move need not.
fn read_ahead(required: &Requirements, probe: Probe) {
    let (facts, check) = (required.facts, required.facts.settings.health_check);
    let Some(results) = facts.results(probe).filter(|results| results.has_answered) else { return };
    for kind in required.addresses.iter().map(|held| held.kind) {
        if results.misses == 1 && facts.address_list(kind).tried < Some(results.at.minus(READ_AHEAD_GAP)) {
            // It may be a stop, which Oxide can confirm before the next probes do.
            if !facts.instances.listed_after(results.at) {
                facts.read(Read::Instances);
            }
            facts.read(Read::Addresses(kind));
        } else if results.misses > 1 && results.misses + 1 == check.threshold {
            // On a slow rack, this list arrives about when the last probe fails.
            let due = results.at.plus(check.period / 2);
            if !facts.wait_until(due) {
                _ = facts.require_addresses_after(kind, due);
            }
        }
    }
}

/// Adds the health checks that no frontend has asked for.
pub fn probe_others(facts: &Facts, ledger: &Ledger, probes: &mut BTreeSet<Probe>) {
    // So that a new leader's go on from the standby's.
    let unread = ledger.owners.iter().filter(|owner| owner.unread.is_some()).flat_map(|owner| owner.members.iter());
    let published = unread.flat_map(|service| service.publications.iter().map(move |own| (service, own.holder)));
    let holders = published.filter_map(|(service, holder)| facts.probe_of(facts.nodes.get(holder?)?, service));
    probes.extend(holders.chain(facts.backends.iter().copied()).filter(|_| !facts.is_copy()));
    // A former holder that fails while its Node is Ready would otherwise look eligible again.
    let is_ready = |node: Node| (node.is_up() || node.is_loading) && node.known.record.ready == Readiness::True;
    let failing = facts.all_results().filter(|(_, results)| results.is_failing());
    // A `Local` Service's check rightly fails where it has no pod.
    let doubted = failing.filter(|(probe, it)| !it.is_alive() || probe.port == facts.settings.health_check.port);
    // One is enough for a node, however many `Local` Services it had.
    let doubted = doubted.map(|(probe, _)| probe).unique_by(|probe| probe.instance);
    probes.extend(doubted.filter(|probe| facts.nodes.get(probe.instance).is_some_and(is_ready)));
    // A failure counts only while another node answers, which need not be one that could take the address.
    let ready = facts.nodes.all.iter().filter(|&&node| is_ready(node));
    probes
        .extend(facts.checks.witnesses(probes, ready.filter_map(|it| Probe::of(facts.settings, it.known, it.nic, 0))));
}

/// `required` is for the addresses that are on `holder`.
pub fn why_no_failover(required: &Requirements, holder: Node) -> Option<String> {
    let nodes = &required.facts.nodes;
    let will_do = |node: Node| node.id != holder.id && (node.is_loading || required.why_not_take(node).is_none());
    // A `Local` Service has pods on few of the nodes.
    let has_node = match required.services.iter().find_map(|service| service.endpoints.as_ref()) {
        Some(by_node) => by_node.keys().filter_map(|name| nodes.named(name)).any(will_do),
        // Packing fills the first nodes.
        None => nodes.all.iter().rev().copied().any(will_do),
    };
    let others = (!has_node).then(|| shortage::explain_others(required, holder))?;
    Some(format!("if node {} fails, it has nowhere to go: {others}", holder.name()))
}

pub fn weaknesses(required: &Requirements) -> Vec<Weakness> {
    let Requirements { facts, bookings, frontend, .. } = *required;
    let holder = required.addresses.iter().find_map(|held| facts.nodes.holder_of(held));
    let Some(holder) = holder.filter(|_| frontend.is_wanted) else { return Vec::new() };
    let (key, has_sibling) = (&frontend.members.lead().key, bookings.siblings(frontend).next().is_some());
    let failover = why_no_failover(required, holder).filter(|_| !has_sibling).map(|why| ("failover", why));
    let cause = match (sleds::separation(facts, bookings, frontend, holder.id), has_sibling) {
        (Separation::None, _) => Some("its holders' Nodes have the same failure domain label"),
        (Separation::Unknown, true) => Some("no anti-affinity group keeps its holders apart"),
        (Separation::Likely, true) => {
            Some("the anti-affinity group of its holders has the policy allow, which promises nothing")
        }
        _ => None,
    };
    let remedy =
        "so one sled may carry several of its addresses; put the nodes' instances in a group with the policy fail";
    let found = failover.into_iter().chain(cause.map(|cause| ("sleds", format!("{cause}, {remedy}"))));
    found.map(|(check, message)| Weakness { service: key.clone(), check, message }).collect()
}
