//! Questions about the world that several checks ask.

use std::collections::BTreeSet;
use std::net::IpAddr;

use oxide::types::{FloatingIp, InstanceState};
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::{Claim, Condition, Readiness, SERVED, ServiceRecord, Status};
use uuid::Uuid;

use crate::world::{Node, Service, World};

pub fn node_ports(service: &ServiceRecord) -> BTreeSet<(IpAddr, u16)> {
    let ips = service.status.ips().filter(|ip| !service.status.proxy_ips().any(|floating| floating == *ip));
    ips.flat_map(|ip| service.ports.iter().map(move |port| (ip, port.port))).collect()
}

pub fn is_healthy(world: &World, node: &Node) -> bool {
    node.record.ready == Readiness::True && world.state(node.instance) == Some(InstanceState::Running)
}

pub fn works_on(world: &World, service: &Service, node: &Node) -> bool {
    let has_endpoint = || service.endpoints.endpoints.iter().any(|endpoint| endpoint.node == node.record.name);
    is_healthy(world, node) && (!service.record.is_local() || has_endpoint())
}

pub fn has_family(world: &World, instance: Uuid, ip: IpAddr) -> bool {
    world.private_ips[&instance].iter().any(|own| own.is_ipv4() == ip.is_ipv4())
}

/// Whether the status has the entry that makes `ip` work on this node.
pub fn has_entry(world: &World, status: &Status, node: &Node, ip: IpAddr) -> bool {
    has_entry_of(world, status, node.instance, ip)
}

pub fn has_entry_of(world: &World, status: &Status, instance: Uuid, ip: IpAddr) -> bool {
    status.ips().any(|entry| entry.is_ipv4() == ip.is_ipv4() && world.private_ips[&instance].contains(&entry))
}

pub fn is_internal(address: &FloatingIp) -> bool {
    address.ip.to_string().starts_with("192.0.2.")
}

pub fn served(status: &Status) -> Option<&Condition> {
    status.condition(SERVED).filter(|served| served.status == "True")
}

/// Whether it claims to be served just as it asks.
pub fn is_content(status: &Status) -> bool {
    served(status).is_some_and(|served| !served.message.contains("but"))
}

pub fn addresses_of<'a>(world: &'a World, service: &'a ServiceRecord) -> impl Iterator<Item = &'a FloatingIp> {
    let is_marked = |address: &FloatingIp| {
        world.ours.contains(&address.id)
            && Mark::parse(&address.description).is_some_and(|mark| mark.uid == service.uid)
    };
    let borrowed = Claim::of(&service.status).borrowed;
    world.rack.all_floating_ips().filter(move |address| is_marked(address) || borrowed.contains(&address.id))
}

/// The other Services that have a port in common with this one.
pub fn rivals<'a>(world: &'a World, service: &'a ServiceRecord) -> impl Iterator<Item = &'a Service> {
    world.services.values().filter(|other| {
        other.record.uid != service.uid && other.record.ports.iter().any(|port| service.ports.contains(port))
    })
}

pub fn is_port_taken(world: &World, service: &ServiceRecord, node: &Node) -> bool {
    rivals(world, service).any(|Service { record: other, .. }| {
        other.status.ips().any(|ip| world.private_ips[&node.instance].contains(&ip))
            || addresses_of(world, other).any(|address| address.instance_id == Some(node.instance))
    })
}

/// The working node that has a listed address, if the status lacks its entry.
pub fn unpublished_holder<'a>(world: &'a World, service: &Service, address: &FloatingIp) -> Option<&'a Node> {
    world.holder(address).filter(|node| {
        !has_entry(world, &service.record.status, node, address.ip)
            && works_on(world, service, node)
            && !is_port_taken(world, &service.record, node)
    })
}
