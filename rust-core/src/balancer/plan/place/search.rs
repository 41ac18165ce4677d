//! The search for a new holder: which nodes will do, and which is best.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use uuid::Uuid;

use super::eligibility::Requirements;
use super::exposure::Candidate;
use super::sleds::{self, Separation};
use crate::balancer::model::{Answer, NodeProblem, Results};
use crate::balancer::plan::assign::Held;
use crate::balancer::plan::observe::{Health, Node, Service};
use crate::base::clock::Moment;
use crate::base::net::{Family, is_private};

/// How long a node that has been down is the last choice.
const TROUBLE_LASTS: Duration = Duration::from_secs(300);
/// Nodes that were created within this many seconds of the newest count as new.
const NEW_NODES_SPAN: i64 = 600;
/// How many nodes are probed in case a holder fails.
const LIKELY_NEXT: usize = 2;

pub struct Search<'a, 'p> {
    pub required: &'p Requirements<'a, 'p>,
    /// Why the addresses leave their holder, if they have one.
    leaving: Option<NodeProblem>,
    pub last_holder: Option<Node<'a>>,
    /// The instance that another of the frontend's addresses has reached before these.
    gone_ahead_to: Option<Uuid>,
    /// The addresses have never served.
    pub is_new: bool,
    /// The holder is on its way out, as each of the old nodes may soon be.
    is_replacing_nodes: bool,
    preferred: Option<Uuid>,
    /// The best that any node now answers to this kind of health check.
    best_answer: Option<Answer>,
    /// That of the holder, if it works.
    holder_health: Option<Health>,
    /// The sled of a holder that is down.
    failed_sled: Option<&'a str>,
    /// What a node's health check must show before the addresses go there, if anything.
    demand: Option<Demand>,
    /// Other `Local` Services that need one of these ports where they have pods.
    local_rivals: Vec<&'a Service<'a>>,
}

type Demand = fn(&Results) -> bool;

/// Against a node that is eligible. An earlier field outweighs all later ones, and the name settles a tie.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Drawbacks {
    /// Its health check fails now, which may not yet count against it.
    is_failing: bool,
    is_on_failed_sled: bool,
    /// It would serve there with a risk that it tolerates.
    is_risky: bool,
    would_mix_pools: bool,
    is_not_preferred: bool,
    /// `None` unless it is on its way out.
    ending: Option<Health>,
    /// Another of the frontend's addresses has gone ahead to some other node, and would have to move again.
    is_apart: bool,
    /// A status has told the service proxy of another node.
    is_unannounced: bool,
    is_slow: bool,
    /// A public IP that is no Service's would reach the ports of a private address.
    has_public_ip: bool,
    /// When it was last down or silent, if lately. The longer ago the better.
    last_trouble: Option<Moment>,
    lacks_a_family: bool,
    is_not_the_last_holder: bool,
    is_control_plane: bool,
    separation: Separation,
    /// The fewer nodes that Service has pods on, the worse.
    needed_by_local: Option<Reverse<usize>>,
    has_another_pool: bool,
    /// The newest pod is the one that a rolling update replaces last.
    pod_age: Reverse<Option<Moment>>,
    is_old: bool,
    /// It joined before the addresses came to the holder that they are leaving.
    was_there_before: bool,
    /// Only with `placement: spread`.
    load: usize,
    /// If it hangs, so does the controller that would fail over.
    is_our_host: bool,
}

impl<'a, 'p> Search<'a, 'p> {
    pub fn new(required: &'p Requirements<'a, 'p>, leaving: Option<NodeProblem>) -> Self {
        let Requirements { facts, bookings, frontend, addresses, services, .. } = required;
        let nodes = &facts.nodes;
        let left = addresses.iter().find_map(|held| nodes.get(facts.history.departure(held.id)?.0.instance?));
        let last_holder = left.or_else(|| frontend.published.iter().find_map(|own| nodes.get(own.holder?)));
        let is_new = leaving.is_none() && !addresses.iter().any(|held| held.is_listed);
        let others = frontend.all().filter(|held| leaving.is_some() && !held.is_among(addresses));
        let port = nodes.all.first().and_then(|&node| required.probes(node).next()).map(|probe| probe.port);
        let passing = facts.all_results().filter(|(probe, it)| Some(probe.port) == port && it.passes());
        let holder = required.positions().min_by_key(|&node| required.health(node));
        let failed = holder.or(last_holder).filter(|&node| !facts.own_health(node).works());
        let ports = services.iter().filter(|_| required.takes_node_ports()).flat_map(|it| &it.record.ports);
        let mut locals: HashMap<_, _> =
            ports.filter_map(|port| bookings.local_services.get(port)).flatten().map(|&it| (it.rank, it)).collect();
        frontend.members.iter().for_each(|member| _ = locals.remove(&member.rank));
        Self {
            required,
            leaving,
            last_holder,
            gone_ahead_to: others.filter_map(|held| facts.position(&held)).find(|&id| !required.has_one_on(id)),
            is_new,
            is_replacing_nodes: !is_new
                && leaving.is_none_or(|it| it.is_preference() || it == NodeProblem::InstanceMissing),
            preferred: required.preferred_node().map(|node| node.id),
            best_answer: passing.map(|(_, results)| results.answer).min(),
            holder_health: holder.map(|node| required.health(node)).filter(|health| health.works()),
            failed_sled: failed.and_then(|node| facts.sled_of(node.id)),
            demand: demand(required, leaving, holder),
            local_rivals: locals.into_values().collect(),
        }
    }

    /// Whether one of these would do, but for being still read from Oxide.
    pub fn wait_for_loading(&self, nodes: &[Node]) -> bool {
        let mut loading = nodes.iter().filter(|&&node| self.required.facts.wait_for_loading(node));
        loading.any(|&node| self.required.why_not_take(node) == Some(NodeProblem::Loading))
    }

    pub fn best_of(&self, will_do: impl Fn(Node) -> bool) -> Option<Node<'a>> {
        let mut best = None::<(Drawbacks, Node)>;
        // In a failover every node has that drawback, which must not cost a look at them all.
        let is_not_the_last_holder = self.last_holder.is_some_and(|last| !will_do(last));
        let fewest = Drawbacks { is_not_the_last_holder, ..Drawbacks::default() };
        for &node in self.required.facts.nodes.all.iter().filter(|&&node| will_do(node)) {
            let drawbacks = self.drawbacks(node);
            if drawbacks == fewest {
                return Some(node);
            }
            best = best.filter(|(least, _)| *least <= drawbacks).or(Some((drawbacks, node)));
        }
        best.map(|(_, node)| node)
    }

    /// Probes the few nodes that the addresses would most likely go to. Returns whether a first answer is still to come.
    pub fn probe_likely_nodes(&self) -> bool {
        let required = self.required;
        let failed_at = |node: Node| {
            let results = required.probes(node).filter_map(|probe| required.facts.checks.latest(probe));
            results.filter(|&results| !self.is_good(results)).map(|results| results.at).max()
        };
        let will_do = |node: Node| !required.has_one_on(node.id) && required.why_not_take(node).is_none();
        let mut chosen: Vec<Node> = Vec::new();
        for _ in 0..LIKELY_NEXT {
            let is_fresh = |node: Node| failed_at(node).is_none() && chosen.iter().all(|other| other.id != node.id);
            let Some(node) = self.best_of(|node| is_fresh(node) && will_do(node)) else { break };
            chosen.push(node);
        }
        let mut probes = chosen.iter().flat_map(|&node| required.probes(node));
        let is_waiting = probes.any(|probe| required.facts.results(probe).is_none());
        if chosen.len() < LIKELY_NEXT {
            // Those that failed take turns.
            let failed = required.facts.nodes.all.iter().filter_map(|&node| Some((failed_at(node)?, node)));
            chosen.extend(failed.filter(|&(_, node)| will_do(node)).min_by_key(|&(at, _)| at).map(|(_, node)| node));
        }
        required.facts.probe(chosen.iter().flat_map(|&node| required.probes(node)));
        is_waiting
    }

    fn is_good(&self, results: Results) -> bool {
        self.demand.map_or(results.passes(), |demand| demand(&results))
    }

    /// Whether the addresses cannot serve where they are, and go only to a node that has answered.
    pub fn is_probing(&self) -> bool {
        self.demand.is_some() && !self.leaving.is_some_and(NodeProblem::is_preference)
    }

    /// A planned move has time to ask its target. Returns whether the answer is still to come.
    pub fn wait_for_answer(&self, node: Node) -> bool {
        let (required, must_answer) = (self.required, self.demand.is_some());
        required.facts.probe(required.probes(node).filter(|_| must_answer));
        must_answer && self.gone_ahead_to != Some(node.id) && required.answers(node).any(|it| it.is_none())
    }

    /// Beyond being eligible, the node must be free of what the addresses are leaving.
    pub fn why_not(&self, node: Node) -> Option<NodeProblem> {
        let (required, facts, known) = (self.required, self.required.facts, node.known);
        let is_mixed = |held: &Held| facts.nodes.holder_of(held).is_some_and(|it| required.has_other_pool(it, held));
        let mixes_anew = || required.would_mix_pools(node) && !required.addresses.iter().any(is_mixed);
        // When the control plane returns, the first Node to report must not collect every address.
        let is_settling =
            || known.back_from_unknown && facts.wait_until(known.readiness_since.plus(facts.settings.settle_time));
        self.required.why_not_take(node).or_else(|| self.why_no_better(node)).or_else(|| match self.leaving {
            _ if self.fails_demand(node) => Some(NodeProblem::NotProbed),
            Some(NodeProblem::NotPreferred) if self.preferred != Some(node.id) => Some(NodeProblem::NotPreferred),
            Some(NodeProblem::OtherPool) => self.required.why_not_keep(node).filter(|&it| it == NodeProblem::OtherPool),
            Some(NodeProblem::NodeUnreachable) if is_settling() => Some(NodeProblem::NodeSettling),
            Some(NodeProblem::NodeCordoned) if mixes_anew() => Some(NodeProblem::OtherPool),
            _ => None,
        })
    }

    /// A holder that works is left for a node that will last longer. For another reason than that, a cordon will do.
    fn why_no_better(&self, node: Node) -> Option<NodeProblem> {
        let holder = self.holder_health.filter(|_| self.leaving.is_some_and(NodeProblem::is_preference))?;
        let (health, is_for_health) = (self.required.health(node), holder.why_ending() == self.leaving);
        let is_no_better = if is_for_health { health >= holder } else { health > holder.max(Health::Cordoned) };
        health.why_ending().filter(|_| is_no_better)
    }

    fn fails_demand(&self, node: Node) -> bool {
        let mut answers = self.required.answers(node);
        if self.is_probing() {
            return !answers.all(|results| results.is_some_and(|results| self.is_good(results)));
        }
        // An address that has gone ahead to the node leaves only once the failure counts, so the others follow.
        // Silence that never counts is on the way from the controller, and says nothing of the node.
        let fails = self.demand.is_some()
            && self.gone_ahead_to != Some(node.id)
            && answers.flatten().any(|it| !self.is_good(it) && (it.is_alive() || self.required.may_come_to_count(it)));
        self.required.facts.probe(self.required.probes(node).filter(|_| fails));
        fails
    }

    fn drawbacks(&self, node: Node) -> Drawbacks {
        let Requirements { facts, bookings, frontend, addresses, .. } = self.required;
        let silence = facts.history.silences.get(node.id).map(|silence| silence.sent);
        let last_trouble = node.known.went_down.max(silence).max(self.required.last_failed(node));
        let is_failing = |results: Results| match results.answer {
            Answer::Healthy | Answer::Slow => false,
            _ if results.passes() => self.best_answer == Some(Answer::Healthy) && results.answer == Answer::Refused,
            // An address that is there already leaves only once the failure counts.
            _ if results.has_answered && self.gone_ahead_to == Some(node.id) => false,
            _ => results.has_answered || self.best_answer.is_some(),
        };
        let (health, record) = (self.required.health(node), &node.known.record);
        let locals = self.local_rivals.iter().flat_map(|local| &local.endpoints);
        let needed_by = locals.filter(|by_node| by_node.get(node.name()).is_some_and(|it| it.ready_since.is_some()));
        let mut families =
            frontend.keep.iter().map(|it| it.family()).chain(frontend.missing.iter().map(|it| it.family));
        let is_newer =
            |it: &Held| node.known.first_seen > it.attachment.1.max(facts.started) || record.created > it.modified;
        let public = || record.ips("ExternalIP").filter(|&ip| !is_private(ip)).map(Family::of);
        let is_open = |it: &Held| it.kind.takes_node_ports() && is_private(it.ip) && public().contains(&it.family());
        let is_risky = |it| addresses.iter().any(|own| self.required.risks(it).is_risky(Candidate::of(own), node));
        Drawbacks {
            is_not_preferred: self.preferred.is_some_and(|id| id != node.id),
            is_failing: self.required.answers(node).flatten().any(is_failing),
            is_on_failed_sled: self.failed_sled.is_some_and(|sled| facts.sled_of(node.id) == Some(sled)),
            is_risky: self.required.services.iter().copied().any(is_risky),
            would_mix_pools: self.required.would_mix_pools(node),
            ending: health.why_ending().and(Some(health)),
            is_unannounced: frontend.published.iter().any(|own| own.moving_to.is_some_and(|id| id != node.id)),
            is_slow: health == Health::Slow,
            has_public_ip: addresses.iter().any(is_open),
            is_control_plane: record.is_control_plane(),
            is_our_host: node.is_host,
            is_apart: self.gone_ahead_to.is_some_and(|id| id != node.id),
            last_trouble: last_trouble.filter(|&at| !self.is_new && at.plus(TROUBLE_LASTS) > facts.now),
            lacks_a_family: families.any(|family| node.ip(family).is_none()),
            is_not_the_last_holder: self.last_holder.is_some_and(|last| last.id != node.id),
            separation: sleds::separation(facts, bookings, frontend, node.id),
            needed_by_local: needed_by.map(|by_node| Reverse(by_node.len())).max(),
            has_another_pool: addresses.iter().any(|held| self.required.has_other_pool(node, held)),
            pod_age: Reverse(self.required.endpoints_on(node).filter(|_| !self.is_new).find_map(|e| e.ready_since)),
            is_old: self.is_replacing_nodes && record.created + NEW_NODES_SPAN < facts.nodes.newest,
            was_there_before: self.is_replacing_nodes && !addresses.iter().any(is_newer),
            load: if facts.settings.spread { bookings.addresses(node.id).len() } else { 0 },
        }
    }
}

fn demand(required: &Requirements, leaving: Option<NodeProblem>, holder: Option<Node>) -> Option<Demand> {
    let answers: Vec<_> = holder.into_iter().flat_map(|node| required.answers(node)).flatten().collect();
    let is_planned = leaving.is_some_and(NodeProblem::is_preference);
    let is_only_witness = required.services.iter().any(|it| it.has_unplaced_pods && it.endpoints.is_none());
    Some(match leaving {
        _ if is_only_witness || leaving == Some(NodeProblem::ProxyUnhealthy) => Results::shows_proxy,
        Some(NodeProblem::NodeNotAnswering) => Results::is_alive,
        // Where the holder does not pass either, health checks tell nothing.
        _ if !is_planned || answers.is_empty() || !answers.iter().all(Results::passes) => return None,
        // The holder has a service proxy, so that port must not be closed.
        _ if answers.iter().any(Results::shows_proxy) => |it| it.passes() && it.answer != Answer::Refused,
        _ => Results::passes,
    })
}
