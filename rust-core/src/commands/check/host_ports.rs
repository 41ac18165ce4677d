//! The check that no pod uses a Service's port on that Service's holder.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::lines::{Checks, Status};
use crate::base::net::AddressKind;
use crate::base::text;
use crate::commands::question::HostPort;
use crate::inventory::Session;
use crate::shared::Shared;

impl Checks {
    /// It goes by the inventory that the checks on Services have read.
    pub(super) fn host_ports(&mut self, shared: &Shared, session: &Session, host_ports: &[HostPort]) {
        let view = shared.view.lock();
        let inventory = session.inventory.lock();
        let mut clashes: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for service in view
            .services()
            .filter(|service| service.is_ours(&shared.config.settings) && service.request.publishes_node_ip)
        {
            for address in inventory.addresses[AddressKind::FloatingIp]
                .values()
                .filter(|address| service.listed.contains(&address.ip))
            {
                let Some(holder) = address.instance else { continue };
                let node_ip = inventory.primary_nic(holder).and_then(|nic| nic.ip(address.family()));
                let is_on_holder =
                    |used: &HostPort| view.node(&used.node).is_some_and(|node| node.instance == Some(holder));
                for used in host_ports {
                    if service.record.ports.contains(&used.port) && is_on_holder(used) && listens_on(used, node_ip) {
                        clashes.entry((&service.key, &used.node, used.port)).or_default().insert(&used.pod);
                    }
                }
            }
        }
        for ((service, node, port), pods) in clashes {
            let pods = text::join(pods, ", ");
            let remedy = "only one of them gets the traffic, so change a port, or keep the address off that node with a node selector";
            let detail = format!("on its holder {node}, {port} is also used by pod {pods}; {remedy}");
            self.add("host-port", service, Status::Warn, detail);
        }
    }
}

/// A port without a host IP is taken on every address.
fn listens_on(used: &HostPort, node_ip: Option<IpAddr>) -> bool {
    used.host_ip.parse::<IpAddr>().ok().is_none_or(|ip| ip.is_unspecified() || Some(ip) == node_ip)
}
