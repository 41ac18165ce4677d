//! A group owns its addresses: no outcome depends on which member is first, or on the order of edits.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::net::{Family, Port};
use crate::cluster::{Readiness, ServiceRecord};
use crate::rack::Fault;

fn member(number: u16) -> impl FnOnce(&mut ServiceRecord) {
    move |service| {
        port(number)(service);
        with("share-address=web")(service);
    }
}

/// Served on 203.0.113.1 by node a.
fn pair() -> Scenario {
    let mut s = Scenario::new();
    s.add_service("old", member(80)).add_service("young", member(443)).plan();
    s
}

fn in_either_order(test: impl Fn(&mut Scenario, &str, &str)) {
    test(&mut pair(), "old", "young");
    test(&mut pair(), "young", "old");
}

#[test]
fn a_member_that_no_node_suits_does_not_keep_the_others_down() {
    let edits: [fn(&mut ServiceRecord); 2] = [|s| with("node-selector=no=such")(s), |s| port(10250)(s)];
    for edit in edits {
        in_either_order(|s, edited, other| {
            s.service(edited, edit).plan();
            s.ready("a", Readiness::False).plan();
            assert_eq!(s.says(other), "Served by node b");
        });
    }
}

#[test]
fn nor_while_two_groups_become_one_and_both_holders_fail() {
    let mut s = pair();
    for (name, number) in [("dns", 53), ("mail", 25)] {
        s.add_service(name, member_with(number, "share-address=other")).service(name, with("preferred-node=b")).plan();
    }
    assert_eq!(s.rack(), ["203.0.113.1 on a", "203.0.113.2 on b"]);
    for name in ["young", "mail"] {
        s.service(name, with("node-selector=no=such")).plan();
    }
    s.service("dns", with("share-address=web")).service("mail", with("share-address=web"));
    s.ready("a", Readiness::False).ready("b", Readiness::False).plan();
    assert_eq!([s.says("old"), s.says("dns")], ["Served by node c"; 2]);
}

#[test]
fn one_that_dropped_the_key_keeps_the_address_if_the_other_goes_before_it_has_its_own() {
    in_either_order(|s, leaver, other| {
        s.fail("allocate", Fault::NoCapacity).service(leaver, with("share-address=")).plan();
        s.delete_service(other).plan();
        assert!(!s.has_service(other));
        s.ready("a", Readiness::False).plan();
        assert_eq!((s.rack(), s.says(leaver)), (vec!["203.0.113.1 on b".into()], "Served by node b".into()));
    });
}

#[test]
fn the_address_that_has_served_longest_stays() {
    let mut s = Scenario::served();
    s.add_service("new", member(80)).plan();
    assert_snapshot!(s.service("app", member(443)).plan(), @r"
    app: mark 203.0.113.1 uid=app service=web/app cluster=this-cluster group=web
    new: publish [203.0.113.1, a] Served by node a
    app: record the claim
    new: delete 203.0.113.2
    new: record the claim
    ");
}

#[test]
fn so_it_does_when_the_key_is_renamed() {
    for is_at_once in [true, false] {
        in_either_order(|s, first, second| {
            s.service(first, with("share-address=renamed"));
            let mut calls = if is_at_once { String::new() } else { s.plan_calls() };
            calls += &s.service(second, with("share-address=renamed")).plan_calls();
            assert!(!calls.contains("detach 203.0.113.1"), "{calls}");
            assert_eq!(s.rack(), ["203.0.113.1 on a"]);
            assert_eq!([s.published(first), s.published(second)], [["203.0.113.1"]; 2]);
        });
    }
}

#[test]
fn the_address_stays_while_any_service_has_the_key() {
    for has_finalizer in [true, false] {
        let mut s = Scenario::served_with(member(443));
        s.add_service("renamed", member(443));
        let finalizers = s.record("renamed").finalizers;
        s.service("renamed", |service| service.finalizers.retain(|_| has_finalizer)).plan();
        let mut calls = s.delete_service("app").plan_calls();
        assert!(!s.has_service("app"));
        calls += &s.service("renamed", |service| service.finalizers = finalizers).plan_calls();
        assert_eq!(
            calls.replace("no call", ""),
            "renamed: mark 203.0.113.1 uid=renamed service=web/renamed cluster=this-cluster group=web"
        );
        assert_eq!(s.says("renamed"), "Served by node a");
    }
}

#[test]
fn twins_of_two_families_have_an_address_each() {
    let mut s = Scenario::new();
    let names = |family: Family| [53, 67, 80].map(|number| (format!("{family}-{number}").to_lowercase(), number));
    for family in [Family::V4, Family::V6] {
        for (name, number) in names(family) {
            s.add_service(&name, member(number)).service(&name, |service| service.ip_families = vec![family]);
        }
    }
    assert!(!s.plan().contains("Warning"));
    s.ready("a", Readiness::False).plan();
    assert_eq!(s.rack(), ["203.0.113.1 on b", "2001:db8::1 on b"]);
    for (family, ip) in [(Family::V4, "203.0.113.1"), (Family::V6, "2001:db8::1")] {
        for (name, _) in names(family) {
            assert_eq!((s.published(&name), s.says(&name)), (vec![ip.into()], "Served by node b".into()));
        }
    }
    for (name, _) in names(Family::V6) {
        s.delete_service(&name).plan();
    }
    assert_eq!(s.rack(), ["203.0.113.1 on b"]);
}

#[test]
fn an_older_service_that_joins_takes_no_withheld_address_out_of_the_claim() {
    let two = "share-address=web address-count=2";
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("old", |service| service.kind = "ClusterIP".into()).add_service("young", with(two)).plan();
    s.ready("b", Readiness::False).plan();
    s.service("old", |service| (service.kind, service.ports) = ("LoadBalancer".into(), vec![Port::tcp(80)]));
    assert_eq!(s.service("old", with(two)).plan_calls(), "no call");
    assert_eq!(crate::cluster::Claim::of(&s.record("young").status).published.len(), 2);
    s.ready("b", Readiness::True).plan();
    assert_eq!([s.published("old"), s.published("young")], [["203.0.113.1", "203.0.113.2"]; 2]);
}

#[test]
fn a_member_without_pods_takes_no_settle_time_from_the_others() {
    in_either_order(|s, podless, other| {
        s.service(podless, local).plan();
        assert_eq!(s.wait(60).ready("a", Readiness::Unknown).wait(14).plan_calls(), "no call");
        s.wait(2).plan();
        assert_eq!(s.says(other), "Served by node b");
    });
}

fn member_with(number: u16, annotations: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| {
        member(number)(service);
        with(annotations)(service);
    }
}

fn six(service: &mut ServiceRecord) {
    service.ip_families = vec![Family::V6];
}

/// Only `dual` uses the group's IPv6 address.
fn unequal_pair() -> Scenario {
    let mut s = Scenario::new();
    s.add_service("dual", member(443)).service("dual", dual_stack("RequireDualStack"));
    s.add_service("four", member(80)).plan();
    s
}

#[test]
fn a_successor_with_a_mistake_gets_the_address_once_that_is_put_right() {
    for wrong in ["floating-ip-retian=true", "address-count=x", "floating-ip-pool=no"] {
        let mut s = Scenario::served_with(member(443));
        s.add_service("renamed", member_with(443, wrong)).plan();
        assert!(s.delete_service("app").plan().contains("app: Warning ReleaseBlocked"));
        assert_eq!(s.rack(), ["203.0.113.1 on a"]);
        s.service("renamed", |service| service.annotations.clear()).service("renamed", member(443)).plan();
        assert_eq!((s.has_service("app"), s.published("renamed")), (false, vec!["203.0.113.1".into()]));
    }
}

#[test]
fn a_paused_successor_leaks_nothing() {
    let mut s = Scenario::served_with(member(443));
    s.add_service("renamed", member_with(443, "paused=true")).plan();
    s.delete_service("app").plan();
    s.delete_service("renamed").plan();
    assert_eq!(s.rack(), [""; 0]);
}

#[test]
fn a_family_stays_while_the_one_service_that_uses_it_is_kept_out() {
    let mut s = unequal_pair();
    assert!(s.service("dual", port(80)).plan_calls().lines().all(|call| call.contains(": mark ")));
    s.service("dual", port(443)).plan();
    assert_eq!(s.published("dual"), ["203.0.113.1", "2001:db8::1"]);
}

#[test]
fn renaming_a_twin_moves_nothing() {
    let mut s = Scenario::served_with(member(53));
    for name in ["six", "renamed"] {
        s.wait(1).add_service(name, member_with(53, "floating-ip=2001:db8::7")).service(name, six).plan();
    }
    let calls = s.wait(1).delete_service("six").plan_calls();
    assert!(!calls.contains("detach") && !calls.contains("delete"), "{calls}");
    assert_eq!(s.published("renamed"), ["2001:db8::7"]);
}

#[test]
fn one_that_leaves_is_served_on_the_groups_addresses_until_it_has_its_own() {
    let mut s = pair();
    s.fail("allocate", Fault::NoCapacity).service("young", with("share-address=")).plan();
    s.hang("attach").ready("a", Readiness::False).plan();
    s.end_troubles().fail("allocate", Fault::NoCapacity).give_up_calls().plan();
    assert!(s.says("young").starts_with("Served by node b, but"));

    let mut s = unequal_pair();
    s.fail("allocate", Fault::NoCapacity).service("dual", with("share-address=")).plan();
    assert_eq!(s.published("dual"), ["203.0.113.1", "2001:db8::1"]);
}

#[test]
fn an_edit_to_a_twins_family_does_not_take_its_port() {
    for annotations in ["", "share-address=dns"] {
        let mut s = Scenario::with_nodes(&["a"]);
        s.add_service("old", with(annotations)).add_service("young", with(annotations)).service("young", six).plan();
        s.service("old", dual_stack("PreferDualStack")).plan();
        assert_eq!(s.says("young"), "Served by node a");
    }
}

#[test]
fn a_newer_address_that_is_named_displaces_no_older_one_in_any_order() {
    for (first, second) in [("app", "new"), ("new", "app")] {
        let mut s = Scenario::served();
        s.add_service("new", port(80)).service("new", with("floating-ip=203.0.113.2")).plan();
        s.service(first, with("share-address=web")).plan();
        assert!(s.service(second, with("share-address=web")).plan().contains("SharingConflict"));
        assert_eq!(s.rack(), ["203.0.113.1 on a", "203.0.113.2 on a"]);
        s.service("app", with("floating-ip=203.0.113.2")).plan();
        assert_eq!((s.rack(), s.published("app")), (vec!["203.0.113.2 on a".into()], s.published("new")));
    }
}

#[test]
fn a_borrowed_address_stays_when_the_key_is_renamed() {
    let mut s = Scenario::new();
    s.add_address("shop", "203.0.113.9", "mine", None);
    s.add_service("old", member_with(80, "floating-ip-name=shop")).add_service("young", member(443)).plan();
    s.delete_service("old").plan();
    assert_eq!(s.service("young", with("share-address=other")).plan_calls(), "no call");
}

/// `any` on port 80 and the `Local` Service `bound` on 443, whose pod is on a.
fn bound_pair(annotations: &str) -> Scenario {
    let mut s = Scenario::new();
    s.add_service("any", member_with(80, annotations)).add_service("bound", member_with(443, annotations));
    s.service("bound", local).endpoints("bound", &["a"]).plan();
    s
}

#[test]
fn a_group_yields_one_of_its_addresses_for_good() {
    let mut s = Scenario::new();
    s.add_service("http", member_with(80, "address-count=2")).add_service("https", member_with(443, "address-count=2"));
    s.plan();
    s.add_service("app", port(80)).plan();
    s.ready("c", Readiness::False).plan();
    assert_eq!(s.rack(), ["203.0.113.1", "203.0.113.2 on b", "203.0.113.3 on a"]);
}

#[test]
fn but_not_the_only_one_that_serves_a_member() {
    let mut s = bound_pair("address-count=2");
    s.add_service("app", port(80)).plan();
    s.ready("c", Readiness::False).plan();
    assert!(s.says("bound").starts_with("Served by node a") && s.says("app") == "Served by node b");
}

#[test]
fn a_member_without_pods_is_not_taken_to_anothers_port() {
    let mut s = bound_pair("");
    s.add_service("other", plain).plan();
    s.ready("a", Readiness::False).endpoints("bound", &[]).plan();
    assert_eq!(s.says("any"), "Served by node c");
}

#[test]
fn way_is_made_for_any_member() {
    let mut s = bound_pair("");
    s.add_service("other", plain).plan();
    s.endpoints("bound", &["b"]).plan();
    assert_eq!(s.says("bound"), "Served by node b");

    let mut s = pair();
    s.add_service("wide", with("address-count=2")).plan();
    s.service("old", with("node-selector=no=such")).ready("a", Readiness::False).plan();
    assert_eq!(s.says("young"), "Served by node b");
}

#[test]
fn the_groups_older_address_passes_to_a_service_that_was_kept_out_on_its_own() {
    let mut s = Scenario::served_with(member(443));
    s.add_service("green", plain).plan();
    s.service("green", with("share-address=web")).plan();
    s.delete_service("app").plan();
    assert_eq!(s.rack(), ["203.0.113.1 on a"]);
    assert_eq!(s.published("green"), ["203.0.113.1"]);
}

#[test]
fn a_private_service_yields_a_node_to_a_public_one() {
    let mut s = Scenario::served();
    s.add_service("inner", with("floating-ip-pool=private address-count=2")).plan();
    s.ready("a", Readiness::False).plan();
    assert!(s.says("app").starts_with("Served by") && s.says("inner").starts_with("Served by"));
}

#[test]
fn a_member_with_no_pod_does_not_keep_its_group_from_making_way() {
    let mut s = bound_pair("");
    s.add_service("edge", port(80)).service("edge", local).endpoints("edge", &["b"]).plan();
    s.endpoints("bound", &[]).endpoints("edge", &["a"]).plan();
    assert_eq!(s.says("edge"), "Served by node a");
}

#[test]
fn a_borrowed_subnet_is_known_by_its_hidden_pool_after_a_restart() {
    let mut s = Scenario::new();
    s.fail("read Pool", Fault::Forbidden).add_address("terraform", "198.18.1.9", "", None);
    s.add_service("app", with("address-mode=routed share-address=web floating-ip-name=terraform")).plan();
    s.service("app", with("floating-ip-name= floating-ip-pool=routed-internal")).plan();
    assert_eq!(s.rack(), ["198.18.1.9 on a"]);
    s.inventory.addresses = Default::default();
    assert_eq!(s.add_address("terraform", "198.18.1.9", "", Some("a")).restart().plan(), "nothing");
}
