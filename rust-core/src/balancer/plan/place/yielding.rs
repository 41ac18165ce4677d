//! A port goes first to a Service that would otherwise be down.
//!
//! It is yielded by an address that can go elsewhere, is one of several, or does not serve anyway.

use std::time::Duration;

use super::bookings::Bookings;
use super::eligibility::Requirements;
use super::exposure::Exposure;
use super::port_table::PortPriority;
use crate::balancer::model::{NodeProblem, Operation, OwnerId, Retry};
use crate::balancer::plan::assign::{Frontend, Ledger, Owner};
use crate::balancer::plan::observe::{Facts, Health, Node, Phase, Service};
use crate::rack::Fault;

const REFUSAL_LASTS: Duration = Duration::from_secs(600);

/// Keeps a node for each frontend that is down and has no other, and books who must leave it.
pub fn settle_ports<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>, bookings: &mut Bookings<'a>) {
    let mut needy = Vec::new();
    for owner in &ledger.owners {
        let locals = owner.members.iter().filter(|member| member.endpoints.is_some() && !member.has_no_pod);
        for &local in
            locals.clone().filter(|local| local.endpoints.iter().any(|pods| pods.len() < facts.nodes.all.len()))
        {
            let ports = local.record.ports.iter().filter(|_| owner.kind.takes_node_ports());
            ports.for_each(|&port| bookings.local_services.entry(port).or_default().push(local));
        }
        let ports = Ports { facts, ledger, bookings };
        let is_out = |member: &&'a Service<'a>| {
            !member.listed.is_empty() && !member.has_no_pod && !owner.frontends.iter().any(|it| ports.works(it, member))
        };
        // One address ends an outage. Apart from that, only a Service that is bound to its pods' nodes has others move.
        let (mut is_outage, is_local) = (owner.members.iter().any(is_out), locals.count() > 0);
        for frontend in &owner.frontends {
            if (is_outage || is_local) && ports.could_use_a_node(frontend) {
                needy.push((frontend, ports.who_needs(frontend), std::mem::take(&mut is_outage)));
            }
        }
    }
    let free_nodes = |bookings: &Bookings<'a>, frontend, services: &[&'a Service<'a>]| {
        let required = Requirements::new(facts, bookings, frontend, services).for_what_is_asked();
        Vec::from_iter(facts.nodes.all.iter().copied().filter(|&node| required.why_not_take(node).is_none()).take(2))
    };
    // Those that have a node keep it, before anything makes way to there. One with a choice does so only against a lesser need.
    needy.retain(|(_, services, _)| !services.is_empty());
    needy.sort_by_cached_key(|(frontend, services, is_outage)| {
        (!is_outage, free_nodes(bookings, frontend, services).len())
    });
    let has_lesser = needy.iter().any(|(.., is_outage)| !is_outage);
    needy.retain(|(frontend, services, is_outage)| {
        let free = free_nodes(bookings, frontend, services);
        if let Some(&node) = free.first().filter(|_| free.len() == 1 || (*is_outage && has_lesser)) {
            keep(bookings, services, node);
        }
        free.is_empty()
    });
    for (frontend, services, is_outage) in needy {
        let ports = Ports { facts, ledger, bookings };
        let required = Requirements::new(facts, bookings, frontend, &services).for_what_is_asked();
        // A rival can go only where one of these ports is free, which spares a search of all nodes for each.
        let port_count = services.iter().map(|it| it.record.ports.len() * it.port_families().count()).sum();
        let is_vacant =
            |&node: &Node| facts.own_health(node) < Health::Cordoned && required.port_rivals(node).count() < port_count;
        let vacant: Vec<_> = facts.nodes.all.iter().copied().filter(is_vacant).collect();
        let freed =
            facts.nodes.all.iter().filter_map(|&it| Some((it, ports.who_yields(&required, it, &vacant, is_outage)?)));
        if let Some((node, rivals)) = freed.min_by_key(|(_, rivals)| rivals.iter().map(|&(_, cost)| cost).max()) {
            bookings.yielding.extend(rivals.into_iter().map(|(owner, cost)| ((owner, node.id), cost != Cost::Move)));
            keep(bookings, &services, node);
        }
    }
}

fn keep<'a>(bookings: &mut Bookings<'a>, services: &[&'a Service<'a>], node: Node) {
    services.iter().for_each(|service| bookings.ports.keep(service, node.id, PortPriority::Awaited));
}

type Costs = Vec<(OwnerId, Cost)>;

/// Of yielding, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    /// It has left already, or does not serve there.
    Nothing,
    Move,
    OneOfSeveral,
}

struct Ports<'a, 'p> {
    facts: &'a Facts<'a>,
    ledger: &'a Ledger<'a>,
    bookings: &'p Bookings<'a>,
}

impl<'a> Ports<'a, '_> {
    /// Whether a member's traffic flows there, or will once a step has ended.
    fn works(&self, frontend: &Frontend<'a>, member: &'a Service<'a>) -> bool {
        let (own, members) = (frontend.all().filter(|it| frontend.members.carries(member, it.family())), [member]);
        let mut each =
            own.map(|held| Requirements::new(self.facts, self.bookings, frontend, &members).for_addresses([held]));
        each.any(|required| {
            let mut holders = required.positions().filter(|&node| !self.bookings.must_detach(frontend, node));
            holders.any(|node| !required.why_not_keep(node).is_some_and(NodeProblem::stops_traffic))
        })
    }

    /// The members to find a node for: none if all work, and none that free ports would not help.
    fn who_needs(&self, frontend: &Frontend<'a>) -> Vec<&'a Service<'a>> {
        let has_a_chance = |member: &&'a Service<'a>| {
            let required = Requirements::new(self.facts, self.bookings, frontend, std::slice::from_ref(member));
            let will_do = |&node: &Node| required.why_not_take(node).is_none_or(|it| it == NodeProblem::PortInUse);
            frontend.members.len() == 1 || self.facts.nodes.all.iter().any(will_do)
        };
        let all: Vec<_> = frontend.tenants().filter(|member| !member.has_no_pod).filter(has_a_chance).collect();
        if all.iter().all(|member| self.works(frontend, member)) { Vec::new() } else { all }
    }

    fn could_use_a_node(&self, frontend: &Frontend) -> bool {
        let (facts, lead) = (self.facts, frontend.members.lead());
        let is_stuck = |id| facts.silence(id).is_some() || (facts.has_failed(id) && !facts.may_stop(id, lead));
        frontend.is_wanted
            && frontend.kind.takes_node_ports()
            && lead.is_guarded()
            && frontend.members.paused_by.is_none()
            && (!frontend.keep.is_empty() || frontend.missing.iter().any(|missing| !missing.optional && missing.is_due))
            && !frontend
                .keep
                .iter()
                .copied()
                .any(|it| it.instance.is_some_and(is_stuck) || frontend.is_handed_over(facts, it))
    }

    /// `None` unless only ports stand in the way, and all that have them can yield.
    fn who_yields(&self, required: &Requirements, node: Node, vacant: &[Node], is_outage: bool) -> Option<Costs> {
        // Freeing a node that has refused again at each retry would keep a healthy Service moving.
        let refusal = |address| self.facts.failure(Operation::Attach { address, instance: node.id });
        let has_refused =
            required.addresses.iter().filter_map(|held| refusal(held.id)).any(|failure| match failure.error.fault {
                Fault::Invalid => self.facts.wait_until(failure.at.plus(REFUSAL_LASTS)),
                _ => self.facts.wait_for_retry(Some(failure), Retry::AttachServing),
            });
        // A rival takes its risk along.
        let is_rivals = |it: Exposure| required.port_rivals(node).any(|(_, rival)| it.neighbour() == Some(&rival.key));
        let is_unfit = || required.why_no_room(node).is_some() && !required.exposure(node).is_some_and(is_rivals);
        if required.why_not_take(node) != Some(NodeProblem::PortInUse) || has_refused || is_unfit() {
            return None;
        }
        let cost = |rival: &Service| {
            let owner =
                self.ledger.owner_of(rival).filter(|it| it.unread.is_none() && it.members.paused_by.is_none())?;
            let is_movable = rival.phase == Phase::Active && rival.record.external_ips.is_empty();
            Some((owner.id, self.cost(owner, node, vacant, is_outage).filter(|_| is_movable)?))
        };
        required.port_rivals(node).map(|(_, rival)| cost(rival)).collect()
    }

    fn cost(&self, owner: &Owner<'a>, node: Node, vacant: &[Node], is_outage: bool) -> Option<Cost> {
        let is_there = |frontend: &&Frontend| frontend.all().any(|it| self.facts.position(it.address) == Some(node.id));
        let Some(frontend) = owner.frontends.iter().find(is_there) else {
            // Its status is about to follow. Otherwise the node is kept for it.
            return owner.frontends.iter().any(|frontend| frontend.is_published_on(node.id)).then_some(Cost::Nothing);
        };
        let working: Vec<_> = frontend.tenants().filter(|member| self.works(frontend, member)).collect();
        let services = if working.is_empty() { frontend.tenants().collect() } else { working.clone() };
        let required = Requirements::new(self.facts, self.bookings, frontend, &services).for_addresses(frontend.all());
        let is_preferred = required.preferred_node().is_some_and(|preferred| preferred.id == node.id);
        // The node that it is on its way to is no longer vacant.
        let next = frontend.published.iter().filter_map(|own| self.facts.nodes.get(own.moving_to?));
        if (is_outage || !is_preferred)
            && vacant.iter().copied().chain(next).any(|it| it.id != node.id && required.why_not_take(it).is_none())
        {
            return Some(Cost::Move);
        }
        let is_settled = |other: &&Frontend<'a>| {
            let is_sound = |node| self.facts.own_health(node).works();
            other.was_serving() && other.required().all(|it| other.holder(self.facts, it).is_some_and(is_sound))
        };
        let others = owner.frontends.iter().filter(|other| other.is_wanted && !is_there(other)).filter(is_settled);
        let cost = if working.is_empty() { Cost::Nothing } else { Cost::OneOfSeveral };
        (is_outage && working.iter().all(|member| others.clone().any(|other| self.works(other, member))))
            .then_some(cost)
    }
}
