//! In `nat` mode a Service port takes over that port on the holder itself. Who has each, and whose right is the better.

use std::collections::HashMap;
use std::net::IpAddr;

use uuid::Uuid;

use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Facts, Node, Service};
use crate::base::net::{Family, Port, Protocol};
use crate::base::text;
use crate::cluster::{self, Claim, usual_owner};
use crate::config::Risk;

/// The API server, etcd and the RKE2 supervisor.
const CONTROL_PLANE_PORTS: [u16; 4] = [6443, 2379, 2380, 9345];
const KUBE_PROXY_PORTS: [u16; 2] = [10249, 10256];

/// Where kube-proxy programs a Service's ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Listener {
    Node(Uuid),
    /// A routed address, or an IP in a status that no node is known to have, as when `--node-ip` hides it and Oxide cannot be read.
    Ip(IpAddr),
}

/// How a Service comes to have a port on a node. The earlier kind wins a clash, then the older Service.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortPriority {
    /// We cannot make another controller's Service yield.
    Foreign,
    /// It was published there with this very port.
    Established,
    Published,
    /// Its address is there, or on its way.
    Attached,
    /// It is down, and has no other node to go to.
    Awaited,
    None,
}

pub type PortUser<'a> = (PortPriority, &'a Service<'a>);

#[derive(Default)]
pub struct PortTable<'a>(HashMap<((Listener, Family), Port), Vec<PortUser<'a>>>);

impl<'a> PortTable<'a> {
    pub fn occupy(&mut self, service: &'a Service<'a>, at: (Listener, Family), right: impl Fn(Port) -> PortPriority) {
        for &port in &service.record.ports {
            let users = self.0.entry((at, port)).or_default();
            match users.iter_mut().find(|(_, user)| user.rank == service.rank) {
                Some((known, _)) => *known = right(port).min(*known),
                None => users.push((right(port), service)),
            }
        }
    }

    /// In each of their families.
    pub fn keep(&mut self, services: &[&'a Service<'a>], instance: Uuid, priority: PortPriority) {
        let each = services.iter().flat_map(|&service| service.port_families().map(move |family| (service, family)));
        each.for_each(|(service, family)| self.occupy(service, (Listener::Node(instance), family), |_| priority));
    }

    /// The other Services that have a better right to one of its ports there.
    pub fn rivals(&self, service: &Service, listener: Listener) -> impl Iterator<Item = (Port, PortUser<'a>)> {
        let keys = move |family| service.record.ports.iter().map(move |&port| ((listener, family), port));
        let taken = service.port_families().flat_map(keys).filter_map(|key| Some((key.1, self.0.get(&key)?)));
        taken.flat_map(move |(port, users)| {
            let own = users.iter().find(|(_, user)| user.rank == service.rank).map_or(PortPriority::None, |it| it.0);
            users.iter().filter(move |it| (it.0, it.1.rank) < (own, service.rank)).map(move |&it| (port, it))
        })
    }

    /// The first of those on an IP that is no node's.
    pub fn clash(&self, service: &Service, ip: IpAddr) -> Option<(Port, &'a str)> {
        self.rivals(service, Listener::Ip(ip)).next().map(|(port, (_, user))| (port, &*user.known.key))
    }

    /// Why the Service may not have a floating IP on this node at all.
    pub fn conflict(&self, facts: &Facts, service: &Service, node: Node) -> Option<String> {
        let belongs = |(port, owner): (Port, &str)| format!("{port} on node {} belongs to {owner}", node.name());
        let rival = || self.rivals(service, Listener::Node(node.id)).next();
        (reserved_ports(facts, service, node).next().map(|port| format!("node {} needs {port} itself", node.name())))
            .or_else(|| rival().map(|(port, (_, user))| belongs((port, &format!("Service {}", user.key)))))
            .or_else(|| newly_taken_port(facts, service, node).map(belongs))
    }
}

/// Those of the Service's ports that its node entry would take from something else, each with what that is.
pub fn taken_ports(facts: &Facts, service: &Service, node: Node) -> impl Iterator<Item = (Port, &'static str)> {
    service.record.ports.iter().filter_map(move |&port| match usual_owner(port) {
        _ if facts.is_anothers_node_port(port, service) => Some((port, "another Service, whose node port it is")),
        Some((owner, need)) if need.is_none_or(|need| need(&node.known.record)) => Some((port, owner)),
        _ => None,
    })
}

/// Whether the Service had its node entry with this port already. Upstream recorded no ports.
pub fn was_published(service: &Service, port: Port) -> bool {
    let ports = &service.claim.ports;
    service.node_entries().next().is_some()
        && (ports.is_empty() || ports.len() == Claim::MAX_PORTS || ports.contains(&port))
}

/// Those of the Service's ports that the node needs itself.
pub fn reserved_ports(facts: &Facts, service: &Service, node: Node) -> impl Iterator<Item = Port> {
    let is_needed = move |port: u16| {
        [cluster::Node::DEFAULT_KUBELET_PORT, node.known.kubelet_port()].contains(&port)
            || KUBE_PROXY_PORTS.contains(&port)
            || (facts.settings.health_check.enabled && port == facts.settings.health_check.port)
            || (CONTROL_PLANE_PORTS.contains(&port) && node.known.record.is_control_plane())
    };
    let is_reserved = move |port: &Port| {
        (port.protocol == Protocol::Tcp && is_needed(port.port)) || facts.settings.reserved_ports.contains(port)
    };
    service.record.ports.iter().copied().filter(is_reserved)
}

/// Having served on one such port gives no right to another.
pub fn newly_taken_port(facts: &Facts, service: &Service, node: Node) -> Option<(Port, &'static str)> {
    let is_allowed = !service.request.publishes_node_ip
        || facts.accepts(Risk::NodePorts)
        || (service.claim.tolerated.contains(&Risk::NodePorts) && service.node_entries().next().is_none());
    taken_ports(facts, service, node).find(|&(port, _)| !is_allowed && !was_published(service, port))
}

/// The Warnings for ports that its node entry may be taking from the holder.
pub fn takeovers(facts: &Facts, service: &Service, holder: Node) -> impl Iterator<Item = Problem> {
    let (node, ports) = (holder.name(), &service.record.ports);
    let ssh = || format!("SSH to node {node} now reaches this Service; use another port to keep it");
    let ssh = ports.contains(&Port::tcp(22)).then(|| Problem::new(Reason::SSHPortTaken, ssh()));
    let unshown = |&port: &Port| {
        let (owner, need) = usual_owner(port).filter(|_| !facts.accepts(Risk::NodePorts))?;
        (!need?(&holder.known.record)).then(|| format!("{port} (usually {owner})"))
    };
    let taken = Some(text::first_few(ports.iter().filter_map(unshown))).filter(|taken| !taken.is_empty());
    let taken = taken.map(|taken| format!(
        "on node {node} this Service takes over {taken}; if the node needs that, use another port, and refuse it with loadBalancers.reservedPorts"
    ));
    ssh.into_iter().chain(taken.map(|message| Problem::new(Reason::NodePortTaken, message)))
}
