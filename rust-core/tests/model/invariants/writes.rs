//! What must hold at each write to Oxide.

use oxide::types::InstanceState;
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::{Claim, Readiness};
use oxide_sim::Attachment;
use tokio::time::Instant;
use uuid::Uuid;

use super::allowances::{Cause, IN_FLIGHT, UNSEEN};
use super::drains::judge_move;
use super::exposures::{judge_meeting, would_mislead};
use super::losses::judge_loss;
use super::standing::judge_standing;
use super::truth::*;
use crate::addresses::*;
use crate::coverage::Seen;
use crate::rack::Write;
use crate::world::{Service, World};

/// For a write to Oxide or a status, as it leaves the controller.
pub fn before_sending(world: &mut World, write: String) {
    if Instant::now() > world.lease_ends {
        world.violate("13: a write was sent after the lease had lapsed", write);
    }
}

pub fn before_write(world: &mut World, write: &Write) {
    world.note_truth();
    judge_standing(world, write);
    if let Some(rule) = judge(world, write) {
        world.violate(rule, write.describe(world));
    }
    let address = write.address().and_then(|id| world.address(id));
    match (write, address) {
        (Write::Detach(_), Some(address)) => world.seen.extend(kinds_of_detach(world, address)),
        (Write::Attach(_, to), _) if world.network.slow.contains(to) => world.saw(Seen::AttachToSlowNode),
        (Write::Delete(_), Some(address)) if orphan_mark(world, address).is_some() => world.saw(Seen::OrphanReleased),
        (Write::Update(_), Some(address)) if has_lost_its_first_member(world, address) => {
            world.saw(Seen::SharedAddressHandedOver)
        }
        (&Write::Stop(id), _) if world.rack.all_instances().any(|i| i.id == id && would_restart(i)) => {
            world.stopped.insert(id);
            world.saw(Seen::InstanceStopped);
        }
        _ => {}
    }
}

fn kinds_of_detach(world: &World, address: Address) -> Vec<Seen> {
    let Some(service) = lister(world, address) else { return Vec::new() };
    let is_dual_stack = in_ingress(&service.record.status).any(|ip| ip.is_ipv6());
    let holder = world.holder(address).filter(|node| node.record.ready == Readiness::True).map(|node| node.instance);
    let is_failover = world.holder(address).is_some_and(|node| !is_healthy(world, node));
    let is_stranded = address.instance_id.is_some_and(|holder| !has_alternative(world, address, holder));
    let kinds = [
        (if is_dual_stack { Seen::DualStackDetach } else { Seen::Detach }, true),
        (Seen::DetachDuringFaults, world.faults.rate > 0.0),
        (Seen::MisleadingAddressDetached, is_stranded && misleads(world, address)),
        (
            Seen::UpstreamsRiskFailedOver,
            is_failover && service.is_as_upstream_left && !service.upstreams_risks.is_empty(),
        ),
        (Seen::MixedPoolsFailedOver, is_failover && world.reached.contains(&address.ip)),
        (Seen::RoutedDetach, is_routed(address.ip)),
        (Seen::FailoverFromHungGuest, holder.is_some_and(|id| world.network.hung.contains(&id))),
        (
            Seen::FailoverWithClosedPorts,
            world.network.are_ports_closed && holder.is_some_and(|id| world.network.hung.contains(&id)),
        ),
        (Seen::FailoverFromDeadProxy, holder.is_some_and(|id| world.network.without_proxy.contains(&id))),
    ];
    kinds.into_iter().filter(|(_, holds)| *holds).map(|(kind, _)| kind).collect()
}

fn has_lost_its_first_member(world: &World, address: Address) -> bool {
    let is_left = |mark: Mark| !mark.group.is_empty() && world.live().all(|service| service.record.uid != mark.uid);
    address.mark().is_some_and(is_left) && lister(world, address).is_some()
}

fn would_restart(instance: &oxide::types::Instance) -> bool {
    instance.auto_restart_enabled && matches!(instance.run_state, InstanceState::Failed | InstanceState::Running)
}

/// The mark of an address whose Service vanished, and that neither a successor nor a fellow member could take.
fn orphan_mark(world: &World, address: Address) -> Option<Mark> {
    let has_successor = |mark: &Mark| world.services.keys().any(|name| mark.service == format!("web/{name}"));
    let is_claimed = world.live().any(|service| claim_of(&service.record.status).owned.contains(&address.id));
    address.mark().filter(|mark| world.vanished.contains(&mark.uid) && !has_successor(mark) && !is_claimed)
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
    if let Some(rule) = judge_loss(world, write, address)
        .or_else(|| judge_meeting(world, write, address))
        .or_else(|| judge_move(world, write, address))
    {
        return Some(rule);
    }
    let is_listed = lister(world, address).is_some();
    let is_ours = world.ours.contains(&address.id);
    match write {
        _ if world.untouchable.contains(&address.id) => Some("2: another cluster's address was touched"),
        Write::Delete(_) | Write::Update(_) if !is_ours => Some("2: a borrowed address was changed or deleted"),
        Write::Delete(_) if is_listed => Some("3: an address was released while a status lists it"),
        Write::Delete(_)
            if world.live().any(|service| service.is_pinned && service.inherited.contains(&address.ip)) =>
        {
            Some("10: a restored Service's address was released")
        }
        Write::Detach(_) if is_needless_repeat(world, address) => {
            Some("a detach was repeated on a dead sled, which can spoil the instance's restart")
        }
        Write::Delete(_) => {
            let mark = orphan_mark(world, address).filter(|_| undisturbed > UNSEEN)?;
            (mark.retain || !settings.release_orphans || mark.cluster != world.cluster)
                .then_some("an orphan that was to be kept was released")
        }
        Write::Detach(_) => {
            let holder = world.rack.attached_to(address.id)?;
            if !is_ours && !world.private_ips.contains_key(&holder) && undisturbed > IN_FLIGHT {
                return Some("2: an address was taken from outside the cluster");
            }
            // The console may have put it on the very node that it was to go to.
            let is_judged = is_listed && world.node_on(holder).is_some() && undisturbed > IN_FLIGHT;
            let has_reason = || misleads(world, address) || makes_way(world, address);
            (is_judged && !has_alternative(world, address, holder) && !has_reason())
                .then_some("4: detached with nowhere to go")
        }
        _ => None,
    }
}

/// Whether this process has a detach waiting there already, and could have found that out.
fn is_needless_repeat(world: &World, address: Address) -> bool {
    let has_waited = |(_, first_list): (Instant, Instant)| {
        let began = address.instance_id.and_then(|holder| world.allowances.last_attached.get(&(address.ip, holder)));
        began.is_some_and(|began| *began > first_list && began.elapsed() > UNSEEN)
    };
    world.rack.attachment(address.id) == Attachment::Detaching
        && address.instance_id.is_some_and(|holder| world.rack.is_sled_dead(holder))
        && world.allowances.lists_of(address.ip).next().is_some_and(has_waited)
        && world.faults.rate + world.faults.hang_rate == 0.0
        && world.faults.aimed.is_none_or(|aimed| aimed.address != address.id)
        && !world.allowances.covers(Cause::Oxide)
}

fn misleads(world: &World, address: Address) -> bool {
    let mut judged: Vec<_> = listers(world, address).collect();
    if judged.is_empty() {
        judged.extend(users(world, address));
    }
    let is_lost =
        |node| judged.iter().all(|user| would_mislead(world, user, node) || is_port_taken(world, &user.record, node));
    !is_routed(address.ip) && world.holder(address).is_some_and(is_lost)
}

/// It does not work where it is, and a Service that is down needs one of its ports.
fn makes_way(world: &World, address: Address) -> bool {
    let is_down = |rival: &Service| {
        world.listed(&rival.record).any(|own| world.holder(own).is_none_or(|node| !works_on(world, rival, node)))
    };
    let is_useless = |node| users(world, address).all(|user| !works_on(world, user, node));
    !is_routed(address.ip)
        && world.holder(address).is_some_and(is_useless)
        && users(world, address).any(|user| rivals(world, &user.record).any(is_down))
}

fn has_alternative(world: &World, address: Address, holder: Uuid) -> bool {
    let mut others = world.private_ips.keys().copied().filter(|&instance| instance != holder);
    others.any(|instance| {
        has_family(world, instance, address.ip)
            && (world.allowances.may_seem_healthy(instance) || is_interrupted_holder(world, address, instance))
    })
}

/// A holder keeps its frontend through a reboot, a migration or a short silence, so an address that is elsewhere may return to it.
fn is_interrupted_holder(world: &World, address: Address, instance: Uuid) -> bool {
    let Some(service) = lister(world, address) else { return false };
    let published = Claim::of(&service.record.status).published;
    let index = published.iter().find(|own| own.ip == address.ip).map(|own| own.index);
    let was_there = world.allowances.displaced.contains_key(&address.ip)
        && published.iter().any(|other| Some(other.index) == index && other.holder == Some(instance));
    let is_other_family = |own: Address| own.ip.is_ipv4() != address.ip.is_ipv4() && own.instance_id == Some(instance);
    let last_ready = world.allowances.last_ready.get(&instance);
    let is_unknown = world.node_on(instance).is_some_and(|node| node.record.ready == Readiness::Unknown);
    (is_unknown || matches!(world.state(instance), Some(InstanceState::Rebooting | InstanceState::Migrating)))
        && last_ready.is_some_and(|at| at.elapsed() <= world.config.settings.settle_time + IN_FLIGHT)
        && (was_there || world.listed(&service.record).any(is_other_family))
}
