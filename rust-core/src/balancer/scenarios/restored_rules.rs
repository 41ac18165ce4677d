//! A restore closes no port. `open on []` would be a firewall write without the Service's rules.

use insta::assert_snapshot;

use super::builder::*;
use crate::cluster::events::Reason;
use crate::cluster::{CLEANUP_FINALIZER, ServiceRecord};
use crate::rack::Fault;

/// Serves these Services, each with its annotations and on a port of its own, and then makes them again from their manifests.
fn restored(services: &[(&str, &str)]) -> Scenario {
    let mut s = Scenario::new();
    s.settings("firewall: {enabled: true}").give("terraform").add_address("terraform", "192.0.2.50", "", None);
    for (&(name, annotations), number) in services.iter().zip(443..) {
        s.add_service(name, with(annotations)).service(name, port(number));
    }
    s.plan();
    for (name, _) in services {
        let manifest = ServiceRecord { uid: format!("{name}-2"), ..s.record(name) };
        s.lose_service(name).add_service(name, |service| {
            *service = ServiceRecord { finalizers: Vec::new(), status: Default::default(), ..manifest }
        });
    }
    s.restart();
    s
}

fn finalizer(service: &mut ServiceRecord) {
    service.finalizers = vec![CLEANUP_FINALIZER.into()];
}

#[test]
fn rules_stay_until_the_framework_reaches_their_service() {
    let mut s = restored(&[("app", ""), ("shop", "")]);
    assert_snapshot!(s.service("shop", finalizer).plan(), @r"
    shop: open on [a]
    shop: mark 203.0.113.2 uid=shop-2 service=web/shop cluster=this-cluster
    shop: publish [203.0.113.2, a] Served by node a
    ");
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    app: open on [a]
    shop: open on [a]
    app: mark 203.0.113.1 uid=app-2 service=web/app cluster=this-cluster
    app: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn they_stay_while_a_borrowed_address_is_claimed_again() {
    let mut s = restored(&[("app", "floating-ip-name=terraform")]);
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    app: open on [a]
    app: publish [192.0.2.50, a] Served by node a
    ");
}

#[test]
fn so_they_do_if_oxide_was_down_at_first() {
    let mut s = restored(&[("app", "floating-ip-name=terraform")]);
    s.fail("read Addresses(FloatingIp)", Fault::Unavailable).service("app", finalizer);
    assert_snapshot!(s.plan(), @r"
    app: Warning OxideUnavailable: no answer
    app: publish [] not served: OxideUnavailable
    ");
    assert_snapshot!(s.end_troubles().wait(60).plan(), @r"
    app: Warning OxideUnavailable: no answer
    app: open on [a]
    app: publish [192.0.2.50, a] Served by node a
    ");
}

#[test]
fn so_they_do_if_the_list_fails_when_the_service_arrives() {
    let mut s = Scenario::served();
    s.settings("firewall: {enabled: true}").add_address("terraform", "192.0.2.50", "", Some("b")).wait(1);
    s.fail("read Addresses(FloatingIp)", Fault::Unavailable).add_service("shop", with("floating-ip-name=terraform"));
    assert_snapshot!(s.plan(), @r"
    app: open on [a]
    kube-system: Warning OxideUnavailable: no answer; until this list works, changes made in Oxide go unnoticed
    shop: Warning OxideUnavailable: no answer
    shop: publish [] not served: OxideUnavailable
    ");
}

#[test]
fn so_they_do_for_our_class() {
    let mut s = restored(&[("app", "floating-ip-name=terraform")]);
    let ours = |service: &mut ServiceRecord| service.load_balancer_class = Some("oxide.computer/load-balancer".into());
    assert_snapshot!(s.service("app", ours).plan(), @r"
    app: add the finalizer oxide.computer/load-balancer-cleanup
    app: open on [a]
    app: publish [192.0.2.50, a] Served by node a
    ");
}

#[test]
fn so_they_do_with_two_routed_addresses() {
    let mut s = restored(&[("app", "address-mode=routed address-count=2")]);
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    app: open on [a, b]
    app: mark 198.18.0.1 uid=app-2 service=web/app cluster=this-cluster
    app: mark 198.18.0.2 uid=app-2 service=web/app cluster=this-cluster index=1
    app: publish [198.18.0.1, 198.18.0.2] Served by node a and node b
    ");
}

#[test]
fn so_they_do_for_a_group_in_either_order() {
    let group = || restored(&[("app", "share-address=web"), ("shop", "share-address=web")]);
    let mut s = group();
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    app: open on [a]
    app: mark 203.0.113.1 uid=app-2 service=web/app cluster=this-cluster group=web
    app: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.service("shop", finalizer).plan(), @r"
    app: open on [a]
    shop: publish [203.0.113.1, a] Served by node a
    shop: open on [a]
    ");
    let mut s = group();
    assert_snapshot!(s.service("shop", finalizer).plan(), @r"
    shop: open on [a]
    app: mark 203.0.113.1 uid=app-2 service=web/app cluster=this-cluster group=web
    shop: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    shop: open on [a]
    app: publish [203.0.113.1, a] Served by node a
    app: open on [a]
    ");
    assert_snapshot!(group().service("app", finalizer).service("shop", finalizer).plan(), @r"
    app: open on [a]
    shop: open on [a]
    app: mark 203.0.113.1 uid=app-2 service=web/app cluster=this-cluster group=web
    app: publish [203.0.113.1, a] Served by node a
    shop: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn so_they_do_for_a_group_whose_pool_cannot_be_read() {
    let member = "share-address=web floating-ip-pool=internal";
    let mut s = restored(&[("app", member), ("shop", member)]);
    s.fail("read Pool", Fault::Unavailable).inventory.pools.clear();
    assert_snapshot!(s.service("app", finalizer).service("shop", finalizer).plan(), @r"
    app: Warning OxideUnavailable: no answer
    shop: Warning OxideUnavailable: no answer
    app: publish [] not served: OxideUnavailable
    shop: publish [] not served: OxideUnavailable
    ");
    assert_snapshot!(s.end_troubles().wait(60).plan(), @r"
    app: Warning OxideUnavailable: no answer
    shop: Warning OxideUnavailable: no answer
    app: open on [a]
    shop: open on [a]
    app: mark 192.0.2.1 uid=app-2 service=web/app cluster=this-cluster group=web
    app: publish [192.0.2.1, a] Served by node a
    shop: publish [192.0.2.1, a] Served by node a
    ");
}

#[test]
fn they_go_if_the_service_is_refused_its_address() {
    let mut s = restored(&[("app", "floating-ip-name=terraform")]);
    s.address("192.0.2.50", |_| None);
    assert_snapshot!(s.service("app", finalizer).plan(), @r"
    app: Warning FloatingIPUnavailable: oxide.computer/floating-ip-name: project demo has no floating IP terraform; create it or correct the name
    app: publish [] not served: FloatingIPUnavailable
    app: open on []
    ");
}

#[test]
fn a_service_of_another_class_keeps_none() {
    let mut s = restored(&[("app", "floating-ip-name=terraform")]);
    let theirs = |service: &mut ServiceRecord| service.load_balancer_class = Some("example.com/other".into());
    assert_snapshot!(s.service("app", theirs).plan(), @"app: open on []");
}

#[test]
fn nor_does_one_that_opts_out() {
    let mut s = restored(&[("app", "")]);
    assert_snapshot!(s.service("app", with("manage-firewall=false")).plan(), @"app: open on []");
}

/// `check` plans only once.
#[test]
fn what_the_rules_will_leave_out_is_told_before_there_is_a_holder() {
    let mut s = Scenario::served();
    s.settings("firewall: {enabled: true}").add_service("shop", |service| service.source_ranges = vec!["bad".into()]);
    assert!(s.plan_once().reports.warnings.iter().any(|warning| warning.reason == Reason::FirewallIncomplete));
}
