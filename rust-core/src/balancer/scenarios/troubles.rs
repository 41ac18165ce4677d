//! Faults that leave a Service served are told all the same, once they have lasted.

use insta::assert_snapshot;

use super::builder::*;
use crate::cluster::{Claim, Readiness};
use crate::rack::Fault;

const OPEN: [(&str, u16, Option<&str>, Option<&str>); 1] = [("allow", 100, None, None)];

fn healthy() -> Scenario {
    let mut s = Scenario::new();
    s.rules(&OPEN).add_service("app", plain).endpoints("app", &["a"]).plan();
    s.shows_troubles = true;
    assert_eq!(s.wait(60).plan(), "nothing");
    s
}

/// What is said once a fault has lasted. Nothing new is before that.
fn lasting(s: &mut Scenario) -> String {
    assert!(!s.plan().contains("trouble") && !s.wait(14).plan().contains("trouble"));
    s.wait(1).plan()
}

#[test]
fn a_closed_port_is_told_until_it_is_open_to_someone() {
    let mut s = healthy();
    assert_snapshot!(lasting(s.rules(&[])), @r"
    app: Warning PortClosed: the VPC firewall lets no IPv4 client reach TCP/443 on instance a; add a rule, or set firewall.enabled
    app: trouble: PortClosed
    ");
    assert!(!s.restart().plan().contains("trouble"));
    assert_snapshot!(s.rules(&[("allow", 100, Some("192.0.2.0/24"), None)]).plan(), @"app: trouble: none");
}

#[test]
fn so_are_no_pods_no_other_node_a_revoked_token_and_a_mistake() {
    assert_snapshot!(lasting(healthy().endpoints("app", &["a+"])), @r"
    app: Warning NoReadyPods: no pod is ready for its traffic; check its selector and its pods
    app: trouble: NoReadyPods
    ");
    assert_snapshot!(lasting(healthy().ready("b", Readiness::False).delete_node("c")), @r"
    app: Warning NoFailover: if node a fails, it has nowhere to go: 1 NotReady; add a node or lift one of these
    app: trouble: NoFailover
    ");
    assert_snapshot!(lasting(healthy().fail("read", Fault::Unauthorized).wait(30)), @r"
    kube-system: Warning OxideUnavailable: no answer; the token is wrong, expired or revoked: replace it; until this list works, holders are read one by one, and new Nodes get no address
    kube-system: Warning OxideUnavailable: no answer; the token is wrong, expired or revoked: replace it; until this list works, changes made in Oxide go unnoticed
    app: trouble: OxideUnavailable
    ");
    assert_snapshot!(lasting(healthy().service("app", with("address-count=two"))), @r#"
    app: Warning InvalidAnnotation: oxide.computer/address-count: "two" is not a whole number from 1 to 16
    app: trouble: InvalidAnnotation
    "#);
}

#[test]
fn each_fault_has_its_own_time_to_pass() {
    let mut s = healthy();
    assert!(lasting(s.delete_node("b").delete_node("c")).contains("trouble: NoFailover"));
    assert!(lasting(s.endpoints("app", &["a+"])).contains("trouble: NoReadyPods"));
}

#[test]
fn a_new_leader_keeps_each_fault_that_was_told_and_lets_a_new_one_pass() {
    let mut s = healthy();
    assert!(lasting(s.rules(&[]).delete_node("b").delete_node("c")).contains("trouble: PortClosed"));
    let told = s.record("app").status;
    assert!(!s.restart().endpoints("app", &["a+"]).plan().contains("NoReadyPods"));
    assert_eq!(s.record("app").status, told);
    s.wait(15).plan();
    assert_eq!(Vec::from_iter(Claim::of(&s.record("app").status).also), ["NoFailover", "NoReadyPods"]);
}

#[test]
fn a_controller_in_the_wrong_project_says_that_nothing_can_fail_over() {
    let mut s = healthy();
    (s.inventory.instances, s.inventory.addresses, s.inventory.confirmed) = Default::default();
    assert_snapshot!(lasting(&mut s), @r#"
    app: Warning ProjectMismatch: none of this cluster's instances is in Oxide project "demo", so nothing is deleted, moved or released; check OXIDE_HOST, OXIDE_PROJECT and the token's silo
    app: trouble: OxideUnavailable
    "#);
}

#[test]
fn a_second_address_is_a_failover_and_managed_rules_are_judged_by_their_own_reads() {
    let mut s = healthy();
    s.service("app", with("address-count=3")).plan();
    assert_eq!(lasting(&mut s), "nothing");
    assert!(!lasting(healthy().rules(&[]).settings("firewall: {enabled: true}")).contains("trouble"));
}

#[test]
fn a_namespace_with_one_pool_gets_that_pool() {
    let given = |pools: &str| {
        let mut s = Scenario::new();
        s.settings(&format!("loadBalancers: {{access: [{{namespaces: [web], pools: [{pools}]}}]}}"));
        s.add_service("app", plain).plan();
        s.rack()
    };
    assert_eq!(given("internal, six, routed"), ["192.0.2.1 on a"]);
    assert_eq!(given("internal, default"), ["203.0.113.1 on a"]);
    assert_eq!(given("internal, private"), [""; 0]);
}
