//! What rules a node out, and how addresses are shared among the rest.

use insta::assert_snapshot;
use oxide::types::InstanceState;

use super::builder::*;
use crate::base::net::Family;
use crate::cluster::{Change, NodeRecord, Readiness};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn add_services(s: &mut Scenario, count: u16) -> &mut Scenario {
    (0..count).fold(s, |s, n| s.add_service(&format!("s{n}"), port(8000 + n)))
}

fn load<const N: usize>(s: &Scenario, nodes: [&str; N]) -> [usize; N] {
    nodes.map(|node| s.inventory.addresses.values().filter(|address| address.instance == Some(id(node))).count())
}

#[test]
fn a_warning_counts_the_nodes_by_what_rules_them_out() {
    let mut s = Scenario::with_nodes(&["a", "b", "c", "d"]);
    s.label("a", EXCLUDED, "").label("b", EXCLUDED, "").ready("c", Readiness::False);
    s.instance("d", InstanceState::Stopped);
    let metal = NodeRecord { name: "metal".into(), uid: "metal".into(), ready: Readiness::True, ..Default::default() };
    s.view.apply(Change::Node(Box::new(metal)));
    assert_snapshot!(s.add_service("app", plain).plan(), @r"
    app: Warning NoEligibleNode: 0 of 5 nodes can take the address: 1 no Oxide provider ID; 1 instance stopped; 1 NotReady; 2 labelled node.kubernetes.io/exclude-from-external-load-balancers; add a node or lift one of these
    app: publish [] not served: NoEligibleNode
    ");
    assert_snapshot!(s.node("b", |node| node.labels = Default::default()).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn the_annotation_narrows_the_setting_and_cannot_widen_it() {
    let mut s = Scenario::with_nodes(&["a", "b", "c", "d"]);
    s.settings("loadBalancers: {nodeSelector: role=edge}");
    s.label("a", "team", "blue").label("b", "role", "edge").label("c", "role", "edge").label("c", "team", "blue");
    s.add_service("other", port(80)).add_service("app", annotated("node-selector", "team in (blue, green)")).plan();
    assert_eq!([s.says("other"), s.says("app")], ["Served by node b", "Served by node c"]);
    assert_snapshot!(s.add_service("outside", port(81)).service("outside", annotated("node-selector", "role!=edge")).plan(), @r"
    outside: Warning NoEligibleNode: 0 of 4 nodes can take the address: 4 not matched by the node selector; add a node or lift one of these
    outside: publish [] not served: NoEligibleNode
    ");

    // A holder that no longer matches goes on serving until another node does.
    assert_snapshot!(s.lose_service("outside").node("c", |node| node.labels = [("role", "edge")].into_iter().collect()).plan(), @"app: Warning NoEligibleNode: holder c: not matched by the node selector; 0 of 4 nodes can take the address: 4 not matched by the node selector; add a node or lift one of these");
    assert_snapshot!(s.label("d", "role", "edge").label("d", "team", "blue").plan(), @r"
    app: detach 203.0.113.2 from c
    app: attach 203.0.113.2 to d (NodeNotSelected)
    app: publish [203.0.113.2, d] Served by node d
    ");
    assert_snapshot!(s.service("app", annotated("node-selector", "!team")).plan(), @r"
    app: detach 203.0.113.2 from d
    app: attach 203.0.113.2 to b (NodeNotSelected)
    app: publish [203.0.113.2, b] Served by node b
    ");
}

#[test]
fn a_malformed_selector_places_and_moves_nothing() {
    let malformed = || annotated("node-selector", "team in (blue");
    let mut s = Scenario::new();
    s.label("b", "team", "blue").add_service("app", annotated("node-selector", "team=blue")).plan();
    assert_snapshot!(s.add_service("other", malformed()).service("app", malformed()).plan(), @r#"
    app: Warning InvalidAnnotation: oxide.computer/node-selector: "team in (blue" is not a label selector, such as "role=edge,zone in (a,b),!spot"
    other: Warning InvalidAnnotation: oxide.computer/node-selector: "team in (blue" is not a label selector, such as "role=edge,zone in (a,b),!spot"
    app: publish [203.0.113.1, b] Served by node b, but
    other: publish [] not served: InvalidAnnotation
    "#);
}

#[test]
fn spread_fills_nodes_evenly_and_never_rebalances() {
    let mut s = Scenario::new();
    add_services(s.settings("loadBalancers: {placement: spread}"), 6).plan();
    assert_eq!(load(&s, ["a", "b", "c"]), [2, 2, 2]);
    s.ready("a", Readiness::False).plan();
    assert_eq!(load(&s, ["a", "b", "c"]), [0, 3, 3]);
    assert_eq!(s.ready("a", Readiness::True).plan(), "nothing");
    assert_eq!(s.wait(3600).plan(), "nothing");
    s.add_service("app", plain).plan();
    assert_eq!(s.says("app"), "Served by node a");
}

#[test]
fn a_node_takes_addresses_up_to_oxides_limit() {
    for (families, ephemeral) in [(&[Family::V4][..], 0), (&[Family::V4, Family::V6], 0), (&[Family::V4], 1)] {
        let mut s = Scenario::with_nodes(&[]);
        s.add_node("a", families).take_room("a", 29 - ephemeral).inventory.ephemeral_ips.insert(id("a"), ephemeral);
        add_services(&mut s, 3).plan();
        assert_eq!(load(&s, ["a"]), [32 - ephemeral]);
        let steps = s.add_service("app", plain).plan();
        assert!(steps.contains("publish [] not served: NoEligibleNode"), "{steps}");
        assert!(steps.contains("no room for another external IP"), "{steps}");
        s.add_node("b", families).plan();
        assert_eq!(s.says("app"), "Served by node b");
    }
}

#[test]
fn services_that_arrive_together_overflow_to_the_next_node() {
    let mut s = Scenario::new();
    assert_eq!(add_services(&mut s, 34).plan_calls().lines().count(), 2 * 34, "one allocation and one attach each");
    assert_eq!(load(&s, ["a", "b", "c"]), [32, 2, 0]);
}

#[test]
fn an_attach_that_awaits_its_reply_takes_room_only_once() {
    let mut s = Scenario::new();
    s.take_room("a", 30).hang("attach 203.0.113.1 to a").add_service("app", plain).plan();
    assert_snapshot!(s.attach("203.0.113.1", Some("a")).add_service("other", port(8443)).plan_calls(), @r"
    other: allocate 203.0.113.2 as k8s-web-other
    other: attach 203.0.113.2 to a
    ");
}

#[test]
fn pools_that_a_failover_brings_together_get_a_warning() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).plan();
    for (name, number) in [("admin", 8443), ("metrics", 9090)] {
        let steps = s.add_service(name, port(number)).service(name, with("floating-ip-pool=internal")).plan();
        assert!(steps.ends_with("Served by node b\n") && !steps.contains("Warning"), "{steps}");
    }
    assert_snapshot!(s.ready("b", Readiness::False).plan(), @r"
    admin: detach 192.0.2.1 from b
    admin: attach 192.0.2.1 to a (NodeNotReady)
    metrics: detach 192.0.2.2 from b
    metrics: attach 192.0.2.2 to a (NodeNotReady)
    admin: publish [192.0.2.1, a] Served by node a
    metrics: publish [192.0.2.2, a] Served by node a
    admin: Warning PoolsShareNode: node a has this Service's address from pool internal and that of Service web/app from pool default, and each reaches the other's ports; add nodes, or set loadBalancers.separatePools
    ");
}
