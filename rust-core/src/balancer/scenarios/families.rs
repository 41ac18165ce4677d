//! A Service with an IPv4 and an IPv6 address. Node `a` has only IPv4.

use insta::assert_snapshot;
use oxide::types::InstanceState;

use super::builder::*;
use crate::base::net::Family;
use crate::cluster::{Readiness, ServiceRecord};
use crate::rack::Fault;

const REQUIRE: &str = "RequireDualStack";
const PREFER: &str = "PreferDualStack";

fn mixed_nodes() -> Scenario {
    let mut s = Scenario::with_nodes(&["b", "c"]);
    s.add_node("a", &[Family::V4]);
    s
}

fn only_v6(service: &mut ServiceRecord) {
    (service.ip_families, service.ip_family_policy) = (vec![Family::V6], "SingleStack".into());
}

#[test]
fn addresses_follow_the_order_of_the_families() {
    let mut s = mixed_nodes();
    assert_snapshot!(s.add_service("app", only_v6).plan(), @r"
    app: allocate 2001:db8::1 as k8s-web-app
    app: attach 2001:db8::1 to b
    app: publish [2001:db8::1, b/v6] Served by node b
    ");
    s.service("app", dual_stack(REQUIRE)).service("app", |service| service.ip_families.reverse());
    assert_snapshot!(s.plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app-3f84c6b7c6
    app: attach 203.0.113.1 to b
    app: publish [2001:db8::1, 203.0.113.1, b/v6, b] Served by node b
    ");
    assert_snapshot!(s.service("app", only_v6).plan(), @r"
    app: publish [2001:db8::1, b/v6] Served by node b
    app: delete 203.0.113.1
    app: record the claim
    ");
}

#[test]
fn a_preferred_family_is_kept_for_later_in_a_failover_to_a_node_without_it() {
    let mut s = mixed_nodes();
    s.add_service("app", dual_stack(PREFER)).plan();
    assert_eq!(s.rack(), ["203.0.113.1 on b", "2001:db8::1 on b"]);
    assert_snapshot!(s.ready("c", Readiness::False).ready("b", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from b
    app: attach 203.0.113.1 to a (NodeNotReady)
    app: Warning IPFamilyUnavailable: node a cannot take an IPv6 address; its primary NIC needs that family, and room for another external IP
    app: publish [203.0.113.1, 2001:db8::1, a] Served by node a
    ");
}

#[test]
fn a_required_family_says_what_it_lacks() {
    let mut s = Scenario::with_nodes(&[]);
    assert_snapshot!(s.add_node("a", &[Family::V4]).add_service("app", dual_stack(REQUIRE)).plan(), @r"
    app: Warning NoEligibleNode: 0 of 1 nodes can take the address: 1 primary NIC lacks the address family; add a node or lift one of these
    app: publish [] not served: NoEligibleNode
    ");
    assert_snapshot!(s.fail("allocate 2001", Fault::NotFound).add_node("b", &[Family::V4, Family::V6]).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: allocate 2001:db8::1 as k8s-web-app-757fa18c78 - fails
    app: Warning AllocationFailed: cannot allocate an address from the default IPv6 pool: refused; give the silo a default pool, or set oxide.computer/floating-ip-pool
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b, but
    ");
    s.end_troubles().wait(60).plan();
    assert_eq!(s.rack(), ["203.0.113.1 on b", "2001:db8::1 on b"]);
    assert_eq!(s.published("app"), ["203.0.113.1", "2001:db8::1"]);
}

#[test]
fn becoming_dual_stack_moves_off_a_node_with_one_family() {
    let mut s = mixed_nodes();
    s.add_service("app", plain).plan();
    assert_snapshot!(s.service("app", dual_stack(REQUIRE)).plan(), @r"
    app: allocate 2001:db8::1 as k8s-web-app-757fa18c78
    app: attach 2001:db8::1 to b
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NoAddressFamily)
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn an_annotation_takes_a_value_for_each_family() {
    let mut s = mixed_nodes();
    assert_snapshot!(s.add_service("app", dual_stack(PREFER)).service("app", with("floating-ip=203.0.113.9")).plan(), @r"
    app: Warning IPFamilyUnavailable: the request covers only IPv4; for an IPv6 address too, add a second value to the annotation after a comma
    app: allocate 203.0.113.9 as k8s-web-app
    app: attach 203.0.113.9 to a
    app: publish [203.0.113.9, a] Served by node a
    ");
    s.service("app", dual_stack(REQUIRE)).service("app", annotated("floating-ip", "2001:DB8:0::9, 203.0.113.9"));
    assert_snapshot!(s.plan(), @r"
    app: allocate 2001:db8::9 as k8s-web-app-757fa18c78
    app: attach 2001:db8::9 to b
    app: detach 203.0.113.9 from a
    app: attach 203.0.113.9 to b (NoAddressFamily)
    app: publish [203.0.113.9, 2001:db8::9, b, b/v6] Served by node b
    ");
    assert_snapshot!(s.service("app", with("floating-ip=203.0.113.9")).plan(), @r"
    app: Warning IPFamilyUnavailable: the request covers only IPv4; for an IPv6 address too, add a second value to the annotation after a comma
    app: publish [203.0.113.9, 2001:db8::9, b, b/v6] Served by node b, but
    ");
    assert_eq!(s.published("app"), ["203.0.113.9", "2001:db8::9"]);
}

#[test]
fn both_addresses_are_retained() {
    let mut s = mixed_nodes();
    s.add_service("app", dual_stack(REQUIRE)).service("app", with("floating-ip-retain=true")).plan();
    s.delete_service("app").plan();
    assert_eq!(s.rack(), ["203.0.113.1", "2001:db8::1"]);
    assert_snapshot!(s.add_service("app", |service| service.uid = "again".into()).service("app", dual_stack(REQUIRE)).plan(), @r"
    app: mark 203.0.113.1 uid=again service=web/app cluster=this-cluster
    app: mark 2001:db8::1 uid=again service=web/app cluster=this-cluster
    app: attach 203.0.113.1 to b
    app: attach 2001:db8::1 to b
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn a_second_address_that_no_node_accepts_leaves_the_first_alone() {
    let mut s = mixed_nodes();
    s.ready("a", Readiness::False).add_service("app", plain).plan();
    assert_snapshot!(s.fail("attach", Fault::Invalid).service("app", dual_stack(REQUIRE)).plan(), @r"
    app: allocate 2001:db8::1 as k8s-web-app-757fa18c78
    app: attach 2001:db8::1 to b - fails
    app: attach 2001:db8::1 to c - fails
    app: Warning NoEligibleNode: holder b: Oxide refused to attach; 0 of 3 nodes can take the address: 1 NotReady; 2 Oxide refused to attach (refused); add a node or lift one of these
    app: publish [203.0.113.1, b] Served by node b, but
    ");
    assert_snapshot!(s.end_troubles().wait(60).plan(), @r"
    app: attach 2001:db8::1 to b
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn an_optional_address_that_no_node_accepts_does_not_block_a_drain() {
    let mut s = mixed_nodes();
    s.ready("a", Readiness::False).add_service("app", plain).plan();
    s.fail("attach 2001", Fault::Invalid).service("app", dual_stack(PREFER)).plan();
    s.cordon("b").plan();
    assert_eq!(s.rack(), ["203.0.113.1 on c", "2001:db8::1"]);
    assert_eq!(s.published("app"), ["203.0.113.1"]);
    assert!(s.says("app").starts_with("Served by node c"));
}

#[test]
fn a_stuck_replacement_moves_no_address_off_a_full_holder() {
    let mut s = Scenario::new();
    s.take_room("a", 30).give("shop").add_address("shop", "2001:db8::77", "", Some("c"));
    s.instance("c", InstanceState::Failed).add_service("app", dual_stack(REQUIRE)).plan();
    assert_eq!(s.says("app"), "Served by node a");
    s.fail("detach 2001:db8::77", Fault::Invalid).service("app", with("floating-ip=203.0.113.1,2001:db8::77"));
    assert_snapshot!(s.plan(), @r"
    app: record the claim
    app: detach 2001:db8::77 from c - fails
    app: Warning HolderFailed: instance c has failed, and Oxide does not detach 2001:db8::77 from a failed instance; run `oxide instance stop --instance 00000000-0000-0000-0000-002e7d2c03a9` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders
    app: publish [203.0.113.1, 2001:db8::1, a, a/v6] Served by node a, but
    ");
    s.end_troubles().instance("c", InstanceState::Stopped).wait(1).plan();
    assert_eq!(s.published("app"), ["203.0.113.1", "2001:db8::77"]);
    assert!(s.says("app") == "Served by node a" && s.find("203.0.113.1").instance == Some(id("a")));
}

#[test]
fn the_first_familys_move_does_not_count_against_the_second() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.take_room("b", 30).service("app", with("preferred-node=b")).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NotPreferred)
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NotPreferred)
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn unfinished_attaches_on_a_silent_instance_are_repeated_one_at_a_time() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    s.silence("a").wait(200).begin_attach("203.0.113.1", "a").begin_attach("2001:db8::1", "a").hang("attach");
    assert_snapshot!(s.plan(), @"app: attach 203.0.113.1 to a - hangs");
}
