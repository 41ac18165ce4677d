//! Chooses the node for some of a frontend's addresses. Read [`choose`] from top to bottom.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use uuid::Uuid;

use super::eligibility::Requirements;
use super::nodes::NodeState;
use super::port_table::Listener;
use super::ports::{port_conflict, reserved_port};
use crate::balancer::model::node_problem::{Impact, NodeProblem};
use crate::balancer::model::output::Read;
use crate::base::clock::Moment;
use crate::base::net::Family;
use crate::base::text;

/// How old the instance list may be when a new holder is chosen from it.
const CHOICE_FRESHNESS: Duration = Duration::from_secs(3);
/// How long a node that has been down is the last choice.
const TROUBLE_LASTS: Duration = Duration::from_secs(300);
/// How many users of a port a message names.
const MAX_NAMED: usize = 5;

#[derive(Clone, Default)]
pub struct Placement<'a> {
    /// `None` means that there is nowhere better, so nothing is detached.
    pub target: Option<NodeState<'a>>,
    /// Why no node can take the addresses.
    pub shortage: Option<String>,
    /// A read is under way that may change the answer.
    pub is_waiting: bool,
}

/// A node that has one of the addresses, or is about to.
#[derive(Clone, Copy)]
struct Holder<'a> {
    node: NodeState<'a>,
    problem: Option<NodeProblem>,
}

/// `families` are all that the frontend would like to have. `beside` is the node of its other addresses.
pub fn choose<'a>(
    required: &Requirements<'a, '_>,
    families: &[Family],
    beside: Option<NodeState<'a>>,
) -> Placement<'a> {
    let on = |node| Placement { target: Some(node), ..Placement::default() };
    let waiting = Placement { is_waiting: true, ..Placement::default() };
    let cx = required.cx;

    // 1. A holder with no problem keeps the addresses.
    let holder = best_holder(required, beside);
    let leaving = match holder {
        Some(Holder { node, problem: None }) => return on(node),
        Some(Holder { problem: Some(NodeProblem::Loading), .. }) => return waiting,
        _ => holder.and_then(|holder| holder.problem),
    };

    // 2. Anything but a failover first waits for fresh news. A failover's step looks at the chosen instance instead.
    let search = Search::new(required, leaving);
    let is_preference = leaving.is_some_and(|problem| problem.impact() == Impact::Preference);
    // A failed list counts too: old news of the other nodes beats staying on a dead one.
    let is_fresh = || cx.keep_fresh(cx.inventory.instances.tried, CHOICE_FRESHNESS, || Read::Instances);
    if search.wait_for_favourite() || ((leaving.is_none() || is_preference) && !is_fresh()) {
        return waiting;
    }

    // 3. The eligible node with the fewest drawbacks takes them. A mere preference resets connections only on good news.
    let is_blind = is_preference && cx.inventory.instances.error.is_some();
    if let Some(node) = search.best_node(families).filter(|_| !is_blind) {
        return on(node);
    }
    if !is_blind && (!is_fresh() || required.nodes.all.iter().any(|&node| search.wait_for_loading(node))) {
        return waiting;
    }

    // 4. With no such node, they stay on a holder that works. If detached, those that have served go back to the last one.
    let target = match holder {
        Some(Holder { node, problem }) => problem.filter(|problem| problem.impact() != Impact::Down).map(|_| node),
        None => search.last_holder.filter(|node| node.is_up() && search.is_detached() && !search.is_new),
    };
    let shortage = || match is_blind {
        true => "the instances cannot be read from Oxide".to_owned(),
        false => search.count_by_problem(),
    };
    Placement {
        target: target.filter(|&node| required.why_not_fit(node).is_none()),
        shortage: (leaving != Some(NodeProblem::NodeCordoned)).then(|| explain(required, holder) + &shortage()),
        is_waiting: false,
    }
}

/// A crash or a replacement can leave the addresses on two nodes.
fn best_holder<'a>(required: &Requirements<'a, '_>, beside: Option<NodeState<'a>>) -> Option<Holder<'a>> {
    let (nodes, frontend) = (required.nodes, required.frontend);
    let holders = required.addresses.iter().filter_map(|&held| nodes.get(frontend.position(held)?)).chain(beside);
    holders.map(|node| Holder { node, problem: required.why_not_keep(node) }).min_by_key(|holder| {
        let is_published = nodes.is_published(frontend.service.status(), holder.node);
        (holder.problem.map(NodeProblem::impact), required.slots(holder.node), !is_published)
    })
}

/// The search for a new holder.
struct Search<'a, 'p> {
    required: &'p Requirements<'a, 'p>,
    /// Why the addresses leave their holder, if they have one.
    leaving: Option<NodeProblem>,
    last_holder: Option<NodeState<'a>>,
    /// The instance that another of the frontend's addresses has reached before these.
    gone_ahead_to: Option<Uuid>,
    /// The addresses have never served.
    is_new: bool,
}

/// Against a node that is eligible. An earlier field outweighs all later ones, and the name settles a tie.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Drawbacks {
    is_cordoned: bool,
    /// Another of the frontend's addresses has gone ahead to some other node, and would have to move again.
    is_apart: bool,

    /// When it was last down or silent, if lately. The longer ago the better.
    last_trouble: Option<Moment>,
    lacks_a_family: bool,
    is_not_the_last_holder: bool,
    has_another_pool: bool,
    /// The newest pod is the one that a rolling update replaces last.
    pod_age: Reverse<Option<Moment>>,
    /// Only with `placement: spread`.
    load: usize,
}

impl<'a, 'p> Search<'a, 'p> {
    fn new(required: &'p Requirements<'a, 'p>, leaving: Option<NodeProblem>) -> Self {
        let (nodes, frontend) = (required.nodes, required.frontend);
        let (status, mut addresses) = (frontend.service.status(), required.addresses.iter().map(|held| held.address));
        let left = addresses.clone().find_map(|a| nodes.get(frontend.history.departures.get(&a.id)?.0.instance?));
        let last_holder = left.or_else(|| status.node_ips().find_map(|ip| nodes.with_ip(ip)));
        let is_new = leaving.is_none() && !addresses.any(|address| frontend.service.lists(address.ip));
        let is_elsewhere = |id: &Uuid| required.addresses.iter().all(|held| held.address.instance != Some(*id));
        let others = frontend.held.iter().filter(|held| leaving.is_some() && !held.is_among(&required.addresses));
        let gone_ahead_to = others.filter_map(|&held| frontend.position(held)).find(is_elsewhere);
        Self { required, leaving, last_holder, gone_ahead_to, is_new }
    }

    /// Neither the first node by name nor the last holder should lose by being read last.
    fn wait_for_favourite(&self) -> bool {
        match self.is_new {
            true => self.required.nodes.all.iter().any(|&node| self.wait_for_loading(node)),
            false => self.leaving.is_none() && self.last_holder.is_some_and(|node| self.wait_for_loading(node)),
        }
    }

    fn wait_for_loading(&self, node: NodeState) -> bool {
        node.wait_for_loading(self.required.cx) && self.required.why_not_take(node) == Some(NodeProblem::Loading)
    }

    fn best_node(&self, families: &[Family]) -> Option<NodeState<'a>> {
        let mut best: Option<(Drawbacks, NodeState)> = None;
        for &node in self.required.nodes.all.iter().filter(|&&node| self.why_not(node).is_none()) {
            let drawbacks = self.drawbacks(node, families);
            if drawbacks == Drawbacks::default() {
                return Some(node);
            }
            if best.is_none_or(|(least, _)| drawbacks < least) {
                best = Some((drawbacks, node));
            }
        }
        best.map(|(_, node)| node)
    }

    /// Beyond being eligible, the node must be free of what the addresses are leaving.
    fn why_not(&self, node: NodeState) -> Option<NodeProblem> {
        let (cx, known) = (self.required.cx, node.known);
        // When the control plane returns, the first Node to report must not collect every address.
        let is_settling =
            || known.back_from_unknown && cx.wait_until(known.readiness_since.plus(cx.settings.settle_time));
        self.required.why_not_take(node).or_else(|| match self.leaving {
            Some(NodeProblem::NodeUnreachable) if is_settling() => Some(NodeProblem::NodeSettling),
            Some(NodeProblem::NodeCordoned) if known.record.is_cordoned() => Some(NodeProblem::NodeCordoned),
            _ => None,
        })
    }

    fn drawbacks(&self, node: NodeState, families: &[Family]) -> Drawbacks {
        let Requirements { cx, nodes, addresses, .. } = self.required;
        let last_trouble = node.known.went_down.max(cx.memory.silences.get(node.id).map(|silence| silence.sent));
        let endpoints = self.required.endpoints_on(node).filter(|_| !self.is_new);
        Drawbacks {
            is_cordoned: node.known.record.is_cordoned(),
            is_apart: self.gone_ahead_to.is_some_and(|id| id != node.id),

            last_trouble: last_trouble.filter(|&at| !self.is_new && at.plus(TROUBLE_LASTS) > cx.now),
            lacks_a_family: families.iter().any(|&family| node.ip(family).is_none()),
            is_not_the_last_holder: self.last_holder.is_some_and(|last| last.id != node.id),
            has_another_pool: addresses.iter().any(|held| nodes.has_other_pool(node.id, held.address)),
            pod_age: Reverse(endpoints.and_then(|endpoints| endpoints.ready_since)),
            load: if cx.settings.spread { nodes.load(node.id) } else { 0 },
        }
    }

    fn is_detached(&self) -> bool {
        self.required.addresses.iter().all(|held| held.address.instance.is_none())
    }

    fn count_by_problem(&self) -> String {
        let (nodes, service) = (self.required.nodes, self.required.frontend.service);
        let total = nodes.all.len() + nodes.foreign_nodes;
        if total == 0 {
            return "the cluster has no nodes".to_owned();
        }
        let mut groups: BTreeMap<NodeProblem, (usize, BTreeSet<String>)> = BTreeMap::new();
        if nodes.foreign_nodes > 0 {
            groups.entry(NodeProblem::NotOxide).or_default().0 = nodes.foreign_nodes;
        }
        for &node in &nodes.all {
            let Some(problem) = self.why_not(node) else { continue };
            let (count, details) = groups.entry(problem).or_default();
            *count += 1;
            if details.len() < MAX_NAMED {
                details.extend(match problem {
                    NodeProblem::PortInUse => nodes
                        .ports
                        .clash(service, Listener::Node(node.id))
                        .map(|(port, user)| format!("{port} by {user}")),
                    NodeProblem::ReservedPort => {
                        reserved_port(self.required.cx, service, node).map(|port| port.to_string())
                    }
                    NodeProblem::AttachRefused => {
                        self.required.wait_after_refusal(node).map(|failure| failure.error.message.clone())
                    }
                    _ => None,
                });
            }
        }
        let groups = groups.iter().map(|(problem, (count, details))| match details.is_empty() {
            true => format!("{count} {}", problem.phrase()),
            false => format!("{count} {} ({})", problem.phrase(), text::join(details, ", ")),
        });
        format!(
            "0 of {total} nodes can take the address: {}; add a node or lift one of these",
            text::join(groups, "; ")
        )
    }
}

/// What is wrong with the holder, to go before the count of the other nodes.
fn explain(required: &Requirements, holder: Option<Holder>) -> String {
    let Some(Holder { node, problem: Some(problem) }) = holder else { return String::new() };
    let conflict = port_conflict(required.cx, required.nodes, required.frontend.service, node);
    conflict.map_or_else(|| describe(node, problem), |conflict| conflict + "; ")
}

/// The start of a message about why a Service is down.
pub fn describe(holder: NodeState, problem: NodeProblem) -> String {
    format!("holder {}: {}; ", holder.name(), problem.phrase())
}
