//! The Nodes that have an Oxide instance.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use uuid::Uuid;

use crate::balancer::model::Read;
use crate::balancer::plan::wants::Wants;
use crate::base::clock::Moment;
use crate::base::net::Family;
use crate::cluster::{self, Holders, Identity, Readiness, View};
use crate::inventory::{Address, Instance, Inventory, Nic};

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// OVN-Kubernetes puts it on each Node, and reads no source ranges.
const OVN_GATEWAY: &str = "k8s.ovn.org/l3-gateway-config";

#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// Its instance's.
    pub id: Uuid,
    pub known: &'a cluster::Node,
    pub instance: Option<&'a Instance>,
    /// The primary one, to which Oxide translates floating IPs.
    pub nic: Option<&'a Nic>,
    /// Its instance or NICs have yet to be read.
    pub is_loading: bool,
    /// Its instance is known to be in this cluster now, and not only in the one whose etcd it has.
    pub is_live: bool,
    /// This process runs there.
    pub is_host: bool,
    /// They count against its limit of floating IPs.
    pub ephemeral_ips: usize,
}

impl<'a> Node<'a> {
    pub fn name(&self) -> &'a str {
        &self.known.record.name
    }

    pub fn ip(&self, family: Family) -> Option<IpAddr> {
        self.nic?.ip(family)
    }

    /// Whether Oxide can attach to it now.
    pub fn is_up(&self) -> bool {
        self.instance.is_some_and(Instance::is_up)
    }

    /// By the stock controller's label.
    pub fn is_excluded(&self) -> bool {
        let is_false = |value: &str| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE");
        self.known.record.labels.get(EXCLUDE_LABEL).is_some_and(|value| !is_false(value))
    }

    /// Karpenter puts that label on the nodes that it retires, so there it is no wish of the operator's.
    pub fn is_retired_by_karpenter(&self) -> bool {
        self.is_excluded() && self.known.record.has_taint(cluster::DISRUPTED_TAINT)
    }

    /// Whether its kubelet is heard from, whatever it says.
    pub fn is_reporting(&self) -> bool {
        self.known.record.ready != Readiness::Unknown
    }
}

#[derive(Default)]
pub struct Nodes<'a> {
    /// In order of name.
    pub all: Vec<Node<'a>>,
    /// How many other Nodes there are.
    pub foreign: usize,
    /// When the newest was created, in Unix seconds.
    pub newest: i64,
    /// When we last saw a Node appear that still waits for its provider ID.
    pub newest_uninitialised: Option<Moment>,
    /// Just after a start all are being read at once, and none should win by being read first.
    pub is_incomplete: bool,
    /// Those of their primary NICs.
    pub vpcs: BTreeSet<Uuid>,
    /// Their service proxy reads no source ranges.
    pub ignore_ranges: bool,
    pub(super) holders: Holders<'a>,
    by_instance: HashMap<Uuid, usize>,
}

impl<'a> Nodes<'a> {
    pub(super) fn new(view: &'a View, inventory: &'a Inventory, wants: &Wants, is_starting: bool) -> Self {
        let holders = Holders::of(view.nodes().filter(|node| !inventory.is_other_machine(node)));
        let mut nodes = Self { holders, ..Self::default() };
        for known in view.nodes() {
            match known.instance.zip(nodes.holders.node(known.instance)) {
                Some((id, chosen)) if std::ptr::eq(chosen, known) => nodes.add(view, inventory, wants, id, known),
                Some(_) => {}
                None => {
                    nodes.foreign += 1;
                    let waits = (known.record.identity() == Identity::Unknown).then_some(known.first_seen);
                    nodes.newest_uninitialised = nodes.newest_uninitialised.max(waits);
                }
            }
        }
        nodes.is_incomplete = is_starting && nodes.all.iter().any(|node| node.is_loading);
        nodes
    }

    fn add(&mut self, view: &View, inventory: &'a Inventory, wants: &Wants, id: Uuid, known: &'a cluster::Node) {
        let (instance, nic) = (inventory.instances.get(id), inventory.primary_nic(id));
        let is_unlisted = instance.is_none() && !inventory.instances.listed_after(known.first_seen);
        if is_unlisted {
            wants.read(Read::NewInstances);
        } else if instance.is_some_and(|instance| inventory.nics_outdated(instance)) {
            wants.read(Read::Nics);
        }
        // Until the project is confirmed, absence from it proves nothing.
        let is_loading = instance.map_or(is_unlisted || !inventory.confirmed, |_| inventory.nics(id).is_none());
        let ephemeral_ips = inventory.ephemeral_ips.get(&id).copied().unwrap_or(0);
        self.by_instance.insert(id, self.all.len());
        let (is_live, is_host) = (inventory.is_live(known), view.is_host(&known.record));
        self.all.push(Node { id, known, instance, nic, is_loading, is_live, is_host, ephemeral_ips });
        self.holders.add_ips(id, nic.map_or(&[], |nic| &nic.ips));
        self.vpcs.extend(nic.map(|nic| nic.vpc));
        self.newest = self.newest.max(known.record.created);
        self.ignore_ranges |= known.record.annotations.contains_key(OVN_GATEWAY);
    }

    pub fn get(&self, instance: Uuid) -> Option<Node<'a>> {
        self.by_instance.get(&instance).map(|&index| self.all[index])
    }

    pub fn named(&self, name: &str) -> Option<Node<'a>> {
        self.all.binary_search_by_key(&name, Node::name).ok().map(|index| self.all[index])
    }

    pub fn holder_of(&self, address: &Address) -> Option<Node<'a>> {
        self.get(address.instance?)
    }

    pub fn with_ip(&self, ip: IpAddr) -> Option<Node<'a>> {
        self.get(self.holders.with_ip(ip)?)
    }
}
