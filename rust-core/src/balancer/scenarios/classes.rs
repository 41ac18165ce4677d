//! Which Services are this controller's.

use insta::assert_snapshot;

use super::builder::*;
use crate::cluster::{Readiness, ServiceRecord};

const OURS: &str = "oxide.computer/load-balancer";

/// The framework ignores such a Service, so it has no finalizer.
fn class(name: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| (service.load_balancer_class, service.finalizers) = (Some(name.into()), Vec::new())
}

#[test]
fn our_class_gets_our_finalizer_before_an_address_and_loses_it_last() {
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", class(OURS)).plan(), @r"
    app: add the finalizer oxide.computer/load-balancer-cleanup
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.service("app", |service| service.deleting = true).restart().plan(), @r"
    app: delete 203.0.113.1
    app: remove the finalizer oxide.computer/load-balancer-cleanup
    app: publish []
    ");
}

#[test]
fn another_class_is_left_alone_and_one_that_looks_like_ours_gets_a_warning() {
    let mut s = Scenario::new();
    s.add_service("theirs", class("metallb.io/metallb")).add_service("typo", class("oxide.computer/loadbalancer"));
    assert_snapshot!(s.plan(), @"typo: Warning UnknownClass: loadBalancerClass is oxide.computer/loadbalancer, and this controller serves oxide.computer/load-balancer; create the Service again with that");
}

#[test]
fn unclassed_services_can_be_left_to_another_controller() {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {serveUnclassed: false}").add_service("theirs", |service| service.finalizers.clear());
    assert_snapshot!(s.plan(), @"nothing");
    assert_snapshot!(s.add_address("by-hand", "203.0.113.9", "", Some("a")).list("theirs", "203.0.113.9", "a").plan(), @"nothing");
}

#[test]
fn switching_that_off_abandons_no_address() {
    let mut s = Scenario::served();
    assert_snapshot!(s.settings("loadBalancers: {serveUnclassed: false}").restart().plan(), @r"
    app: Warning NoLongerSelected: loadBalancers.serveUnclassed is false, but this Service has an address of ours, so it is still served; to hand it over, make it a ClusterIP Service and then a LoadBalancer again, with the class oxide.computer/load-balancer if it is to stay ours
    app: add the finalizer oxide.computer/load-balancer-cleanup
    ");
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: Warning NoLongerSelected: loadBalancers.serveUnclassed is false, but this Service has an address of ours, so it is still served; to hand it over, make it a ClusterIP Service and then a LoadBalancer again, with the class oxide.computer/load-balancer if it is to stay ours
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(s.service("app", |service| service.deleting = true).plan(), @r"
    app: delete 203.0.113.1
    app: remove the finalizer oxide.computer/load-balancer-cleanup
    app: remove the finalizer service.kubernetes.io/load-balancer-cleanup
    app: publish []
    ");
}

#[test]
fn changing_our_class_abandons_no_address() {
    let mut s = Scenario::served_with(class(OURS));
    assert_snapshot!(s.settings("loadBalancers: {class: example.com/oxide}").restart().plan(), @"app: Warning NoLongerSelected: loadBalancers.class is now example.com/oxide, but this Service has an address of ours, so it is still served; to hand it over, make it a ClusterIP Service and then a LoadBalancer again, with the class example.com/oxide if it is to stay ours");
}

#[test]
fn another_class_keeps_the_frameworks_finalizer() {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {serveUnclassed: false}");
    s.add_service("theirs", |service| service.load_balancer_class = Some("example.com/other".into()));
    assert_snapshot!(s.service("theirs", |service| service.deleting = true).plan(), @"nothing");
}
