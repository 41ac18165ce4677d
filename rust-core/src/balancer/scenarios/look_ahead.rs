//! Placement that thinks of other Services, and of the next move.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::net::Family;
use crate::cluster::Readiness;
use crate::rack::Fault;

#[test]
fn a_service_that_can_go_anywhere_avoids_the_nodes_of_a_local_one() {
    let mut s = Scenario::new();
    s.add_service("ingress", local).endpoints("ingress", &["a", "b"]).plan();
    assert_snapshot!(s.add_service("app", plain).plan(), @r"
    app: allocate 203.0.113.2 as k8s-web-app
    app: attach 203.0.113.2 to c
    app: publish [203.0.113.2, c] Served by node c
    ");
}

#[test]
fn it_makes_way_for_a_local_one_that_would_be_down() {
    let mut s = Scenario::served();
    s.add_service("ingress", local).endpoints("ingress", &["a", "b"]).plan();
    assert_snapshot!(s.ready("b", Readiness::False).plan(), @r"
    ingress: Warning NoEligibleNode: holder b: NotReady; 0 of 3 nodes can take the address: 1 NotReady; 1 port in use (TCP/443 by web/app); 1 no ready endpoint; add a node or lift one of these
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (MakingWay)
    ingress: publish [203.0.113.2, b] not served: NoEligibleNode
    app: publish [203.0.113.1, c] Served by node c
    ingress: detach 203.0.113.2 from b
    ingress: attach 203.0.113.2 to a (NodeNotReady)
    ingress: publish [203.0.113.2, a] Served by node a
    ");
}

#[test]
fn it_stays_when_it_has_nowhere_to_go_itself() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).add_service("ingress", local).endpoints("ingress", &["a", "b"]).plan();
    assert_snapshot!(s.ready("b", Readiness::False).plan(), @r"
    ingress: Warning NoEligibleNode: holder b: NotReady; 0 of 2 nodes can take the address: 1 NotReady; 1 port in use (TCP/443 by web/app); add a node or lift one of these
    ingress: publish [203.0.113.2, b] not served: NoEligibleNode
    ");
}

#[test]
fn replacing_every_node_moves_an_address_once() {
    let mut s = Scenario::served();
    let mut moves = String::new();
    for (old, new) in [("a", "x"), ("b", "y"), ("c", "z")] {
        s.wait(120).add_node(new, &[Family::V4]).plan();
        moves += &s.cordon(old).plan().replace("nothing", "");
        s.delete_node(old).plan();
    }
    assert_snapshot!(moves, @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to x (NodeCordoned)
    app: publish [203.0.113.1, x] Served by node x
    ");
}

#[test]
fn check_hears_of_a_service_with_nowhere_to_fail_over_to() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).add_service("shop", plain).add_service("free", routed).plan();
    s.is_dry_run = true;
    assert_snapshot!(s.plan(), @r"
    web/app: Risk failover: if node a fails, it has nowhere to go: 1 port in use (TCP/443 by web/shop); add a node or lift one of these
    web/shop: Risk failover: if node b fails, it has nowhere to go: 1 port in use (TCP/443 by web/app); add a node or lift one of these
    ");
}

#[test]
fn nothing_makes_way_for_a_service_that_can_have_no_address() {
    let mut s = Scenario::served();
    s.add_service("ingress", local).service("ingress", with("floating-ip-pool=missing")).endpoints("ingress", &["a"]);
    assert!(!s.plan().contains("detach"));
}

#[test]
fn making_way_counts_only_the_addresses_that_the_local_service_must_have() {
    let mut s = Scenario::with_nodes(&["a"]);
    s.add_service("app", plain).add_node("b", &[Family::V4]).add_node("c", &[Family::V4]).cordon("a").plan();
    s.add_service("ingress", local)
        .service("ingress", dual_stack("PreferDualStack"))
        .endpoints("ingress", &["a"])
        .plan();
    let plan = s.endpoints("ingress", &["b", "c"]).plan();
    assert!(plan.contains("ingress: attach 203.0.113.2 to c") && !plan.contains("MakingWay"), "{plan}");
}

#[test]
fn a_local_service_that_can_have_no_address_keeps_no_node_free() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).plan();
    s.add_service("hopeless", local)
        .service("hopeless", with("floating-ip-pool=missing"))
        .endpoints("hopeless", &["b"]);
    assert!(s.add_service("ingress", local).endpoints("ingress", &["a"]).plan().contains("to b (MakingWay)"));
}

#[test]
fn nothing_keeps_making_way_for_a_service_whose_attaches_fail() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).plan();
    s.fail("attach 203.0.113.2", Fault::Invalid).add_service("ingress", local).endpoints("ingress", &["a", "b"]);
    let plans: String = (0..30).map(|_| s.wait(2).plan()).collect();
    assert_eq!(plans.matches("MakingWay").count(), 1, "{plans}");
}
