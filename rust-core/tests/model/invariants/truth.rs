//! Questions about the world that several checks ask.

use std::collections::BTreeSet;
use std::net::IpAddr;

use oxide::types::InstanceState;
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::annotations::{COUNT, MODE, SHARE};
use oxide_ccm::cluster::{Claim, Condition, Readiness, SERVED, ServiceRecord, Status};
use uuid::Uuid;

use super::exposures::{may_be_refused, would_meet};
use crate::addresses::*;
use crate::probes::is_reachable;
use crate::world::{Feature, Node, Service, World};

pub fn node_ports(service: &ServiceRecord) -> BTreeSet<(IpAddr, u16)> {
    let ips = service.status.programmed_ips();
    ips.flat_map(|ip| service.ports.iter().map(move |port| (ip, port.port))).collect()
}

/// Without health checks, only what Kubernetes and Oxide say counts.
pub fn is_healthy(world: &World, node: &Node) -> bool {
    let passes = || is_reachable(world, node.instance) && !world.network.without_proxy.contains(&node.instance);
    node.record.ready == Readiness::True
        && world.state(node.instance) == Some(InstanceState::Running)
        && (!world.has(Feature::Probes) || passes())
}

pub fn works_on(world: &World, service: &Service, node: &Node) -> bool {
    is_healthy(world, node) && (!service.record.is_local() || service.has_endpoint_on(node))
}

pub fn count(service: &ServiceRecord) -> usize {
    service.annotations.get(COUNT).map_or(1, |count| count.parse().unwrap())
}

pub fn has_asked_kind(service: &ServiceRecord, ip: IpAddr) -> bool {
    service.annotations.get(MODE).is_none_or(|mode| (mode == "routed") == is_routed(ip))
}

pub fn our_mark(world: &World, description: &str) -> Option<Mark> {
    Mark::parse(description).filter(|mark| mark.cluster == world.cluster)
}

pub fn has_finalizer(service: &ServiceRecord) -> bool {
    !service.finalizers.is_empty()
}

/// The Service, and the others that have its `share-address` key.
pub fn group<'a>(world: &'a World, service: &'a Service) -> impl Iterator<Item = &'a Service> {
    let key = service.record.annotations.get(SHARE);
    let is_member = move |other: &&Service| {
        key.is_some() && other.record.annotations.get(SHARE) == key && other.record.uid != service.record.uid
    };
    std::iter::once(service).chain(world.live().filter(is_member))
}

pub fn has_family(world: &World, instance: Uuid, ip: IpAddr) -> bool {
    world.private_ips[&instance].iter().any(|own| own.is_ipv4() == ip.is_ipv4())
}

/// Whether the status has the entry that makes `ip` work on this node.
pub fn has_entry(world: &World, status: &Status, node: &Node, ip: IpAddr) -> bool {
    has_entry_of(world, status, node.instance, ip)
}

pub fn has_entry_of(world: &World, status: &Status, instance: Uuid, ip: IpAddr) -> bool {
    let is_nodes = |entry: IpAddr| entry.is_ipv4() == ip.is_ipv4() && world.private_ips[&instance].contains(&entry);
    let Claim { published, draining, .. } = &*claim_of(status);
    (in_ingress(status).any(|shown| shown == ip) || draining.contains_key(&ip))
        && if is_routed(ip) { status.is_in_ingress(ip) } else { status.ips().any(is_nodes) }
        && published.iter().all(|published| published.ip != ip || published.holder == Some(instance))
}

pub fn served(status: &Status) -> Option<&Condition> {
    status.condition(SERVED).filter(|served| served.status == "True")
}

/// Whether it claims to be served just as it asks.
pub fn is_content(status: &Status) -> bool {
    served(status).is_some_and(|served| !served.message.contains("but"))
}

pub fn addresses_of<'a>(world: &'a World, service: &'a ServiceRecord) -> impl Iterator<Item = Address<'a>> {
    let claim = claim_of(&service.status);
    let group = claim.group.clone();
    let is_shared =
        move |key: &String| !key.is_empty() && (*key == group || service.annotations.get(SHARE) == Some(key));
    let is_marked = move |address: Address| {
        world.ours.contains(&address.id)
            && address
                .mark()
                .is_some_and(|mark| mark.uid == service.uid || (is_shared(&mark.group) && !mark.uid.is_empty()))
    };
    world.addresses().filter(move |&address| is_marked(address) || claim.borrowed.contains(&address.id))
}

pub fn users<'a>(world: &'a World, address: Address<'a>) -> impl Iterator<Item = &'a Service> {
    world.services.values().filter(move |service| addresses_of(world, &service.record).any(|own| own.id == address.id))
}

pub fn lister<'a>(world: &'a World, address: Address) -> Option<&'a Service> {
    // A Service that was a ClusterIP for a while has given up what its claim still names.
    let mut listers = world.live().filter(|service| !service.record.status.ingress.is_empty());
    listers.find(|service| in_status(&service.record.status).contains(&address.ip))
}

/// Its users that list it. Another counts only if it has none, as with upstream's: that one may have left the group, or
/// had the IP before it was deleted.
pub fn listers<'a>(world: &'a World, address: Address<'a>) -> impl Iterator<Item = &'a Service> {
    let own = users(world, address).filter(move |it| in_status(&it.record.status).contains(&address.ip));
    own.chain(lister(world, address).filter(|_| users(world, address).next().is_none()))
}

/// The other Services that have a port in common with this one.
pub fn rivals<'a>(world: &'a World, service: &'a ServiceRecord) -> impl Iterator<Item = &'a Service> {
    world.services.values().filter(|other| {
        other.record.uid != service.uid && other.record.ports.iter().any(|port| service.ports.contains(port))
    })
}

/// Whether it has a floating IP, or may be about to.
pub fn takes_ports(world: &World, service: &ServiceRecord) -> bool {
    let mut own = addresses_of(world, service).peekable();
    let mode = service.annotations.get(MODE).map(String::as_str);
    let default = Some(world.config.settings.address_kind.mode()).filter(|_| own.peek().is_none());
    // Without a mode, it keeps that of the address which it inherits.
    let is_namesakes = |mark: Mark| mark.service == format!("web/{}", service.name);
    let is_earlier =
        |it: Address| world.ours.contains(&it.id) && !is_routed(it.ip) && it.mark().is_some_and(is_namesakes);
    let inherits_nat = mode.is_none() && default.is_some() && world.addresses().any(is_earlier);
    mode.or(default) == Some("nat") || inherits_nat || own.any(|address| !is_routed(address.ip))
}

pub fn is_port_taken(world: &World, service: &ServiceRecord, node: &Node) -> bool {
    rivals(world, service).any(|Service { record: other, .. }| {
        // A restored Service's clients still come to its earlier address, even before it has taken that back.
        let is_earlier = |address: &Address| {
            addresses_of(world, other).next().is_none()
                && address.mark().is_some_and(|mark| mark.service == format!("web/{}", other.name))
        };
        other.status.ips().any(|ip| world.private_ips[&node.instance].contains(&ip))
            || addresses_of(world, other)
                .chain(world.addresses().filter(is_earlier))
                .any(|address| address.instance_id == Some(node.instance) && !is_routed(address.ip))
    })
}

/// Whether the Service would work there, and neither a port nor a risk is in the way.
pub fn suits(world: &World, service: &Service, node: &Node) -> bool {
    let clashes = || takes_ports(world, &service.record) && is_port_taken(world, &service.record, node);
    works_on(world, service, node) && !clashes() && !may_be_refused(world, service) && !would_meet(world, service, node)
}

/// The working node that has a listed address, if the status lacks its entry.
pub fn unpublished_holder<'a>(world: &'a World, service: &Service, address: Address) -> Option<&'a Node> {
    world.holder(address).filter(|node| {
        !has_entry(world, &service.record.status, node, address.ip)
            && works_on(world, service, node)
            && !may_be_refused(world, service)
            && !would_meet(world, service, node)
            && (is_routed(address.ip) || !is_port_taken(world, &service.record, node))
    })
}
