//! A port goes first to a Service that would otherwise be down.
//!
//! It is yielded by an address that can go elsewhere, is one of several, or does not serve anyway.

use std::time::Duration;

use super::bookings::Bookings;
use super::eligibility::Requirements;
use super::exposure::Exposure;
use super::ports::PortPriority;
use crate::balancer::model::{NodeProblem, Operation, OwnerId, Retry};
use crate::balancer::plan::assign::{Frontend, Held, Ledger};
use crate::balancer::plan::observe::{Facts, Health, Node, Phase, Service};
use crate::rack::Fault;

const REFUSAL_LASTS: Duration = Duration::from_secs(600);

/// Keeps a node for each frontend that is down and has no other, and books who must leave it.
pub fn settle_ports<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>, bookings: &mut Bookings<'a>) {
    let mut needy = Vec::new();
    for owner in &ledger.owners {
        let locals = owner.members.iter().filter(|member| member.endpoints.is_some() && !member.has_no_pod);
        for &local in locals.clone().filter(|it| it.endpoints.iter().any(|pods| pods.len() < facts.nodes.all.len())) {
            let ports = local.record.ports.iter().filter(|_| owner.kind.takes_node_ports());
            ports.for_each(|&port| bookings.local_services.entry(port).or_default().push(local));
        }
        let each = owner.frontends.iter().map(|frontend| Requirements::new(facts, bookings, frontend));
        let is_out =
            |&it: &&'a Service| !it.listed.is_empty() && !it.has_no_pod && !each.clone().any(|all| works(&all, it));
        // One address ends an outage. Apart from that, only a Service that is bound to its pods' nodes has others move.
        let (mut is_outage, is_local) = (owner.members.iter().any(is_out), locals.count() > 0);
        for (frontend, all) in owner.frontends.iter().zip(each) {
            if (is_outage || is_local) && could_use_a_node(facts, frontend) {
                needy.push((frontend, who_needs(&all), std::mem::take(&mut is_outage)));
            }
        }
    }
    let free_nodes = |bookings: &Bookings<'a>, frontend, services: &[&'a Service<'a>]| {
        let required = Requirements::new(facts, bookings, frontend).for_services(services).for_what_is_asked();
        Vec::from_iter(facts.nodes.all.iter().copied().filter(|&node| required.why_not_take(node).is_none()).take(2))
    };
    // Those that have a node keep it, before anything makes way to there. One with a choice does so only against a lesser need.
    needy.retain(|(_, services, _)| !services.is_empty());
    needy.sort_by_cached_key(|(it, services, is_outage)| (!is_outage, free_nodes(bookings, it, services).len()));
    let has_lesser = needy.iter().any(|(.., is_outage)| !is_outage);
    needy.retain(|(frontend, services, is_outage)| {
        let free = free_nodes(bookings, frontend, services);
        let kept = free.first().filter(|_| free.len() == 1 || (*is_outage && has_lesser));
        kept.into_iter().for_each(|node| bookings.ports.keep(services, node.id, PortPriority::Awaited));
        free.is_empty()
    });
    for (frontend, services, is_outage) in needy {
        let required = Requirements::new(facts, bookings, frontend).for_services(&services).for_what_is_asked();
        // A rival can go only where one of these ports is free, which spares a search of all nodes for each.
        let port_count = services.iter().map(|it| it.record.ports.len() * it.port_families().count()).sum();
        let is_vacant =
            |&it: &Node| facts.own_health(it) < Health::Cordoned && required.port_rivals(it).count() < port_count;
        let vacant = facts.nodes.all.iter().copied().filter(is_vacant).collect();
        let needy = Needy { required, ledger, vacant, is_outage };
        let freed = facts.nodes.all.iter().filter_map(|&node| Some((node, needy.who_yields(node)?)));
        if let Some((node, rivals)) = freed.min_by_key(|(_, rivals)| rivals.iter().map(|&(_, cost)| cost).max()) {
            bookings.yielding.extend(rivals.into_iter().map(|(owner, cost)| ((owner, node.id), cost != Cost::Move)));
            bookings.ports.keep(&services, node.id, PortPriority::Awaited);
        }
    }
}

/// Of yielding, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    /// It has left already, or does not serve there.
    Nothing,
    Move,
    OneOfSeveral,
}

/// Whether a member's traffic flows on a frontend's addresses, or will once a step has ended.
fn works<'a>(all: &Requirements<'a, '_>, member: &'a Service<'a>) -> bool {
    let (frontend, members) = (all.frontend, [member]);
    frontend.all().filter(|held| frontend.members.carries(member, held.family())).any(|held| {
        let required = all.for_services(&members).for_addresses([held]);
        let mut holders = required.positions().filter(|&node| !all.bookings.must_detach(frontend, node));
        holders.any(|node| !required.why_not_keep(node).is_some_and(NodeProblem::stops_traffic))
    })
}

/// The members to find a node for: none if all work, and none that free ports would not help.
fn who_needs<'a>(all: &Requirements<'a, '_>) -> Vec<&'a Service<'a>> {
    let has_a_chance = |member: &&'a Service<'a>| {
        let required = all.for_services(std::slice::from_ref(member));
        let will_do = |&node: &Node| required.why_not_take(node).is_none_or(|it| it == NodeProblem::PortInUse);
        all.services.len() == 1 || all.facts.nodes.all.iter().any(will_do)
    };
    let members: Vec<_> = all.frontend.tenants().filter(|member| !member.has_no_pod).filter(has_a_chance).collect();
    if members.iter().all(|member| works(all, member)) { Vec::new() } else { members }
}

fn could_use_a_node(facts: &Facts, frontend: &Frontend) -> bool {
    let lead = frontend.members.lead();
    let is_stuck = |id| facts.silence(id).is_some() || (facts.has_failed(id) && !facts.may_stop(id, lead));
    frontend.is_wanted
        && frontend.kind.takes_node_ports()
        && lead.is_guarded()
        && frontend.members.paused_by.is_none()
        && (!frontend.keep.is_empty() || frontend.missing.iter().any(|missing| !missing.optional && missing.is_due))
        && !frontend.keep.iter().any(|&it| it.instance.is_some_and(is_stuck) || frontend.is_handed_over(facts, it))
}

/// A frontend for which no node is free.
struct Needy<'a, 'p> {
    required: Requirements<'a, 'p>,
    ledger: &'a Ledger<'a>,
    vacant: Vec<Node<'a>>,
    is_outage: bool,
}

impl Needy<'_, '_> {
    /// `None` unless only ports stand in the way, and all that have them can yield.
    fn who_yields(&self, node: Node) -> Option<Vec<(OwnerId, Cost)>> {
        let (required, facts) = (&self.required, self.required.facts);
        // Freeing a node that has refused again at each retry would keep a healthy Service moving.
        let refusal = |held: &Held| facts.failure(Operation::Attach { address: held.id, instance: node.id });
        let has_refused = required.addresses.iter().filter_map(refusal).any(|failure| match failure.error.fault {
            Fault::Invalid => facts.wait_until(failure.at.plus(REFUSAL_LASTS)),
            _ => facts.wait_for_retry(Some(failure), Retry::AttachServing),
        });
        // A rival takes its risk along.
        let is_rival = |key| required.port_rivals(node).any(|(_, rival)| rival.key == key);
        let is_rivals = |it| matches!(it, Exposure::PublicBeside(key) | Exposure::PrivateBeside(key) if is_rival(key));
        let fits = || required.why_no_room(node).is_none() || required.exposure(node).is_some_and(is_rivals);
        let lacks_only_ports = required.why_not_take(node) == Some(NodeProblem::PortInUse) && !has_refused && fits();
        lacks_only_ports.then(|| required.port_rivals(node).map(|(_, rival)| self.cost(rival, node)).collect())?
    }

    fn cost(&self, rival: &Service, node: Node) -> Option<(OwnerId, Cost)> {
        let Requirements { facts, bookings, .. } = self.required;
        let owner = self.ledger.owner_of(rival).filter(|it| it.unread.is_none() && it.members.paused_by.is_none());
        let owner = owner.filter(|_| rival.phase == Phase::Active && rival.record.external_ips.is_empty())?;
        let is_there = |frontend: &&Frontend| frontend.all().any(|it| facts.position(&it) == Some(node.id));
        let Some(frontend) = owner.frontends.iter().find(is_there) else {
            // Its status is about to follow. Otherwise the node is kept for it.
            return owner.frontends.iter().any(|it| it.is_published_on(node.id)).then_some((owner.id, Cost::Nothing));
        };
        let all = |frontend| Requirements::new(facts, bookings, frontend);
        let working: Vec<_> = frontend.tenants().filter(|member| works(&all(frontend), member)).collect();
        let services = if working.is_empty() { frontend.tenants().collect() } else { working.clone() };
        let required = all(frontend).for_services(&services).for_addresses(frontend.all());
        let may_move = required.preferred_node().is_none_or(|preferred| preferred.id != node.id) || self.is_outage;
        // The node that it is on its way to is no longer vacant.
        let next = frontend.published.iter().filter_map(|own| facts.nodes.get(own.moving_to?));
        let mut others = self.vacant.iter().copied().chain(next).filter(|other| may_move && other.id != node.id);
        if others.any(|other| required.why_not_take(other).is_none()) {
            return Some((owner.id, Cost::Move));
        }
        let is_sound = |of: &Frontend, held| of.holder(facts, held).is_some_and(|it| facts.own_health(it).works());
        let siblings = owner.frontends.iter().filter(|other| other.is_wanted && !is_there(other));
        let settled = siblings.filter(|it| it.was_serving() && it.required().all(|held| is_sound(it, held)));
        let is_covered = self.is_outage && working.iter().all(|it| settled.clone().any(|other| works(&all(other), it)));
        is_covered.then_some((owner.id, if working.is_empty() { Cost::Nothing } else { Cost::OneOfSeveral }))
    }
}
