//! The nodes as places for addresses: where each Service is, and how much room is left.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::frontend::Frontend;
use super::port_table::{Listener, PortPriority, PortTable};
use super::service::{Phase, ServiceState};
use crate::balancer::model::output::Read;
use crate::balancer::model::silence::Silence;
use crate::balancer::model::step::Step;
use crate::base::clock::Moment;
use crate::base::net::{Family, Port};
use crate::cluster::{Identity, Node, Readiness, Status};
use crate::inventory::{Address, Instance, Nic};

/// Oxide's limit on an instance's floating and ephemeral IPs.
const MAX_EXTERNAL_IPS: usize = 32;
/// How long a new address waits for a node that has just appeared to be read from Oxide.
const LOADING_PATIENCE: Duration = Duration::from_secs(15);

/// A Node with an Oxide provider ID.
#[derive(Clone, Copy)]
pub struct NodeState<'a> {
    /// Its instance's.
    pub id: Uuid,
    pub known: &'a Node,
    pub instance: Option<&'a Instance>,
    /// The primary one, to which Oxide translates floating IPs.
    pub nic: Option<&'a Nic>,
    /// Its instance or NICs have yet to be read.
    pub is_loading: bool,
}

impl<'a> NodeState<'a> {
    pub fn name(&self) -> &'a str {
        &self.known.record.name
    }

    pub fn ip(&self, family: Family) -> Option<IpAddr> {
        self.nic?.ip(family)
    }

    pub fn is_up(&self) -> bool {
        self.instance.is_some_and(Instance::is_up)
    }

    pub fn wait_for_loading(&self, cx: &Context) -> bool {
        self.is_loading && cx.wait_until(self.known.first_seen.max(cx.started()).plus(LOADING_PATIENCE))
    }
}

#[derive(Default)]
pub struct NodeTable<'a> {
    /// In order of name.
    pub all: Vec<NodeState<'a>>,
    pub foreign_nodes: usize,
    /// When we last saw a Node appear that still waits for its provider ID.
    pub newest_uninitialised: Option<Moment>,
    /// Just after a start all nodes are being read at once, and none should win by being read first.
    pub is_incomplete: bool,
    by_instance: HashMap<Uuid, usize>,
    by_ip: HashMap<IpAddr, usize>,
    pub ports: PortTable<'a>,
    /// Floating IPs on each instance, and those on their way.
    load: HashMap<Uuid, usize>,
    pools: HashMap<Uuid, HashSet<(Family, Uuid)>>,
    /// Instances that carry an address of some Service.
    holders: HashSet<Uuid>,
    /// Instances with an attach or a detach planned or in flight.
    busy: HashSet<Uuid>,
    /// Instances being stopped or started.
    recovering: HashSet<Uuid>,
}

impl<'a> NodeTable<'a> {
    /// An unused table is empty, which spares a cluster without Services the work and the reads.
    pub fn new(cx: &Context<'a>, in_use: bool) -> Self {
        let mut nodes = Self::default();
        for node in cx.view.nodes().filter(|_| in_use) {
            match node.instance {
                Some(id) => nodes.add(cx, id, node),
                None => {
                    nodes.foreign_nodes += 1;
                    let waits = (node.record.identity() == Identity::Unknown).then_some(node.first_seen);
                    nodes.newest_uninitialised = nodes.newest_uninitialised.max(waits);
                }
            }
        }
        nodes.is_incomplete = nodes.all.iter().any(|node| node.is_loading) && cx.wait_for_start_up();
        // A dead Node may still list an IP that a live NIC has taken over, so NICs come last.
        for (index, node) in nodes.all.iter().enumerate() {
            nodes.by_ip.extend(node.known.internal_ips.iter().map(|&ip| (ip, index)));
        }
        for (index, node) in nodes.all.iter().enumerate() {
            nodes.by_ip.extend(node.nic.iter().flat_map(|nic| &nic.ips).map(|&ip| (ip, index)));
        }
        nodes
    }

    fn add(&mut self, cx: &Context<'a>, id: Uuid, known: &'a Node) {
        let inventory = cx.inventory;
        let instance = inventory.instances.get(id);
        let is_loading = match instance {
            Some(instance) => {
                if inventory.nics_outdated(instance) {
                    cx.read(Read::Nics);
                }
                inventory.nics(id).is_none()
            }
            None => !inventory.instances.listed_after(known.first_seen),
        };
        if is_loading && instance.is_none() {
            cx.read(Read::NewInstances);
        }
        let node = NodeState { id, known, instance, nic: inventory.primary_nic(id), is_loading };
        match self.by_instance.get(&id) {
            None => {
                self.by_instance.insert(id, self.all.len());
                self.all.push(node);
            }
            // A renamed node leaves its old Node behind, with the same instance.
            Some(&index) if self.all[index].known.record.ready != Readiness::True => self.all[index] = node,
            Some(_) => {}
        }
    }

    /// Enters every address, published port and step in flight.
    pub fn record_usage(&mut self, cx: &Context<'a>, frontends: &[Frontend<'a>]) {
        for address in cx.inventory.addresses.values() {
            if let Some(instance) = address.instance {
                *self.load.entry(instance).or_default() += 1;
                self.pools.entry(instance).or_default().insert((address.family(), address.pool));
            }
        }
        for frontend in frontends {
            let service = frontend.service;
            let is_foreign = service.phase == Phase::Unmanaged || service.record.load_balancer_class.is_some();
            self.occupy_published(service, service.status(), |port| match service.claim.ports.contains(&port) {
                _ if is_foreign => PortPriority::Foreign,
                true => PortPriority::Established,
                false => PortPriority::Published,
            });
            for ip in service.record.external_ips.iter().filter_map(|ip| ip.parse().ok()) {
                self.ports.occupy(service, self.listener(ip), |_| PortPriority::Foreign);
            }
            for status in service.sent_statuses() {
                self.occupy_published(service, status, |_| PortPriority::Published);
            }
            frontend.instances().for_each(|instance| self.record_holder(service, instance));
            frontend.history.steps().for_each(|planned| self.reserve(frontend, &planned.step));
        }
        // Orphans have no frontend here.
        self.busy.extend(cx.memory.running().flat_map(|planned| planned.step.instances()));
    }

    pub fn record_holder(&mut self, service: &ServiceState<'a>, instance: Uuid) {
        self.holders.insert(instance);
        self.ports.occupy(service, Listener::Node(instance), |_| PortPriority::Attached);
    }

    /// Keeps for a step what it is about to take.
    pub fn reserve(&mut self, frontend: &Frontend<'a>, step: &Step) {
        if let Step::Stop { instance, .. } | Step::Start { instance } = step {
            self.recovering.insert(*instance);
        }
        self.busy.extend(step.instances());
        // A trial ends before its attach. Keeping its target would only disturb the Services that want that node.
        let Some(instance) = step.destination().filter(|_| !matches!(step, Step::Move { is_trial: true, .. })) else {
            return;
        };
        // The inventory can show an attach before its step has ended, and has counted that address already.
        let has_arrived = frontend
            .held
            .iter()
            .any(|held| held.subject() == step.subject() && held.address.instance == Some(instance));
        *self.load.entry(instance).or_default() += usize::from(!has_arrived);
        self.ports.occupy(frontend.service, Listener::Node(instance), |_| PortPriority::Attached);
        if let Step::Move { address, .. } = step {
            self.pools.entry(instance).or_default().insert((address.family(), address.pool));
        }
    }

    fn occupy_published(
        &mut self,
        service: &ServiceState<'a>,
        status: &Status,
        priority: impl Fn(Port) -> PortPriority,
    ) {
        for ip in status.node_ips() {
            self.ports.occupy(service, self.listener(ip), &priority);
        }
    }

    pub fn get(&self, instance: Uuid) -> Option<NodeState<'a>> {
        self.by_instance.get(&instance).map(|&index| self.all[index])
    }

    /// Its Node's name, or else its own.
    pub fn name_of(&self, cx: &Context, instance: Uuid) -> String {
        let name = self.get(instance).map(|node| node.name()).or(cx
            .inventory
            .instances
            .get(instance)
            .map(|known| &*known.name));
        name.map_or_else(|| instance.to_string(), str::to_owned)
    }

    pub fn holder_of(&self, address: &Address) -> Option<NodeState<'a>> {
        self.get(address.instance?)
    }

    pub fn with_ip(&self, ip: IpAddr) -> Option<NodeState<'a>> {
        self.by_ip.get(&ip).map(|&index| self.all[index])
    }

    pub fn listener(&self, ip: IpAddr) -> Listener {
        self.with_ip(ip).map_or(Listener::Ip(ip), |node| Listener::Node(node.id))
    }

    /// The node on which kube-proxy serves this family of a status.
    pub fn published(&self, status: &Status, family: Family) -> Option<NodeState<'a>> {
        status.node_ips().filter(|&ip| Family::of(ip) == family).find_map(|ip| self.with_ip(ip))
    }

    pub fn is_published(&self, status: &Status, node: NodeState) -> bool {
        status.node_ips().any(|ip| self.listener(ip) == Listener::Node(node.id))
    }

    pub fn load(&self, instance: Uuid) -> usize {
        self.load.get(&instance).copied().unwrap_or(0)
    }

    pub fn room(&self, cx: &Context, node: NodeState) -> usize {
        let ephemeral = cx.inventory.ephemeral_ips.get(&node.id).copied().unwrap_or(0);
        MAX_EXTERNAL_IPS.saturating_sub(ephemeral + self.load(node.id))
    }

    /// Whether the instance has an address of this one's family from another pool.
    pub fn has_other_pool(&self, instance: Uuid, address: &Address) -> bool {
        let is_other = |&(family, pool): &(Family, Uuid)| family == address.family() && pool != address.pool;
        self.pools.get(&instance).is_some_and(|pools| pools.iter().any(is_other))
    }

    /// Unless the instance or its Node has shown life since.
    pub fn silence(&self, cx: &Context, instance: Uuid) -> Option<Silence> {
        let silence = cx.memory.silences.get(instance)?;
        let changed = cx.inventory.instances.get(instance).and_then(|known| known.state_change_seen);
        let ready = self.get(instance).map(|node| node.known).filter(|node| node.record.ready == Readiness::True);
        (changed.max(ready.map(|node| node.readiness_since)) < Some(silence.sent)).then_some(silence)
    }

    /// Whether a silent instance is resting, or already has the one call that tries it again.
    pub fn wait_for_sled(&self, cx: &Context, instance: Uuid) -> bool {
        self.silence(cx, instance).is_some_and(|silence| cx.wait_until(silence.rest_until) || self.is_busy(instance))
    }

    pub fn is_busy(&self, instance: Uuid) -> bool {
        self.busy.contains(&instance)
    }

    pub fn is_holder(&self, instance: Uuid) -> bool {
        self.holders.contains(&instance)
    }

    pub fn is_recovering(&self, instance: Uuid) -> bool {
        self.recovering.contains(&instance)
    }
}
