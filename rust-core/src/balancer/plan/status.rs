//! The status that tells the truth about a Service.

use std::net::IpAddr;

use super::addresses::AddressSet;
use super::context::Context;
use super::eligibility::port_conflict;
use super::nodes::{NodeState, NodeTable};
use super::ownership::AddressOwners;
use super::recovery;
use super::service::{Held, Ownership, ServiceState};
use crate::balancer::step::PlannedStep;
use crate::base::net::Family;
use crate::cluster::events::Reason;
use crate::cluster::{Claim, SERVED};
use crate::cluster::{Condition, Ingress, Status};
use crate::inventory::Address;

fn with_condition(mut status: Status, is_served: bool, reason: &str, message: &str) -> Status {
    status.conditions.retain(|condition| condition.kind != SERVED);
    status.conditions.push(Condition {
        kind: SERVED.to_owned(),
        status: if is_served { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
    });
    status
}

pub fn served(status: Status, message: &str) -> Status {
    with_condition(status, true, "Attached", message)
}

pub fn unserved(status: Status, reason: Reason, message: &str) -> Status {
    with_condition(status, false, reason.name(), message)
}

/// An order to take back a node entry whose port is someone else's. It goes before everything.
pub fn withdrawal(cx: &Context, nodes: &NodeTable, party: &ServiceState) -> Option<PlannedStep> {
    let conflict = nodes.published_hosts(party.status()).find_map(|host| port_conflict(nodes, party, host))?;
    let mut status = party.status().clone();
    status
        .ingress
        .retain(|entry| entry.ip_mode == "Proxy" || entry.ip.parse().is_ok_and(|ip| nodes.host_with_ip(ip).is_none()));
    let claim = Claim { ports: Default::default(), ..party.service.claim.clone() };
    let message = format!("{conflict}, so this Service is no longer published there; change the port or add a node");
    let status = unserved(claim.stored_in(status), Reason::PortConflict, &message);
    Some(party.publish(cx, status)?.announcing(Reason::PortConflict, message))
}

/// Whether what replaces a surplus address is attached to the holder.
pub fn is_replaced(lineup: &AddressSet, holder: Option<NodeState>, surplus: Held) -> bool {
    let is_placed = |held: Held| holder.is_some_and(|host| held.address.instance == Some(host.id));
    lineup.is_clear
        && match lineup.kept(surplus.address.family()) {
            Some(kept) => is_placed(kept.held),
            None => lineup.required().all(is_placed),
        }
}

pub struct Entries<'a> {
    pub ingress: Vec<Ingress>,
    /// The node that is published.
    pub node: Option<NodeState<'a>>,
    /// Whether that node has an address of the first entry's family.
    pub has_main_family: bool,
}

/// The floating IPs, then the holder's own addresses, which are the ones kube-proxy programs.
pub fn entries<'a>(
    nodes: &NodeTable<'a>,
    owners: &AddressOwners,
    party: &ServiceState,
    lineup: &AddressSet,
    holder: Option<NodeState<'a>>,
) -> Entries<'a> {
    let is_placed = |held: &Held| holder.is_some_and(|host| held.address.instance == Some(host.id));
    let kept = lineup.keep.iter().map(|kept| kept.held).filter(|held| is_placed(held) || party.lists(held.address.ip));
    let outgoing = lineup
        .surplus
        .iter()
        .copied()
        .filter(|&held| party.lists(held.address.ip) && !is_replaced(lineup, holder, held));
    let mut listed: Vec<_> = kept.chain(outgoing).collect();
    // People and tools read the first entry as the main one.
    listed.sort_by_key(|held| Some(&held.address.family()) != party.service.record.ip_families.first());
    let mut floating: Vec<_> = listed.iter().map(|held| held.address.ip).collect();
    let mut families: Vec<_> = listed.iter().filter(|held| is_placed(held)).map(|held| held.address.family()).collect();
    let mut node = holder;

    // Upstream shared this address with another Service, and it works until ours is attached.
    let claim = &party.service.claim;
    let is_upstreams = floating.is_empty() && claim.owned.is_empty() && claim.borrowed.is_empty();
    for ip in party.status().proxy_ips() {
        let sharer = owners.with_ip(ip).and_then(|address| nodes.holder_of(address));
        // Without the port it serves nothing, and listing it would only block its owner's deletion.
        let sharer = sharer.filter(|&host| is_upstreams && port_conflict(nodes, party, host).is_none());
        if sharer.is_some() || lineup.is_restoring(ip) {
            floating.push(ip);
        }
        if sharer.is_some() {
            families.push(Family::of(ip));
            node = sharer;
        }
    }

    families.sort_by_key(|&family| floating.first().is_none_or(|&main| Family::of(main) != family));
    families.dedup();
    let node = node.filter(|&host| port_conflict(nodes, party, host).is_none());
    let internal: Vec<_> = families.into_iter().filter_map(|family| node?.ip(family)).collect();
    let entry = |mode: &'static str| move |ip: &IpAddr| Ingress { ip: ip.to_string(), ip_mode: mode.to_owned() };
    Entries {
        ingress: floating.iter().map(entry("Proxy")).chain(internal.iter().map(entry("VIP"))).collect(),
        node: node.filter(|_| !internal.is_empty()),
        has_main_family: floating
            .first()
            .is_some_and(|&main| internal.iter().any(|&ip| Family::of(ip) == Family::of(main))),
    }
}

pub fn claim(
    cx: &Context,
    party: &ServiceState,
    lineup: &AddressSet,
    target: Option<NodeState>,
    is_published: bool,
) -> Claim {
    let with_tenure = |ownership| lineup.all().filter(move |held| held.ownership == ownership).map(|held| held.address);
    let owned = with_tenure(Ownership::Owned).chain(with_tenure(Ownership::Erased));
    // One that was given back stays on record only until it is detached.
    let is_in_use = |address: &&Address| {
        address.instance.is_some()
            || party.lists(address.ip)
            || lineup.keep.iter().any(|kept| kept.held.address.id == address.id)
    };
    // The target stays on record between tries, or each would cost two status writes.
    let pending = target.map(|host| host.id).filter(|id| party.service.claim.instances.contains(id));
    let places = |address: &Address| address.instance.into_iter().chain(pending);
    Claim {
        owned: owned.map(|address| address.id).collect(),
        borrowed: with_tenure(Ownership::Borrowed).filter(is_in_use).map(|address| address.id).collect(),
        instances: with_tenure(Ownership::Borrowed).filter(is_in_use).flat_map(places).collect(),
        ports: party.service.record.ports.iter().copied().filter(|_| is_published).collect(),
        restart: recovery::owed_restarts(cx, party).collect(),
    }
}
