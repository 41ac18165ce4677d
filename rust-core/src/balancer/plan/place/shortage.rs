//! Says why no node can take an address.

use std::collections::{BTreeMap, BTreeSet};

use super::eligibility::Requirements;
use super::search::Search;
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::Node;
use crate::base::text;

/// Among more nodes the counts change so often that each waiting Service would keep getting a new status.
const MAX_COUNTED: usize = 10;
/// How many users of a port a message names.
const MAX_NAMED: usize = 5;
const REMEDY: &str = "add a node or lift one of these";

/// How many nodes have each problem, and the first few.
type Groups<'a> = BTreeMap<NodeProblem, (usize, Vec<Node<'a>>)>;

/// How near a node comes to being eligible.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Nearness {
    Foreign,
    Excluded,
    Down,
    WithoutPod,
    Working,
}

fn nearness(problem: NodeProblem) -> Nearness {
    match problem {
        NodeProblem::NotOxide => Nearness::Foreign,
        NodeProblem::NodeDeleting | NodeProblem::NodeExcluded | NodeProblem::NodeNotSelected => Nearness::Excluded,
        NodeProblem::PodTerminating | NodeProblem::NoReadyEndpoint => Nearness::WithoutPod,
        NodeProblem::ReservedPort | NodeProblem::PortInUse => Nearness::Working,
        _ if problem.stops_traffic() && !problem.is_risk() => Nearness::Down,
        _ => Nearness::Working,
    }
}

/// A node that would do but for a risk says most about the remedy.
pub fn problem(search: &Search) -> Problem {
    let groups = group(search, |_| true);
    let refused = groups.iter().find(|(problem, _)| problem.is_risk()).map(|(_, (_, nodes))| nodes[0]);
    let refusal = |node: Node| Some(search.required.exposure(node)?.refusal(node.name()));
    // The first node with that risk is named, whatever else it lacks just now, so that the message stays the same.
    let mut all = search.required.facts.nodes.all.iter().copied().filter_map(refusal);
    let risk = refused.and_then(refusal).and_then(|found| all.find(|it| it.reason == found.reason));
    risk.unwrap_or_else(|| Problem::new(Reason::NoEligibleNode, explain(search, &groups)))
}

fn explain(search: &Search, groups: &Groups) -> String {
    let (facts, nodes) = (search.required.facts, &search.required.facts.nodes);
    match nodes.all.len() + nodes.foreign {
        0 => "the cluster has no nodes".to_owned(),
        total if total <= MAX_COUNTED || facts.is_dry_run => {
            format!("0 of {total} nodes can take the address: {}", counted(search, groups))
        }
        _ => {
            let nearest = groups.keys().copied().map(nearness).max();
            let groups = groups.iter().filter(|&(&problem, _)| Some(nearness(problem)) == nearest);
            let causes = groups.map(|(&it, (count, nodes))| describe(search, it, nodes, *count <= MAX_NAMED));
            let causes = text::join(causes, "; ");
            format!("no node can take the address: {causes}; {REMEDY}; the plan subcommand counts every node by reason")
        }
    }
}

/// Why none but the holder can.
pub fn explain_others(required: &Requirements, holder: Node) -> String {
    let facts = required.facts;
    match facts.nodes.all.len() + facts.nodes.foreign {
        1 => "it is the only node; add another".to_owned(),
        total if total > MAX_COUNTED && !facts.is_dry_run => "the check subcommand says why".to_owned(),
        _ => {
            let search = &Search::new(required, None);
            counted(search, &group(search, |node| node.id != holder.id))
        }
    }
}

fn group<'a>(search: &Search<'a, '_>, includes: impl Fn(Node) -> bool) -> Groups<'a> {
    let nodes = &search.required.facts.nodes;
    let mut groups =
        Groups::from_iter((nodes.foreign > 0).then_some((NodeProblem::NotOxide, (nodes.foreign, Vec::new()))));
    for (problem, node) in
        nodes.all.iter().filter(|&&it| includes(it)).filter_map(|&it| Some((search.why_not(it)?, it)))
    {
        let (count, first_few) = groups.entry(problem).or_default();
        first_few.extend((*count < MAX_NAMED).then_some(node));
        *count += 1;
    }
    groups
}

fn counted(search: &Search, groups: &Groups) -> String {
    let causes = groups.iter().map(|(&it, (count, nodes))| format!("{count} {}", describe(search, it, nodes, true)));
    format!("{}; {REMEDY}", text::join(causes, "; "))
}

fn describe(search: &Search, problem: NodeProblem, group: &[Node], names_users: bool) -> String {
    let (required, rival) = (search.required, |node| search.required.port_rivals(node).next());
    let detail = |&node| match problem {
        NodeProblem::PortInUse if names_users => rival(node).map(|(port, user)| format!("{port} by {}", user.key)),
        NodeProblem::PortInUse => rival(node).map(|(port, _)| port.to_string()),
        NodeProblem::ReservedPort => required.reserved_port(node).map(|port| port.to_string()),
        NodeProblem::AttachRefused => required.wait_after_refusal(node).map(|failure| failure.error.message.clone()),
        _ => None,
    };
    let details = text::join(BTreeSet::from_iter(group.iter().filter_map(detail)), ", ");
    if details.is_empty() { problem.phrase().to_owned() } else { format!("{} ({details})", problem.phrase()) }
}
