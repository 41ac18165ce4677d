//! Planned work takes an address off the list for DNS, and lets it forward for the drain time.

use insta::assert_snapshot;

use super::builder::*;
use crate::base::net::Family;
use crate::cluster::Readiness;
use crate::rack::Fault;

const BOTH_MODES: [&str; 2] = ["nat", "routed"];

fn served(annotations: &str) -> Scenario {
    Scenario::served_with(with(&format!("drain-time=60s {annotations}")))
}

fn with_companion(mode: &str, annotations: &str) -> Scenario {
    let mut s = Scenario::new();
    s.add_service("app", with(&format!("drain-time=60s address-mode={mode} {annotations}")));
    s.add_companion("app").endpoints("app", &["a", "b", "c"]).plan();
    s
}

impl Scenario {
    /// The holders of the addresses on the companion's list.
    fn listed_nodes(&self) -> String {
        let holder = |ip: String| self.inventory.instances.get(self.find(&ip).instance.unwrap()).unwrap().name.clone();
        self.published("app-dns").into_iter().map(holder).collect()
    }
}

#[test]
fn a_cordon_unlists_the_address_and_moves_it_at_the_deadline() {
    let mut s = served("address-count=2");
    assert_snapshot!(s.cordon("a").plan(), @"app: publish [203.0.113.2, a, b] Served by node b, and draining 203.0.113.1 on node a");
    assert_eq!(s.wait(59).plan(), "nothing");
    assert_snapshot!(s.wait(1).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NodeCordoned)
    app: publish [203.0.113.1, 203.0.113.2, c, b] Served by node c and node b
    ");
}

#[test]
fn a_drain_is_an_event() {
    assert_snapshot!(served("address-count=2").cordon("a").next_events(), @"AddressDraining: Took 203.0.113.1 off the list for DNS. It moves after 1m once a node can take it (NodeCordoned)");
}

#[test]
fn with_a_companion_the_status_keeps_the_address() {
    let mut s = with_companion("routed", "address-count=2");
    assert_snapshot!(s.cordon("a").plan(), @r"
    app: publish [198.18.0.1, 198.18.0.2] Served by node b, and draining 198.18.0.1 on node a
    app-dns: publish [198.18.0.2] Lists the addresses of Service web/app
    ");
    assert_snapshot!(s.wait(60).plan(), @r"
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to c (NodeCordoned)
    app: publish [198.18.0.1, 198.18.0.2] Served by node c and node b
    app-dns: publish [198.18.0.1, 198.18.0.2] Lists the addresses of Service web/app
    ");
}

#[test]
fn a_routed_address_without_one_moves_at_once_and_says_so() {
    assert_snapshot!(served("address-count=2 address-mode=routed").cordon("a").plan(), @r"
    app: Warning RequestNotHonoured: a routed address forwards only while the status has it, so it cannot drain, and moves at once; give DNS a Service with oxide.computer/addresses-of
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to c (NodeCordoned)
    app: publish [198.18.0.1, 198.18.0.2] Served by node c and node b
    ");
}

#[test]
fn the_deadline_outlasts_a_restart_and_follows_an_edit() {
    for mode in BOTH_MODES {
        let mut s = with_companion(mode, "address-count=2");
        s.cordon("a").plan();
        assert_eq!(s.wait(50).restart().plan(), "nothing");
        assert!(s.wait(10).plan_calls().contains("to c (NodeCordoned)"));
        s.cordon("b").node("a", |node| node.unschedulable = false).plan();
        assert!(s.wait(10).service("app", with("drain-time=5s")).plan_calls().contains("to a (NodeCordoned)"));
    }
}

#[test]
fn a_failure_or_a_change_of_mind_ends_the_drain() {
    let edits: [(Edit, &str); 3] = [
        (|s| s.ready("a", Readiness::False), "cb"),
        (|s| s.node("a", |node| node.unschedulable = false), "ab"),
        (|s| s.ready("c", Readiness::False).ready("b", Readiness::False), "a"),
    ];
    for (mode, (edit, listed)) in BOTH_MODES.into_iter().flat_map(|mode| edits.map(|edit| (mode, edit))) {
        let mut s = with_companion(mode, "address-count=2");
        s.cordon("a").plan();
        assert_eq!(s.listed_nodes(), "b");
        edit(s.wait(5)).plan();
        assert_eq!(s.listed_nodes(), listed, "{mode}");
    }
}

#[test]
fn a_lone_address_moves_without_a_drain() {
    assert!(served("").cordon("a").plan_calls().contains("to b (NodeCordoned)"));
}

#[test]
fn two_that_must_both_move_take_turns() {
    for mode in BOTH_MODES {
        let mut s = with_companion(mode, "address-count=2");
        s.add_node("d", &[crate::base::net::Family::V4]).cordon("a").cordon("b");
        assert_eq!((s.plan_calls().as_str(), s.listed_nodes().as_str()), ("no call", "b"));
        s.wait(60).plan();
        assert_eq!(s.listed_nodes(), "d");
        assert_eq!(s.wait(55).plan_calls(), "no call");
        s.wait(5).plan();
        assert_eq!(s.listed_nodes(), "dc");
    }
}

#[test]
fn with_no_node_to_go_to_it_leaves_the_list_even_with_no_drain_time() {
    let mut s = Scenario::served_with(with("address-count=3"));
    assert_snapshot!(s.cordon("a").plan(), @r"
    app: Warning NoEligibleNode: holder a: cordoned; 0 of 3 nodes can take the address: 1 cordoned; 2 holding another of the Service's addresses; add a node or lift one of these
    app: publish [203.0.113.2, 203.0.113.3, a, b, c] Served by node b and node c, and draining 203.0.113.1 on node a
    ");
    assert_eq!(s.wait(3600).plan_calls(), "no call");
    s.node("a", |node| node.unschedulable = false).plan();
    assert_eq!(s.published("app").len(), 3);
}

#[test]
fn a_terminating_pod_keeps_its_address_forwarding() {
    let rolling = |annotations| {
        let mut s = Scenario::new();
        s.add_service("app", local).service("app", with(annotations)).endpoints("app", &["a", "b", "c"]).plan();
        s
    };
    assert_snapshot!(rolling("address-count=3").endpoints("app", &["a-", "b", "c"]).plan(), @r"
    app: Warning NoEligibleNode: holder a: its pod is terminating; 0 of 3 nodes can take the address: 1 its pod is terminating; 2 holding another of the Service's addresses; add a node or lift one of these
    app: publish [203.0.113.2, 203.0.113.3, a, b, c] Served by node b and node c, and draining 203.0.113.1 on node a
    ");
    let mut s = rolling("address-count=3 address-mode=routed");
    assert!(!s.endpoints("app", &["a-", "b", "c"]).plan().contains("publish"));
    let mut s = rolling("");
    assert!(!s.endpoints("app", &["a-"]).plan().contains("publish"));
    assert!(s.endpoints("app", &[]).plan().contains("not served"));
}

#[test]
fn a_rollout_drains_from_a_terminating_pod_until_that_stops() {
    for mode in BOTH_MODES {
        let mut s = with_companion(mode, "address-count=2");
        s.service("app", local).plan();
        assert_eq!(s.endpoints("app", &["a-", "b", "c"]).plan_calls(), "no call");
        assert_eq!(s.listed_nodes(), "b");
        assert!(s.wait(30).endpoints("app", &["b", "c"]).plan_calls().contains("to c (NoReadyEndpoint)"));
        assert_eq!(s.listed_nodes(), "cb");
    }
}

#[test]
fn a_preferred_node_gets_its_address_after_a_drain() {
    let mut s = served("address-count=2");
    assert_eq!(s.service("app", with("preferred-node=c")).plan_calls(), "no call");
    assert!(s.wait(60).plan_calls().contains("to c (NotPreferred)"));
}

#[test]
fn a_replaced_address_forwards_until_the_deadline() {
    let mut s = served("");
    assert_snapshot!(s.service("app", with("floating-ip-pool=internal")).plan(), @r"
    app: allocate 192.0.2.1 as k8s-web-app-3f84c6b7c6
    app: attach 192.0.2.1 to a
    app: publish [192.0.2.1, a] Served by node a, and draining 203.0.113.1 on node a
    ");
    assert_eq!(s.wait(59).restart().plan(), "nothing");
    assert_snapshot!(s.wait(1).plan(), @r"
    app: publish [192.0.2.1, a] Served by node a
    app: delete 203.0.113.1
    app: mark 192.0.2.1 uid=app service=web/app cluster=this-cluster, rename to k8s-web-app
    app: record the claim
    ");
}

#[test]
fn so_does_one_of_another_mode_or_a_lower_count() {
    for (mode, before, edit) in [
        ("nat", "", "address-mode=routed"),
        ("routed", "", "address-mode=nat"),
        ("routed", "", "floating-ip-pool=routed-internal"),
        ("routed", "address-count=3", "address-count=2"),
        ("nat", "address-count=2", "address-count=1"),
    ] {
        let mut s = with_companion(mode, before);
        let old = s.published("app-dns").pop().unwrap();
        let steps = s.service("app", with(edit)).plan();
        assert!(!steps.contains("delete"), "{steps}");
        assert!(!s.published("app-dns").is_empty() && !s.published("app-dns").contains(&old), "{steps}");
        assert!(s.record("app").status.is_in_ingress(old.parse().unwrap()), "{edit}: {}", s.says("app"));
        assert_eq!(s.wait(59).restart().plan(), "nothing", "{edit}");
        assert!(s.wait(1).plan_calls().contains(&format!("delete {old}")), "{edit}");
    }
}

#[test]
fn a_replaced_address_goes_at_once_if_it_fails_and_comes_back_if_the_edit_is_undone() {
    let mut s = served("address-count=2");
    s.service("app", with("address-count=1")).plan();
    assert!(s.ready("b", Readiness::False).plan_calls().contains("delete 203.0.113.2"));

    let mut s = served("floating-ip-pool=default");
    s.service("app", with("floating-ip-pool=internal")).plan();
    s.wait(30).service("app", with("floating-ip-pool=default")).plan();
    s.wait(60).plan();
    assert_eq!(s.rack(), ["203.0.113.1 on a"]);
}

#[test]
fn the_setting_is_the_default_and_a_deletion_does_not_wait() {
    let mut s = Scenario::served_with(with("address-count=2"));
    assert_eq!(s.settings("loadBalancers: {drainTime: 1m}").cordon("a").plan_calls(), "no call");
    s.delete_service("app").plan();
    assert_eq!(s.rack(), [""; 0]);
}

#[test]
fn a_group_waits_for_its_longest_drain() {
    let mut s = served("address-count=2 share-address=web");
    s.add_service("mail", port(25)).service("mail", with("address-count=2 share-address=web drain-time=2m")).plan();
    s.cordon("a").plan();
    assert_eq!(
        (s.published("app"), s.published("mail")),
        (vec!["203.0.113.2".to_owned()], vec!["203.0.113.2".to_owned()])
    );
    assert_eq!(s.wait(119).plan_calls(), "no call");
    assert!(s.wait(1).plan_calls().contains("to c (NodeCordoned)"));
}

#[test]
fn a_siblings_failover_gets_the_free_node_first() {
    let mut s = served("address-count=2");
    s.cordon("a").plan();
    assert_snapshot!(s.wait(5).ready("b", Readiness::False).plan_calls(), @r"
    app: detach 203.0.113.2 from b
    app: attach 203.0.113.2 to c (NodeNotReady)
    ");
}

#[test]
fn a_drain_holds_no_node_against_another_services_failover() {
    let mut s = served("address-count=2");
    s.add_service("other", plain).plan();
    s.service("app", with("address-count=1")).plan();
    s.ready("c", Readiness::False).plan();
    assert!(s.says("other").starts_with("Served by") && s.says("app").starts_with("Served by"));
}

#[test]
fn a_replaced_address_follows_the_pods_while_it_drains() {
    let mut s = served("");
    s.endpoints("app", &["a", "b"]).service("app", local).plan();
    s.service("app", with("floating-ip-pool=internal")).plan();
    s.wait(5).endpoints("app", &["a-", "b"]).plan();
    s.wait(5).endpoints("app", &["b"]).plan();
    assert_eq!(s.rack(), ["192.0.2.1 on b", "203.0.113.1 on b"]);
    assert!(s.wait(50).plan_calls().contains("delete 203.0.113.1"));
}

#[test]
fn a_new_leader_goes_on_with_a_drain_for_a_preferred_node() {
    let mut s = served("address-count=2");
    s.endpoints("app", &["a", "b", "c"]).service("app", local).plan();
    s.wait(60).service("app", with("preferred-node=c")).plan();
    s.wait(30).endpoints("app", &[]).endpoints("app", &["a", "b", "c"]);
    assert_eq!(s.restart().plan(), "nothing");
    assert!(s.wait(30).plan_calls().contains("to c (NotPreferred)"));
}

#[test]
fn a_node_holds_its_addresses_while_a_new_leader_cannot_list_them() {
    let mut s = Scenario::served_with(routed);
    s.restart().fail("read Addresses(ExternalSubnet)", Fault::Unavailable).plan();
    assert!(s.plan_once().reports.holding.unwrap().instances.contains(&id("a")));
}

#[test]
fn the_one_that_is_off_the_list_takes_a_late_node_first() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        let mut s = with_companion("nat", "address-count=2");
        s.delete_node("c").cordon(first).plan();
        s.cordon(second).plan();
        s.wait(120).plan();
        s.add_node("d", &[Family::V4]).plan();
        assert_eq!(s.listed_nodes(), "d");
        assert!(s.rack().iter().any(|it| it.ends_with(&format!(" on {second}"))), "{:?}", s.rack());
    }
}

#[test]
fn a_replaced_address_makes_way_by_moving() {
    let mut s = served("");
    s.service("app", with("floating-ip-pool=internal")).plan();
    s.add_service("newcomer", local).endpoints("newcomer", &["a"]).plan();
    assert_snapshot!(s.rack().join(", "), @"192.0.2.1 on b, 203.0.113.1 on b, 203.0.113.2 on a");
}
