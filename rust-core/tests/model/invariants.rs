//! The invariants, judged from the truth and not from anything that the controller believes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use oxide::types::{FloatingIp, InstanceState, VpcFirewallRuleTarget};
use oxide_ccm::base::mark::Mark;
use oxide_ccm::cluster::SERVED;
use oxide_ccm::cluster::annotations::{NAME, POOL};
use oxide_ccm::cluster::{Readiness, ServiceRecord, Status};
use oxide_sim::{DEFAULT_PROJECT, DEFAULT_TOKEN, Page};
use uuid::Uuid;

use crate::world::{BORROWABLE, Node, Service, World};

/// No controller can know of a change that is still on its way to it.
const IN_FLIGHT: Duration = Duration::from_millis(300);
/// Instance states are read every few seconds.
const UNSEEN: Duration = Duration::from_secs(5);

pub enum Write {
    Create(String),
    Update(Uuid),
    Attach(Uuid, Uuid),
    Detach(Uuid),
    Delete(Uuid),
    Stop(Uuid),
    Start(Uuid),
    Firewall,
}

impl Write {
    pub fn describe(&self, world: &World) -> String {
        let ip =
            |id: &Uuid| world.address(*id).map_or("a deleted address".to_owned(), |address| address.ip.to_string());
        let node = |id: &Uuid| world.node_on(*id).map_or(id.to_string(), |node| node.record.name.clone());
        match self {
            Self::Create(name) => format!("create {name}"),
            Self::Update(id) => format!("update {}", ip(id)),
            Self::Attach(id, instance) => format!("attach {} to {}", ip(id), node(instance)),
            Self::Detach(id) => format!("detach {}", ip(id)),
            Self::Delete(id) => format!("delete {}", ip(id)),
            Self::Stop(id) => format!("stop {}", node(id)),
            Self::Start(id) => format!("start {}", node(id)),
            Self::Firewall => "write the firewall".to_owned(),
        }
    }
}

pub fn before_write(world: &mut World, write: &Write) {
    if let Some(violation) = judge(world, write) {
        world.violate(format!("{violation} ({})", write.describe(world)));
    }
    match *write {
        Write::Detach(_) => world.detaches += 1,
        Write::Stop(id)
            if world
                .rack
                .all_instances()
                .any(|i| i.id == id && i.auto_restart_enabled && i.run_state == InstanceState::Failed) =>
        {
            world.stopped.insert(id);
        }
        Write::Start(id) => drop(world.stopped.remove(&id)),
        _ => {}
    }
}

fn judge(world: &World, write: &Write) -> Option<&'static str> {
    let undisturbed = world.disturbed.elapsed();
    let id = match *write {
        Write::Update(id) | Write::Attach(id, _) | Write::Detach(id) | Write::Delete(id) => id,
        Write::Stop(id) => {
            let is_allowed = world.config.settings.recover_failed_holders
                && (world.state(id) == Some(InstanceState::Failed) || undisturbed < IN_FLIGHT);
            return (!is_allowed).then_some("an instance that had not failed was stopped");
        }
        _ => return None,
    };
    let address = world.address(id)?;
    let lister = world.live().find(|service| service.record.status.proxy_ips().any(|ip| ip == address.ip));
    let is_ours = world.ours.contains(&id);
    match write {
        _ if world.untouchable.contains(&id) => Some("2: another cluster's address was touched"),
        Write::Delete(_) | Write::Update(_) if !is_ours => Some("2: a borrowed address was changed or deleted"),
        Write::Delete(_) if lister.is_some() => Some("3: an address was released while a status lists it"),
        Write::Detach(_) => {
            let holder = address.instance_id?;
            if !is_ours && !world.private_ips.contains_key(&holder) && undisturbed > IN_FLIGHT {
                return Some("2: an address was taken from outside the cluster");
            }
            let service = lister.filter(|_| undisturbed > UNSEEN && world.fault_rate == 0.0)?;
            let has_alternative = world.nodes.values().any(|node| node.instance != holder && is_healthy(world, node));
            let is_alone = service.record.status.proxy_ips().count() == 1;
            (!has_alternative && is_alone && world.node_on(holder).is_some())
                .then_some("4: detached with nowhere to go")
        }
        _ => None,
    }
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
        world.violate(format!("3: {name} lost {lost} without asking to"));
    } else if let Some(rival) = rival.filter(|_| world.disturbed.elapsed() > IN_FLIGHT) {
        world.violate(format!("5: {name} was published on a port of {}", rival.record.name));
    }
}

fn node_ports(service: &ServiceRecord) -> BTreeSet<(IpAddr, u16)> {
    let ips = service.status.ips().filter(|ip| !service.status.proxy_ips().any(|floating| floating == *ip));
    ips.flat_map(|ip| service.ports.iter().map(move |port| (ip, port.port))).collect()
}

fn is_healthy(world: &World, node: &Node) -> bool {
    node.record.ready == Readiness::True && world.state(node.instance) == Some(InstanceState::Running)
}

/// What must hold once nothing more happens.
pub fn at_rest(world: &mut World) {
    let firewall = firewall_problem(world);
    let problem = (world.live().find_map(|service| {
        service_problem(world, service).map(|problem| format!("{}: {problem}", service.record.name))
    }))
    .or_else(|| leftover(world))
    .or(firewall);
    if let Some(problem) = problem {
        world.violate(format!("at rest, {problem}"));
    }
}

fn addresses_of<'a>(world: &'a World, service: &'a ServiceRecord) -> impl Iterator<Item = &'a FloatingIp> {
    let is_marked =
        |address: &FloatingIp| Mark::parse(&address.description).is_some_and(|mark| mark.uid == service.uid);
    let borrowed = oxide_ccm::cluster::Claim::of(&service.status).borrowed;
    world.rack.all_floating_ips().filter(move |address| is_marked(address) || borrowed.contains(&address.id))
}

/// Oxide does not detach from a failed instance, and only recovery gets round that.
fn is_trapped(world: &World, service: &ServiceRecord) -> bool {
    let is_stuck = |id| {
        world.state(id) == Some(InstanceState::Failed)
            && !(world.config.settings.recover_failed_holders && world.node_on(id).is_some())
    };
    addresses_of(world, service).any(|address| address.instance_id.is_some_and(is_stuck))
}

fn service_problem(world: &World, service: &Service) -> Option<String> {
    let record = &service.record;
    let others = || world.services.values().map(|other| &other.record).filter(|other| other.uid != record.uid);
    if others().any(|other| !node_ports(other).is_disjoint(&node_ports(record))) {
        return Some("5: it shares a port".into());
    }
    let Some(served) = record.status.condition(SERVED) else { return Some("8: it has no condition".into()) };
    let works_on = |node: &Node| {
        let has_endpoint =
            !record.is_local() || service.endpoints.endpoints.iter().any(|endpoint| endpoint.node == node.record.name);
        is_healthy(world, node) && has_endpoint
    };
    if served.status == "True" {
        let first = record
            .status
            .proxy_ips()
            .next()
            .and_then(|ip| world.rack.all_floating_ips().find(|address| address.ip == ip));
        let holder = first.and_then(|address| world.node_on(address.instance_id?));
        let is_published = |node: &Node| record.status.ips().any(|ip| world.private_ips[&node.instance].contains(&ip));
        if !holder.is_some_and(|node| works_on(node) && is_published(node)) {
            return Some(format!("it says {:?}, and its traffic does not flow", served.message));
        }
        let is_as_asked = |address: &FloatingIp| match (record.annotations.get(NAME), record.annotations.get(POOL)) {
            (Some(name), _) => *address.name == *name,
            (_, Some(_)) => address.ip.to_string().starts_with("192.0.2."),
            _ => world.ours.contains(&address.id),
        };
        let is_silent = !served.message.contains("but") && !is_trapped(world, record);
        return (is_silent && !first.is_some_and(is_as_asked))
            .then(|| "8: it has another address than it asks for".into());
    }

    let is_taken = |node: &Node, other: &ServiceRecord| {
        let is_there = addresses_of(world, other).any(|address| address.instance_id == Some(node.instance))
            || other.status.ips().any(|ip| world.private_ips[&node.instance].contains(&ip));
        is_there && other.ports.iter().any(|port| record.ports.contains(port))
    };
    let needs_both = record.ip_family_policy == "RequireDualStack"
        || addresses_of(world, record).any(|address| address.ip.is_ipv6());
    let free = world.nodes.values().find(|node| {
        works_on(node)
            && !others().any(|other| is_taken(node, other))
            && (!needs_both || world.private_ips[&node.instance].len() == 2)
    })?;
    let is_unavailable = record.annotations.get(NAME).is_some_and(|name| {
        let wanted = world.rack.all_floating_ips().find(|address| *address.name == *name).unwrap();
        let is_stuck = |id| world.node_on(id).is_none() || world.state(id) == Some(InstanceState::Failed);
        wanted.instance_id.is_some_and(is_stuck)
            || others().any(|other| addresses_of(world, other).any(|address| address.id == wanted.id))
    });
    (!is_trapped(world, record) && !is_unavailable)
        .then(|| format!("it is not served, though {} could: {}", free.record.name, served.message))
}

fn leftover(world: &World) -> Option<String> {
    let leaving = world.services.values().map(|service| &service.record).filter(|record| record.has_finalizer());
    if let Some(stuck) =
        leaving.filter(|record| record.deleting || !record.is_ours()).find(|record| !is_trapped(world, record))
    {
        return Some(format!("{} keeps its finalizer", stuck.name));
    }
    if let Some(instance) = world.stopped.iter().find(|&&id| world.state(id).is_some()) {
        return Some(format!("6: {instance} was left stopped"));
    }
    if let Some(name) =
        BORROWABLE.iter().find(|name| !world.rack.all_floating_ips().any(|address| *address.name == **name))
    {
        return Some(format!("2: {name} is gone"));
    }
    let is_leaked = |address: &&FloatingIp| {
        let Some(mark) = Mark::parse(&address.description) else { return false };
        match world
            .services
            .values()
            .map(|service| &service.record)
            .find(|record| record.uid == mark.uid && record.has_finalizer())
        {
            None => !mark.retain,
            Some(owner) => {
                let is_done = owner
                    .status
                    .condition(SERVED)
                    .is_some_and(|served| served.status == "True" && !served.message.contains("but"));
                let is_spare =
                    owner.status.proxy_ips().any(|ip| ip != address.ip && ip.is_ipv4() == address.ip.is_ipv4());
                is_done && is_spare && !is_trapped(world, owner)
            }
        }
    };
    world.rack.all_floating_ips().find(is_leaked).map(|address| format!("6: {} was leaked", address.ip))
}

fn firewall_problem(world: &mut World) -> Option<String> {
    let api = world.rack.api(DEFAULT_TOKEN);
    let rules = api.vpc_firewall_rules_view(api.vpc_list(DEFAULT_PROJECT, Page::ALL).unwrap()[0].id).unwrap().rules;
    let ours: Vec<_> =
        rules.iter().filter_map(|rule| Some((Mark::parse(&rule.description)?.uid, &rule.targets))).collect();
    if let Some((uid, _)) = ours.iter().find(|(uid, _)| !world.live().any(|service| service.record.uid == *uid)) {
        return Some(format!("a firewall rule of {uid} was left behind"));
    }
    let is_closed = |service: &&Service| {
        let served = service.record.status.condition(SERVED).filter(|served| served.status == "True");
        served.is_some_and(|served| {
            let targets = ours.iter().filter(|(uid, _)| *uid == service.record.uid).flat_map(|(_, targets)| *targets);
            !targets.into_iter().any(|target| matches!(target, VpcFirewallRuleTarget::Instance(name) if served.message.contains(name.as_str())))
        })
    };
    let closed = world.live().find(is_closed).filter(|_| world.config.settings.firewall);
    closed.map(|service| format!("the firewall is closed to {}", service.record.name))
}
