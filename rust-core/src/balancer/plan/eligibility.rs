//! Whether a node may take a Service's addresses, and whether it may keep them.

use std::collections::HashMap;
use std::time::Duration;

use super::context::Context;
use super::nodes::{NodeState, NodeTable};
use super::service::{Held, ServiceState};
use crate::balancer::step::Operation;
use crate::base::net::{Family, Port};
use crate::cluster::{Endpoints, NodeRecord, Readiness};
use crate::inventory::InstanceState;

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const CONTROL_PLANE_ROLES: [&str; 3] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"];
/// The API server, etcd and the RKE2 supervisor.
const CONTROL_PLANE_PORTS: [u16; 4] = [6443, 2379, 2380, 9345];
const KUBE_PROXY_PORTS: [u16; 2] = [10249, 10256];
const DEFAULT_KUBELET_PORT: u16 = 10250;

macro_rules! obstacles {
    ($($name:ident $phrase:literal,)*) => {
        /// Why a node cannot take an address, or why an address leaves it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum NodeProblem { $($name,)* }

        impl NodeProblem {
            /// A metric label.
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            pub fn phrase(self) -> &'static str {
                match self { $(Self::$name => $phrase,)* }
            }
        }
    };
}

obstacles! {
    NotOxide "no Oxide provider ID",
    Loading "not yet read from Oxide",
    NodeRemoved "not a Node of this cluster",
    InstanceMissing "instance not in the project",
    InstanceStopped "instance stopped",
    InstanceFailed "instance failed",
    InstanceNotRunning "instance not running",
    NodeNotReady "NotReady",
    NodeUnreachable "readiness Unknown",
    NodeSettling "only just Ready again",
    NodeDeleting "being deleted",
    NodeExcluded "labelled node.kubernetes.io/exclude-from-external-load-balancers",
    NodeNotSelected "not matched by the node selector",
    NodeCordoned "cordoned",
    NoAddressFamily "primary NIC lacks the address family",
    NoRoom "no room for another external IP",
    AttachRefused "Oxide refused to attach",
    ReservedPort "port needed by the node itself",
    PortInUse "port in use",
    NoReadyEndpoint "no ready endpoint",
    Drift "detached or moved outside the controller",
}

impl NodeProblem {
    /// Whether a holder with this trouble still carries traffic.
    pub fn is_mild(self) -> bool {
        matches!(self, Self::NodeDeleting | Self::NodeExcluded | Self::NodeNotSelected | Self::NodeCordoned)
    }

    /// Whether the addresses already on a holder go on working, though another may not fit.
    pub fn still_serves(self) -> bool {
        self.is_mild() || matches!(self, Self::NoRoom | Self::AttachRefused | Self::NoAddressFamily)
    }
}

/// What one Service needs of a node.
pub struct Requirements<'a, 'p> {
    pub cx: &'p Context<'a>,
    pub nodes: &'p NodeTable<'a>,
    pub party: &'p ServiceState<'a>,
    pub addresses: Vec<Held<'a>>,
    /// Families of addresses that do not exist yet.
    pub unallocated: Vec<Family>,
    /// By node name, for `externalTrafficPolicy: Local`.
    pub endpoints: Option<&'p HashMap<&'a str, Endpoints>>,
}

impl Requirements<'_, '_> {
    /// How many more external IPs the node would get.
    pub fn slots(&self, host: NodeState) -> usize {
        self.unallocated.len() + self.addresses.iter().filter(|held| held.address.instance != Some(host.id)).count()
    }

    pub fn endpoints_on(&self, host: NodeState) -> Option<Endpoints> {
        self.endpoints.map(|endpoints| endpoints.get(host.name()).copied().unwrap_or_default())
    }

    /// Why the addresses may not go to this node.
    pub fn obstacle(&self, host: NodeState) -> Option<NodeProblem> {
        let readiness = || match host.node.record.ready {
            Readiness::True => None,
            Readiness::False => Some(NodeProblem::NodeNotReady),
            Readiness::Unknown => Some(NodeProblem::NodeUnreachable),
        };
        let running =
            || host.instance.filter(|i| i.state != InstanceState::Running).map(|_| NodeProblem::InstanceNotRunning);
        let endpoint =
            || self.endpoints_on(host).filter(|e| e.ready_since.is_none()).map(|_| NodeProblem::NoReadyEndpoint);
        self.exclusion(host)
            .or_else(|| instance_trouble(host))
            .or_else(readiness)
            .or_else(running)
            .or_else(endpoint)
            .or_else(|| self.why_not_fit(host))
    }

    /// Why the addresses should leave this node.
    pub fn ailment(&self, host: NodeState) -> Option<NodeProblem> {
        let settings = self.cx.settings;
        // A control-plane outage turns all Nodes Unknown, a few seconds apart. The wait is for
        // traffic that may still flow, so a restart does not begin it anew for an unserved Service.
        let is_settling =
            || self.party.is_served() && self.cx.wait_until(host.node.readiness_since.plus(settings.settle_time));
        let readiness = || match host.node.record.ready {
            Readiness::False => Some(NodeProblem::NodeNotReady),
            Readiness::Unknown if !is_settling() => Some(NodeProblem::NodeUnreachable),
            _ => None,
        };
        // kube-proxy uses a draining pod until its successor on the same node is ready.
        // The pods of an Unknown node are marked unready with it, which is no news of their own.
        let serves = |e: Endpoints| {
            e.ready_since.is_some() || (e.draining && e.starting) || host.node.record.ready == Readiness::Unknown
        };
        let endpoint = || self.endpoints_on(host).filter(|&e| !serves(e)).map(|_| NodeProblem::NoReadyEndpoint);
        let cordon =
            || (settings.move_on_cordon && host.node.record.unschedulable).then_some(NodeProblem::NodeCordoned);
        instance_trouble(host)
            .or_else(readiness)
            .or_else(|| self.why_not_fit(host))
            .or_else(endpoint)
            .or_else(|| self.exclusion(host))
            .or_else(cordon)
    }

    /// The stock controller's filters, and our selectors.
    fn exclusion(&self, host: NodeState) -> Option<NodeProblem> {
        let node = &host.node.record;
        let is_false = |value: &String| matches!(value.as_str(), "0" | "f" | "F" | "false" | "False" | "FALSE");
        let selectors = [&self.cx.settings.node_selector, &self.party.service.request.node_selector];
        if node.deleting || node.taints.iter().any(|taint| taint == AUTOSCALER_TAINT) {
            Some(NodeProblem::NodeDeleting)
        } else if node.labels.get(EXCLUDE_LABEL).is_some_and(|value| !is_false(value)) {
            Some(NodeProblem::NodeExcluded)
        } else {
            selectors.iter().any(|selector| !selector.matches(&node.labels)).then_some(NodeProblem::NodeNotSelected)
        }
    }

    /// Why this Service does not fit on a node, however healthy.
    pub fn why_not_fit(&self, host: NodeState) -> Option<NodeProblem> {
        let mut families =
            self.addresses.iter().map(|held| held.address.family()).chain(self.unallocated.iter().copied());
        let slots = self.slots(host);
        if reserved_port(self.party, host).is_some() {
            Some(NodeProblem::ReservedPort)
        } else if self.nodes.clash(self.party, host.id).is_some() {
            Some(NodeProblem::PortInUse)
        } else if host.is_loading {
            Some(NodeProblem::Loading)
        } else if families.any(|family| host.ip(family).is_none()) {
            Some(NodeProblem::NoAddressFamily)
        } else if slots > self.nodes.room(self.cx, host) {
            Some(NodeProblem::NoRoom)
        } else {
            (slots > 0 && self.was_refused(host)).then_some(NodeProblem::AttachRefused)
        }
    }

    fn was_refused(&self, host: NodeState) -> bool {
        // Another try costs an attached address its connections, and an unattached one nothing.
        let costs_a_detach = self.addresses.iter().any(|held| held.address.instance.is_some_and(|id| id != host.id));
        let (first, longest) = match (costs_a_detach, self.party.is_served()) {
            (false, _) => (1, 5),
            (true, false) => (2, 30),
            (true, true) => (15, 600),
        };
        self.cx.wait_for_retry(
            self.party.failure(Operation::AttachTo(host.id)),
            Duration::from_secs(first),
            Duration::from_secs(longest),
        )
    }
}

fn instance_trouble(host: NodeState) -> Option<NodeProblem> {
    match host.instance.map(|instance| instance.state) {
        None if host.is_loading => None,
        None | Some(InstanceState::Destroyed) => Some(NodeProblem::InstanceMissing),
        Some(InstanceState::Stopping | InstanceState::Stopped) => Some(NodeProblem::InstanceStopped),
        Some(InstanceState::Failed) => Some(NodeProblem::InstanceFailed),
        Some(_) => None,
    }
}

/// A Service port takes over that port on the holder itself, so some are never allowed.
pub fn reserved_port(party: &ServiceState, host: NodeState) -> Option<Port> {
    let node = &host.node.record;
    let is_reserved = |port: u16| {
        [DEFAULT_KUBELET_PORT, node.kubelet_port].contains(&port)
            || KUBE_PROXY_PORTS.contains(&port)
            || (CONTROL_PLANE_PORTS.contains(&port) && is_control_plane(node))
    };
    party.service.record.ports.iter().copied().find(|&port| port == Port::tcp(port.port) && is_reserved(port.port))
}

pub fn is_control_plane(node: &NodeRecord) -> bool {
    CONTROL_PLANE_ROLES
        .iter()
        .any(|&phase| node.labels.contains_key(phase) || node.taints.iter().any(|taint| taint == phase))
}

/// Why the Service may not be published on this node at all.
pub fn port_conflict(nodes: &NodeTable, party: &ServiceState, host: NodeState) -> Option<String> {
    let node = host.name();
    match reserved_port(party, host) {
        Some(port) => Some(format!("node {node} needs {port} itself")),
        None => {
            nodes.clash(party, host.id).map(|(port, user)| format!("{port} on node {node} belongs to Service {user}"))
        }
    }
}
