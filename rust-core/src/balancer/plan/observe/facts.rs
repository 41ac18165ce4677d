//! What the later stages may know of the planner's input.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use derive_more::Deref;
use ipnet::IpNet;
use uuid::Uuid;

use super::input::Input;
use super::nodes::{Node, Nodes};
use super::services::Service;
use crate::balancer::model::{CutOffs, Failure, Health, History, NodeProblem, Operation, Probe, Retry};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::balancer::plan::wants::Wants;
use crate::base::clock::Moment;
use crate::base::naming;
use crate::base::net::{AddressKind, Family, Port};
use crate::cluster::data_plane::DirectReturn;
use crate::config::{Risk, Settings};
use crate::inventory::custody::Place;
use crate::inventory::{Address, Clusters, Instance, Origin, Table};
use crate::{cluster, firewall};

const START_UP: Duration = Duration::from_secs(5);
/// How long anything waits for a node that has just appeared to be read from Oxide.
const LOADING_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deref)]
pub struct Facts<'a> {
    pub(super) input: &'a Input<'a>,
    #[deref(forward)]
    pub(super) wants: &'a Wants,
    pub settings: &'a Settings,
    pub clusters: &'a Clusters,
    pub instances: &'a Table<Instance>,
    pub history: &'a History,
    /// What the health checks have found.
    pub checks: &'a Health,
    pub firewall: &'a firewall::Report,
    pub is_dry_run: bool,
    pub project: &'a str,
    pub pod_ranges: &'a [IpNet],
    pub follows_endpoints: bool,
    /// Why a node's IP in a status harms that node, if it does.
    pub data_plane_hazard: Option<&'a str>,
    pub direct_return: Option<&'a DirectReturn>,
    /// When this replica began to lead, and could read Oxide with these credentials.
    pub started: Moment,
    /// When an address list last may have shown a deleted instance as a holder.
    pub node_last_left: Moment,
    /// Why no address is confirmed. Then there is none to plan a step for, and the statuses are all that is known.
    pub blindness: Option<Unresolved>,
    /// Oldest first.
    pub services: Vec<Service<'a>>,
    /// They have no address, and only show another Service's.
    pub companions: Vec<Service<'a>>,
    pub nodes: Nodes<'a>,
    pub cut_offs: CutOffs,
    /// The health checks of nodes that have pods of our Services.
    pub backends: Vec<Probe>,
    /// The health checks whose failure counts, and the instances that they show to be silent.
    pub(super) troubles: BTreeMap<Probe, NodeProblem>,
    pub silent: BTreeSet<Uuid>,
    pub(super) by_ip: HashMap<IpAddr, &'a Address>,
    pub(super) by_name: HashMap<(AddressKind, &'a str), &'a Address>,
    /// By subnet pool: a borrowed address that a claim shows to be from it.
    pub(super) claimed_pools: HashMap<&'a str, &'a Address>,
}

impl<'a> Facts<'a> {
    pub(super) fn is_reading_first_lists(&self) -> bool {
        self.wait_until(self.started.plus(START_UP))
    }

    pub fn wait_for_loading(&self, node: Node) -> bool {
        node.is_loading && self.wait_until(node.known.first_seen.max(self.started).plus(LOADING_PATIENCE))
    }

    /// Whether this is a restore, whose statuses may name what serves the original.
    pub fn is_copy(&self) -> bool {
        let is_held = matches!(&self.blindness, Some(Unresolved::Problem(it)) if it.reason == Reason::PossibleCopy);
        is_held && self.input.inventory.standing.origin == Origin::Restored
    }

    pub fn addresses(&self) -> impl Iterator<Item = &'a Address> + Clone + use<'a> {
        let is_confirmed = self.blindness.is_none();
        self.input.inventory.addresses.values().filter(move |_| is_confirmed)
    }

    pub fn address(&self, id: Uuid) -> Option<&'a Address> {
        self.input.inventory.addresses.get(id).filter(|_| self.blindness.is_none())
    }

    pub fn with_ip(&self, ip: IpAddr) -> Option<&'a Address> {
        self.by_ip.get(&ip).copied()
    }

    /// By name or ID.
    pub fn named(&self, kind: AddressKind, reference: &str) -> Option<&'a Address> {
        let by_name: &HashMap<(AddressKind, &str), &'a Address> = &self.by_name;
        match reference.parse() {
            Ok(id) => self.address(id).filter(|address| address.kind == kind),
            Err(_) => by_name.get(&(kind, reference)).copied(),
        }
    }

    pub fn place(&self, address: &Address) -> Place<'a> {
        let Some(instance) = address.instance else { return Place::Free };
        match self.nodes.get(instance).filter(|node| !self.input.inventory.is_anothers(node.known)) {
            Some(node) if node.known.record.is_control_plane() => Place::ControlPlane,
            Some(_) => Place::Worker,
            None => Place::Outside(self.instances.get(instance)),
        }
    }

    /// Its Node's name, or else its own.
    pub fn name_of(&self, id: Uuid) -> String {
        let name = self.nodes.get(id).map(|node| node.name()).or(self.instances.get(id).map(|known| &*known.name));
        name.map_or_else(|| id.to_string(), str::to_owned)
    }

    /// What its Node's label says of its sled.
    pub fn sled_of(&self, instance: Uuid) -> Option<&'a str> {
        let labels = &self.nodes.get(instance)?.known.record.labels;
        labels.get(&self.settings.failure_domain_label).filter(|it| !it.is_empty())
    }

    /// By UID. One that has left the cluster is not found, even while it is being released.
    pub fn live_service(&self, uid: &str) -> Option<&'a cluster::Service> {
        self.input.view.service(uid)
    }

    pub fn is_anothers_node_port(&self, port: Port, service: &Service) -> bool {
        self.input.view.is_another_services_node_port(port, &service.record.uid)
    }

    /// Whether the service proxy keeps out all of a family's clients that the Service is not meant for.
    pub fn proxy_enforces(&self, service: &Service, kind: AddressKind, family: Family) -> bool {
        let reads_ranges = service.is_proxied(kind) && !self.nodes.ignore_ranges;
        service.clients.limit(family).is_none_or(|limit| limit.is_in_spec && reads_ranges)
    }

    pub fn relies_on_firewall(&self, service: &Service, kind: AddressKind) -> bool {
        service.families().iter().any(|&family| !self.proxy_enforces(service, kind, family))
    }

    /// Rules are left alone in a project that nothing shows to be ours.
    pub fn manages_firewall(&self) -> bool {
        self.settings.firewall && self.blindness.is_none() && self.input.inventory.confirmed
    }

    pub fn accepts(&self, risk: Risk) -> bool {
        self.settings.accepted_risks.contains(&risk)
    }

    /// The name that upstream gives the Service's address.
    pub fn plain_name(&self, service: &Service) -> String {
        naming::plain(&self.input.config.cluster_name, &service.record.namespace, &service.record.name)
    }

    pub fn failure(&self, operation: Operation) -> Option<&'a Failure> {
        self.history.failures.get(&operation)
    }

    /// The failure of routine work, while that is resting.
    pub fn wait_after(&self, operation: Operation) -> Option<&'a Failure> {
        self.failure(operation).filter(|&failure| self.wait_for_retry(Some(failure), Retry::Routine))
    }
}
