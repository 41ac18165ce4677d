//! The nodes as places for addresses: who has which port, and how much room is left.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use uuid::Uuid;

use super::Read;
use super::context::Context;
use super::service::{Phase, ServiceState};
use crate::balancer::step::{PlannedStep, Step};
use crate::base::net::{Family, Port};
use crate::cluster::{Node, Readiness, Status};
use crate::inventory::{Address, Instance, Nic};

/// Oxide's limit on an instance's external addresses. One SNAT address for each family counts.
const MAX_EXTERNAL_IPS: usize = 33;
/// How long a new address waits for a node that has just appeared to be read from Oxide.
const LOADING_PATIENCE: Duration = Duration::from_secs(15);

/// A Node with an Oxide provider ID.
#[derive(Clone, Copy)]
pub struct NodeState<'a> {
    pub id: Uuid,
    pub node: &'a Node,
    pub instance: Option<&'a Instance>,
    /// The primary one, to which Oxide translates floating IPs.
    pub nic: Option<&'a Nic>,
    /// Its instance or NICs have yet to be read.
    pub is_loading: bool,
}

impl<'a> NodeState<'a> {
    pub fn name(&self) -> &'a str {
        &self.node.record.name
    }

    pub fn ip(&self, family: Family) -> Option<IpAddr> {
        self.nic?.ip(family)
    }

    pub fn is_worth_waiting_for(&self, cx: &Context) -> bool {
        self.is_loading && cx.wait_until(self.node.first_seen.max(cx.started()).plus(LOADING_PATIENCE))
    }
}

/// How a Service comes to have a port on a node. The earlier kind wins a clash, then the older Service.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PortPriority {
    /// We cannot make another controller's Service yield.
    Foreign,
    /// It was published there with this very port.
    Established,
    Published,
    /// Its address is there, or on its way.
    Attached,
    None,
}

#[derive(Clone, Copy)]
struct User<'a> {
    priority: PortPriority,
    rank: usize,
    key: &'a str,
}

#[derive(Default)]
pub struct NodeTable<'a> {
    /// In order of name.
    pub hosts: Vec<NodeState<'a>>,
    pub foreign_nodes: usize,
    /// Just after a start all nodes are being read at once, and none should win by being read first.
    pub is_incomplete: bool,
    by_instance: HashMap<Uuid, usize>,
    by_ip: HashMap<IpAddr, usize>,
    users: HashMap<(Uuid, Port), Vec<User<'a>>>,
    /// Floating IPs on each instance, and those on their way.
    load: HashMap<Uuid, usize>,
    pools: HashMap<Uuid, HashSet<(Family, Uuid)>>,
    /// Instances that carry an address of some Service.
    holders: HashSet<Uuid>,
    /// Instances being stopped or started.
    recovering: HashSet<Uuid>,
}

impl<'a> NodeTable<'a> {
    /// An unused board is empty, which spares a cluster without Services the work and the reads.
    pub fn new(cx: &Context<'a>, in_use: bool) -> Self {
        let mut nodes = Self::default();
        for node in cx.view.nodes().filter(|_| in_use) {
            match node.instance {
                Some(id) => nodes.add_host(cx, id, node),
                None => nodes.foreign_nodes += 1,
            }
        }
        nodes.is_incomplete = nodes.hosts.iter().any(|host| host.is_loading) && cx.has_just_started();
        nodes
    }

    fn add_host(&mut self, cx: &Context<'a>, id: Uuid, node: &'a Node) {
        let inventory = cx.inventory;
        let instance = inventory.instances.get(id);
        let is_loading = match instance {
            Some(instance) => {
                if inventory.nics_outdated(instance) {
                    cx.read(Read::Nics);
                }
                inventory.nics(id).is_none()
            }
            None => !inventory.instances.listed_after(node.first_seen),
        };
        if is_loading && instance.is_none() {
            cx.read(Read::NewInstances);
        }
        let host = NodeState { id, node, instance, nic: inventory.primary_nic(id), is_loading };
        match self.by_instance.get(&id) {
            None => {
                self.by_instance.insert(id, self.hosts.len());
                self.hosts.push(host);
            }
            // A renamed node leaves its old Node behind, with the same instance.
            Some(&index) if self.hosts[index].node.record.ready != Readiness::True => self.hosts[index] = host,
            Some(_) => {}
        }
    }

    /// Enters every address, published port and step in flight.
    pub fn seat(&mut self, cx: &Context<'a>, parties: &[ServiceState<'a>]) {
        // A dead Node may still list an IP that a live NIC has taken over, so NICs come last.
        for (index, host) in self.hosts.iter().enumerate() {
            self.by_ip.extend(host.node.internal_ips.iter().map(|&ip| (ip, index)));
        }
        for (index, host) in self.hosts.iter().enumerate() {
            self.by_ip.extend(host.nic.iter().flat_map(|nic| &nic.ips).map(|&ip| (ip, index)));
        }
        for address in cx.inventory.addresses.values() {
            if let Some(instance) = address.instance {
                *self.load.entry(instance).or_default() += 1;
                self.pools.entry(instance).or_default().insert((address.family(), address.pool));
            }
        }
        for party in parties {
            let published: Vec<_> = self.published_hosts(party.status()).collect();
            for host in published {
                self.occupy(party, host.id, |port| match party.phase {
                    Phase::Unmanaged => PortPriority::Foreign,
                    _ if party.service.claim.ports.contains(&port) => PortPriority::Established,
                    _ => PortPriority::Published,
                });
            }
            party.sent_statuses().iter().for_each(|status| self.occupy_published(party, status));
            for instance in party.held.iter().filter_map(|held| held.address.instance) {
                self.holders.insert(instance);
                self.occupy(party, instance, |_| PortPriority::Attached);
            }
            if let Some(planned) = &party.history.running {
                self.reserve(party, planned);
            }
        }
    }

    pub fn reserve(&mut self, party: &ServiceState<'a>, planned: &PlannedStep) {
        match &planned.step {
            Step::Stop { instance, .. } | Step::Start { instance } => drop(self.recovering.insert(*instance)),
            Step::Publish { status, .. } => self.occupy_published(party, status),
            _ => {}
        }
        if let Some(reservation) = planned.reservation {
            // The inventory can show an attach before its step has ended, and has counted that address already.
            let has_arrived = matches!(&planned.step, Step::Move { address, to, .. }
                if party.held.iter().any(|held| held.address.id == address.id && held.address.instance == Some(*to)));
            *self.load.entry(reservation.instance).or_default() += reservation.slots.saturating_sub(has_arrived.into());
            self.occupy(party, reservation.instance, |_| PortPriority::Attached);
            if let Step::Move { address, .. } = &planned.step {
                self.pools.entry(reservation.instance).or_default().insert((address.family(), address.pool));
            }
        }
    }

    fn occupy_published(&mut self, party: &ServiceState<'a>, status: &Status) {
        let hosts: Vec<_> = self.published_hosts(status).collect();
        hosts.into_iter().for_each(|host| self.occupy(party, host.id, |_| PortPriority::Published));
    }

    fn occupy(&mut self, party: &ServiceState<'a>, instance: Uuid, priority: impl Fn(Port) -> PortPriority) {
        for &port in &party.service.record.ports {
            let users = self.users.entry((instance, port)).or_default();
            match users.iter_mut().find(|user| user.rank == party.rank) {
                Some(user) => user.priority = user.priority.min(priority(port)),
                None => users.push(User { priority: priority(port), rank: party.rank, key: &party.service.key }),
            }
        }
    }

    pub fn host(&self, instance: Uuid) -> Option<NodeState<'a>> {
        self.by_instance.get(&instance).map(|&index| self.hosts[index])
    }

    pub fn holder_of(&self, address: &Address) -> Option<NodeState<'a>> {
        self.host(address.instance?)
    }

    pub fn host_with_ip(&self, ip: IpAddr) -> Option<NodeState<'a>> {
        self.by_ip.get(&ip).map(|&index| self.hosts[index])
    }

    /// The nodes on which kube-proxy serves this status.
    pub fn published_hosts(&self, status: &Status) -> impl Iterator<Item = NodeState<'a>> {
        let node_entries = status.ingress.iter().filter(|entry| entry.ip_mode != "Proxy");
        node_entries.filter_map(|entry| self.host_with_ip(entry.ip.parse().ok()?))
    }

    /// A port that another Service has a better right to on this node, and that Service.
    pub fn clash(&self, party: &ServiceState, instance: Uuid) -> Option<(Port, &'a str)> {
        party.service.record.ports.iter().find_map(|&port| {
            let users = self.users.get(&(instance, port))?;
            let own =
                users.iter().find(|user| user.rank == party.rank).map_or(PortPriority::None, |user| user.priority);
            let first = users.iter().min_by_key(|user| (user.priority, user.rank))?;
            ((first.priority, first.rank) < (own, party.rank)).then_some((port, first.key))
        })
    }

    pub fn load(&self, instance: Uuid) -> usize {
        self.load.get(&instance).copied().unwrap_or(0)
    }

    pub fn room(&self, cx: &Context, host: NodeState) -> usize {
        let snat = host.nic.map_or(1, |nic| nic.ips.len());
        let ephemeral = cx.inventory.ephemeral_ips.get(&host.id).copied().unwrap_or(0);
        MAX_EXTERNAL_IPS.saturating_sub(snat + ephemeral + self.load(host.id))
    }

    /// Whether the instance has an address of this one's family from another pool.
    pub fn has_other_pool(&self, instance: Uuid, address: &Address) -> bool {
        let is_other = |&(family, pool): &(Family, Uuid)| family == address.family() && pool != address.pool;
        self.pools.get(&instance).is_some_and(|pools| pools.iter().any(is_other))
    }

    pub fn is_holder(&self, instance: Uuid) -> bool {
        self.holders.contains(&instance)
    }

    pub fn is_recovering(&self, instance: Uuid) -> bool {
        self.recovering.contains(&instance)
    }
}
