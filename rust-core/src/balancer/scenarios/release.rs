//! What happens to an address when its Service goes.

use insta::assert_snapshot;

use super::builder::*;
use crate::rack::Fault;

#[test]
fn our_address_is_deleted_with_its_service() {
    let mut s = Scenario::served();
    assert_snapshot!(s.delete_service("app").plan(), @r"
    app: delete 203.0.113.1
    app: publish []
    ");
}

#[test]
fn a_borrowed_address_is_only_detached() {
    let mut s = Scenario::new();
    s.add_address("shop", "203.0.113.9", "", None).add_service("app", annotated("floating-ip-name", "shop")).plan();
    assert_snapshot!(s.delete_service("app").plan(), @r"
    app: detach 203.0.113.9 from a
    app: publish []
    ");
}

#[test]
fn a_retained_address_waits_for_a_service_of_the_same_name() {
    let mut s = Scenario::served_with(annotated("floating-ip-retain", "true"));
    assert_snapshot!(s.delete_service("app").plan(), @r"
    app: detach 203.0.113.1 from a
    app: publish []
    ");
    assert_snapshot!(s.add_service("shop", port(80)).plan(), @r"
    shop: allocate 203.0.113.2 as k8s-web-shop
    shop: attach 203.0.113.2 to a
    shop: publish [203.0.113.2, a] Served by node a
    ");
    assert_snapshot!(s.add_service("app", |service| service.uid = "app-2".into()).plan(), @r"
    app: mark 203.0.113.1 uid=app-2 service=web/app cluster=this-cluster
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn a_refused_release_keeps_the_service_and_is_tried_again() {
    let mut s = Scenario::served();
    assert_snapshot!(s.fail("delete", Fault::Unavailable).delete_service("app").plan(), @r"
    app: delete 203.0.113.1 - fails
    app: Warning ReleaseBlocked: refused. It will be tried again
    ");
    assert_snapshot!(s.end_troubles().wait(1).plan(), @r"
    app: delete 203.0.113.1
    app: publish []
    ");
}

#[test]
fn an_orphan_is_only_reported_by_default() {
    let mut s = Scenario::served();
    assert_snapshot!(s.lose_service("app").plan(), @"kube-system: Warning FloatingIPOrphaned: floating IP k8s-web-app (203.0.113.1) of the deleted Service web/app is an orphan; delete it, or set loadBalancers.orphans to release");
    assert_snapshot!(s.wait(3600).plan(), @"kube-system: Warning FloatingIPOrphaned: floating IP k8s-web-app (203.0.113.1) of the deleted Service web/app is an orphan; delete it, or set loadBalancers.orphans to release");
}

#[test]
fn an_orphan_is_released_after_its_grace_if_so_set() {
    let mut s = Scenario::served();
    assert_snapshot!(s.settings("loadBalancers: {orphans: release}").lose_service("app").plan(), @"kube-system: Warning FloatingIPOrphaned: floating IP k8s-web-app (203.0.113.1) of the deleted Service web/app is an orphan; it will be released after a grace period");
    assert_snapshot!(s.wait(301).plan(), @r"
    kube-system: Warning FloatingIPOrphaned: floating IP k8s-web-app (203.0.113.1) of the deleted Service web/app is an orphan; it will be released after a grace period
    app: delete 203.0.113.1
    ");
}

#[test]
fn another_clusters_address_is_no_orphan() {
    let mut s = Scenario::new();
    let theirs = format!("{} v=1 uid=x service=web/app cluster=other", crate::base::mark::UPSTREAM);
    s.add_address("theirs", "203.0.113.9", &theirs, None).settings("loadBalancers: {orphans: release}").plan();
    assert_snapshot!(s.wait(3600).plan(), @"nothing");
}

#[test]
fn a_finalizer_that_was_dropped_is_put_back() {
    let mut s = Scenario::served();
    assert_snapshot!(s.service("app", |service| service.finalizers.clear()).plan(), @"app: add the finalizer service.kubernetes.io/load-balancer-cleanup");
}

#[test]
fn a_service_that_has_gone_to_another_class_is_released_unasked() {
    let mut s = Scenario::served();
    s.restart().service("app", |service| {
        service.load_balancer_class = Some("example.com/other".into());
        service.status.ingress.truncate(1);
        service.status.ingress[0].ip = "198.51.100.1".into();
    });
    assert_snapshot!(s.plan(), @r"
    app: delete 203.0.113.1
    app: publish [198.51.100.1]
    ");
}

#[test]
fn so_is_one_that_lost_its_type_and_its_finalizer_together() {
    let mut s = Scenario::served();
    assert_snapshot!(s.service("app", |service| (service.kind, service.finalizers, service.status.ingress) = ("ClusterIP".into(), vec![], vec![])).plan(), @r"
    app: delete 203.0.113.1
    app: publish []
    ");
}
