//! The core's half of the golden files. `go-shim/internal/core` tests the shim against the same ones.

use oxide_ccm::abi::requests::{Reply, Request};
use oxide_ccm::base::error::{Error, ErrorKind};
use oxide_ccm::base::labels::Labels;
use oxide_ccm::base::net::{Family, Port, Protocol};
use oxide_ccm::cluster::access::{Purpose, permissions};
use oxide_ccm::cluster::events::{Event, Reason};
use oxide_ccm::cluster::outbox::{Outcome, Work};
use oxide_ccm::cluster::{
    CLEANUP_FINALIZER, Change, Condition, EndpointRecord, Host, Ingress, LeaderLease, NodeAddress, NodeLease,
    NodeRecord, OWN_FINALIZER, Readiness, ServiceRecord, SliceRecord, Status,
};
use oxide_ccm::commands::{Cleanup, Cluster, Command, HostPort, Leadership, LeaseRecord, Question, Selftest};
use oxide_ccm::config::Settings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn golden<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("{}/tests/golden/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Requests have no `PartialEq`, and their `Debug` form shows every field.
#[track_caller]
fn assert_parses_to<T: DeserializeOwned + std::fmt::Debug>(name: &str, expected: T) {
    assert_eq!(format!("{:#?}", golden::<T>(name)), format!("{expected:#?}"));
}

#[track_caller]
fn assert_replies_with(name: &str, result: Result<Value, Error>) {
    assert_eq!(json!(Reply::from(result)), golden::<Value>(name));
}

fn node_identity() -> NodeRecord {
    NodeRecord {
        name: "w1".into(),
        uid: "node-1".into(),
        created: 1_700_000_000,
        provider_id: "oxide://7d4c1c0e-52a6-4f0b-9d57-3f6e1b1a9c20".into(),
        taints: vec!["node.cloudprovider.kubernetes.io/uninitialized".into()],
        ..NodeRecord::default()
    }
}

fn service() -> ServiceRecord {
    let ingress = |ip: &str, mode: &str| Ingress { ip: ip.into(), ip_mode: mode.into() };
    let condition = |kind: &str, reason: &str, message: &str| Condition {
        kind: kind.into(),
        status: "True".into(),
        reason: reason.into(),
        message: message.into(),
    };
    ServiceRecord {
        namespace: "web".into(),
        name: "app".into(),
        uid: "service-1".into(),
        resource_version: "42".into(),
        created: 1_700_000_000,
        deleting: true,
        finalizers: vec![CLEANUP_FINALIZER.into()],
        annotations: [("oxide.computer/floating-ip-pool".into(), "public".into())].into(),
        kind: "LoadBalancer".into(),
        load_balancer_class: Some("example.com/other".into()),
        ports: vec![
            Port::tcp(443),
            Port { protocol: Protocol::Udp, port: 53 },
            Port { protocol: Protocol::Sctp, port: 65535 },
        ],
        node_ports: vec![Port::tcp(30443), Port::tcp(31000)],
        health_check_node_port: 31000,
        ip_families: vec![Family::V6, Family::V4],
        ip_family_policy: "PreferDualStack".into(),
        external_traffic_policy: "Local".into(),
        load_balancer_ip: "203.0.113.9".into(),
        external_ips: vec!["172.30.0.7".into()],
        status_manager: "metallb".into(),
        recorded: 1_700_000_060,
        source_ranges: vec!["192.0.2.0/24".into()],
        status: Status {
            ingress: vec![ingress("203.0.113.1", "Proxy"), ingress("172.30.0.5", "VIP")],
            conditions: vec![
                condition("oxide.computer/Claim", "Recorded", "v=1"),
                condition("oxide.computer/Served", "Attached", "Served by node w1"),
            ],
        },
    }
}

fn slice(endpoints: Vec<EndpointRecord>) -> SliceRecord {
    SliceRecord { namespace: "web".into(), name: "app-x1".into(), service: "app".into(), endpoints }
}

#[test]
fn nodes_parse() {
    assert_parses_to("request-instance-exists", Request::InstanceExists(node_identity()));
    let whole = NodeRecord {
        deleting: true,
        ready: Readiness::False,
        heartbeat: 1_700_000_300,
        ready_since: 1_700_000_200,
        network_unavailable: true,
        sled_unhealthy: true,
        holds_addresses: Some(false),
        unschedulable: true,
        labels: Labels::from_iter([("role", "edge")]),
        addresses: vec![NodeAddress { kind: "InternalIP".into(), address: "172.30.0.5".into() }],
        node_ip: "172.30.0.6".into(),
        kubelet_port: 10250,
        pod_cidrs: vec!["10.244.1.0/24".into()],
        annotations: Labels::from_iter([("alpha.kubernetes.io/provided-node-ip", "172.30.0.6")]),
        system_uuid: "7d4c1c0e-52a6-4f0b-9d57-3f6e1b1a9c20".into(),
        boot_id: "boot-1".into(),
        os_image: "Talos (v1.11.0)".into(),
        ..node_identity()
    };
    assert_parses_to("request-observe-node", Request::Observe(Change::Node(Box::new(whole))));
}

#[test]
fn services_parse() {
    assert_parses_to("request-observe-service", Request::Observe(Change::Service(Box::new(service()))));
}

#[test]
fn slices_parse() {
    let endpoint = |address: &str, node: &str, terminating: bool| EndpointRecord {
        address: address.into(),
        node: node.into(),
        ready: !terminating,
        serving: true,
        terminating,
    };
    let endpoints =
        vec![endpoint("10.244.1.2", "w1", false), endpoint("10.244.2.2", "w2", true), endpoint("192.0.2.7", "", false)];
    assert_parses_to("request-observe-slice", Request::Observe(Change::Slice(slice(endpoints))));
}

#[test]
fn deletions_parse() {
    let gone =
        [Change::NodeGone("w1".into()), Change::ServiceGone("service-1".into()), Change::SliceGone(slice(vec![]))];
    assert_parses_to("requests-observe-gone", gone.map(Request::Observe));
}

#[test]
fn outcomes_parse() {
    let found = Outcome::Found { uid: "service-1".into(), kind: "LoadBalancer".into() };
    let outcomes = [Outcome::Done, Outcome::Conflict, Outcome::Absent, Outcome::Failed("timed out".into()), found];
    assert_parses_to("outcomes", outcomes);
}

#[test]
fn lease_requests_parse() {
    assert_parses_to("requests-lease", [Request::Now {}, Request::AllowWrites { until: 12_000 }]);
}

#[test]
fn lineage_requests_parse() {
    let requests = [
        Request::RunsOn(Host { boot_id: "boot-1".into(), is_in_cluster: true }),
        Request::ObserveLeaderLease(LeaderLease { renewed: 1_700_000_000, note: "1699999000".into() }),
        Request::ObserveLeaderLease(LeaderLease::default()),
        Request::LeaseNote {},
        Request::Observe(Change::NodeLease(NodeLease {
            name: "w1".into(),
            renewed: 1_700_000_000,
            duration_seconds: 40,
        })),
        Request::Lacks(Purpose::KubeletLeases),
    ];
    assert_parses_to("requests-lineage", requests);
}

#[test]
fn host_ports_parse() {
    let used =
        |port, host_ip: &str| HostPort { node: "w1".into(), pod: "edge/proxy".into(), port, host_ip: host_ip.into() };
    let host_ports = vec![used(Port::tcp(443), ""), used(Port { protocol: Protocol::Udp, port: 53 }, "127.0.0.1")];
    let question = Question { command: Command::Check, cluster: Cluster::Read(vec![]), host_ports };
    assert_parses_to("request-check", Request::Explain(question));
}

#[test]
fn commands_parse() {
    let lease =
        LeaseRecord { holder: "cp1_a".into(), renewed: 1_700_000_000, duration_seconds: 15, now: 1_700_000_002 };
    let commands = vec![
        Command::Status(Leadership::Lease(lease)),
        Command::Status(Leadership::Missing("kube-system/ccm".into())),
        Command::Status(Leadership::Unreadable("forbidden".into())),
        Command::Status(Leadership::Off),
        Command::Selftest(Selftest {
            instances: "w1,w2".into(),
            pool: "public".into(),
            subnet_pool: "routed".into(),
            yes: true,
        }),
        Command::Cleanup(Cleanup {
            cluster_id: "east".into(),
            only: "rules".into(),
            include_retained: false,
            include_running: true,
            yes: true,
        }),
        Command::Interrupt,
    ];
    assert_parses_to("requests-commands", commands);
}

#[test]
fn work_serialises() {
    let record = service();
    let work = [
        Work::Event(Event::new(record.reference(), Reason::NoEligibleNode, "no node is Ready")),
        Work::Publish {
            id: 1,
            service: record.reference(),
            resource_version: "42".into(),
            status: service().status,
            finalizer: Some(CLEANUP_FINALIZER),
            drop_finalizers: vec![OWN_FINALIZER],
        },
        Work::Find { id: u64::MAX, service: record.reference() },
        Work::MarkPods { id: 2, node: node_identity().reference(), message: "Node w1 is down".into() },
        Work::SetHoldsAddresses { id: 3, node: node_identity().reference(), holds: true },
    ];
    assert_replies_with("reply-work", Ok(json!(work)));
}

#[test]
fn permissions_serialise() {
    let find = |verb, resource| {
        permissions(&Settings::default()).into_iter().find(|p| p.verb == verb && p.resource == resource)
    };
    assert_replies_with("reply-permissions", Ok(json!([find("list", "endpointslices"), find("update", "leases")])));
}

#[test]
fn errors_serialise() {
    assert_replies_with("reply-error", Err(Error::new(ErrorKind::Deadline, "no answer")));
    assert_replies_with("reply-fatal", Err(Error::new(ErrorKind::BadRequest, "malformed")));
}
