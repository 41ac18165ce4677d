//! Which node a new address goes to.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::net::{Family, Port};
use crate::cluster::Readiness;

#[test]
fn a_new_service_goes_to_the_first_eligible_node_by_name() {
    let mut s = Scenario::new();
    assert_snapshot!(s.ready("a", Readiness::False).add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_cordoned_node_is_the_last_choice() {
    let mut s = Scenario::new();
    assert_snapshot!(s.cordon("a").add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn services_on_one_port_get_a_node_each_and_others_share() {
    let mut s = Scenario::served();
    assert_snapshot!(s.add_service("shop", plain).add_service("mail", port(25)).plan(), @r"
    shop: allocate 203.0.113.2 as k8s-web-shop
    mail: allocate 203.0.113.3 as k8s-web-mail
    shop: attach 203.0.113.2 to b
    mail: attach 203.0.113.3 to a
    shop: publish [203.0.113.2, b] Served by node b
    mail: publish [203.0.113.3, a] Served by node a
    ");
}

#[test]
fn spread_picks_the_node_with_the_fewest_addresses() {
    let mut s = Scenario::served();
    assert_snapshot!(s.settings("loadBalancers: {placement: spread}").add_service("mail", port(25)).plan(), @r"
    mail: allocate 203.0.113.2 as k8s-web-mail
    mail: attach 203.0.113.2 to b
    mail: publish [203.0.113.2, b] Served by node b
    ");
}

#[test]
fn pools_are_kept_apart() {
    let mut s = Scenario::served();
    s.add_service("mail", port(25)).service("mail", annotated("floating-ip-pool", "internal"));
    assert_snapshot!(s.plan(), @r"
    mail: allocate 192.0.2.1 as k8s-web-mail
    mail: attach 192.0.2.1 to b
    mail: publish [192.0.2.1, b] Served by node b
    ");
}

#[test]
fn a_node_selector_narrows_the_nodes() {
    let mut s = Scenario::new();
    s.label("c", "role", "edge");
    assert_snapshot!(s.add_service("app", annotated("node-selector", "role=edge")).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to c
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_full_node_is_passed_over() {
    let mut s = Scenario::new();
    for n in 1..=32 {
        s.add_address(&format!("theirs-{n}"), &format!("203.0.113.{}", 100 + n), "", Some("a"));
    }
    assert_snapshot!(s.add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn with_no_eligible_node_nothing_is_allocated_until_there_is_one() {
    let mut s = Scenario::served();
    s.ready("b", Readiness::False).ready("c", Readiness::Unknown);
    assert_snapshot!(s.add_service("shop", plain).plan(), @r"
    shop: Warning NoEligibleNode: 0 of 3 nodes can take the address: 1 NotReady; 1 readiness Unknown; 1 port in use (TCP/443 by web/app); add a node or lift one of these
    shop: publish [] not served: NoEligibleNode
    ");
    assert_snapshot!(s.ready("c", Readiness::True).plan(), @r"
    shop: allocate 203.0.113.2 as k8s-web-shop
    shop: attach 203.0.113.2 to c
    shop: publish [203.0.113.2, c] Served by node c
    ");
}

#[test]
fn the_kubelets_port_is_never_taken() {
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", port(10250)).plan(), @r"
    app: Warning NoEligibleNode: 0 of 3 nodes can take the address: 3 port needed by the node itself (TCP/10250); add a node or lift one of these
    app: publish [] not served: NoEligibleNode
    ");
}

#[test]
fn a_local_service_goes_where_its_pods_are() {
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", local).endpoints("app", &["c"]).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to c
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn both_families_go_to_one_node_that_has_them() {
    let mut s = Scenario::with_nodes(&["b"]);
    assert_snapshot!(s.add_node("a", &[Family::V4]).add_service("app", dual_stack("RequireDualStack")).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: allocate 2001:db8::1 as k8s-web-app-757fa18c78
    app: attach 203.0.113.1 to b
    app: attach 2001:db8::1 to b
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn a_preferred_second_family_is_done_without() {
    let mut s = Scenario::with_nodes(&[]);
    assert_snapshot!(s.add_node("a", &[Family::V4]).add_service("app", dual_stack("PreferDualStack")).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: Warning IPFamilyUnavailable: node a cannot take an IPv6 address; its primary NIC needs that family, and room for another external IP
    app: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn in_a_clash_the_edited_service_is_withdrawn_and_moves() {
    let mut s = Scenario::served();
    s.add_service("mail", port(25)).plan();
    assert_snapshot!(s.service("app", port(25)).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (PortInUse)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_clash_is_undone_while_a_new_leader_still_waits_for_oxide() {
    let mut s = Scenario::served();
    s.add_service("mail", port(25)).plan();
    assert_snapshot!(s.restart().hang("read").service("app", port(25)).plan(), @"app: publish [203.0.113.1] not served: TCP/25 on node a belongs to Service web/mail, so this Service is no longer published there; change the port or add a node");
}

#[test]
fn a_local_service_with_no_pod_gets_its_address_and_takes_no_port() {
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", local).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: Warning NoEligibleNode: 0 of 3 nodes can take the address: 3 no ready endpoint; add a node or lift one of these
    app: publish [203.0.113.1] not served: NoEligibleNode
    ");
    assert_snapshot!(s.add_service("shop", plain).plan(), @r"
    app: Warning NoEligibleNode: 0 of 3 nodes can take the address: 3 no ready endpoint; add a node or lift one of these
    shop: allocate 203.0.113.2 as k8s-web-shop
    shop: attach 203.0.113.2 to a
    shop: publish [203.0.113.2, a] Served by node a
    ");
    assert_snapshot!(s.endpoints("app", &["b"]).plan(), @r"
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_node_whose_network_is_unavailable_is_not_eligible() {
    let mut s = Scenario::new();
    assert_snapshot!(s.node("a", |node| node.network_unavailable = true).add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_port_on_an_external_ip_is_taken() {
    let mut s = Scenario::new();
    let ip = s.view.node("a").unwrap().internal_ips[0].to_string();
    s.add_service("legacy", |service| {
        (service.kind, service.finalizers, service.external_ips) = ("ClusterIP".into(), vec![], vec![ip])
    });
    assert_snapshot!(s.add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn another_services_node_port_is_refused() {
    let mut s = Scenario::new();
    s.add_service("other", |service| {
        (service.kind, service.finalizers, service.node_ports) = ("NodePort".into(), vec![], vec![Port::tcp(30443)])
    });
    assert_snapshot!(s.add_service("app", port(30443)).plan(), @r"
    app: Warning NodePortTaken: refused: on node a it takes TCP/30443 from another Service, whose node port it is; use another port, set oxide.computer/address-mode: routed, or add node-ports to loadBalancers.acceptedRisks
    app: publish [] not served: NodePortTaken
    ");
}

#[test]
fn a_port_with_a_usual_owner_gets_a_warning_unless_it_is_reserved() {
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", port(50000)).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: Warning NodePortTaken: on node a this Service takes over TCP/50000 (usually the Talos API); if the node needs that, use another port, and refuse it with loadBalancers.reservedPorts
    app: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.settings("loadBalancers: {reservedPorts: [TCP/179]}").add_service("bgp", port(179)).plan(), @r"
    app: Warning NodePortTaken: on node a this Service takes over TCP/50000 (usually the Talos API); if the node needs that, use another port, and refuse it with loadBalancers.reservedPorts
    bgp: Warning NoEligibleNode: 0 of 3 nodes can take the address: 3 port needed by the node itself (TCP/179); add a node or lift one of these
    bgp: publish [] not served: NoEligibleNode
    ");
}
