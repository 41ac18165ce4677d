//! What must hold once nothing more happens.

use oxide::types::{FloatingIp, InstanceState, VpcFirewallRuleTarget};
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::annotations::{NAME, POOL};
use oxide_ccm::cluster::{SERVED, ServiceRecord};
use oxide_sim::{DEFAULT_PROJECT, DEFAULT_TOKEN, Failure, Page};

use super::truth::*;
use crate::world::{BORROWABLE, Service, World};

/// The rule that is broken, and by what.
type Problem = (&'static str, String);

pub fn at_rest(world: &mut World) {
    let mut problems: Vec<_> = world.live().filter_map(|service| service_problem(world, service)).collect();
    problems.extend(leftover(world).into_iter().chain(firewall_problem(world)));
    for (rule, detail) in problems {
        world.violate(rule, detail);
    }
}

pub fn has_orphan_to_release(world: &World) -> bool {
    world.rack.all_floating_ips().any(|address| is_orphan_to_release(world, address))
}

fn our_mark(world: &World, description: &str) -> Option<Mark> {
    Mark::parse(description).filter(|mark| mark.cluster == world.cluster)
}

fn is_orphan_to_release(world: &World, address: &FloatingIp) -> bool {
    let is_detachable = |id| world.node_on(id).is_some() && world.rack.failure(id) != Some(Failure::VmLost);
    // A Service of the same name that has no address yet may still ask for this one.
    let awaits_address = |key: &str| {
        world.live().any(|service| {
            key == format!("web/{}", service.record.name) && addresses_of(world, &service.record).next().is_none()
        })
    };
    let is_orphan = |mark: Mark| world.vanished.contains(&mark.uid) && !mark.retain && !awaits_address(&mark.service);
    world.config.settings.release_orphans
        && our_mark(world, &address.description).is_some_and(is_orphan)
        && address.instance_id.is_none_or(is_detachable)
}

/// Oxide does not detach from an instance that has lost its VM, and only recovery gets round that.
fn is_trapped(world: &World, service: &ServiceRecord) -> bool {
    let is_stuck = |id| {
        world.rack.failure(id) == Some(Failure::VmLost)
            && !(world.config.settings.recover_failed_holders && world.node_on(id).is_some())
    };
    addresses_of(world, service).any(|address| address.instance_id.is_some_and(is_stuck))
}

fn service_problem(world: &World, service: &Service) -> Option<Problem> {
    let record = &service.record;
    let others = || world.services.values().map(|other| &other.record).filter(|other| other.uid != record.uid);
    let problem = |rule, detail: &str| Some((rule, format!("{}: {detail}", record.name)));
    if let Some(other) = others().find(|other| !node_ports(other).is_disjoint(&node_ports(record))) {
        return problem("5: a port is shared at rest", &other.name);
    }
    let Some(served) = record.status.condition(SERVED) else { return problem("8: a Service has no condition", "") };
    if let Some(node) = world.listed(record).find_map(|address| unpublished_holder(world, service, address)) {
        return problem("an address works on a node that is unpublished at rest", &node.record.name);
    }
    if served.status == "True" {
        let first = record.status.proxy_ips().next().and_then(|ip| world.address_with(ip));
        let working_holder = |address: &FloatingIp| {
            let holder = world.holder(address)?;
            (works_on(world, service, holder) && has_entry(world, &record.status, holder, address.ip))
                .then_some(&holder.record.name)
        };
        let Some(main) = first.and_then(working_holder) else {
            return problem("11: served at rest, and traffic does not flow", &served.message);
        };
        let expected = match world.listed(record).filter(|address| address.ip.is_ipv6()).find_map(working_holder) {
            Some(other) if other != main => format!("Served by node {main} (IPv4) and node {other} (IPv6)"),
            _ => format!("Served by node {main}"),
        };
        if !served.message.starts_with(&expected) {
            return problem("the condition names the wrong nodes", &served.message);
        }
        let is_as_asked = |address: &FloatingIp| match (record.annotations.get(NAME), record.annotations.get(POOL)) {
            (Some(name), _) => *address.name == *name,
            (_, Some(_)) => is_internal(address),
            _ => world.ours.contains(&address.id),
        };
        let is_wrong = is_content(&record.status) && !is_trapped(world, record) && !first.is_some_and(is_as_asked);
        return problem("8: a Service has another address than it asks for", &served.message).filter(|_| is_wrong);
    }

    let needs_both = record.ip_family_policy == "RequireDualStack"
        || addresses_of(world, record).any(|address| address.ip.is_ipv6());
    let free = world.nodes.values().find(|node| {
        works_on(world, service, node)
            && !is_port_taken(world, record, node)
            && (!needs_both || world.private_ips[&node.instance].len() == 2)
    })?;
    let is_unavailable = record.annotations.get(NAME).is_some_and(|name| {
        let wanted = world.rack.all_floating_ips().find(|address| *address.name == *name).unwrap();
        let is_stuck = |id| world.node_on(id).is_none() || world.rack.failure(id) == Some(Failure::VmLost);
        wanted.instance_id.is_some_and(is_stuck)
            || others().any(|other| addresses_of(world, other).any(|address| address.id == wanted.id))
    });
    problem("not served at rest, though a node could", &format!("{}: {}", free.record.name, served.message))
        .filter(|_| !is_trapped(world, record) && !is_unavailable)
}

fn leftover(world: &World) -> Option<Problem> {
    let leaving = world.services.values().map(|service| &service.record).filter(|record| record.has_finalizer());
    if let Some(stuck) =
        leaving.filter(|record| record.deleting || !record.is_unclassed()).find(|record| !is_trapped(world, record))
    {
        return Some(("a Service keeps its finalizer", stuck.name.clone()));
    }
    if let Some(instance) = world
        .stopped
        .difference(&world.unrecorded_restarts)
        .find(|&&id| world.state(id).is_some_and(|state| state != InstanceState::Running))
    {
        return Some(("6: an instance was left down", instance.to_string()));
    }
    if let Some(name) =
        BORROWABLE.iter().find(|name| !world.rack.all_floating_ips().any(|address| *address.name == **name))
    {
        return Some(("2: a borrowed address is gone", name.to_string()));
    }
    let is_leaked = |address: &&FloatingIp| {
        let Some(mark) = our_mark(world, &address.description) else { return false };
        match world
            .services
            .values()
            .map(|service| &service.record)
            .find(|record| record.uid == mark.uid && record.has_finalizer())
        {
            None if world.vanished.contains(&mark.uid) => is_orphan_to_release(world, address),
            None => !mark.retain,
            Some(owner) => {
                let is_spare =
                    owner.status.proxy_ips().any(|ip| ip != address.ip && ip.is_ipv4() == address.ip.is_ipv4());
                is_content(&owner.status) && is_spare && !is_trapped(world, owner)
            }
        }
    };
    world.rack.all_floating_ips().find(is_leaked).map(|address| ("6: an address was leaked", address.ip.to_string()))
}

fn firewall_problem(world: &mut World) -> Option<Problem> {
    let api = world.rack.api(DEFAULT_TOKEN);
    let rules = api.vpc_firewall_rules_view(api.vpc_list(DEFAULT_PROJECT, Page::ALL).unwrap()[0].id).unwrap().rules;
    let ours: Vec<_> =
        rules.iter().filter_map(|rule| Some((our_mark(world, &rule.description)?.uid, &rule.targets))).collect();
    if let Some((uid, _)) = ours.iter().find(|(uid, _)| !world.live().any(|service| service.record.uid == *uid)) {
        return Some(("a firewall rule was left behind", uid.clone()));
    }
    let is_closed = |service: &&Service| {
        served(&service.record.status).is_some_and(|served| {
            let targets = ours.iter().filter(|(uid, _)| *uid == service.record.uid).flat_map(|(_, targets)| *targets);
            !targets.into_iter().any(|target| matches!(target, VpcFirewallRuleTarget::Instance(name) if served.message.contains(name.as_str())))
        })
    };
    let closed = world.live().find(is_closed).filter(|_| world.config.settings.firewall);
    closed.map(|service| ("the firewall is closed to a Service", service.record.name.clone()))
}
