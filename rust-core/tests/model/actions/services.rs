//! What happens to Services and their endpoints.

use oxide_ccm::base::net::{Family, Port};
use oxide_ccm::cluster::annotations::{NAME, POOL, RETAIN};
use oxide_ccm::cluster::{Change, Claim, EndpointRecord, ServiceRecord, SliceRecord};
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::world::{BORROWABLE, Service, World};

const MISTYPED: &str = "oxide.computer/floating-ip-pol";
const MISSING_POOL: &str = "no-such-pool";

pub fn create_service(world: &mut World, name: &str) {
    let created = world.next_version();
    let mut record = ServiceRecord {
        namespace: "web".into(),
        name: name.into(),
        uid: format!("{name}-{created}"),
        created: created as i64,
        kind: "LoadBalancer".into(),
        ports: random_ports(world),
        ip_families: vec![Family::V4],
        ..Default::default()
    };
    if world.rng.random_bool(0.35) {
        ask_for_both_families(&mut record, world.rng.random());
    }
    world.log(format!("create {name} on {:?} {}", record.ports, record.ip_family_policy));
    world.services.insert(name.into(), Service { record, ..Default::default() });
    world.update(name, |_| {});
    move_endpoints(world, name);
    if world.rng.random() {
        edit_service(world, name);
    }
    // A retained address may come back to it, and give way to what it asks for.
    world.services.entry(name.into()).and_modify(|service| service.is_pinned = service.record.annotations.is_empty());
}

fn ask_for_both_families(service: &mut ServiceRecord, is_optional: bool) {
    service.ip_families = vec![Family::V4, Family::V6];
    service.ip_family_policy = if is_optional { "PreferDualStack" } else { "RequireDualStack" }.into();
}

fn random_ports(world: &mut World) -> Vec<Port> {
    let ports: [&[u16]; 5] = [&[443], &[443], &[80], &[80, 443], &[8080]];
    ports.choose(&mut world.rng).unwrap().iter().copied().map(Port::tcp).collect()
}

pub fn edit_service(world: &mut World, name: &str) {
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
            4 | 5 => ask_for_both_families(service, flag),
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
    edited(world, name, edit < 9);
}

pub fn borrow(world: &mut World, name: &str, address: &str) {
    world.update(name, |service| service.annotations = [(NAME.to_owned(), address.to_owned())].into());
    edited(world, name, true);
}

fn edited(world: &mut World, name: &str, may_change_addresses: bool) {
    let Some(service) = world.services.get_mut(name) else { return world.log(format!("{name} is gone")) };
    service.generation += 1;
    service.is_pinned &= !may_change_addresses;
    let ServiceRecord { kind, deleting, ports, annotations, ip_family_policy, external_traffic_policy, .. } =
        &service.record;
    let ports: Vec<_> = ports.iter().map(|port| port.port).collect();
    let line = format!(
        "edit {name}: {kind} deleting={deleting} {ports:?} {annotations:?} {ip_family_policy} {external_traffic_policy}"
    );
    world.log(line);
}

pub fn move_endpoints(world: &mut World, name: &str) {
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

/// Removes a Service as if its finalizer had been taken off by force.
pub fn vanish(world: &mut World, name: &str) -> Option<Service> {
    let service = world.services.remove(name)?;
    world.log(format!("{name} vanishes"));
    world.vanished.insert(service.record.uid.clone());
    world.unrecorded_restarts.extend(Claim::of(&service.record.status).restart);
    world.notify(Change::ServiceGone(service.record.uid.clone()));
    Some(service)
}

/// Takes back the requests that can never be met.
pub fn correct_mistakes(service: &mut ServiceRecord) {
    service.annotations.retain(|key, value| key != MISTYPED && value != MISSING_POOL);
}
