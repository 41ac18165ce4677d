//! Builds the planner's input.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use oxide::types::InstanceState;
use tokio::runtime::{Builder, EnterGuard, Runtime};
use uuid::Uuid;

use crate::balancer::model::{Answer, Memory, PendingStatus, Probe, Read};
use crate::base::clock::Moment;
use crate::base::mark::{Mark, UPSTREAM};
use crate::base::net::{AddressKind, Family, Port};
use crate::base::{naming, text};
use crate::cluster::{
    CLEANUP_FINALIZER, Change, EndpointRecord, Ingress, LeaderLease, NodeAddress, NodeRecord, Readiness, ServiceRecord,
    SliceRecord, Status, View,
};
use crate::config::{Config, Settings};
use crate::inventory::{Address, AntiAffinityGroup, Attachment, Instance, Inventory, Nic, Pool};
use crate::rack::Fault;

pub const CLUSTER: &str = "this-cluster";

/// Each pool's name, and the start of its addresses.
pub const POOLS: [(&str, &str); 7] = [
    ("default", "203.0.113."),
    ("internal", "192.0.2."),
    ("private", "10.1.0."),
    ("six", "2001:db8::"),
    ("routed", "198.18.0."),
    ("routed-internal", "198.18.1."),
    ("routed-six", "2001:db8:1::"),
];

pub fn kind_of(pool: &str) -> AddressKind {
    if pool.starts_with("routed") { AddressKind::ExternalSubnet } else { AddressKind::FloatingIp }
}

/// One row of a table of cases.
pub type Edit = fn(&mut Scenario) -> &mut Scenario;

/// What Oxide does with a call in place of carrying it out.
#[derive(Clone, Copy)]
pub enum Trouble {
    Fails(Fault),
    FailsOnce(Fault),
    Hangs,
}

pub struct Scenario {
    pub config: Config,
    pub view: View,
    pub inventory: Inventory,
    pub memory: Memory,
    /// By the start of the call's line in a transcript.
    pub troubles: Vec<(String, Trouble)>,
    /// The IPs of addresses that show an instance while their attach has not finished.
    pub unfinished: Vec<String>,
    /// By node name, or for one port by `name:port`. Others are healthy.
    pub answers: HashMap<String, Answer>,
    /// What the last plan asked for.
    pub probes: Vec<Probe>,
    pub is_dry_run: bool,
    /// Whether transcripts have the write that names an address's next holder, and the wait after it.
    pub shows_telling: bool,
    /// Whether they have the Healthy condition and its Warnings. Most cases have no pods and no firewall rule.
    pub shows_troubles: bool,
    /// By Service name: the last status in a transcript, where later ones were left out.
    pub last_shown: BTreeMap<String, Status>,
    serial: u32,
    clock: &'static Runtime,
    _on_clock: EnterGuard<'static>,
}

/// The ID of an instance, pool or floating IP with this name.
pub fn id(name: &str) -> Uuid {
    Uuid::from_u128(u128::from_str_radix(&naming::digest(name), 16).unwrap())
}

impl Scenario {
    pub fn new() -> Self {
        Self::with_nodes(&["a", "b", "c"])
    }

    pub fn with_nodes(names: &[&str]) -> Self {
        let clock =
            Box::leak(Box::new(Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()));
        let on_clock = clock.enter();
        let mut scenario = Self {
            config: Config { cluster_name: "k8s".into(), ..Config::default() },
            view: View::default(),
            inventory: Inventory::new("demo"),
            memory: Memory::default(),
            troubles: Vec::new(),
            unfinished: Vec::new(),
            answers: HashMap::new(),
            probes: Vec::new(),
            is_dry_run: false,
            shows_telling: false,
            shows_troubles: false,
            last_shown: BTreeMap::new(),
            serial: 0,
            clock,
            _on_clock: on_clock,
        };
        (scenario.view.cluster_id, scenario.view.follows_endpoints) = (CLUSTER.into(), true);
        for name in names {
            scenario.add_node(name, &[Family::V4, Family::V6]);
        }
        scenario
    }

    /// With Service `app` served by `a` on 203.0.113.1.
    pub fn served() -> Self {
        Self::served_with(|_| {})
    }

    pub fn served_with(change: impl FnOnce(&mut ServiceRecord)) -> Self {
        let mut scenario = Self::new();
        scenario.add_service("app", change).plan();
        scenario
    }

    pub fn settings(&mut self, yaml: &str) -> &mut Self {
        let mut problems = Vec::new();
        self.config.settings = Settings::parse(yaml.as_bytes(), &mut problems);
        assert_eq!(problems, [""; 0]);
        self
    }

    /// An access rule gives namespace `web` every pool, and these addresses wherever they are.
    pub fn give(&mut self, addresses: &str) -> &mut Self {
        let pools = text::join(POOLS.map(|(name, _)| name), ", ");
        let yaml =
            format!("loadBalancers: {{access: [{{namespaces: [web], pools: [{pools}], addresses: [{addresses}]}}]}}");
        self.config.settings.access = Settings::parse(yaml.as_bytes(), &mut Vec::new()).access;
        self
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.advance(Duration::from_secs(seconds))
    }

    pub fn advance(&mut self, span: Duration) -> &mut Self {
        self.clock.block_on(tokio::time::advance(span));
        self
    }

    /// The controller starts again, and remembers nothing.
    pub fn restart(&mut self) -> &mut Self {
        self.memory = Memory::default();
        self.inventory.instances.listed = None;
        for kind in AddressKind::ALL {
            (self.inventory.addresses[kind].listed, self.inventory.addresses[kind].tried) = (None, None);
        }
        self.inventory.opened = Moment::now();
        self
    }

    pub fn fail(&mut self, call: &str, fault: Fault) -> &mut Self {
        self.troubles.push((call.into(), Trouble::Fails(fault)));
        self
    }

    pub fn fail_once(&mut self, call: &str, fault: Fault) -> &mut Self {
        self.troubles.push((call.into(), Trouble::FailsOnce(fault)));
        self
    }

    pub fn hang(&mut self, call: &str) -> &mut Self {
        self.troubles.push((call.into(), Trouble::Hangs));
        self
    }

    /// The steps that were hanging end, as if Oxide had rolled them back.
    pub fn give_up_calls(&mut self) -> &mut Self {
        self.memory.history.running.clear();
        self
    }

    /// The steps that were hanging end in an error, which leaves open whether they took effect.
    pub fn fail_calls(&mut self) -> &mut Self {
        let history = &mut self.memory.history;
        std::mem::take(&mut history.running).values().for_each(|(planned, _)| _ = history.doubt(planned));
        self
    }

    /// A write of the Service's status is in flight, and stays so.
    pub fn hang_status(&mut self, name: &str) -> &mut Self {
        let ServiceRecord { uid, resource_version, .. } = self.record(name);
        let pending =
            PendingStatus { resource_version, statuses: vec![], failed: None, failures: 0, began: Moment::now() };
        self.memory.statuses.insert(uid, pending);
        self
    }

    pub fn end_troubles(&mut self) -> &mut Self {
        self.troubles.clear();
        self
    }

    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    /// An instance that is no node. Returns its private addresses.
    pub fn add_instance(&mut self, name: &str, families: &[Family]) -> Vec<IpAddr> {
        let n = self.next();
        let ip = |family: &Family| if *family == Family::V4 { format!("172.30.0.{n}") } else { format!("fd00::{n}") };
        let ips: Vec<IpAddr> = families.iter().map(|family| ip(family).parse().unwrap()).collect();
        let instance = Instance {
            id: id(name),
            name: name.into(),
            hostname: name.into(),
            cpus: 4,
            memory_bytes: 16 << 30,
            state: InstanceState::Running,
            auto_restart: true,
            state_updated: Default::default(),
            state_change_seen: None,
        };
        self.inventory.update_instance(instance.id, Some(instance), Moment::now());
        let nic =
            Nic { name: "net0".into(), primary: true, vpc: id("vpc"), subnet: id("subnet"), ips, transit: vec![] };
        self.inventory.set_nics(id(name), vec![nic], Moment::now()).remove(0).ips
    }

    pub fn add_node(&mut self, name: &str, families: &[Family]) -> &mut Self {
        let internal = |ip: IpAddr| NodeAddress { kind: "InternalIP".into(), address: ip.to_string() };
        let record = NodeRecord {
            name: name.into(),
            uid: name.into(),
            provider_id: format!("oxide://{}", id(name)),
            ready: Readiness::True,
            created: self.next().into(),
            addresses: self.add_instance(name, families).into_iter().map(internal).collect(),
            ..NodeRecord::default()
        };
        self.view.apply(Change::Node(Box::new(record)));
        self
    }

    pub fn node(&mut self, name: &str, change: impl FnOnce(&mut NodeRecord)) -> &mut Self {
        let mut record = self.view.node(name).unwrap().record.clone();
        change(&mut record);
        self.view.apply(Change::Node(Box::new(record)));
        self
    }

    pub fn ready(&mut self, name: &str, ready: Readiness) -> &mut Self {
        self.node(name, |node| node.ready = ready)
    }

    pub fn answer(&mut self, node: &str, answer: Answer) -> &mut Self {
        self.answers.insert(node.into(), answer);
        self
    }

    /// Puts these nodes' instances in an anti-affinity group with the policy `fail`.
    pub fn keep_apart(&mut self, nodes: &[&str]) -> &mut Self {
        let group = AntiAffinityGroup { is_strict: true, instances: nodes.iter().map(|node| id(node)).collect() };
        self.inventory.anti_affinity = Some((Moment::now(), vec![group]));
        self
    }

    pub fn cordon(&mut self, name: &str) -> &mut Self {
        self.node(name, |node| node.unschedulable = true)
    }

    pub fn label(&mut self, name: &str, key: &str, value: &str) -> &mut Self {
        self.node(name, |node| node.labels.insert(key, value))
    }

    /// Attaches floating IPs that belong to no Service.
    pub fn take_room(&mut self, holder: &str, count: usize) -> &mut Self {
        for n in 100..100 + count {
            self.add_address(&format!("theirs-{n}"), &format!("203.0.113.{n}"), "", Some(holder));
        }
        self
    }

    pub fn delete_node(&mut self, name: &str) -> &mut Self {
        self.view.apply(Change::NodeGone(name.into()));
        self
    }

    pub fn instance(&mut self, name: &str, state: InstanceState) -> &mut Self {
        let instance = Instance { state, ..self.inventory.instances.get(id(name)).unwrap().clone() };
        self.inventory.update_instance(instance.id, Some(instance), Moment::now());
        self
    }

    /// A Service in namespace `web` that has the framework's finalizer. Its UID is its name, unless `change` says otherwise.
    pub fn add_service(&mut self, name: &str, change: impl FnOnce(&mut ServiceRecord)) -> &mut Self {
        let mut record = ServiceRecord {
            namespace: "web".into(),
            name: name.into(),
            uid: name.into(),
            created: self.next().into(),
            finalizers: vec![CLEANUP_FINALIZER.into()],
            kind: "LoadBalancer".into(),
            ports: vec![Port::tcp(443)],
            ip_families: vec![Family::V4],
            ..ServiceRecord::default()
        };
        change(&mut record);
        self.store(record)
    }

    /// Service `NAME-dns`, which shows that Service's list for DNS.
    pub fn add_companion(&mut self, name: &str) -> &mut Self {
        self.add_service(&format!("{name}-dns"), |service| {
            (service.load_balancer_class, service.finalizers) = (Some("oxide.computer/dns".into()), Vec::new());
            annotated("addresses-of", name)(service);
        })
    }

    pub fn record(&self, name: &str) -> ServiceRecord {
        self.view.services().find(|service| service.record.name == name).unwrap().record.clone()
    }

    pub fn service(&mut self, name: &str, change: impl FnOnce(&mut ServiceRecord)) -> &mut Self {
        let mut record = self.record(name);
        change(&mut record);
        self.store(record)
    }

    fn store(&mut self, mut record: ServiceRecord) -> &mut Self {
        record.resource_version = self.next().to_string();
        self.view.apply(Change::Service(Box::new(record)));
        self
    }

    /// As `kubectl delete` does, with the framework asking for the release.
    pub fn delete_service(&mut self, name: &str) -> &mut Self {
        self.service(name, |service| service.deleting = true);
        self.memory.release(self.record(name), Moment::now());
        self
    }

    /// The Service goes without the controller being asked, as when its finalizer is removed by hand.
    pub fn lose_service(&mut self, name: &str) -> &mut Self {
        self.view.apply(Change::ServiceGone(self.record(name).uid));
        self
    }

    /// A name with `-` after it stands for a pod that is terminating and still serves, and with `+` for one that is starting.
    pub fn endpoints(&mut self, service: &str, nodes: &[&str]) -> &mut Self {
        let endpoint = |name: &&str| {
            let (node, terminating) = (name.trim_end_matches(['-', '+']).to_owned(), name.ends_with('-'));
            EndpointRecord { ready: node == *name, node, serving: terminating, terminating, ..Default::default() }
        };
        self.view.apply(Change::Slice(SliceRecord {
            namespace: "web".into(),
            name: service.into(),
            service: service.into(),
            endpoints: nodes.iter().map(endpoint).collect(),
        }));
        self
    }

    pub fn add_address(&mut self, name: &str, ip: &str, description: &str, holder: Option<&str>) -> &mut Self {
        let (pool, _) = POOLS.iter().find(|(_, start)| ip.starts_with(start)).unwrap();
        let address = Address {
            kind: kind_of(pool),
            is_single: true,
            id: id(&format!("{name} {ip}")),
            name: name.into(),
            description: description.into(),
            mark: Mark::parse(description),
            ip: ip.parse().unwrap(),
            pool: id(pool),
            instance: holder.map(id),
            attachment: (Attachment::Unread, Moment::now()),
            created: Moment::now(),
            born: self.serial.into(),
            modified: self.next().into(),
        };
        self.inventory.addresses.put(address, Moment::now());
        self
    }

    /// Changes a floating IP in Oxide's console. `None` deletes it.
    pub fn address(&mut self, ip: &str, change: impl FnOnce(Address) -> Option<Address>) -> &mut Self {
        let address = self.inventory.addresses.values().find(|address| address.ip.to_string() == ip).unwrap().clone();
        let (key, kind) = (address.id, address.kind);
        let changed = change(address).map(|address| Address { mark: Mark::parse(&address.description), ..address });
        self.inventory.addresses[kind].update(key, changed, Moment::now());
        self
    }

    pub fn attach(&mut self, ip: &str, holder: Option<&str>) -> &mut Self {
        self.address(ip, |address| {
            Some(Address { instance: holder.map(id), attachment: (Attachment::Finished, Moment::now()), ..address })
        })
    }

    /// An address with the mark of Service `app` under another UID or cluster ID.
    pub fn add_marked(&mut self, ip: &str, fields: &str, holder: Option<&str>) -> &mut Self {
        self.add_address("k8s-web-app", ip, &format!("{UPSTREAM} v=1 service=web/app {fields}"), holder)
    }

    pub fn cluster_id(&mut self, id: &str) -> &mut Self {
        self.start_as(id.into())
    }

    /// The controller starts on this etcd or on a copy, and the time passes in which kubelets would report.
    pub fn start_unproven(&mut self) -> &mut Self {
        self.start_as(self.view.cluster_id.clone())
    }

    fn start_as(&mut self, cluster_id: String) -> &mut Self {
        let note = Some(self.view.lineage.note(&self.view.cluster_id))
            .filter(|note| note != "unproven-since=0")
            .unwrap_or_default();
        let earlier = std::mem::take(&mut self.view);
        (self.view.cluster_id, self.view.follows_endpoints) = (cluster_id, true);
        self.view.host = earlier.host.clone();
        let renewed = self.next().into();
        self.view.lineage.observe(&LeaderLease { renewed, note });
        earlier.nodes().for_each(|node| _ = self.view.apply(Change::Node(Box::new(node.record.clone()))));
        earlier.services().for_each(|service| _ = self.view.apply(Change::Service(Box::new(service.record.clone()))));
        self.view.synced_at = Some(Moment::now());
        (self.memory, self.inventory.standing, self.inventory.opened) =
            (Memory::default(), Default::default(), Moment::now());
        let lists = AddressKind::ALL.map(Read::Addresses).into_iter().chain([Read::Instances]);
        lists.for_each(|list| _ = self.read(&list));
        self.wait(15)
    }

    /// Kubernetes has given up on the kubelets of `a`, `b` and `c`.
    pub fn lose_old_nodes(&mut self) -> &mut Self {
        self.ready("a", Readiness::Unknown).ready("b", Readiness::Unknown).ready("c", Readiness::Unknown)
    }

    /// Oxide shows the instance, though the attach has not finished.
    pub fn begin_attach(&mut self, ip: &str, holder: &str) -> &mut Self {
        self.unfinished.push(ip.into());
        self.address(ip, |address| {
            Some(Address { instance: Some(id(holder)), attachment: (Attachment::Unread, Moment::now()), ..address })
        })
    }

    /// An attach or a detach for this node has waited a minute for its sled, and has been rolled back.
    pub fn silence(&mut self, node: &str) -> &mut Self {
        let sent = Moment::now();
        self.wait(60).memory.history.silences.note_waiting(id(node), sent);
        self
    }

    /// Gives a Service the status that upstream writes.
    pub fn list(&mut self, service: &str, ip: &str, holder: &str) -> &mut Self {
        let private = self.inventory.primary_nic(id(holder)).unwrap().ips[0].to_string();
        let entries = [(ip.to_owned(), "Proxy"), (private, "VIP")];
        self.service(service, |service| {
            service.status.ingress = entries.map(|(ip, mode)| Ingress { ip, ip_mode: mode.into() }).into();
        })
    }

    pub fn pool(kind: AddressKind, reference: &str) -> Option<Pool> {
        let is_it = |name: &str| kind_of(name) == kind && (name == reference || id(name).to_string() == reference);
        let (name, start) = POOLS.iter().find(|(name, _)| is_it(name))?;
        let family = if start.contains(':') { Family::V6 } else { Family::V4 };
        Some(Pool {
            id: id(name),
            name: name.to_string(),
            family,
            is_default: !name.ends_with("internal") && *name != "private",
        })
    }
}

pub fn plain(_: &mut ServiceRecord) {}

pub fn port(port: u16) -> impl FnOnce(&mut ServiceRecord) {
    move |service| service.ports = vec![Port::tcp(port)]
}

/// An annotation, without its prefix. An empty value counts as absent.
pub fn annotated(key: &str, value: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| drop(service.annotations.insert(format!("oxide.computer/{key}"), value.into()))
}

pub fn dual_stack(policy: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| (service.ip_families, service.ip_family_policy) = (vec![Family::V4, Family::V6], policy.into())
}

pub fn routed(service: &mut ServiceRecord) {
    annotated("address-mode", "routed")(service);
}

/// Several annotations, as `key=value` with spaces between.
pub fn with(annotations: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| {
        for (key, value) in annotations.split(' ').filter_map(|pair| pair.split_once('=')) {
            annotated(key, value)(service);
        }
    }
}

pub fn local(service: &mut ServiceRecord) {
    service.external_traffic_policy = "Local".into();
}
