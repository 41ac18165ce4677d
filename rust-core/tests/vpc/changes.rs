//! Random things that happen to a cluster.

use oxide_ccm::base::net::{Port, Protocol};
use oxide_ccm::cluster::Readiness;
use rand::prelude::*;

use crate::cluster::{Cluster, NODES};

/// The last two are the same once cut to the length of an Oxide name.
const SERVICES: [&str; 4] = [
    "app",
    "dns",
    "a-name-that-fills-nearly-all-of-the-sixty-three-characters-1",
    "a-name-that-fills-nearly-all-of-the-sixty-three-characters-2",
];

/// Makes one change and waits for the controller to follow it.
pub async fn change(cluster: &mut Cluster<'_>, rng: &mut StdRng) {
    let slot = rng.random_range(0..SERVICES.len());
    let (service, node) = (SERVICES[slot], *NODES.choose(rng).unwrap());
    let exists = cluster.services.contains_key(service);
    let is_spare = cluster.nodes.values().any(|other| other.name != node && other.ready == Readiness::True);
    match rng.random_range(0..12) {
        0 => cluster.restart(),
        1 | 2 => cluster.put_node(node, Readiness::True),
        3 | 4 if is_spare => cluster.put_node(node, Readiness::False),
        5 if is_spare => cluster.delete_node(node),
        6 if exists => cluster.delete_service(service).await,
        // Without a cluster ID, nothing shows whose rules these were.
        7 if exists && !cluster.id.is_empty() => cluster.force_delete_service(service),
        _ => cluster.edit_service(service, |record| {
            // Each Service has ports of its own, so that none is displaced.
            let numbers = (1000..1005).map(|port| port + 100 * slot as u16);
            let ports = numbers.flat_map(|port| [Protocol::Tcp, Protocol::Udp].map(|protocol| Port { protocol, port }));
            let count = rng.random_range(1..5);
            record.ports = ports.choose_multiple(rng, count);
            let ranges = ["192.0.2.0/24", "198.51.100.7/32", "2001:db8::/32"].map(String::from);
            record.source_ranges = ranges.into_iter().filter(|_| rng.random_bool(0.3)).collect();
            let opt_out = ("oxide.computer/manage-firewall".into(), "false".into());
            record.annotations = rng.random_bool(0.15).then_some(opt_out).into_iter().collect();
        }),
    }
    cluster.settle().await;
}
