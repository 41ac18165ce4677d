//! Chooses the node for some of a frontend's addresses. Read [`search`] from top to bottom.

use std::time::Duration;

use super::bookings::Need;
use super::eligibility::Requirements;
use super::search::Search;
use super::{shortage, sleds};
use crate::balancer::model::{Impact, NodeProblem};
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::Node;

/// How old the instance list may be when a new holder is chosen from it.
const CHOICE_FRESHNESS: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Choice<'a> {
    /// A holder that works, or an eligible node.
    pub node: Option<Node<'a>>,
    /// It is neither, but the last holder. Nothing is detached to go there.
    pub is_way_back: bool,
    /// A read is under way that may change the answer.
    pub is_waiting: bool,
    /// Why no node can take the addresses, if that is worth saying.
    pub shortage: Option<Problem>,
}

/// `beside` is the node of the frontend's other addresses.
pub fn choose<'a>(required: &Requirements<'a, '_>, beside: Option<Node<'a>>) -> Choice<'a> {
    // Hundreds of Services may wait for one port, and a search costs time for each node.
    let (need, shortages) = (need(required).filter(|_| beside.is_none()), &required.bookings.shortages);
    if let Some(shortage) = need.as_ref().and_then(|need| shortages.borrow().get(need).cloned()) {
        return nowhere(shortage);
    }
    let choice = search(required, beside).unwrap_or(Choice { is_waiting: true, ..Choice::default() });
    shortages.borrow_mut().extend(need.zip(choice.shortage.clone()));
    choice
}

/// `None` if more matters: addresses, pods, source ranges, siblings, a group, or ports that it has somewhere already.
fn need<'a>(Requirements { frontend, unallocated, .. }: &Requirements<'a, '_>) -> Option<Need<'a>> {
    let service = frontend.members.lead();
    let (record, request) = (&service.known.record, &service.known.request);
    let has_nothing = frontend.all().next().is_none()
        && frontend.awaited.is_empty()
        && service.possibly_listed().next().is_none()
        && record.external_ips.is_empty()
        && unallocated.iter().all(|&family| service.clients.limit(family).is_none())
        && !record.node_ports.iter().any(|port| record.ports.contains(port));
    let is_alone = !frontend.has_siblings && service.group().is_empty() && service.endpoints.is_none();
    let of_node = (&*record.ports, record.health_check_node_port, &request.node_selector, request.publishes_node_ip);
    (has_nothing && is_alone).then(|| (of_node, frontend.kind, unallocated.clone(), service.known.families()))
}

fn nowhere<'a>(shortage: Problem) -> Choice<'a> {
    Choice { shortage: Some(shortage), ..Choice::default() }
}

/// `None` while it waits.
fn search<'a>(required: &Requirements<'a, '_>, beside: Option<Node<'a>>) -> Option<Choice<'a>> {
    let (facts, frontend) = (required.facts, required.frontend);
    let on = |node| Choice { node: Some(node), ..Choice::default() };

    // 1. A holder with no problem keeps the addresses, and so does one that cannot be read. A crash can leave two.
    let holders = required.positions().chain(beside).map(|node| (node, required.why_not_keep(node)));
    let holder = holders.min_by_key(|&(node, problem)| {
        (problem.map(NodeProblem::impact), required.gains(node).count(), !frontend.is_published_on(node.id))
    });
    // kube-proxy uses a terminating pod until its successor there is ready.
    let awaits_pod = |node| required.endpoints_on(node).all(|pods| pods.ready_since.is_some() || pods.starting);
    // Where the traffic is what fails each holder's health check, moving on only resets its connections.
    let mut rests = required.addresses.iter().filter_map(|held| facts.history.damped_until(held.id));
    let leaving = match holder {
        Some((node, None)) => return Some(on(node)),
        Some((node, Some(NodeProblem::PodTerminating))) if awaits_pod(node) => return Some(on(node)),
        Some((node, Some(NodeProblem::Loading))) => {
            let name = node.name();
            let message =
                format!("the instance or NICs of holder {name} cannot be read from Oxide; run the check subcommand");
            return (!facts.wait_for_loading(node)).then(|| nowhere(Problem::new(Reason::OxideUnavailable, message)));
        }
        Some((node, Some(cause @ NodeProblem::ProxyUnhealthy))) if rests.any(|until| facts.wait_until(until)) => {
            let message = "the address has left three such nodes in ten minutes, so it stays for now unless this one goes down; look for an overloaded service proxy";
            return Some(nowhere(Problem::new(Reason::MovesDamped, cause.of_holder(node.name()) + message)));
        }
        _ => holder.and_then(|(_, problem)| problem),
    };

    // 2. Anything but a failover first waits for fresh news. A failover's step looks at the chosen instance instead.
    let (search, is_preference) = (Search::new(required, leaving), leaving.is_some_and(NodeProblem::is_preference));
    // A failed list counts too: old news of the other nodes beats staying on a dead one.
    let is_fresh = || facts.require_instances_after(facts.now.minus(CHOICE_FRESHNESS));
    let waits_for_groups = search.is_new && sleds::wait_for_groups(facts, frontend);
    let lacks_rules = required.services.iter().any(|service| required.risks(service).wait_for_firewall());
    // Neither the first node by name nor the last holder should lose by being read last.
    let favourites = if search.is_new { &facts.nodes.all } else { search.last_holder.as_slice() };
    let is_loading = leaving.is_none() && search.wait_for_loading(favourites);
    if is_loading || waits_for_groups || lacks_rules || ((leaving.is_none() || is_preference) && !is_fresh()) {
        return None;
    }

    // 3. The eligible node with the fewest drawbacks takes them. A mere preference resets connections only on good news.
    let is_blind = is_preference && facts.instances.error.is_some();
    if let Some(node) = search.best_of(|node| search.why_not(node).is_none()).filter(|_| !is_blind) {
        return (!search.wait_for_answer(node)).then(|| on(node));
    }
    let is_probing = search.is_probing() && search.probe_likely_nodes();
    if !is_blind && (is_probing || !is_fresh() || search.wait_for_loading(&facts.nodes.all)) {
        return None;
    }

    // 4. With no such node, they stay on a holder that works. If detached, those that have served go back to the last one.
    facts.watch_all_instances();
    let node = match holder {
        Some((node, _)) => leaving.filter(|it| it.impact() != Impact::Down).map(|_| node),
        None => search.last_holder.filter(|node| node.is_up() && !search.is_new),
    };
    let shortage = match leaving {
        // The advice tells of a preferred node, and a Service that is down of the node that it needs.
        Some(NodeProblem::MakingWay | NodeProblem::NotPreferred) => None,
        _ if is_blind => Some(Problem::new(Reason::NoEligibleNode, "the instances cannot be read from Oxide")),
        _ => Some(shortage::problem(&search)),
    };
    let explain = |(node, _): (Node, _)| {
        let mut services = required.services.iter().filter(|_| required.takes_node_ports());
        let conflict = services.find_map(|service| required.bookings.ports.conflict(facts, service, node));
        conflict.map(|conflict| conflict + "; ").or(leaving.map(|problem| problem.of_holder(node.name())))
    };
    let shortage = shortage.map(|problem| problem.after(holder.and_then(explain)));
    let node = node.filter(|&node| required.why_not_fit(node).is_none());
    Some(Choice { node, is_way_back: node.is_some() && holder.is_none(), is_waiting: false, shortage })
}
