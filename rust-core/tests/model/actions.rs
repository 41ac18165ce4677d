//! Everything that can happen to a cluster.

use oxide::types::InstanceState::{self, *};
use oxide_ccm::base::mark::UPSTREAM;
use oxide_ccm::base::net::{Family, Port};
use oxide_ccm::cluster::annotations::{NAME, POOL, RETAIN};
use oxide_ccm::cluster::{
    CLEANUP_FINALIZER, Change, EndpointRecord, Ingress, NodeRecord, Readiness, ServiceRecord, SliceRecord,
};
use oxide_sim::{DEFAULT_TOKEN, FloatingIpSpec, InstanceSpec, Page};
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::time::Instant;

use crate::world::{BORROWABLE, Node, SERVICES, Service, World};

const MISTYPED: &str = "oxide.computer/floating-ip-pol";
const MISSING_POOL: &str = "no-such-pool";

/// Three nodes, and perhaps a Service that upstream left.
pub fn populate(world: &mut World) {
    (0..3).for_each(|_| join(world));
    create_service(world, "a");
    if world.rng.random() {
        let (node, instance) = world.nodes.iter().map(|(name, node)| (name.clone(), node.instance)).next().unwrap();
        let spec = FloatingIpSpec {
            description: UPSTREAM.into(),
            version: Some(oxide::types::IpVersion::V4),
            holder: Some(node),
            ..FloatingIpSpec::named("kubernetes-web-a")
        };
        world.rack.add_floating_ip(spec).unwrap();
        let address =
            world.rack.all_floating_ips().find(|address| address.instance_id == Some(instance)).unwrap().clone();
        world.ours.insert(address.id);
        let entries = [(address.ip, "Proxy"), (world.private_ips[&instance][0], "VIP")];
        world.update("a", |service| {
            service.annotations.clear();
            service.finalizers.push(CLEANUP_FINALIZER.into());
            service.status.ingress =
                entries.map(|(ip, mode)| Ingress { ip: ip.to_string(), ip_mode: mode.into() }).into();
        });
        world.log(format!("upstream left a with {}", address.ip));
    }
}

pub fn act(world: &mut World) {
    world.disturbed = Instant::now();
    let service = *SERVICES.choose(&mut world.rng).unwrap();
    match world.rng.random_range(0..20) {
        0..=7 if !world.services.contains_key(service) => create_service(world, service),
        0..=5 => edit_service(world, service),
        6..=7 => move_endpoints(world, service),
        8..=13 => disturb_node(world),
        14 => join(world),
        15..=16 => use_console(world),
        17 => {
            world.fault_rate = *[0.0, 0.1, 0.4, 1.0].choose(&mut world.rng).unwrap();
            world.log(format!("fault rate {}", world.fault_rate));
        }
        _ => world.crash_after = Some(world.rng.random_range(1..5)),
    }
}

/// Ends what cannot last: faults, passing instance states, and requests that are wrong.
pub fn calm(world: &mut World) {
    world.log("calm".to_owned());
    world.disturbed = Instant::now();
    (world.fault_rate, world.crash_after) = (0.0, None);
    let passing =
        world.rack.all_instances().filter(|i| matches!(i.run_state, Stopping | Starting | Migrating | Rebooting));
    for (id, state) in passing.map(|instance| (instance.id, instance.run_state)).collect::<Vec<_>>() {
        world.rack.set_state(&id.to_string(), if state == Stopping { Stopped } else { Running }).unwrap();
    }
    for name in SERVICES {
        world.update(name, |service| service.annotations.retain(|key, value| key != MISTYPED && value != MISSING_POOL));
    }
}

fn join(world: &mut World) {
    // Newcomers sort first, so a planner that goes by name alone would move addresses to them.
    let name = format!("n{:02}", 99 - world.private_ips.len());
    let spec = InstanceSpec { no_auto_restart: world.rng.random_bool(0.3), ..InstanceSpec::named(&name) };
    world.rack.add_instance(if world.rng.random_bool(0.8) { spec.dual_stack() } else { spec }).unwrap();
    let instance = world.rack.all_instances().find(|instance| *instance.name == name).unwrap().id;
    let nic = world.rack.api(DEFAULT_TOKEN).instance_network_interface_list(instance, Page::ALL).unwrap().remove(0);
    let ips = oxide_ccm::inventory::Nic::from(nic).ips;
    world.log(format!("{name} joins as {instance} with {ips:?}"));
    world.private_ips.insert(instance, ips);
    let provider_id = format!("oxide://{instance}");
    let record =
        NodeRecord { name: name.clone(), uid: name.clone(), provider_id, ready: Readiness::True, ..Default::default() };
    world.notify(Change::Node(record.clone()));
    world.nodes.insert(name, Node { record, instance });
}

fn disturb_node(world: &mut World) {
    let holders: Vec<_> = world.rack.all_floating_ips().filter_map(|address| address.instance_id).collect();
    let only_holders = world.rng.random() && world.nodes.values().any(|node| holders.contains(&node.instance));
    let candidates = world.nodes.values().filter(|node| !only_holders || holders.contains(&node.instance));
    let Some((mut record, instance)) =
        candidates.choose(&mut world.rng).map(|node| (node.record.clone(), node.instance))
    else {
        return;
    };
    let name = record.name.clone();
    let mut state: Option<InstanceState> = None;
    match world.rng.random_range(0..12) {
        0..=1 => record.ready = Readiness::False,
        2 => record.ready = Readiness::Unknown,
        3..=5 => (record.ready, state) = (Readiness::True, Some(Running)),
        6 => record.unschedulable = !record.unschedulable,
        7..=10 => {
            state = [Stopped, Stopped, Failed, Failed, Stopping, Migrating, Rebooting].choose(&mut world.rng).copied()
        }
        // The first node stays, since without any the controller rightly doubts the project.
        _ if name != "n99" => {
            let with_instance = world.rng.random();
            if with_instance {
                world.rack.set_state(&name, Stopped).unwrap();
                world.rack.delete_instance(&name).unwrap();
            }
            world.log(format!("{name} is deleted, with its instance: {with_instance}"));
            world.nodes.remove(&name);
            // An address from upstream that is not yet marked is now outside the cluster.
            if world
                .rack
                .all_floating_ips()
                .any(|address| address.description == UPSTREAM && address.instance_id == Some(instance))
            {
                world.services.values_mut().for_each(|service| service.is_pinned = false);
            }
            return world.notify(Change::NodeGone(name));
        }
        _ => {}
    }
    if let Some(state) = state {
        world.rack.set_state(&name, state).unwrap();
        world.stopped.remove(&instance);
    }
    world.log(format!(
        "{name}: ready {:?}, cordoned {}, {:?}",
        record.ready,
        record.unschedulable,
        world.state(instance)
    ));
    world.notify(Change::Node(record.clone()));
    world.nodes.insert(name, Node { record, instance });
}

fn create_service(world: &mut World, name: &str) {
    let created = world.next_version();
    let record = ServiceRecord {
        namespace: "web".into(),
        name: name.into(),
        uid: format!("{name}-{created}"),
        created: created as i64,
        kind: "LoadBalancer".into(),
        ports: random_ports(world),
        ip_families: vec![Family::V4],
        ..Default::default()
    };
    world.log(format!("create {name} on {:?}", record.ports));
    world.services.insert(name.into(), Service { record, ..Default::default() });
    world.update(name, |_| {});
    move_endpoints(world, name);
    if world.rng.random() {
        edit_service(world, name);
    }
    // A retained address may come back to it, and give way to what it asks for.
    world.services.entry(name.into()).and_modify(|service| service.is_pinned = service.record.annotations.is_empty());
}

fn random_ports(world: &mut World) -> Vec<Port> {
    let ports: [&[u16]; 5] = [&[443], &[443], &[80], &[80, 443], &[8080]];
    ports.choose(&mut world.rng).unwrap().iter().copied().map(Port::tcp).collect()
}

fn edit_service(world: &mut World, name: &str) {
    let (edit, ports, flag) = (world.rng.random_range(0..13), random_ports(world), world.rng.random::<bool>());
    let borrowed = *BORROWABLE.choose(&mut world.rng).unwrap();
    world.update(name, |service| {
        let mut ask = |request: Option<(&str, &str)>| {
            service.annotations.retain(|key, _| key == RETAIN);
            service.annotations.extend(request.map(|(key, value)| (key.to_owned(), value.to_owned())));
        };
        match edit {
            0 => ask(Some((POOL, "internal"))),
            1 => ask(Some((NAME, borrowed))),
            2 => ask(None),
            3 if flag => ask(Some((POOL, MISSING_POOL))),
            3 => ask(Some((MISTYPED, "internal"))),
            4 if flag => (service.ip_families, service.ip_family_policy) = (vec![Family::V4], "SingleStack".into()),
            4 | 5 => {
                service.ip_families = vec![Family::V4, Family::V6];
                service.ip_family_policy = if flag { "PreferDualStack" } else { "RequireDualStack" }.into();
            }
            6 if service.kind == "LoadBalancer" => {
                (service.kind, service.status.ingress) = ("ClusterIP".into(), vec![])
            }
            6 => service.kind = "LoadBalancer".into(),
            7..=8 => service.deleting = true,
            9 => drop(service.annotations.insert(RETAIN.into(), flag.to_string())),
            10 => service.external_traffic_policy = if flag { "Local" } else { "Cluster" }.into(),
            _ => service.ports = ports,
        }
    });
    let Some(service) = world.services.get_mut(name) else { return world.log(format!("{name} is gone")) };
    service.generation += 1;
    service.is_pinned &= edit >= 9;
    let ServiceRecord { kind, deleting, ports, annotations, ip_family_policy, external_traffic_policy, .. } =
        &service.record;
    let ports: Vec<_> = ports.iter().map(|port| port.port).collect();
    let line = format!(
        "edit {name}: {kind} deleting={deleting} {ports:?} {annotations:?} {ip_family_policy} {external_traffic_policy}"
    );
    world.log(line);
}

fn move_endpoints(world: &mut World, name: &str) {
    let nodes: Vec<_> = world.nodes.keys().filter(|_| world.rng.random_bool(0.6)).cloned().collect();
    let endpoint =
        |node: &String| EndpointRecord { address: node.clone(), node: node.clone(), ready: true, ..Default::default() };
    let slice = SliceRecord {
        namespace: "web".into(),
        name: name.into(),
        service: name.into(),
        endpoints: nodes.iter().map(endpoint).collect(),
    };
    world.log(format!("{name} has endpoints on {nodes:?}"));
    world.services.entry(name.into()).and_modify(|service| service.endpoints = slice.clone());
    world.notify(Change::Slice(slice));
}

fn use_console(world: &mut World) {
    let candidates = world.rack.all_floating_ips().filter(|address| !world.untouchable.contains(&address.id));
    let Some(address) = candidates.choose(&mut world.rng).cloned() else { return };
    let (id, node) = (address.id.to_string(), world.nodes.keys().choose(&mut world.rng).unwrap().clone());
    let is_ours = world.ours.contains(&address.id);
    let (what, _refused) = match world.rng.random_range(0..5) {
        0 => ("detach", world.rack.detach_floating_ip(&id)),
        1 => (&*node, world.rack.detach_floating_ip(&id).and_then(|()| world.rack.attach_floating_ip(&id, &node))),
        2 => (
            "outsider",
            world.rack.detach_floating_ip(&id).and_then(|()| world.rack.attach_floating_ip(&id, "outsider")),
        ),
        3 if is_ours => ("delete", world.rack.force_delete_floating_ip(&id)),
        4 if is_ours => ("rename", world.rack.update_floating_ip(&id, Some(&format!("renamed-{id}")), None)),
        _ => return,
    };
    // Until an address from upstream is marked, moving it away is enough to make it someone else's.
    if what == "delete" || address.description == UPSTREAM {
        world.services.values_mut().for_each(|service| service.is_pinned = false);
    }
    world.log(format!("console: {} -> {what}", address.ip));
}
