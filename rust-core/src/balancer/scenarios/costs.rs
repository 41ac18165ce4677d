//! What a large cluster costs in writes, reads and plans.

use std::time::Duration;

use insta::assert_snapshot;

use super::builder::*;
use crate::balancer::model::{Answer, Read};
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::cluster::Readiness;

/// Twelve nodes with a Service on port 443 each, and one Service more.
fn crowded() -> (Scenario, String) {
    let names: Vec<_> = (10..22).map(|n| format!("w{n}")).collect();
    let mut s = Scenario::with_nodes(&Vec::from_iter(names.iter().map(String::as_str)));
    for name in &names {
        s.add_service(&format!("on-{name}"), plain).plan();
    }
    let transcript = s.add_service("waiting", plain).plan();
    (s, transcript)
}

#[test]
fn a_waiting_service_is_written_only_when_its_cause_changes() {
    let (mut s, transcript) = crowded();
    assert_snapshot!(transcript, @r"
    waiting: Warning NoEligibleNode: no node can take the address: port in use (TCP/443); add a node or lift one of these; the plan subcommand counts every node by reason
    waiting: publish [] not served: NoEligibleNode
    ");
    s.label("w10", "node.kubernetes.io/exclude-from-external-load-balancers", "true");
    assert!(!s.ready("w11", Readiness::False).plan().contains("waiting: publish"));
    assert_snapshot!(s.service("waiting", with("node-selector=role=edge")).plan().lines().find(|line| line.starts_with("waiting")).unwrap(), @"waiting: Warning NoEligibleNode: no node can take the address: labelled node.kubernetes.io/exclude-from-external-load-balancers; not matched by the node selector; add a node or lift one of these; the plan subcommand counts every node by reason");
}

#[test]
fn a_dry_run_counts_every_node() {
    let (mut s, _) = crowded();
    s.is_dry_run = true;
    assert!(s.plan().contains("0 of 12 nodes can take the address: 12 port in use (TCP/443 by web/on-w10, "));
}

#[test]
fn waiting_services_and_holders_need_no_plan_before_the_resync() {
    let (mut s, _) = crowded();
    s.wait(600).plan();
    let plan = s.plan_once();
    assert!(plan.wake_at > Moment::now().plus(s.config.settings.resync_period - Duration::from_secs(1)));
    assert!(plan.watch.includes_all && plan.watch.holders.len() == 12);
}

#[test]
fn a_holders_first_miss_lists_the_addresses_once() {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {healthCheck: {enabled: true, period: 500ms, threshold: 20}}");
    s.add_service("app", plain).plan();
    s.run_for(5);
    let listed = |s: &Scenario| s.inventory.addresses[AddressKind::FloatingIp].listed;
    let before = listed(&s);
    s.answer("a", Answer::Silent).run_for(1);
    let after = listed(&s);
    assert!(after > before && s.inventory.instances.listed > before);
    s.run_for(5);
    assert_eq!(listed(&s), after);
}

#[test]
fn a_first_miss_lists_the_instances_once_while_the_addresses_are_awaited() {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {healthCheck: {enabled: true, period: 1s}}").add_service("app", plain).plan();
    s.run_for(5);
    s.hang("read Addresses").answer("a", Answer::Silent).run_for(1);
    assert_eq!(Vec::from_iter(s.plan_once().reads), [Read::Addresses(AddressKind::FloatingIp)]);
}

#[test]
fn a_service_with_other_needs_does_not_wait_with_the_rest() {
    let (mut s, _) = crowded();
    s.add_service("same", plain).add_service("other-port", port(80)).add_service("routed", routed);
    let transcript = s.plan();
    for (name, is_served) in [("same", false), ("other-port", true), ("routed", true)] {
        assert_eq!(transcript.contains(&format!("{name}: attach")), is_served, "{transcript}");
    }
}
