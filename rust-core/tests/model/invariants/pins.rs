//! Which Services must keep the addresses that they have.

use oxide_ccm::cluster::ServiceRecord;
use oxide_ccm::cluster::annotations::{POOL, RETAIN};

use super::allowances::UNSEEN;
use super::truth::{addresses_of, is_internal};
use crate::world::World;

/// Whether it owns and lists one address of each family from the right pool, and has no other.
pub fn has_what_it_asks_for(world: &World, service: &ServiceRecord) -> bool {
    let families = service.ip_families.len();
    let wants_internal = families == 1 && service.annotations.get(POOL).is_some_and(|pool| pool == "internal");
    let is_plain = service.annotations.keys().all(|key| key == RETAIN || (key == POOL && wants_internal));
    if !is_plain || !service.is_unclassed() || service.deleting || service.status.proxy_ips().count() != families {
        return false;
    }
    let own: Vec<_> = addresses_of(world, service).collect();
    own.len() == families
        && own.iter().filter(|address| address.ip.is_ipv4()).count() == 1
        && own.iter().all(|address| {
            world.ours.contains(&address.id)
                && is_internal(address) == wants_internal
                && service.status.proxy_ips().any(|ip| ip == address.ip)
        })
}

/// Once an edit has had its effect, the Service must keep its addresses again.
pub fn pin_settled(world: &mut World) {
    if world.disturbed.elapsed() < UNSEEN {
        return;
    }
    let settled = world.live().filter(|service| !service.is_pinned && has_what_it_asks_for(world, &service.record));
    for name in settled.map(|service| service.record.name.clone()).collect::<Vec<_>>() {
        let service = world.services.get_mut(&name).unwrap();
        service.is_pinned = true;
        service.inherited.clear();
    }
}
