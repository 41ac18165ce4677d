//! Chooses the node for some of a frontend's addresses. Read [`search`] from top to bottom.

use std::time::Duration;

use super::eligibility::Requirements;
use super::need::Need;
use super::ports::port_conflict;
use super::search::Search;
use super::{shortage, sleds};
use crate::balancer::model::{Impact, NodeProblem};
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::Node;
use crate::inventory::Address;

/// How old the instance list may be when a new holder is chosen from it.
const CHOICE_FRESHNESS: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub enum Choice<'a> {
    /// On a holder that works.
    Stay(Node<'a>),
    /// To an eligible node.
    Go(Node<'a>),
    /// To the last holder, though that is down. It detaches nothing.
    Back(Node<'a>),
    /// A read is under way that may change the answer.
    Wait,
    #[default]
    Nowhere,
}

impl<'a> Choice<'a> {
    pub fn node(self) -> Option<Node<'a>> {
        match self {
            Self::Stay(node) | Self::Go(node) | Self::Back(node) => Some(node),
            Self::Wait | Self::Nowhere => None,
        }
    }

    pub fn node_for(self, address: &Address) -> Option<Node<'a>> {
        self.node().filter(|node| !matches!(self, Self::Back(_)) || address.instance.is_none_or(|id| id == node.id))
    }
}

/// With why no node can take the addresses, if that is worth saying.
pub type Placement<'a> = (Choice<'a>, Option<Problem>);

/// A node that has one of the addresses, or is about to, and why they should leave it.
type Holder<'a> = (Node<'a>, Option<NodeProblem>);

/// `beside` is the node of the frontend's other addresses.
pub fn choose<'a>(required: &Requirements<'a, '_>, beside: Option<Node<'a>>) -> Placement<'a> {
    // Hundreds of Services may wait for one port, and a search costs time for each node.
    let is_new = required.addresses.is_empty() && beside.is_none();
    let need = is_new.then(|| Need::of(required.frontend, &required.unallocated)).flatten();
    let shortages = &required.bookings.shortages;
    if let Some(shortage) = need.as_ref().and_then(|need| shortages.borrow().get(need).cloned()) {
        return (Choice::Nowhere, Some(shortage));
    }
    let (choice, shortage) = search(required, beside);
    shortages.borrow_mut().extend(need.zip(shortage.clone()));
    (choice, shortage)
}

fn search<'a>(required: &Requirements<'a, '_>, beside: Option<Node<'a>>) -> Placement<'a> {
    let facts = required.facts;

    // 1. A holder with no problem keeps the addresses, and so does one that cannot be read.
    let holder = best_holder(required, beside);
    let leaving = match holder {
        Some((node, None)) => return (Choice::Stay(node), None),
        Some((node, Some(NodeProblem::Loading))) if facts.wait_for_loading(node) => {
            return (Choice::Wait, None);
        }
        Some((node, Some(NodeProblem::Loading))) => {
            let name = node.name();
            let message =
                format!("the instance or NICs of holder {name} cannot be read from Oxide; run the check subcommand");
            return (Choice::Nowhere, Some(Problem::new(Reason::OxideUnavailable, message)));
        }
        Some((node, Some(NodeProblem::PodTerminating))) if required.awaits_pod(node) => {
            return (Choice::Stay(node), None);
        }
        Some((node, Some(NodeProblem::ProxyUnhealthy))) if is_damped(required) => {
            return (Choice::Nowhere, Some(damping(node)));
        }
        _ => holder.and_then(|(_, problem)| problem),
    };

    // 2. Anything but a failover first waits for fresh news. A failover's step looks at the chosen instance instead.
    let search = Search::new(required, leaving);
    let is_preference = leaving.is_some_and(NodeProblem::is_preference);
    // A failed list counts too: old news of the other nodes beats staying on a dead one.
    let is_fresh = || facts.require_instances_after(facts.now.minus(CHOICE_FRESHNESS));
    let waits_for_groups = search.is_new && sleds::wait_for_groups(facts, required.frontend);
    let lacks_rules = required.services.iter().any(|service| required.risks(service).wait_for_firewall());
    if search.wait_for_favourite()
        || waits_for_groups
        || lacks_rules
        || ((leaving.is_none() || is_preference) && !is_fresh())
    {
        return (Choice::Wait, None);
    }

    // 3. The eligible node with the fewest drawbacks takes them. A mere preference resets connections only on good news.
    let is_blind = is_preference && facts.instances.error.is_some();
    if let Some(node) = search.best_node().filter(|_| !is_blind) {
        return (if search.wait_for_answer(node) { Choice::Wait } else { Choice::Go(node) }, None);
    }
    let is_probing = search.is_probing() && search.probe_likely_nodes();
    if !is_blind && (is_probing || !is_fresh() || facts.nodes.all.iter().any(|&node| search.wait_for_loading(node))) {
        return (Choice::Wait, None);
    }

    // 4. With no such node, they stay on a holder that works. If detached, those that have served go back to the last one.
    facts.watch_all_instances();
    let choice = match (holder, search.last_holder) {
        (Some((node, Some(problem))), _) if problem.impact() != Impact::Down => Choice::Stay(node),
        (None, Some(node)) if node.is_up() && !search.is_new => Choice::Back(node),
        _ => Choice::Nowhere,
    };
    let fits = choice.node().is_some_and(|node| required.why_not_fit(node).is_none());
    let shortage = || match is_blind {
        true => Problem::new(Reason::NoEligibleNode, "the instances cannot be read from Oxide"),
        false => shortage::problem(&search),
    };
    // The advice tells of a preferred node, and a Service that is down of the node that it needs.
    let shortage = (!matches!(leaving, Some(NodeProblem::MakingWay | NodeProblem::NotPreferred))).then(shortage);
    let shortage = shortage.map(|problem| problem.after(explain(required, holder)));
    (if fits { choice } else { Choice::Nowhere }, shortage)
}

/// Where the traffic is what fails each holder's health check, moving on only resets its connections.
fn is_damped(required: &Requirements) -> bool {
    let mut rests = required.addresses.iter().filter_map(|held| required.facts.history.damped_until(held.id));
    rests.any(|until| required.facts.wait_until(until))
}

fn damping(holder: Node) -> Problem {
    let cause = NodeProblem::ProxyUnhealthy.of_holder(holder.name());
    let message = format!(
        "{cause}the address has left three such nodes in ten minutes, so it stays for now unless this one goes down; look for an overloaded service proxy"
    );
    Problem::new(Reason::MovesDamped, message)
}

/// A crash or a replacement can leave the addresses on two nodes.
fn best_holder<'a>(required: &Requirements<'a, '_>, beside: Option<Node<'a>>) -> Option<Holder<'a>> {
    required.positions().chain(beside).map(|node| (node, required.why_not_keep(node))).min_by_key(|&(node, problem)| {
        (problem.map(NodeProblem::impact), required.gains(node).count(), !required.frontend.is_published_on(node.id))
    })
}

/// What is wrong with the holder, to go before the count of the other nodes.
fn explain(required: &Requirements, holder: Option<Holder>) -> Option<String> {
    let (node, problem) = holder?;
    let mut services = required.services.iter().filter(|_| required.takes_node_ports());
    let conflict = services.find_map(|service| port_conflict(required.facts, required.bookings, service, node));
    conflict.map(|conflict| conflict + "; ").or(problem.map(|problem| problem.of_holder(node.name())))
}
