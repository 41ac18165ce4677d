//! Kubernetes objects as the shim sends them: copied fields, no judgement.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::events::ObjectRef;
use crate::base::labels::Labels;
use crate::base::net::{AddressKind, Family, Port};
use crate::config::settings::COMPANION_CLASS;

const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const CONTROL_PLANE_ROLES: [&str; 3] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"];
/// Karpenter sets it in place of a cordon.
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
pub const CLEANUP_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
/// For the Services that the stock service controller does not hand to us.
pub const OWN_FINALIZER: &str = "oxide.computer/load-balancer-cleanup";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Readiness {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct NodeRecord {
    pub name: String,
    pub uid: String,
    /// Unix seconds.
    pub created: i64,
    pub deleting: bool,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub ready: Readiness,
    /// Of the Ready condition, in Unix seconds.
    pub heartbeat: i64,
    /// When that condition last changed, in Unix seconds. Zero if it does not say.
    pub ready_since: i64,
    /// The condition NetworkUnavailable is True.
    pub network_unavailable: bool,
    /// The condition SledUnhealthy is True.
    pub sled_unhealthy: bool,
    /// Our condition HoldsAddresses, if it has that.
    pub holds_addresses: Option<bool>,
    pub unschedulable: bool,
    pub labels: Labels,
    /// Keys only.
    pub taints: Vec<String>,
    pub addresses: Vec<NodeAddress>,
    /// kubelet's `--node-ip`.
    #[serde(rename = "nodeIP")]
    pub node_ip: String,
    pub kubelet_port: u16,
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Vec<String>,
    pub annotations: Labels,
    /// On Oxide, the ID of the instance that runs the kubelet.
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub os_image: String,
}

/// A kubelet's Lease, which has its Node's name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct NodeLease {
    pub name: String,
    /// Unix seconds.
    pub renewed: i64,
    pub duration_seconds: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

/// Whose machine a Node is, as far as the Node itself says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Instance(Uuid),
    /// It waits for us to find its instance.
    Unknown,
    /// It starts with `oxide://` and goes on with something else than an ID.
    Malformed,
    Foreign,
}

impl NodeRecord {
    pub fn is_uninitialized(&self) -> bool {
        self.has_taint(UNINITIALIZED_TAINT)
    }

    pub fn is_cordoned(&self) -> bool {
        self.unschedulable || self.sled_unhealthy || self.has_taint(DISRUPTED_TAINT)
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_ROLES.iter().any(|&role| self.labels.contains_key(role) || self.has_taint(role))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint == key)
    }

    pub fn identity(&self) -> Identity {
        match self.provider_id.strip_prefix("oxide://") {
            Some(id) => id.parse().map_or(Identity::Malformed, Identity::Instance),
            None if self.provider_id.is_empty() && self.is_uninitialized() => Identity::Unknown,
            None => Identity::Foreign,
        }
    }

    pub fn internal_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ips("InternalIP")
    }

    pub fn ips(&self, kind: &str) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter(move |a| a.kind == kind).filter_map(|a| a.address.parse().ok())
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef { kind: "Node", namespace: String::new(), name: self.name.clone(), uid: self.uid.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ServiceRecord {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Unix seconds.
    pub created: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    #[serde(rename = "type")]
    pub kind: String,
    pub load_balancer_class: Option<String>,
    pub ports: Vec<Port>,
    /// With the health check's.
    pub node_ports: Vec<Port>,
    /// Zero unless the traffic policy is `Local`.
    pub health_check_node_port: u16,
    pub ip_families: Vec<Family>,
    pub ip_family_policy: String,
    pub external_traffic_policy: String,
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: String,
    #[serde(rename = "externalIPs")]
    pub external_ips: Vec<String>,
    pub source_ranges: Vec<String>,
    pub status: Status,
    /// The field manager that last wrote the status's ingress. Empty if it is us, or unknown.
    pub status_manager: String,
    /// When one of our conditions last turned True, in Unix seconds. Zero if none is.
    pub recorded: i64,
}

impl ServiceRecord {
    pub fn is_load_balancer(&self) -> bool {
        self.kind == "LoadBalancer"
    }

    /// Whether the stock service controller takes it for the cloud provider's.
    pub fn is_unclassed(&self) -> bool {
        self.is_load_balancer() && self.load_balancer_class.is_none()
    }

    /// Its status only repeats another Service's addresses.
    pub fn is_companion(&self) -> bool {
        self.is_load_balancer() && self.load_balancer_class.as_deref() == Some(COMPANION_CLASS)
    }

    /// The stock service controller's.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == CLEANUP_FINALIZER)
    }

    pub fn has_own_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == OWN_FINALIZER)
    }

    pub fn is_local(&self) -> bool {
        self.external_traffic_policy == "Local"
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef { kind: "Service", namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }
}

/// The part of a Service's status that we write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Status {
    pub ingress: Vec<Ingress>,
    /// Only those with our prefix, in order of type.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Ingress {
    pub ip: String,
    pub ip_mode: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Ingress {
    /// An entry that kube-proxy programs.
    pub fn programmed(ip: IpAddr) -> Self {
        Self { ip: ip.to_string(), ip_mode: "VIP".to_owned() }
    }

    pub fn of_address(ip: IpAddr, kind: AddressKind) -> Self {
        match kind {
            AddressKind::FloatingIp => Self { ip: ip.to_string(), ip_mode: "Proxy".to_owned() },
            AddressKind::ExternalSubnet => Self::programmed(ip),
        }
    }

    /// Its IP, if kube-proxy programs the Service's ports on it: a node's, or a routed address.
    pub fn programmed_ip(&self) -> Option<IpAddr> {
        self.ip.parse().ok().filter(|_| self.ip_mode != "Proxy")
    }
}

impl Status {
    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ingress.iter().filter_map(|entry| entry.ip.parse().ok())
    }

    pub fn is_in_ingress(&self, ip: IpAddr) -> bool {
        self.ips().any(|listed| listed == ip)
    }

    /// The floating IPs.
    pub fn proxy_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ingress.iter().filter(|entry| entry.ip_mode == "Proxy").filter_map(|entry| entry.ip.parse().ok())
    }

    pub fn programmed_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ingress.iter().filter_map(Ingress::programmed_ip)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SliceRecord {
    pub namespace: String,
    pub name: String,
    pub service: String,
    pub endpoints: Vec<EndpointRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointRecord {
    pub address: String,
    /// Empty if it names none.
    pub node: String,
    pub ready: bool,
    pub serving: bool,
    pub terminating: bool,
}
