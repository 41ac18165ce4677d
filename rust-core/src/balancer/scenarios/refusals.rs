//! Requests that cannot be met as they stand, and what the Warning says to do.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::net::AddressKind;
use crate::inventory::Address;
use crate::rack::Fault;

const IP: &str = "203.0.113.1";
const SUBNET: &str = "198.18.0.77";

fn with_subnet(is_single: bool) -> Scenario {
    let mut s = Scenario::new();
    s.add_address("block", SUBNET, "", None);
    s.address(SUBNET, |address| Some(Address { kind: AddressKind::ExternalSubnet, is_single, ..address }));
    s
}

#[test]
fn an_address_of_the_other_mode() {
    assert_snapshot!(with_subnet(true).add_service("app", annotated("floating-ip", SUBNET)).plan(), @r"
    app: Warning FloatingIPUnavailable: external subnet block (198.18.0.77) needs oxide.computer/address-mode: routed, since no address can change its mode; set that, or ask for another
    app: publish [] not served: FloatingIPUnavailable
    ");
}

#[test]
fn a_subnet_of_several_addresses() {
    assert_snapshot!(with_subnet(false).add_service("app", with("address-mode=routed floating-ip-name=block")).plan(), @r"
    app: Warning FloatingIPUnavailable: external subnet block (198.18.0.77) has more than one address; ask for a /32 or a /128
    app: publish [] not served: FloatingIPUnavailable
    ");
}

#[test]
fn an_address_that_serves_another_namespace() {
    let mut s = Scenario::served();
    s.add_service("other", |service| (service.namespace, service.load_balancer_ip) = ("shop".into(), IP.into()));
    assert_snapshot!(s.plan(), @r"
    other: Warning FloatingIPUnavailable: floating IP k8s-web-app (203.0.113.1) serves Service web/app; free it there, or ask for another; oxide.computer/share-address works only within a namespace
    other: publish [] not served: FloatingIPUnavailable
    ");
}

#[test]
fn more_addresses_than_the_count() {
    let ask = |request| Scenario::new().add_service("app", with(request)).plan().lines().next().unwrap().to_owned();
    let requests = [
        "floating-ip=203.0.113.7,203.0.113.8",
        "address-count=2 floating-ip=203.0.113.7,203.0.113.8,203.0.113.9",
        "floating-ip-pool=default,internal",
    ];
    assert_snapshot!(requests.map(ask).join("\n"), @r"
    app: Warning InvalidAnnotation: the annotation asks for 2 IPv4 addresses; give one for each family, or set oxide.computer/address-count
    app: Warning InvalidAnnotation: the annotation asks for 3 IPv4 addresses; name no more than oxide.computer/address-count says
    app: Warning InvalidAnnotation: the annotation asks for 2 IPv4 addresses; give one for each family
    ");
}

#[test]
fn a_lowered_quota_takes_nothing_away() {
    let mut s = Scenario::served_with(with("address-count=2"));
    s.settings("loadBalancers: {access: [{namespaces: [web], pools: [default], maxAddresses: 1}]}");
    assert_snapshot!(s.plan(), @"app: Warning AccessDenied: loadBalancers.access does not give namespace web as many addresses as it has, with a quota of 1; this Service keeps what it has, but could not get it again");
}

#[test]
fn a_deleted_address_that_oxide_will_not_give_again() {
    let mut s = Scenario::served();
    s.add_service("other", plain).plan();
    s.delete_service("app").plan();
    s.address("203.0.113.2", |_| None).fail("allocate 203.0.113.2", Fault::Invalid);
    assert_snapshot!(s.plan(), @r"
    other: allocate 203.0.113.2 as k8s-web-other - fails
    other: Warning FloatingIPLost: 203.0.113.2 was deleted in Oxide and is no longer free, so the Service gets another address; update DNS, or free it and set oxide.computer/floating-ip: 203.0.113.2
    other: allocate 203.0.113.1 as k8s-web-other
    other: attach 203.0.113.1 to b
    other: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_paused_service_waits_outside_its_group() {
    let mut s = Scenario::served_with(with("share-address=one"));
    s.add_service("late", port(80)).service("late", with("share-address=one paused=true"));
    assert_snapshot!(s.plan(), @r"
    late: Warning Paused: this Service joins its group once oxide.computer/paused is removed
    late: Warning Paused: Service web/late is paused, so nothing is changed in Oxide; remove oxide.computer/paused
    late: publish [] not served: Paused
    ");
}

#[test]
fn a_mark_that_names_no_cluster_is_not_inherited() {
    let mut s = Scenario::new();
    let mark = "Managed by oxide-cloud-controller-manager. v=1 uid=gone service=web/app";
    s.add_address("earlier", "203.0.113.9", mark, None);
    assert_snapshot!(s.add_service("app", plain).plan(), @r"
    app: Warning FloatingIPNotInherited: this Service does not get its earlier address 203.0.113.9 (earlier), but another: its mark names no cluster; if it is this one's, erase its description and set oxide.computer/floating-ip: 203.0.113.9
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn holders_on_one_sled() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    for node in ["a", "b"] {
        s.label(node, "karpenter.oxide.computer/sled-id", "one");
    }
    s.add_service("app", with("address-count=2")).plan();
    s.is_dry_run = true;
    assert_snapshot!(s.plan(), @"web/app: Risk sleds: its holders' Nodes have the same failure domain label, so one sled may carry several of its addresses; put the nodes' instances in a group with the policy fail");
}
