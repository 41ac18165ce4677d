//! The cluster view: Nodes, Services and endpoints, with when we saw them change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::net::IpAddr;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use uuid::Uuid;

use super::data_plane;
use super::lineage::{Host, Lineage};
use super::records::*;
use super::service::Service;
use crate::base::clock::Moment;
use crate::base::net::Port;
use crate::base::recent::Recent;
use crate::base::text;

/// Longer than the framework can be busy with a Service that is gone.
const DEPARTURES_LAST: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Node(Box<NodeRecord>),
    /// By name.
    NodeGone(String),
    NodeLease(NodeLease),
    Service(Box<ServiceRecord>),
    /// By UID.
    ServiceGone(String),
    Slice(SliceRecord),
    SliceGone(SliceRecord),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub record: NodeRecord,
    pub instance: Option<Uuid>,
    /// Its system UUID.
    pub machine: Option<Uuid>,
    pub internal_ips: Vec<IpAddr>,
    pub first_seen: Moment,
    /// By our own clock, since the cluster's clocks may differ from it.
    pub readiness_since: Moment,
    /// Its previous readiness was Unknown, or we never saw it.
    pub back_from_unknown: bool,
    /// It is Unknown, and was NotReady before that.
    pub was_not_ready: bool,
    /// When it last stopped being Ready.
    pub went_down: Option<Moment>,
    pub network_unavailable_since: Option<Moment>,
    /// Its kubelet has written to this API server since we started. A Node in a copy of etcd only looks alive.
    pub has_reported: bool,
    /// When we first saw its present system UUID.
    pub machine_seen: Moment,
    /// When its kubelet's Lease was last renewed, in Unix seconds.
    lease_renewed: Option<i64>,
}

impl Node {
    pub const DEFAULT_KUBELET_PORT: u16 = 10250;

    /// Only the first heartbeat is news.
    pub fn is_repeated_by(&self, record: &NodeRecord) -> bool {
        let heartbeat = if self.has_reported { record.heartbeat } else { self.record.heartbeat };
        NodeRecord { heartbeat, ..self.record.clone() } == *record
    }

    /// Its system UUID, unless that is its instance's ID.
    pub fn other_machine(&self) -> Option<Uuid> {
        self.machine.filter(|&id| self.instance.is_some_and(|own| own != id))
    }

    pub fn kubelet_port(&self) -> u16 {
        Some(self.record.kubelet_port).filter(|&port| port != 0).unwrap_or(Self::DEFAULT_KUBELET_PORT)
    }
}

/// One Service's endpoints on one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Endpoints {
    /// When the newest of the ready ones became ready.
    pub ready_since: Option<Moment>,
    /// One is terminating and still takes traffic.
    pub draining: bool,
    pub starting: bool,
}

impl Endpoints {
    pub fn serve(&self) -> bool {
        self.ready_since.is_some() || self.draining
    }
}

/// Kept small, since there is one for every endpoint of every Service in the cluster.
#[derive(Clone, Debug)]
struct Endpoint {
    /// Of its address, node and readiness.
    digest: u64,
    /// When it first had that digest.
    since: Moment,
    node: Box<str>,
    ready: bool,
    serving: bool,
    terminating: bool,
}

#[derive(Clone, Debug, Default)]
pub struct View {
    nodes: BTreeMap<String, Node>,
    /// By UID.
    services: IndexMap<String, Service>,
    /// By Service key, each with its name.
    slices: HashMap<String, Vec<(String, Vec<Endpoint>)>>,
    /// The UID of the Service that has each, whatever its type.
    node_ports: HashMap<Port, String>,
    node_ports_by_uid: HashMap<String, Vec<Port>>,
    /// The UIDs of Services that have just left.
    departed: Recent<String>,
    /// By key, the UID of each of `services`.
    uids: HashMap<String, String>,
    /// Empty while unknown.
    pub cluster_id: String,
    pub follows_endpoints: bool,
    pub lineage: Lineage,
    pub host: Host,
    /// Why a node's IP in a status harms that node, if the cluster's service proxy is known to be of such a kind.
    pub data_plane_hazard: Option<String>,
    pub direct_return: Option<data_plane::DirectReturn>,
    /// What would show those, but may not be read. `None` until the shim has tried.
    pub data_plane_refusals: Option<Vec<data_plane::Object>>,
    /// What could be read shows which service proxy runs.
    pub is_proxy_known: bool,
    /// When it first was complete.
    pub synced_at: Option<Moment>,
    /// When a Node last left it.
    pub node_left_at: Option<Moment>,
}

impl View {
    /// In order of name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name)
    }

    /// Whether this process runs on that Node.
    pub fn is_host(&self, node: &NodeRecord) -> bool {
        !node.boot_id.is_empty() && node.boot_id == text::tidy(&self.host.boot_id)
    }

    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.services.values()
    }

    pub fn service(&self, uid: &str) -> Option<&Service> {
        self.services.get(uid)
    }

    /// As opposed to not having arrived yet, since the framework hears of a Service before we do.
    pub fn has_departed(&self, uid: &str) -> bool {
        self.departed.contains(uid) && self.service(uid).is_none()
    }

    pub fn is_another_services_node_port(&self, port: Port, uid: &str) -> bool {
        self.node_ports.get(&port).is_some_and(|owner| owner != uid)
    }

    /// By node name.
    pub fn endpoints(&self, service: &Service) -> HashMap<&str, Endpoints> {
        let mut by_node: HashMap<&str, Endpoints> = HashMap::new();
        for endpoint in self.endpoints_of(&service.key) {
            let on_node = by_node.entry(&endpoint.node).or_default();
            match (endpoint.ready, endpoint.terminating) {
                (true, _) => on_node.ready_since = on_node.ready_since.max(Some(endpoint.since)),
                (false, true) => on_node.draining |= endpoint.serving,
                (false, false) => on_node.starting = true,
            }
        }
        by_node
    }

    /// Whether any endpoint of the Service with this key takes traffic.
    pub fn has_pods(&self, key: &str) -> bool {
        self.endpoints_of(key).any(|endpoint| endpoint.ready || (endpoint.terminating && endpoint.serving))
    }

    pub fn is_of_local_service(&self, slice: &SliceRecord) -> bool {
        self.with_key(&format!("{}/{}", slice.namespace, slice.service)).is_some_and(|it| it.record.is_local())
    }

    fn with_key(&self, key: &str) -> Option<&Service> {
        self.service(self.uids.get(key)?)
    }

    /// The name of each endpoint's node, ready or not.
    pub fn nodes_of_pods(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.endpoints_of(key).map(|endpoint| &*endpoint.node)
    }

    fn endpoints_of(&self, key: &str) -> impl Iterator<Item = &Endpoint> + use<'_> {
        self.slices.get(key).into_iter().flatten().flat_map(|(_, slice)| slice)
    }

    /// For a subcommand, which cannot wait for kubelets. Kubernetes soon calls a Node Unknown that does not report.
    pub fn presume_reports(&mut self) {
        self.nodes.values_mut().for_each(|node| node.has_reported |= node.record.ready != Readiness::Unknown);
    }

    /// Returns whether the change can matter to a plan.
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Node(record) => self.set_node(*record),
            Change::NodeGone(name) => {
                self.node_left_at = Some(Moment::now());
                self.nodes.remove(&name).is_some()
            }
            Change::NodeLease(lease) => self.set_node_lease(&lease),
            Change::Service(record) => self.set_service(*record),
            Change::ServiceGone(uid) => self.set_node_ports(&uid, &[]) | self.remove_service(uid),
            Change::Slice(record) => self.set_slice(record),
            Change::SliceGone(record) => self.set_slice(SliceRecord { endpoints: Vec::new(), ..record }),
        }
    }

    fn set_node(&mut self, record: NodeRecord) -> bool {
        let now = Moment::now();
        let known = self.nodes.get(&record.name).filter(|known| known.record.uid == record.uid);
        if known.is_some_and(|known| known.is_repeated_by(&record)) {
            return false;
        }
        let is_report = |known: &Node| {
            record.ready != Readiness::Unknown
                && (known.record.ready, known.record.heartbeat) != (record.ready, record.heartbeat)
        };
        let has_reported = known.map_or(self.synced_at.is_some(), |known| known.has_reported || is_report(known))
            || (self.host.is_in_cluster && self.is_host(&record));
        let same_machine = known.filter(|known| known.record.system_uuid == record.system_uuid);
        let went_down = known.and_then(|known| match (known.record.ready, record.ready) {
            (Readiness::True, Readiness::False | Readiness::Unknown) => Some(now),
            _ => known.went_down,
        });
        let network_unavailable_since =
            record.network_unavailable.then(|| known.and_then(|known| known.network_unavailable_since).unwrap_or(now));
        let (readiness_since, back_from_unknown) = match known {
            Some(known) if known.record.ready == record.ready => (known.readiness_since, known.back_from_unknown),
            Some(known) => (now, known.record.ready == Readiness::Unknown),
            // A Node that has long been Unknown must not get the benefit of the doubt anew at each start.
            None if record.ready == Readiness::Unknown && record.ready_since > 0 => {
                (Moment::of(chrono::DateTime::from_timestamp(record.ready_since, 0).unwrap_or_default()), true)
            }
            None => (now, true),
        };
        let node = Node {
            instance: match record.identity() {
                Identity::Instance(id) => Some(id),
                _ => None,
            },
            machine: record.system_uuid.parse().ok(),
            internal_ips: record.internal_ips().collect(),
            first_seen: known.map_or(now, |known| known.first_seen),
            readiness_since,
            back_from_unknown,
            was_not_ready: record.ready == Readiness::Unknown
                && known.is_some_and(|known| known.was_not_ready || known.record.ready == Readiness::False),
            went_down,
            network_unavailable_since,
            has_reported,
            machine_seen: same_machine.map_or(now, |known| known.machine_seen),
            lease_renewed: known.and_then(|known| known.lease_renewed),
            record,
        };
        self.nodes.insert(node.record.name.clone(), node);
        true
    }

    /// A kubelet that has just started may renew its Lease before its Node says which machine it is on.
    /// So only a renewal counts that follows another in time.
    fn set_node_lease(&mut self, lease: &NodeLease) -> bool {
        let Some(node) = self.nodes.get_mut(&lease.name).filter(|node| !node.has_reported) else { return false };
        let earlier = node.lease_renewed.replace(lease.renewed);
        node.has_reported = earlier.is_some_and(|at| (1..=lease.duration_seconds).contains(&(lease.renewed - at)));
        node.has_reported
    }

    fn set_service(&mut self, record: ServiceRecord) -> bool {
        let has_node_ports = self.set_node_ports(&record.uid, &record.node_ports);
        let is_or_was_ours = record.is_load_balancer()
            || record.has_finalizer()
            || record.has_own_finalizer()
            || !record.status.conditions.is_empty();
        if !is_or_was_ours && record.external_ips.is_empty() {
            return self.remove_service(record.uid) || has_node_ports;
        }
        let earlier = self.services.get(&record.uid);
        let service = Service::new(record, earlier);
        self.uids.insert(service.key.clone(), service.record.uid.clone());
        self.services.insert(service.record.uid.clone(), service);
        true
    }

    fn remove_service(&mut self, uid: String) -> bool {
        let Some(service) = self.services.swap_remove(&uid) else { return false };
        if self.uids.get(&service.key) == Some(&uid) {
            self.uids.remove(&service.key);
        }
        self.departed.insert(uid, DEPARTURES_LAST);
        true
    }

    /// Returns whether the Service has or had any.
    fn set_node_ports(&mut self, uid: &str, ports: &[Port]) -> bool {
        let earlier = self.node_ports_by_uid.remove(uid).unwrap_or_default();
        for port in &earlier {
            if self.node_ports.get(port).is_some_and(|owner| owner == uid) {
                self.node_ports.remove(port);
            }
        }
        if !ports.is_empty() {
            self.node_ports_by_uid.insert(uid.to_owned(), ports.to_vec());
        }
        self.node_ports.extend(ports.iter().map(|&port| (port, uid.to_owned())));
        !earlier.is_empty() || !ports.is_empty()
    }

    fn set_slice(&mut self, record: SliceRecord) -> bool {
        let now = Moment::now();
        let key = format!("{}/{}", record.namespace, record.service);
        let spread = |view: &Self| {
            view.with_key(&key).filter(|service| !service.record.is_local())?;
            Some((view.has_pods(&key), digest(view.nodes_of_pods(&key).collect::<BTreeSet<_>>())))
        };
        let before = spread(self);
        let mut slices = self.slices.remove(&key).unwrap_or_default();
        let known = slices.extract_if(.., |(name, _)| *name == record.name).flat_map(|(_, slice)| slice);
        let known: HashMap<_, _> = known.map(|e| (e.digest, e.since)).collect();
        let slice = record.endpoints.iter().map(|e| {
            let digest = digest((&e.address, &e.node, e.ready));
            let (node, since) = (e.node.as_str().into(), known.get(&digest).copied().unwrap_or(now));
            Endpoint { digest, node, ready: e.ready, serving: e.serving, terminating: e.terminating, since }
        });
        slices.extend((!record.endpoints.is_empty()).then(|| (record.name, slice.collect())));
        if !slices.is_empty() {
            slices.shrink_to_fit();
            self.slices.insert(key.clone(), slices);
        }
        self.with_key(&key).is_some_and(|service| service.record.is_local() || before != spread(self))
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
