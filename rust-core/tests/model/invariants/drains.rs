//! Planned work tells the data plane first, and lets an address drain.

use std::net::IpAddr;
use std::time::Duration;

use oxide_ccm::cluster::annotations::{DRAIN_TIME, SHARE};
use oxide_ccm::cluster::{Claim, ServiceRecord, Status};
use tokio::time::Instant;

use super::allowances::{Cause, IN_FLIGHT, UNSEEN};
use super::pins::is_replacement;
use super::truth::*;
use crate::addresses::*;
use crate::companions;
use crate::coverage::Seen;
use crate::rack::Write;
use crate::risks::Risk;
use crate::world::{Node, Service, World};

fn drain_time(world: &World, service: &ServiceRecord, ip: IpAddr) -> Duration {
    let can_drain = !is_routed(ip) || world.companions.contains_key(&companions::name_of(&service.name));
    let asked = service.annotations.get(DRAIN_TIME).filter(|_| can_drain);
    Duration::from_secs(asked.map_or(0, |time| time.trim_end_matches('s').parse().unwrap()))
}

/// Nothing but a cordon or an edit of its own could be the reason for what is done to it.
fn is_untroubled(world: &World, service: &Service) -> bool {
    let is_steady = |node: &Node| {
        let was_unwell = |at: &Instant| at.elapsed() < UNSEEN + world.config.settings.settle_time;
        works_on(world, service, node) && !world.allowances.last_unwell.get(&node.instance).is_some_and(was_unwell)
    };
    let record = &service.record;
    let is_in_place = |address| {
        world.holder(address).is_some_and(|node| is_steady(node) && has_entry(world, &record.status, node, address.ip))
    };
    world.listed(record).all(is_in_place)
        && is_content(&record.status)
        && !record.annotations.contains_key(SHARE)
        && rivals(world, record).next().is_none()
        && Risk::of(record).next().is_none()
        && !world.allowances.covers(Cause::Oxide)
        && world.disturbed.elapsed() > IN_FLIGHT
}

fn is_early(world: &World, service: &ServiceRecord, ip: IpAddr) -> bool {
    world.drains.get(&ip).is_some_and(|since| since.elapsed() + IN_FLIGHT < drain_time(world, service, ip))
}

pub fn judge_move(world: &World, write: &Write, address: Address) -> Option<&'static str> {
    let service =
        listers(world, address).find(|user| world.is_live(&user.record) && !user.record.status.ingress.is_empty())?;
    let (record, claim, ip) = (&service.record, Claim::of(&service.record.status), address.ip);
    match *write {
        Write::Attach(_, to) if address.instance_id.is_none() => {
            let is_named = |user: &Service| {
                claim_of(&user.record.status).moving.get(&ip) == Some(&to)
                    || has_entry_of(world, &user.record.status, to, ip)
            };
            let is_told = users(world, address).chain([service]).any(is_named)
                || (is_routed(ip) && record.status.is_in_ingress(ip));
            let could_tell = !world.allowances.covers(Cause::Kubernetes)
                && world.disturbed.elapsed() > Duration::from_secs(2) + world.saga_time
                && !record.annotations.contains_key(SHARE)
                && world.node_on(to).is_some_and(|node| works_on(world, service, node));
            // An address that has left the list for good has no clients to come.
            let is_successor = |new: Address| new.instance_id == Some(to) && is_replacement(record, new.ip);
            let is_replaced = !record.status.is_in_ingress(ip) && addresses_of(world, record).any(is_successor);
            (could_tell && !is_told && !is_replaced)
                .then_some("16: an address was attached before its status named the node")
        }
        Write::Detach(_) if is_untroubled(world, service) && !drain_time(world, record, ip).is_zero() => {
            let is_other = |other: IpAddr| {
                let holder = world.address_with(other).and_then(|other| world.holder(other));
                other.is_ipv4() == ip.is_ipv4() && holder.is_some_and(|node| !node.record.unschedulable)
            };
            let has_drained = claim.draining.contains_key(&ip) && !is_early(world, record, ip);
            let is_cordoned = world.holder(address)?.record.unschedulable;
            (is_cordoned && in_ingress(&record.status).any(is_other) && !has_drained)
                .then_some("3: a cordon moved an address before it had drained")
        }
        _ => None,
    }
}

pub fn judge_drains(world: &mut World, name: &str, status: &Status) {
    let service = &world.services[name];
    let (before, after) = (Claim::of(&service.record.status).draining, Claim::of(status).draining);
    let gone = before.keys().copied().find(|ip| !in_status(status).contains(ip) && world.is_live(&service.record));
    if gone.is_some_and(|ip| is_early(world, &service.record, ip) && is_untroubled(world, service)) {
        world.violate("3: an address was given up before it had drained", name.to_owned());
    }
    if !after.is_empty() && in_ingress(status).next().is_none() {
        world.violate("the last address was taken off the list for DNS", name.to_owned());
    }
    world.drains.extend(after.keys().filter(|ip| !before.contains_key(ip)).map(|&ip| (ip, Instant::now())));
    world.seen.extend(gone.map(|_| Seen::ReleasedAfterDrain));
    let is_moving = |ip| Claim::of(status).moving.contains_key(ip);
    world.seen.extend(after.keys().any(is_moving).then_some(Seen::MovedAfterDrain));
}

pub fn wrong_companion(world: &World) -> Option<String> {
    let is_wrong = |name: &&String| {
        let service = world.live().find(|service| companions::name_of(&service.record.name) == **name);
        let list = service.into_iter().flat_map(|service| in_ingress(&service.record.status));
        !world.companions[*name].status.proxy_ips().eq(list)
    };
    world.companions.keys().find(is_wrong).cloned()
}
