//! What listens on a node's ports in many clusters.

use super::records::NodeRecord;
use crate::base::net::{Port, Protocol};

/// With a test, the port is one that people serve too, and the Node must show the need.
pub fn usual_owner(port: Port) -> Option<(&'static str, Option<Need>)> {
    Some(match (port.protocol, port.port) {
        (Protocol::Tcp, 179) => ("the CNI's BGP", Some(speaks_bgp)),
        (Protocol::Tcp, 4240) => ("Cilium's health checks", None),
        (Protocol::Tcp, 5473) => ("Calico's Typha", None),
        (Protocol::Tcp, 10258) => ("this cloud controller manager", None),
        (Protocol::Tcp, 50000 | 50001) => ("the Talos API", Some(|node| node.os_image.starts_with("Talos"))),
        (Protocol::Udp, 4789 | 8472) => ("the CNI's VXLAN overlay", None),
        (Protocol::Udp, 6081) => ("the CNI's Geneve overlay", None),
        (Protocol::Udp, 51820 | 51821) => ("WireGuard, for the CNI or KubeSpan", Some(uses_wireguard)),
        (Protocol::Udp, 51871) => ("Cilium's WireGuard", None),
        _ => return None,
    })
}

type Need = fn(&NodeRecord) -> bool;

/// Calico gives every Node an address annotation, and needs no BGP where it has a VXLAN tunnel.
fn speaks_bgp(node: &NodeRecord) -> bool {
    let has = |test: fn(&str) -> bool| node.annotations.keys().any(test);
    let is_calico = has(|key| matches!(key, "projectcalico.org/IPv4Address" | "projectcalico.org/IPv6Address"));
    (is_calico && !has(|key| key.ends_with("VXLANTunnelAddr"))) || has(|key| key.starts_with("kube-router.io/"))
}

fn uses_wireguard(node: &NodeRecord) -> bool {
    const KEYS: [&str; 4] = [
        "projectcalico.org/WireguardPublicKey",
        "projectcalico.org/WireguardPublicKeyV6",
        "node.antrea.io/wireguard-public-key",
        "networking.talos.dev/kubespan-ip",
    ];
    KEYS.iter().any(|&key| node.annotations.contains_key(key))
        || node.annotations.get("flannel.alpha.coreos.com/backend-type").is_some_and(|backend| backend == "wireguard")
}
