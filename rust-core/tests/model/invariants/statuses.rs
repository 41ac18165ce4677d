//! What must hold at each write of a status.

use std::collections::BTreeSet;
use std::net::IpAddr;

use oxide_ccm::cluster::{ServiceRecord, Status};

use super::allowances::IN_FLIGHT;
use super::truth::*;
use crate::world::World;

pub fn before_publish(world: &mut World, name: &str, status: &Status) {
    world.note_truth();
    if is_guess(world, &world.services[name].record.status, status) {
        world.violate("11: served without a finished attach", name.to_owned());
    }
    let service = &world.services[name];
    let is_live = service.record.is_unclassed() && !service.record.deleting;
    let lost = service.record.status.proxy_ips().find(|ip| !status.proxy_ips().any(|kept| kept == *ip));
    let is_replaced = |old: &IpAddr| status.proxy_ips().any(|new| new.is_ipv4() == old.is_ipv4() && new != *old);
    let lost = lost.or(service.inherited.iter().copied().find(is_replaced));
    let after = ServiceRecord { status: status.clone(), ..service.record.clone() };
    let added: BTreeSet<_> = node_ports(&after).difference(&node_ports(&service.record)).copied().collect();
    let rival = world
        .services
        .values()
        .find(|other| other.record.name != name && !node_ports(&other.record).is_disjoint(&added));
    if let Some(lost) = lost.filter(|_| is_live && service.is_pinned) {
        world.violate("10: a Service lost its address without asking to", format!("{lost} of {name}"));
    } else if let Some(rival) = rival.filter(|_| world.disturbed.elapsed() > IN_FLIGHT) {
        world.violate("5: published on a port in use", format!("{name}, after {}", rival.record.name));
    }
}

fn is_guess(world: &World, before: &Status, status: &Status) -> bool {
    let is_carried_over = served(before).is_some() && before.ingress == status.ingress;
    if served(status).is_none() || (is_carried_over && !world.allowances.has_listed_addresses_after(world.began)) {
        return false;
    }
    let Some(main) = status.proxy_ips().next() else { return true };
    let mut named = world.private_ips.keys().filter(|&&instance| has_entry_of(world, status, instance, main));
    !named.any(|&instance| world.allowances.may_seem_attached(main, instance))
}
