//! Chooses the node that a Service's addresses belong on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::addresses::AddressSet;
use super::context::Context;
use super::eligibility::{NodeProblem, Requirements, reserved_port};
use super::nodes::{NodeState, NodeTable};
use super::service::{Held, ServiceState};
use crate::balancer::step::Operation;
use crate::base::net::Family;
use crate::base::text;
use crate::cluster::Endpoints;

/// How many users of a port a message names.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub struct Placement<'a> {
    /// The nodes that have one of the addresses now, best first, and what is wrong with each.
    seats: Vec<Holder<'a>>,
    /// Where `carried` should be. `None` means that there is nowhere better, so nothing is detached.
    pub target: Option<NodeState<'a>>,
    pub to_place: Vec<Held<'a>>,
    /// Room to keep on the target.
    pub slots: usize,
    /// Why no node can take the addresses that it asks for.
    pub shortage: Option<String>,
    /// A read is under way that may change the answer.
    pub is_waiting: bool,
}

type Holder<'a> = (NodeState<'a>, Option<NodeProblem>);

impl<'a> Placement<'a> {
    pub fn seat(&self) -> Option<Holder<'a>> {
        self.seats.first().copied()
    }

    pub fn ailment_of(&self, instance: uuid::Uuid) -> Option<NodeProblem> {
        self.seats.iter().find(|(host, _)| host.id == instance)?.1
    }
}

enum Search<'a> {
    Found(NodeState<'a>),
    Waiting,
    Nothing(String),
}

pub fn place<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable<'a>,
    party: &ServiceState<'a>,
    lineup: &AddressSet<'a>,
) -> Placement<'a> {
    let endpoints = endpoints(cx, party);
    let requirements = |addresses, unallocated| Requirements {
        cx,
        nodes,
        party,
        addresses,
        unallocated,
        endpoints: endpoints.as_ref(),
    };

    let mut required: Vec<_> = lineup.required().collect();
    if required.is_empty() {
        required.extend(lineup.keep.iter().map(|kept| kept.held));
    }
    // An address is made only when there is a node for it.
    let first_ones = lineup.missing.iter().filter(|missing| required.is_empty() && !missing.optional);
    let unallocated: Vec<_> = first_ones.map(|missing| missing.family).collect();
    if required.is_empty() && unallocated.is_empty() {
        return Placement::default();
    }
    let mut placement = place_all(&requirements(required, unallocated), lineup);

    if let Some(target) = placement.target {
        for kept in lineup.keep.iter().filter(|kept| kept.optional) {
            let with_it = requirements(placement.to_place.iter().copied().chain([kept.held]).collect(), Vec::new());
            let is_carried = placement.to_place.iter().any(|held| held.address.id == kept.held.address.id);
            if !is_carried && with_it.why_not_fit(target).is_none() {
                placement.slots = with_it.slots(target);
                placement.to_place = with_it.addresses;
            }
        }
    } else if !placement.is_waiting
        && let Some(fallback) = fall_back(cx, nodes, party, lineup, &placement)
    {
        placement = fallback;
    }
    placement
}

/// Places only what is published. A replacement that cannot be placed must not keep that from failing over.
pub fn fall_back<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable<'a>,
    party: &ServiceState<'a>,
    lineup: &AddressSet<'a>,
    tried: &Placement<'a>,
) -> Option<Placement<'a>> {
    let addresses: Vec<_> = lineup.all().filter(|held| party.lists(held.address.ip)).collect();
    if addresses.is_empty() || tried.to_place.iter().all(|held| party.lists(held.address.ip)) {
        return None;
    }
    let endpoints = endpoints(cx, party);
    let requirements =
        Requirements { cx, nodes, party, addresses, unallocated: Vec::new(), endpoints: endpoints.as_ref() };
    Some(Placement { shortage: tried.shortage.clone(), ..place_all(&requirements, lineup) })
}

fn endpoints<'a>(cx: &Context<'a>, party: &ServiceState<'a>) -> Option<HashMap<&'a str, Endpoints>> {
    (party.service.record.is_local() && cx.view.follows_endpoints).then(|| cx.view.endpoints(party.service))
}

fn place_all<'a>(requirements: &Requirements<'a, '_>, lineup: &AddressSet<'a>) -> Placement<'a> {
    let mut placement = Placement {
        seats: seats(requirements, lineup),
        to_place: requirements.addresses.clone(),
        ..Placement::default()
    };
    let seat = placement.seat();
    let ailment = seat.and_then(|(_, ailment)| ailment);
    placement.target = match seat {
        Some((host, None)) => Some(host),
        Some((_, Some(NodeProblem::Loading))) => return Placement { is_waiting: true, ..placement },
        _ => match search(requirements, lineup, ailment) {
            Search::Found(host) => Some(host),
            Search::Waiting => return Placement { is_waiting: true, ..placement },
            Search::Nothing(shortage) => {
                placement.shortage = (ailment != Some(NodeProblem::NodeCordoned)).then_some(shortage);
                let still_works = |ailment: NodeProblem| ailment.is_mild() || ailment == NodeProblem::NoReadyEndpoint;
                match seat {
                    Some((host, ailment)) => ailment.is_some_and(still_works).then_some(host),
                    None => home(requirements).filter(|&host| can_return_to(requirements, host)),
                }
            }
        },
    };
    placement.slots = placement.target.map_or(0, |host| requirements.slots(host));
    placement
}

/// A crash or a replacement can leave a Service's addresses on two nodes.
fn seats<'a>(requirements: &Requirements<'a, '_>, lineup: &AddressSet<'a>) -> Vec<Holder<'a>> {
    let hosts = lineup.all().filter_map(|held| requirements.nodes.holder_of(held.address));
    let is_published = |host: NodeState| {
        requirements.nodes.published_hosts(requirements.party.status()).any(|published| published.id == host.id)
    };
    let mut seats: Vec<_> = hosts.map(|host| (host, requirements.ailment(host))).collect();
    if seats.len() > 1 {
        seats.sort_by_key(|&(host, ailment)| {
            (
                ailment.map(|ailment| (!ailment.still_serves(), !ailment.is_mild())),
                requirements.slots(host),
                !is_published(host),
            )
        });
    }
    seats
}

/// The node that the addresses were last on.
fn home<'a>(requirements: &Requirements<'a, '_>) -> Option<NodeState<'a>> {
    let departures = &requirements.party.history.departures;
    let left = requirements
        .addresses
        .iter()
        .find_map(|held| requirements.nodes.host(departures.get(&held.address.id)?.0.instance?));
    left.or_else(|| requirements.nodes.published_hosts(requirements.party.status()).next())
}

/// A detached address is better off on its old node, whatever was wrong with it, than on none.
fn can_return_to(requirements: &Requirements, host: NodeState) -> bool {
    let is_up = host.instance.is_some_and(|instance| instance.is_up());
    is_up
        && requirements.addresses.iter().all(|held| held.address.instance.is_none())
        && requirements.why_not_fit(host).is_none()
}

fn search<'a>(
    requirements: &Requirements<'a, '_>,
    lineup: &AddressSet<'a>,
    leaving: Option<NodeProblem>,
) -> Search<'a> {
    let (cx, nodes) = (requirements.cx, requirements.nodes);
    let is_new =
        leaving.is_none() && !requirements.addresses.iter().any(|held| requirements.party.lists(held.address.ip));
    let is_worth_waiting_for =
        |host: &NodeState| host.is_worth_waiting_for(cx) && requirements.obstacle(*host) == Some(NodeProblem::Loading);
    // Neither the first node by name nor the last holder should lose by being read last. A failover waits for no other.
    let is_favourite_loading = match is_new {
        true => nodes.hosts.iter().any(is_worth_waiting_for),
        false => leaving.is_none() && home(requirements).iter().any(is_worth_waiting_for),
    };
    // A failover does not wait for a list either. Its step looks at the chosen instance before detaching.
    let is_failover = leaving.is_some_and(|ailment| !ailment.is_mild());
    if is_favourite_loading || !(is_failover || cx.can_choose_nodes()) {
        return Search::Waiting;
    }
    // Connections are reset for a mere preference only on good news of the other node.
    if leaving.is_some_and(NodeProblem::is_mild) && cx.inventory.instances.error.is_some() {
        return Search::Nothing("the instances cannot be read from Oxide".to_owned());
    }

    let obstacle = |host: NodeState| {
        // When the control plane returns, the first Node to report must not collect every address.
        let is_settling =
            || host.node.back_from_unknown && cx.wait_until(host.node.readiness_since.plus(cx.settings.settle_time));
        requirements.obstacle(host).or_else(|| match leaving {
            Some(NodeProblem::NodeUnreachable) if is_settling() => Some(NodeProblem::NodeSettling),
            Some(NodeProblem::NodeCordoned) if host.node.record.unschedulable => Some(NodeProblem::NodeCordoned),
            _ => None,
        })
    };
    let home = home(requirements).map(|host| host.id);
    let families: Vec<Family> = lineup
        .keep
        .iter()
        .map(|kept| kept.held.address.family())
        .chain(lineup.missing.iter().map(|missing| missing.family))
        .collect();
    let drawbacks = |host: &NodeState| {
        // The newest pod is the one that a rolling update replaces last.
        let newest_endpoint =
            requirements.endpoints_on(*host).and_then(|endpoints| endpoints.ready_since).filter(|_| !is_new);
        (
            host.node.record.unschedulable,
            families.iter().any(|&family| host.ip(family).is_none()),
            home.is_some_and(|home| home != host.id),
            requirements.addresses.iter().any(|held| nodes.has_other_pool(host.id, held.address)),
            Reverse(newest_endpoint),
            if cx.settings.spread { nodes.load(host.id) } else { 0 },
        )
    };
    let mut best = None;
    for host in nodes.hosts.iter().filter(|&&host| obstacle(host).is_none()) {
        let drawbacks = drawbacks(host);
        if best.as_ref().is_none_or(|(least, _)| drawbacks < *least) {
            best = Some((drawbacks, *host));
        }
        if drawbacks == Default::default() {
            break;
        }
    }
    match best {
        Some((_, host)) => Search::Found(host),
        None if !cx.can_choose_nodes() || nodes.hosts.iter().any(is_worth_waiting_for) => Search::Waiting,
        None => Search::Nothing(describe_shortage(requirements, obstacle)),
    }
}

/// Counts the nodes by what rules them out.
fn describe_shortage(requirements: &Requirements, obstacle: impl Fn(NodeState) -> Option<NodeProblem>) -> String {
    let (nodes, party) = (requirements.nodes, requirements.party);
    let mut groups: BTreeMap<NodeProblem, (usize, BTreeSet<String>)> = BTreeMap::new();
    if nodes.foreign_nodes > 0 {
        groups.entry(NodeProblem::NotOxide).or_default().0 = nodes.foreign_nodes;
    }
    for &host in &nodes.hosts {
        let Some(obstacle) = obstacle(host) else { continue };
        let (count, details) = groups.entry(obstacle).or_default();
        *count += 1;
        if details.len() < MAX_NAMED {
            details.extend(match obstacle {
                NodeProblem::PortInUse => nodes.clash(party, host.id).map(|(port, user)| format!("{port} by {user}")),
                NodeProblem::ReservedPort => reserved_port(party, host).map(|port| port.to_string()),
                NodeProblem::AttachRefused => {
                    party.failure(Operation::AttachTo(host.id)).map(|failure| failure.error.message.clone())
                }
                _ => None,
            });
        }
    }
    let total = nodes.hosts.len() + nodes.foreign_nodes;
    if total == 0 {
        return "the cluster has no nodes".to_owned();
    }
    let groups = groups.iter().map(|(obstacle, (count, details))| match details.is_empty() {
        true => format!("{count} {}", obstacle.phrase()),
        false => format!("{count} {} ({})", obstacle.phrase(), text::join(details, ", ")),
    });
    format!("0 of {total} nodes can take the address: {}; add a node or lift one of these", text::join(groups, "; "))
}
