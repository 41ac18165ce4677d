//! With default settings no address is deleted or taken unless it is plainly ours, unwanted and unprotected.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::clock::Moment;
use crate::base::mark::UPSTREAM;
use crate::base::net::Family;
use crate::cluster::{CLEANUP_FINALIZER, Ingress, Readiness, ServiceRecord};

const RETAINED: &str = "floating-ip-retain=true";

fn retained_rows(s: &mut Scenario) -> Vec<String> {
    let rows = s.plan_once().reports.addresses.0.into_iter();
    let retained = rows.filter(|row| <&str>::from(row.state) == "retained");
    retained.map(|row| s.inventory.addresses.get(row.address).unwrap().ip.to_string()).collect()
}

fn in_namespace(namespace: &str, annotations: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| {
        service.namespace = namespace.into();
        with(annotations)(service)
    }
}

#[test]
fn an_edit_leaves_a_retained_address_behind_and_undoing_it_brings_that_back() {
    let mut s = Scenario::served_with(with(RETAINED));
    assert_snapshot!(s.service("app", with("floating-ip-pool=internal")).plan(), @r"
    app: allocate 192.0.2.1 as k8s-web-app-3f84c6b7c6
    app: attach 192.0.2.1 to a
    app: publish [192.0.2.1, a] Served by node a
    app: detach 203.0.113.1 from a
    app: mark 203.0.113.1 service=web/app cluster=this-cluster retain=true
    app: mark 192.0.2.1 uid=app service=web/app cluster=this-cluster retain=true asked=5f951e32ba
    app: record the claim
    ");
    assert_eq!(retained_rows(&mut s), ["203.0.113.1"]);
    assert_snapshot!(s.restart().service("app", with("floating-ip-pool=")).plan(), @r"
    app: mark 203.0.113.1 uid=app service=web/app cluster=this-cluster retain=true
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    app: detach 192.0.2.1 from a
    app: mark 192.0.2.1 service=web/app cluster=this-cluster retain=true asked=5f951e32ba
    app: record the claim
    ");
    assert_eq!(retained_rows(&mut s), ["192.0.2.1"]);
}

#[test]
fn so_does_every_other_edit() {
    let two = "floating-ip-retain=true address-count=2";
    for (before, edit, undo) in [
        (RETAINED, "address-mode=routed", "address-mode="),
        (RETAINED, "floating-ip=203.0.113.50", "floating-ip="),
        (RETAINED, "floating-ip-name=shop", "floating-ip-name="),
        (RETAINED, "share-address=dns", "share-address="),
        (RETAINED, "floating-ip-pool=internal floating-ip-retain=", "floating-ip-pool= floating-ip-retain=true"),
        (two, "address-count=1", "address-count=2"),
        (two, "floating-ip-pool=internal", "floating-ip-pool="),
    ] {
        let mut s = Scenario::with_nodes(&["a", "b", "c", "d"]);
        s.add_address("shop", "203.0.113.99", "", None).add_service("dns", port(53));
        s.service("dns", with("share-address=dns")).add_service("app", with(before)).plan();
        let addresses = |s: &Scenario| s.record("app").status.proxy_ips().collect::<Vec<_>>();
        let first = addresses(&s);
        let steps = s.service("app", with(edit)).plan();
        assert!(addresses(&s) != first && !steps.contains("delete"), "{edit}:\n{steps}");
        let steps = s.restart().service("app", with(undo)).plan();
        assert_eq!(addresses(&s), first, "{edit}:\n{steps}");
    }
}

#[test]
fn a_family_that_is_dropped_is_kept_too() {
    let mut s = Scenario::served_with(with(RETAINED));
    s.service("app", dual_stack("RequireDualStack")).plan();
    assert!(!s.service("app", |service| service.ip_families = vec![Family::V4]).plan().contains("delete"));
    assert_snapshot!(s.service("app", dual_stack("RequireDualStack")).plan(), @r"
    app: mark 2001:db8::1 uid=app service=web/app cluster=this-cluster retain=true
    app: attach 2001:db8::1 to a
    app: publish [203.0.113.1, 2001:db8::1, a, a/v6] Served by node a
    ");
}

#[test]
fn a_change_of_type_keeps_it_though_the_annotation_goes_too() {
    let mut s = Scenario::served_with(with(RETAINED));
    s.service("app", |service| (service.kind, service.annotations) = ("ClusterIP".into(), Default::default()));
    s.memory.release(s.record("app"), Moment::now());
    assert_snapshot!(s.plan(), @r"
    app: detach 203.0.113.1 from a
    app: publish []
    ");
}

#[test]
fn deleting_a_service_that_no_longer_retains_releases_only_the_address_in_use() {
    let mut s = Scenario::served_with(with(RETAINED));
    s.service("app", with("floating-ip-pool=internal")).plan();
    assert_snapshot!(s.service("app", with("floating-ip-retain=")).delete_service("app").plan(), @r"
    app: mark 192.0.2.1 uid=app service=web/app cluster=this-cluster asked=5f951e32ba
    app: delete 192.0.2.1
    app: publish []
    ");
    assert_eq!(retained_rows(&mut s), ["203.0.113.1"]);
}

#[test]
fn what_is_left_behind_counts_against_the_quota() {
    let mut s = Scenario::served_with(with(RETAINED));
    s.settings("loadBalancers: {access: [{namespaces: [web], pools: [default, internal], maxAddresses: 1}]}");
    assert_snapshot!(s.service("app", with("floating-ip-pool=internal")).plan(), @r"
    app: Warning AccessDenied: loadBalancers.access does not give namespace web another address, with a quota of 1; delete a Service or a retained address, or raise maxAddresses
    app: publish [203.0.113.1, a] Served by node a, but
    ");
}

#[test]
fn several_retained_addresses_all_come_back() {
    let three = || with("floating-ip-retain=true address-count=3");
    let mut s = Scenario::served_with(three());
    assert_snapshot!(s.delete_service("app").plan(), @r"
    app: detach 203.0.113.2 from b
    app: detach 203.0.113.3 from c
    app: detach 203.0.113.1 from a
    app: publish []
    ");
    let steps = s.add_service("app", |service| service.uid = "again".into()).service("app", three()).plan();
    assert!(!steps.contains("allocate") && s.record("app").status.proxy_ips().count() == 3, "{steps}");
}

#[test]
fn also_from_marks_that_have_lost_their_index() {
    let mut s = Scenario::new();
    for n in 7..10 {
        let mark = format!("{} v=1 uid=old service=web/app cluster={CLUSTER} retain=true", UPSTREAM);
        s.add_address(&format!("old-{n}"), &format!("203.0.113.{n}"), &mark, None);
    }
    assert_snapshot!(s.add_service("app", with("floating-ip-retain=true address-count=3")).plan(), @r"
    app: mark 203.0.113.7 uid=app service=web/app cluster=this-cluster retain=true
    app: mark 203.0.113.8 uid=app service=web/app cluster=this-cluster retain=true index=1
    app: mark 203.0.113.9 uid=app service=web/app cluster=this-cluster retain=true index=2
    app: attach 203.0.113.7 to a
    app: attach 203.0.113.8 to b
    app: attach 203.0.113.9 to c
    app: publish [203.0.113.7, 203.0.113.8, 203.0.113.9, a, b, c] Served by node a and node b and node c
    ");
}

#[test]
fn what_is_anothers_is_not_lent() {
    let mut s = Scenario::served_with(with(RETAINED));
    s.delete_service("app").plan();
    s.add_marked("203.0.113.7", "uid=x cluster=prod retain=true", None).add_address(
        "egress",
        "203.0.113.8",
        "",
        Some("b"),
    );
    s.add_service("one", in_namespace("other", "floating-ip=203.0.113.1"));
    s.add_service("two", with("floating-ip=203.0.113.7")).add_service("three", with("floating-ip-name=egress"));
    assert_snapshot!(s.plan(), @r"
    one: Warning FloatingIPUnavailable: floating IP k8s-web-app (203.0.113.1) is kept for namespace web; erase its description, give it to this namespace in loadBalancers.access, or ask for another
    two: Warning FloatingIPUnavailable: floating IP k8s-web-app (203.0.113.7) is marked as another cluster's; if that one is gone, add prod to previousClusterIDs, or else free it there, or ask for another
    three: Warning FloatingIPUnavailable: floating IP egress (203.0.113.8) is attached to a node for some other use; detach it, give it to this namespace in loadBalancers.access, or ask for another
    one: publish [] not served: FloatingIPUnavailable
    two: publish [] not served: FloatingIPUnavailable
    three: publish [] not served: FloatingIPUnavailable
    ");
    assert_snapshot!(s.delete_service("three").plan().lines().filter(|line| line.starts_with("three")).collect::<String>(), @"three: publish []");
}

#[test]
fn unless_the_service_lists_it_or_a_rule_names_it() {
    let mut s = Scenario::new();
    s.add_marked("203.0.113.7", "uid=x cluster=prod retain=true", None).add_address(
        "egress",
        "203.0.113.8",
        "",
        Some("b"),
    );
    s.add_service("shop", with("floating-ip-name=egress")).list("shop", "203.0.113.8", "b");
    assert_snapshot!(s.plan(), @"shop: publish [203.0.113.8, b] Served by node b");
    assert_snapshot!(s.give("203.0.113.7").add_service("two", with("floating-ip=203.0.113.7")).plan(), @r"
    shop: Warning AccessDenied: loadBalancers.access does not give namespace web floating IP egress (203.0.113.8); this Service keeps what it has, but could not get it again
    two: record the claim
    two: attach 203.0.113.7 to a
    two: publish [203.0.113.7, a] Served by node a
    ");
}

#[test]
fn an_address_that_was_handed_to_another_cluster_is_left_there() {
    for annotations in ["paused=true", "paused=true floating-ip-retain=true"] {
        let mut s = Scenario::served();
        s.service("app", with(annotations)).add_instance("new", &[Family::V4]);
        let steps = s.attach("203.0.113.1", Some("new")).delete_service("app").plan();
        assert!(!steps.contains("detach") && !steps.contains("delete 203"), "{steps}");
        assert!(steps.contains("FloatingIPOrphaned") && s.view.services().next().is_none(), "{steps}");
    }
}

#[test]
fn a_request_that_cannot_be_read_gives_no_orphan_up() {
    for before in ["address-count=2", "address-count=2 share-address=web"] {
        let mut s = Scenario::served_with(with(before));
        s.settings("loadBalancers: {orphans: release}").lose_service("app");
        let name = if before.contains("share") { "shop" } else { "app" };
        s.add_service(name, |service| service.uid = "restored".into()).service(name, with("adress-count=2"));
        let steps = s.plan() + &s.wait(3600).plan();
        assert!(!steps.contains("delete") && !steps.contains("Orphaned"), "{steps}");
        let steps = s.service(name, with("adress-count=")).service(name, with(before)).plan();
        assert!(!steps.contains("allocate") && s.record(name).status.proxy_ips().count() == 2, "{steps}");
    }
}

#[test]
fn a_request_that_cannot_be_read_keeps_the_address_that_is_listed() {
    let mut s = Scenario::new();
    s.add_address("mine", "203.0.113.9", "", None).add_service("app", with("floating-ip-name=mine")).plan();
    // What it had before, and has yet to release.
    s.add_marked("203.0.113.1", "uid=app cluster=this-cluster", Some("a"));
    s.service("app", |service| service.annotations.clear()).service("app", with("floating-ip-pol=internal")).plan();
    let status = s.record("app").status;
    assert_eq!(status.proxy_ips().map(|ip| ip.to_string()).collect::<Vec<_>>(), ["203.0.113.9"]);
}

#[test]
fn the_last_good_value_of_an_annotation_outlasts_a_restart() {
    for (good, bad) in [
        ("node-selector=edge", "node-selector=edge:yes"),
        ("node-selector=edge", "node-selector= node-selecter=edge"),
        ("paused=true", "paused=ture"),
    ] {
        let mut s = Scenario::new();
        s.label("c", "edge", "");
        s.add_service("app", with("node-selector=edge")).plan();
        s.service("app", with("node-selector=")).service("app", with(good)).plan();
        s.service("app", with(bad)).start_unproven();
        let steps = s.ready("c", Readiness::False).plan();
        assert!(!steps.contains("detach") && steps.contains("InvalidAnnotation"), "{bad}:\n{steps}");
    }
}

#[test]
fn exact_requests_go_first() {
    let mut s = Scenario::new();
    s.add_service("any", port(1)).add_service("pinned", with("floating-ip=203.0.113.1"));
    assert_snapshot!(s.plan(), @r"
    pinned: allocate 203.0.113.1 as k8s-web-pinned
    pinned: attach 203.0.113.1 to a
    any: allocate 203.0.113.2 as k8s-web-any
    pinned: publish [203.0.113.1, a] Served by node a
    any: attach 203.0.113.2 to a
    any: publish [203.0.113.2, a] Served by node a
    ");
}

#[test]
fn an_automatic_address_that_another_service_asks_for_passes_to_that() {
    let mut s = Scenario::new();
    s.plan();
    s.add_service("pinned", with("floating-ip=203.0.113.1")).service("pinned", |service| service.finalizers.clear());
    assert_snapshot!(s.add_service("any", with(RETAINED)).plan(), @r"
    any: allocate 203.0.113.1 as k8s-web-any
    any: allocate 203.0.113.2 as k8s-web-any-e60d58f656
    any: attach 203.0.113.2 to a
    any: publish [203.0.113.2, a] Served by node a
    ");
    assert_snapshot!(s.service("pinned", |service| service.finalizers.push(CLEANUP_FINALIZER.into())).plan(), @r"
    pinned: mark 203.0.113.1 uid=pinned service=web/pinned cluster=this-cluster, rename to k8s-web-pinned
    any: mark 203.0.113.2 uid=any service=web/any cluster=this-cluster retain=true, rename to k8s-web-any
    pinned: attach 203.0.113.1 to b
    pinned: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn another_controllers_service_keeps_the_frameworks_finalizer() {
    for ingress in [vec![], vec![Ingress { ip: "198.51.100.7".into(), ip_mode: "Proxy".into() }]] {
        let mut s = Scenario::new();
        s.settings("loadBalancers: {serveUnclassed: false}")
            .add_service("theirs", |service| service.status.ingress = ingress);
        assert_eq!(s.plan(), "nothing");
        assert_eq!(s.service("theirs", |service| service.deleting = true).plan(), "nothing");
    }
}

#[test]
fn an_address_that_was_handed_over_is_not_taken_back_to_be_deleted() {
    for (before, edit, ip) in
        [("", "floating-ip-pool=internal", "203.0.113.1"), ("address-count=2", "address-count=1", "203.0.113.2")]
    {
        let mut s = Scenario::served_with(with(before));
        s.service("app", with("paused=true")).add_instance("new", &[crate::base::net::Family::V4]);
        s.attach(ip, Some("new")).plan();
        s.service("app", with("paused=")).service("app", with(edit)).plan();
        assert!(s.rack().contains(&format!("{ip} on new")) && s.says("app") == "Served by node a", "{:?}", s.rack());
    }
}
