//! Whether a node may take some of a frontend's addresses, and whether it may keep them.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use uuid::Uuid;

use super::bookings::Bookings;
use super::exposure::{Candidate, Exposure};
use super::ports::{Listener, PortPriority, PortUser, reserved_ports};
use super::risks::Risks;
use crate::balancer::model::{Failure, NodeProblem, Operation, Probe, Results, Retry, longest_to_count};
use crate::balancer::plan::assign::{Frontend, Held};
use crate::balancer::plan::observe::{Facts, Health, Node, Service};
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family, Port};
use crate::cluster::Endpoints;
use crate::config::Risk;
use crate::inventory::Address;

/// A preferred node that has been down gets its addresses back after this many times `settleTime`.
const STEADY_FACTOR: u32 = 4;

/// What some of a frontend's addresses need of a node.
#[derive(Clone)]
pub struct Requirements<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub bookings: &'p Bookings<'a>,
    pub frontend: &'p Frontend<'a>,
    pub addresses: Vec<Held<'a>>,
    /// Families of addresses that do not exist yet.
    pub unallocated: Vec<Family>,
    /// The Services that the node must suit.
    pub services: &'p [&'a Service<'a>],
    /// By node, how many of the first members could ride along. The copies share it, since each member asks about all.
    pub clear_riders: Rc<RefCell<HashMap<Uuid, usize>>>,
}

impl<'a, 'p> Requirements<'a, 'p> {
    /// For all members, with no address yet.
    pub fn new(facts: &'a Facts<'a>, bookings: &'p Bookings<'a>, frontend: &'p Frontend<'a>) -> Self {
        let (addresses, unallocated, clear_riders) = Default::default();
        Self { facts, bookings, frontend, addresses, unallocated, services: &frontend.members, clear_riders }
    }

    /// For the addresses that the Services cannot do without or, while there are none, for those to be made.
    pub fn for_what_is_asked(&self) -> Self {
        let mut required = self.for_addresses(self.frontend.required().filter(|it| self.needs(it.family())));
        if required.addresses.is_empty() {
            let missing = self.frontend.missing.iter().filter(|it| !it.optional && self.needs(it.family));
            required.unallocated = missing.map(|missing| missing.family).collect();
        }
        required
    }

    pub fn needs(&self, family: Family) -> bool {
        self.services.iter().any(|service| self.frontend.members.carries(service, family))
    }

    /// The nodes that the addresses are on, or on their way to.
    pub fn positions(&self) -> impl Iterator<Item = Node<'a>> {
        self.addresses.iter().filter_map(|held| self.facts.nodes.get(self.facts.position(held.address)?))
    }

    pub fn has_one_on(&self, instance: Uuid) -> bool {
        self.addresses.iter().any(|held| held.instance == Some(instance))
    }

    /// The same frontend's, for other addresses.
    pub fn for_addresses(&self, addresses: impl IntoIterator<Item = Held<'a>>) -> Self {
        let (addresses, clear_riders) = (addresses.into_iter().collect(), self.clear_riders.clone());
        Self { addresses, unallocated: Vec::new(), clear_riders, ..*self }
    }

    pub fn for_services(&self, services: &'p [&'a Service<'a>]) -> Self {
        Self { services, ..self.clone() }
    }

    /// Those of the addresses that are neither on the node nor on their way to it.
    fn arriving(&self, node: Node) -> impl Iterator<Item = &Held<'a>> {
        let id = Some(node.id);
        self.addresses.iter().filter(move |it| it.instance != id && self.facts.position(it.address) != id)
    }

    /// The kind of each address that the node would gain.
    pub fn gains(&self, node: Node) -> impl Iterator<Item = AddressKind> {
        self.arriving(node).map(|held| held.kind).chain(self.unallocated.iter().map(|_| self.frontend.kind))
    }

    pub fn takes_node_ports(&self) -> bool {
        let has_new = self.addresses.is_empty() || !self.unallocated.is_empty();
        (has_new && self.frontend.kind.takes_node_ports())
            || self.addresses.iter().any(|held| held.kind.takes_node_ports())
    }

    /// Those of each `Local` Service.
    pub fn endpoints_on(&self, node: Node) -> impl Iterator<Item = Endpoints> {
        self.services.iter().filter_map(move |service| service.endpoints_on(node.name()))
    }

    pub fn probes(&self, node: Node) -> impl Iterator<Item = Probe> {
        self.services.iter().filter_map(move |service| self.facts.probe_of(node, service))
    }

    pub fn last_failed(&self, node: Node) -> Option<Moment> {
        self.probes(node).filter_map(|probe| self.facts.checks.latest(probe)?.last_failed).max()
    }

    pub fn health(&self, node: Node) -> Health {
        let worst = |health: Health, service: &&Service| health.or(|| self.facts.health(node, service));
        self.services.iter().fold(Health::Well, worst)
    }

    /// Why the addresses may not go to this node.
    pub fn why_not_take(&self, node: Node) -> Option<NodeProblem> {
        let has_sibling = self.bookings.siblings(self.frontend).any(|(_, instance)| instance == node.id);
        let is_withheld = self.facts.is_cut_off(node, self.services.iter().copied()) && self.takes_node_ports();
        // A node that is on its way out beats one that is down, and is no place to begin.
        let unwell = |health: Health| {
            health.problem().or(health.why_ending().filter(|_| health > Health::Cordoned && !self.frontend.is_listed()))
        };
        (self.exclusion(node).or_else(|| unwell(self.health(node))))
            .or(has_sibling.then_some(NodeProblem::HasSibling))
            .or(is_withheld.then_some(NodeProblem::NodeIpWithheld))
            .or_else(|| self.why_not_fit(node))
    }

    /// The worst reason why the addresses should leave this node.
    /// Only a node that the status already names gets the benefit of the doubt.
    pub fn why_not_keep(&self, node: Node) -> Option<NodeProblem> {
        // Of two siblings on one node, the one that is published there stays.
        let turn = |it: &Frontend| (!it.is_published_on(node.id), it.index);
        let has_sibling =
            self.bookings.siblings(self.frontend).any(|(it, id)| id == node.id && turn(it) < turn(self.frontend));
        let health = self.health(node);
        let problems = [
            if self.frontend.is_published_on(node.id) { health.why_down() } else { health.problem() },
            self.why_not_fit(node),
            self.exclusion(node),
            has_sibling.then_some(NodeProblem::HasSibling),
            self.is_from_lesser_pool(node).then_some(NodeProblem::OtherPool),
            health.why_ending().filter(|_| health != Health::Cordoned || self.facts.settings.move_on_cordon),
            self.preferred_node().filter(|preferred| preferred.id != node.id).map(|_| NodeProblem::NotPreferred),
        ];
        problems.into_iter().flatten().min_by_key(|problem| Reverse(problem.impact()))
    }

    /// What `preferred-node` says. It is for a Service's first frontend.
    pub fn preferred_name(&self) -> Option<&'a String> {
        self.services.iter().filter(|_| self.frontend.is_first).find_map(|it| it.known.request.preferred_node.as_ref())
    }

    pub fn why_not_prefer(&self, node: Node) -> Option<NodeProblem> {
        let mixes = || self.would_mix_pools(node).then_some(NodeProblem::OtherPool);
        self.why_not_take(node).or_else(mixes).or_else(|| self.health(node).why_ending())
    }

    /// The node of that name, while it is eligible and steady.
    pub fn preferred_node(&self) -> Option<Node<'a>> {
        let (facts, frontend) = (self.facts, self.frontend);
        let node = facts.nodes.named(self.preferred_name()?).filter(|&node| self.why_not_prefer(node).is_none())?;
        facts.probe(self.probes(node));
        // A new leader knows less than the one that began a drain. The move itself still waits for an answer.
        let is_under_way = frontend.published.iter().any(|own| own.draining_since.is_some());
        let pods = self.endpoints_on(node).filter(|_| !frontend.is_new() && !is_under_way);
        let came_back = node.known.went_down.map(|_| node.known.readiness_since);
        let recovered = pods.filter_map(|it| it.ready_since).chain(came_back).chain(self.last_failed(node)).max();
        let is_unsteady = |at: Moment| facts.wait_until(at.plus(facts.settings.settle_time * STEADY_FACTOR));
        ((is_under_way || !self.has_yet_to_answer(node)) && !recovered.is_some_and(is_unsteady)).then_some(node)
    }

    /// Where health checks work, a node that is chosen by hand has to answer first. Where they do not, nobody does.
    pub fn has_yet_to_answer(&self, node: Node) -> bool {
        self.probes(node).any(|probe| !self.facts.checks.latest(probe).is_some_and(|results| results.passes()))
            && self.facts.all_results().any(|(_, results)| results.passes())
    }

    pub fn may_come_to_count(&self, results: Results) -> bool {
        self.facts.wait_until(results.since.plus(longest_to_count(self.facts.settings)))
    }

    /// What each Service's health check finds there now.
    pub fn answers(&self, node: Node) -> impl Iterator<Item = Option<Results>> {
        self.services.iter().filter_map(move |service| Some(self.facts.answer(node, service)?.1))
    }

    /// The stock controller's label, and our selectors.
    fn exclusion(&self, node: Node) -> Option<NodeProblem> {
        let selectors = self.services.iter().map(|service| &service.request.node_selector);
        let is_selected =
            selectors.chain([&self.facts.settings.node_selector]).all(|it| it.matches(&node.known.record.labels));
        let is_excluded = node.is_excluded() && !node.is_retired_by_karpenter();
        is_excluded.then_some(NodeProblem::NodeExcluded).or((!is_selected).then_some(NodeProblem::NodeNotSelected))
    }

    /// Why the addresses do not fit on a node, however healthy.
    pub fn why_not_fit(&self, node: Node) -> Option<NodeProblem> {
        let is_in_the_way = || self.takes_node_ports() && self.bookings.must_leave(self.frontend, node);
        (self.reserved_port(node).map(|_| NodeProblem::ReservedPort))
            .or_else(|| self.port_rivals(node).next().map(|_| NodeProblem::PortInUse))
            .or_else(|| self.why_no_room(node))
            .or_else(|| is_in_the_way().then_some(NodeProblem::MakingWay))
    }

    /// The same, apart from its ports.
    pub fn why_no_room(&self, node: Node) -> Option<NodeProblem> {
        let mut families = self.addresses.iter().map(|it| it.family()).chain(self.unallocated.iter().copied());
        let lacks_room = |kind| self.gains(node).filter(|&gain| gain == kind).count() > self.bookings.room(node, kind);
        let mixes =
            || self.facts.settings.separate_pools && self.arriving(node).any(|it| self.has_other_pool(node, it));
        let is_silent = || self.gains(node).next().is_some() && self.bookings.wait_for_sled(self.facts, node.id);
        (node.is_loading.then_some(NodeProblem::Loading))
            .or_else(|| families.any(|family| node.ip(family).is_none()).then_some(NodeProblem::NoAddressFamily))
            .or_else(|| self.exposure(node).map(Exposure::kind).map(|(_, problem, _)| problem))
            .or_else(|| lacks_room(AddressKind::FloatingIp).then_some(NodeProblem::NoRoom))
            .or_else(|| lacks_room(AddressKind::ExternalSubnet).then_some(NodeProblem::NoSubnetRoom))
            .or_else(|| mixes().then_some(NodeProblem::OtherPool))
            .or_else(|| is_silent().then_some(NodeProblem::SledSilent))
            .or_else(|| self.wait_after_refusal(node).map(|_| NodeProblem::AttachRefused))
    }

    pub fn risks(&self, service: &'p Service<'a>) -> Risks<'a, 'p> {
        Risks { facts: self.facts, bookings: self.bookings, frontend: self.frontend, service }
    }

    /// What serving from this node would newly expose.
    pub fn exposure(&self, node: Node) -> Option<Exposure<'a>> {
        let is_arriving = |held: &Held| self.arriving(node).any(|other| other.id == held.id);
        let existing = self.addresses.iter().map(|held| (Candidate::of(held), is_arriving(held)));
        let new = self.unallocated.iter().map(|&family| (Candidate::new(self.frontend.kind, family), true));
        existing.chain(new).find_map(|(address, is_arriving)| {
            let mut carried = self.services.iter().filter(|it| self.frontend.members.carries(it, address.family));
            carried.find_map(|service| self.risks(service).refusal(address, node, is_arriving))
        })
    }

    pub fn reserved_port(&self, node: Node) -> Option<Port> {
        let mut services = self.services.iter().filter(|_| self.takes_node_ports());
        services.find_map(|service| reserved_ports(self.facts, service, node).next())
    }

    /// The other Services that have a better right to one of the ports. One that is handing the address over has none.
    pub fn port_rivals(&self, node: Node) -> impl Iterator<Item = (Port, &'a Service<'a>)> {
        let rivals = move |service: &'p Service<'a>| self.bookings.ports.rivals(service, Listener::Node(node.id));
        let is_coming = self.frontend.members.len() > self.services.len() && self.gains(node).next().is_some();
        let of_riders = is_coming.then(|| self.rivals_of_riders(node)).into_iter().flatten();
        let there = self.frontend.all().filter(move |held| held.instance == Some(node.id));
        let is_handing_over = move |it: &Service| it.is_leaving() && there.clone().any(|held| it.lists(held.ip));
        let all = self.services.iter().copied().flat_map(rivals).chain(of_riders).map(|(port, (_, it))| (port, it));
        all.filter(move |(_, rival)| self.takes_node_ports() && !is_handing_over(rival))
    }

    /// A member that the node need not suit comes along all the same. It must not take a port, nor bring its clients to another's.
    fn rivals_of_riders(&self, node: Node) -> impl Iterator<Item = (Port, PortUser<'a>)> {
        let rivals = move |&rider: &&'a Service<'a>| {
            self.bookings.ports.rivals(rider, Listener::Node(node.id)).filter(move |(port, (it, _))| {
                self.frontend.is_tenant(rider) && (*it >= PortPriority::Attached || rider.claim.ports.contains(port))
            })
        };
        let count = || self.frontend.members.iter().take_while(|rider| rivals(rider).next().is_none()).count();
        let clear = *self.clear_riders.borrow_mut().entry(node.id).or_insert_with(count);
        self.frontend.members[clear..].iter().flat_map(rivals)
    }

    /// Whether going there would put two pools on one node, which outweighs every preference unless it is accepted.
    pub fn would_mix_pools(&self, node: Node) -> bool {
        !self.facts.accepts(Risk::MixedPools) && self.arriving(node).any(|held| self.has_other_pool(node, held))
    }

    pub fn has_other_pool(&self, node: Node, address: &Address) -> bool {
        self.pools_beside(node, address).any(|pool| pool != address.pool)
    }

    /// Those of the other frontends' floating IPs of its family there. A routed address reaches no other's ports.
    fn pools_beside(&self, node: Node, address: &Address) -> impl Iterator<Item = Uuid> {
        let all = self.bookings.addresses(node.id).iter().filter_map(|&(_, other)| other);
        let floating = all.filter(|other| other.kind.takes_node_ports() && address.kind.takes_node_ports());
        floating.filter(|it| it.family() == address.family() && !self.frontend.has(it.ip)).map(|it| it.pool)
    }

    /// With `separatePools`, a pool with an address that cannot move keeps a node, or else that with the most addresses.
    fn is_from_lesser_pool(&self, node: Node) -> bool {
        let claim = |&(pool, count): &(Uuid, usize)| (self.bookings.fixed.contains(&(node.id, pool)), count, pool);
        let counts = |held: &Held| self.pools_beside(node, held).chain([held.pool]).counts();
        let is_lesser = |held: &Held| counts(held).into_iter().max_by_key(claim).is_some_and(|it| it.0 != held.pool);
        self.facts.settings.separate_pools && self.addresses.iter().any(is_lesser)
    }

    /// The node's refusal of one of the addresses, while that is resting.
    pub fn wait_after_refusal(&self, node: Node) -> Option<&'a Failure> {
        let refusal = |held: &Held| self.facts.failure(Operation::Attach { address: held.id, instance: node.id });
        let retry = || match (self.arriving(node).any(|held| held.instance.is_some()), self.frontend.was_serving()) {
            (false, _) => Retry::AttachUnattached,
            (true, false) => Retry::AttachUnserved,
            (true, true) => Retry::AttachServing,
        };
        self.arriving(node).filter_map(refusal).find(|&failure| self.facts.wait_for_retry(Some(failure), retry()))
    }
}
