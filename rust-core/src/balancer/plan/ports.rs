//! In `nat` mode a Service port takes over that port on the holder itself. Some are never allowed, and some get a Warning.

use super::context::Context;
use super::findings::Findings;
use super::nodes::{NodeState, NodeTable};
use super::port_table::Listener;
use super::service::ServiceState;
use crate::base::net::{Port, Protocol};
use crate::base::text;
use crate::cluster::Node;
use crate::cluster::events::Reason;

/// The API server, etcd and the RKE2 supervisor.
const CONTROL_PLANE_PORTS: [u16; 4] = [6443, 2379, 2380, 9345];
const KUBE_PROXY_PORTS: [u16; 2] = [10249, 10256];

pub const SAFE_MODES: &str =
    "set oxide.computer/address-mode: routed or, for pods on host ports, oxide.computer/publish-node-ip: \"false\"";

/// What listens there on many clusters, though not on all.
fn usual_owner(port: Port) -> Option<&'static str> {
    Some(match (port.protocol, port.port) {
        (Protocol::Tcp, 179) => "the CNI's BGP",
        (Protocol::Tcp, 4240) => "Cilium's health checks",
        (Protocol::Tcp, 5473) => "Calico's Typha",
        (Protocol::Tcp, 10258) => "this cloud controller manager",
        (Protocol::Tcp, 50000 | 50001) => "the Talos API",
        (Protocol::Udp, 4789 | 8472) => "the CNI's VXLAN overlay",
        (Protocol::Udp, 6081) => "the CNI's Geneve overlay",
        (Protocol::Udp, 51820 | 51821 | 51871) => "WireGuard, for the CNI or KubeSpan",
        _ => return None,
    })
}

/// Those of the Service's ports that the node needs itself.
pub fn reserved_ports(cx: &Context, service: &ServiceState, node: NodeState) -> impl Iterator<Item = Port> {
    let is_needed = move |port: u16| {
        [Node::DEFAULT_KUBELET_PORT, node.known.kubelet_port()].contains(&port)
            || KUBE_PROXY_PORTS.contains(&port)
            || (cx.settings.health_check.enabled && port == cx.settings.health_check.port)
            || (CONTROL_PLANE_PORTS.contains(&port) && node.known.record.is_control_plane())
    };
    let is_reserved = move |port: &Port| {
        (port.protocol == Protocol::Tcp && is_needed(port.port)) || cx.settings.reserved_ports.contains(port)
    };
    service.record.ports.iter().copied().filter(is_reserved)
}

/// Why the Service may not have a floating IP on this node at all.
pub fn port_conflict(cx: &Context, nodes: &NodeTable, service: &ServiceState, node: NodeState) -> Option<String> {
    let name = node.name();
    reserved_ports(cx, service, node).next().map(|port| format!("node {name} needs {port} itself")).or_else(|| {
        let (port, user) = nodes.ports.clash(service, Listener::Node(node.id))?;
        Some(format!("{port} on node {name} belongs to Service {user}"))
    })
}

pub fn warn_of_takeovers(cx: &Context, service: &ServiceState, holder: NodeState, findings: &mut Findings) {
    let (node, ports) = (holder.name(), &service.record.ports);
    if let Some(hazard) = &cx.view.data_plane_hazard {
        findings.warn(
            Reason::DataPlaneUnsafe,
            format!("{hazard}, so this Service's status cuts its holder off; {SAFE_MODES}"),
        );
    }
    if ports.contains(&Port::tcp(22)) {
        let message = format!("SSH to node {node} now reaches this Service; use another port to keep it");
        findings.warn(Reason::SSHPortTaken, message);
    }
    let taken =
        ports.iter().filter_map(|&port| match cx.view.is_another_services_node_port(port, &service.record.uid) {
            true => Some(format!("{port} (another Service's node port)")),
            false => usual_owner(port).map(|owner| format!("{port} (usually {owner})")),
        });
    let taken = text::first_few(taken);
    if !taken.is_empty() {
        let message = format!(
            "on node {node} this Service takes over {taken}; if the node needs that, use another port, and refuse it with loadBalancers.reservedPorts"
        );
        findings.warn(Reason::NodePortTaken, message);
    }
}
