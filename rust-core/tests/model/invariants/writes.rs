//! What must hold at each write to Oxide or to a status.

use std::collections::BTreeSet;

use oxide::types::{FloatingIp, InstanceState};
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::{ServiceRecord, Status};
use uuid::Uuid;

use super::allowances::{IN_FLIGHT, UNSEEN};
use super::truth::*;
use crate::coverage::Seen;
use crate::rack::Write;
use crate::world::{Service, World};

pub fn before_write(world: &mut World, write: &Write) {
    world.note_truth();
    if let Some(rule) = judge(world, write) {
        world.violate(rule, write.describe(world));
    }
    let address = write.address().and_then(|id| world.address(id));
    match (write, address) {
        (Write::Detach(_), Some(address)) => {
            let Some(families) = lister(world, &address).map(|service| service.record.status.proxy_ips().count())
            else {
                return;
            };
            world.saw(if families > 1 { Seen::DualStackDetach } else { Seen::Detach });
            if world.faults.rate > 0.0 {
                world.saw(Seen::DetachDuringFaults);
            }
        }
        (Write::Delete(_), Some(address)) if orphan_mark(world, &address).is_some() => world.saw(Seen::OrphanReleased),
        (&Write::Stop(id), _) if world.rack.all_instances().any(|i| i.id == id && would_restart(i)) => {
            world.stopped.insert(id);
        }
        (Write::Start(id), _) => drop(world.stopped.remove(id)),
        _ => {}
    }
}

fn would_restart(instance: &oxide::types::Instance) -> bool {
    instance.auto_restart_enabled && instance.run_state == InstanceState::Failed
}

fn lister<'a>(world: &'a World, address: &FloatingIp) -> Option<&'a Service> {
    world.live().find(|service| service.record.status.proxy_ips().any(|ip| ip == address.ip))
}

/// The mark of an address whose Service vanished, and has no successor that could take it back.
fn orphan_mark(world: &World, address: &FloatingIp) -> Option<Mark> {
    let has_successor = |mark: &Mark| world.services.keys().any(|name| mark.service == format!("web/{name}"));
    Mark::parse(&address.description).filter(|mark| world.vanished.contains(&mark.uid) && !has_successor(mark))
}

fn judge(world: &World, write: &Write) -> Option<&'static str> {
    let undisturbed = world.disturbed.elapsed();
    let settings = &world.config.settings;
    if let Write::Stop(id) = *write {
        let is_allowed = settings.recover_failed_holders
            && (world.state(id) == Some(InstanceState::Failed) || undisturbed < IN_FLIGHT);
        return (!is_allowed).then_some("an instance that had not failed was stopped");
    }
    let address = world.address(write.address()?)?;
    let is_listed = lister(world, &address).is_some();
    let is_ours = world.ours.contains(&address.id);
    match write {
        _ if world.untouchable.contains(&address.id) => Some("2: another cluster's address was touched"),
        Write::Delete(_) | Write::Update(_) if !is_ours => Some("2: a borrowed address was changed or deleted"),
        Write::Delete(_) if is_listed => Some("3: an address was released while a status lists it"),
        Write::Delete(_) => {
            let mark = orphan_mark(world, &address).filter(|_| undisturbed > UNSEEN)?;
            (mark.retain || !settings.release_orphans).then_some("an orphan that was to be kept was released")
        }
        Write::Detach(_) => {
            let holder = world.rack.attached_to(address.id)?;
            if !is_ours && !world.private_ips.contains_key(&holder) && undisturbed > IN_FLIGHT {
                return Some("2: an address was taken from outside the cluster");
            }
            // The console may have put it on the very node that it was to go to.
            let is_judged = is_listed && world.node_on(holder).is_some() && undisturbed > IN_FLIGHT;
            (is_judged && !has_alternative(world, &address, holder)).then_some("4: detached with nowhere to go")
        }
        _ => None,
    }
}

fn has_alternative(world: &World, address: &FloatingIp, holder: Uuid) -> bool {
    let mut others = world.private_ips.keys().copied().filter(|&instance| instance != holder);
    others.any(|instance| has_family(world, instance, address.ip) && world.allowances.may_seem_healthy(instance))
}

pub fn before_publish(world: &mut World, name: &str, status: &Status) {
    let service = &world.services[name];
    let is_live = service.record.is_ours() && !service.record.deleting;
    let lost = service.record.status.proxy_ips().find(|ip| !status.proxy_ips().any(|kept| kept == *ip));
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
