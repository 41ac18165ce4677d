//! One node has one health, judged from what is true now, and a node that can serve beats one that cannot.

use insta::assert_snapshot;
use oxide::types::InstanceState;

use super::builder::*;
use crate::balancer::model::Answer::{self, *};
use crate::base::net::Family;
use crate::cluster::{NodeRecord, Readiness, ServiceRecord};
use crate::rack::Fault;

const SLED: &str = "karpenter.oxide.computer/sled-id";

fn checked(change: impl FnOnce(&mut ServiceRecord)) -> Scenario {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {healthCheck: {enabled: true, period: 500ms}}");
    s.add_service("app", change).endpoints("app", &["a", "b", "c"]).plan();
    assert_eq!(s.run_for(5), "nothing");
    s
}

fn checked_locally(service: &mut ServiceRecord) {
    local(service);
    service.health_check_node_port = 31000;
}

fn everywhere(s: &mut Scenario, answer: Answer) -> &mut Scenario {
    s.answer("a", answer).answer("b", answer).answer("c", answer)
}

fn retire(node: &mut NodeRecord) {
    node.taints.push("karpenter.sh/disrupted".into());
    node.labels.insert("node.kubernetes.io/exclude-from-external-load-balancers", "karpenter");
    node.deleting = true;
}

#[test]
fn a_holder_that_is_slow_for_ten_minutes_keeps_its_address() {
    for mode in [plain, routed] {
        assert_eq!(checked(mode).answer("a", Slow).run_for(600), "nothing");
    }
}

#[test]
fn a_slow_node_is_the_second_choice_and_beats_a_dead_one() {
    let mut s = checked(plain);
    s.answer("b", Slow).answer("a", Silent).run_for(3);
    assert_eq!(s.says("app"), "Served by node c");
    s.answer("c", Silent).run_for(3);
    assert_eq!(s.says("app"), "Served by node b");
}

#[test]
fn moves_for_failing_proxies_are_damped_and_those_from_a_dead_node_never() {
    let mut s = checked(routed);
    let holder = |s: &Scenario| s.rack()[0].rsplit(' ').next().unwrap().to_owned();
    let fail_the_holder = |s: &mut Scenario, answer| {
        let holder = holder(s);
        everywhere(s, Healthy).answer(&holder, answer).run_for(40)
    };
    for _ in 0..3 {
        assert!(fail_the_holder(&mut s, Unhealthy).contains("(ProxyUnhealthy)"));
    }
    let fourth = fail_the_holder(&mut s, Unhealthy);
    assert!(fourth.contains("Warning MovesDamped") && !fourth.contains("detach"), "{fourth}");
    for _ in 0..5 {
        assert!(fail_the_holder(&mut s, Silent).contains("(NodeNotAnswering)"));
    }
    assert!(!fail_the_holder(&mut s, Unhealthy).contains("detach"));
    assert!(s.run_for(300).contains("(ProxyUnhealthy)"));
}

#[test]
fn a_node_that_hangs_for_one_service_hangs_for_all() {
    let mut s = checked(plain);
    s.answer("a", Silent).run_for(3);
    s.add_service("edge", checked_locally).service("edge", port(80)).endpoints("edge", &["a", "c"]).plan();
    assert_eq!(s.says("edge"), "Served by node c");
}

#[test]
fn failover_is_as_quick_once_the_proxys_port_has_closed_everywhere() {
    for (closed, seconds) in [(Refused, 2), (Refused, 60), (KubeletOnly, 60)] {
        let mut s = checked(plain);
        assert_eq!(everywhere(&mut s, closed).run_for(seconds), "nothing");
        let failover = s.answer("a", Silent).run_for(2);
        assert!(failover.contains("1.5 s: app: attach 203.0.113.1 to "), "{failover}");
    }
}

#[test]
fn a_firewall_in_front_of_the_proxys_port_moves_nothing() {
    let mut s = checked(plain);
    assert_eq!(everywhere(&mut s, KubeletOnly).answer("b", Healthy).run_for(60), "nothing");
}

#[test]
fn among_retiring_nodes_an_address_follows_the_pod_that_serves() {
    let retiring = || {
        let mut s = Scenario::new();
        s.add_service("app", local).endpoints("app", &["a", "c"]).plan();
        assert_eq!(s.node("a", retire).node("c", retire).plan_calls(), "no call");
        s
    };
    assert!(retiring().endpoints("app", &["c"]).plan().contains("attach 203.0.113.1 to c (NoReadyEndpoint)"));
    assert!(retiring().endpoints("app", &["a-", "c"]).plan().contains("attach 203.0.113.1 to c (PodTerminating)"));
}

#[test]
fn a_retiring_node_may_fail_its_health_check_and_takes_an_address_only_from_a_dead_one() {
    let mut s = checked(plain);
    s.node("b", |node| node.deleting = true).answer("b", Unhealthy).ready("c", Readiness::False).cordon("a");
    assert!(!s.run_for(30).contains("detach"));
    s.answer("a", Silent).run_for(30);
    assert_eq!(s.says("app"), "Served by node b");
}

#[test]
fn the_health_port_decides_for_endpoints_that_name_no_node() {
    let mut s = Scenario::new();
    s.settings("loadBalancers: {healthCheck: {enabled: true}}").answer("a", Unhealthy);
    s.add_service("app", checked_locally).endpoints("app", &[""]).run_for(3);
    assert_eq!(s.says("app"), "Served by node b");
    s.answer("b", Unhealthy).run_for(2);
    assert_eq!(s.says("app"), "Served by node c");
    s.node("c", retire).answer("c", Unhealthy).run_for(5);
    assert!(!s.says("app").contains("Served by"), "{}", s.says("app"));

    assert_snapshot!(Scenario::new().add_service("app", checked_locally).endpoints("app", &[""]).plan(), @r"
    app: Warning RequestNotHonoured: its endpoints name no node, so only health checks could tell where it is served; set externalTrafficPolicy: Cluster
    app: allocate 203.0.113.1 as k8s-web-app
    app: publish [203.0.113.1] not served: RequestNotHonoured
    ");
}

#[test]
fn a_planned_move_waits_for_its_targets_proxy_and_says_so() {
    let mut s = checked(plain);
    s.delete_node("b").delete_node("c").add_node("d", &[Family::V4]).answer("d", Refused);
    assert_snapshot!(s.cordon("a").run_for(30), @"1 s: app: Warning NoEligibleNode: holder a: cordoned; 0 of 2 nodes can take the address: 1 no good answer to a health check; 1 cordoned; add a node or lift one of these");
    assert!(s.answer("d", Healthy).run_for(1).contains("attach 203.0.113.1 to d (NodeCordoned)"));
}

#[test]
fn either_family_serves_a_service_that_prefers_both() {
    let six_first = |service: &mut ServiceRecord| {
        dual_stack("PreferDualStack")(service);
        service.ip_families.reverse();
    };
    let mut s = Scenario::new();
    assert_snapshot!(s.fail("allocate 2001", Fault::NotFound).add_service("app", six_first).plan(), @r"
    app: allocate 2001:db8::1 as k8s-web-app - fails
    app: Warning IPFamilyUnavailable: cannot allocate an address from the default IPv6 pool: refused; give the silo a default pool, or set oxide.computer/floating-ip-pool
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    ");
    s.restart().ready("a", Readiness::False).plan();
    assert_eq!((s.rack(), s.says("app")), (vec!["203.0.113.1 on b".to_owned()], "Served by node b".to_owned()));
    s.end_troubles().wait(3600).plan();
    assert_eq!(s.published("app"), ["2001:db8::1", "203.0.113.1"]);

    let mut s = Scenario::new();
    s.settings("loadBalancers: {defaultPool: internal}").add_service("app", six_first).plan();
    assert_eq!(s.rack(), ["192.0.2.1 on a"]);
}

#[test]
fn the_sled_label_keeps_addresses_apart_and_away_from_a_failed_holder() {
    let labelled = || {
        let mut s = Scenario::new();
        s.label("a", SLED, "one").label("b", SLED, "one").label("c", SLED, "two");
        s
    };
    let mut s = labelled();
    s.add_service("app", with("address-count=2")).plan();
    assert_eq!(s.says("app"), "Served by node a and node c");

    let mut s = labelled();
    s.add_service("app", plain).plan();
    s.instance("a", InstanceState::Stopped).plan();
    assert_eq!(s.says("app"), "Served by node c");
}

#[test]
fn an_unhealthy_sled_is_a_cordon() {
    let moves = Scenario::served().node("a", |node| node.sled_unhealthy = true).plan();
    assert!(moves.contains("attach 203.0.113.1 to b (NodeCordoned)"), "{moves}");
}

#[test]
fn a_service_with_only_sctp_ports_is_not_called_served() {
    let ports = |names: &'static [&str]| {
        move |service: &mut ServiceRecord| service.ports = names.iter().map(|name| name.parse().unwrap()).collect()
    };
    let mut s = Scenario::new();
    assert_snapshot!(s.add_service("app", ports(&["SCTP/3868"])).plan(), @r"
    app: Warning RequestNotHonoured: the rack drops SCTP, so those ports get no traffic
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] not served: RequestNotHonoured
    ");
    assert_snapshot!(s.service("app", ports(&["SCTP/3868", "TCP/3868"])).plan(), @r"
    app: Warning RequestNotHonoured: the rack drops SCTP, so those ports get no traffic
    app: publish [203.0.113.1, a] Served by node a
    ");
}

#[test]
fn a_terminating_pods_503_is_not_held_against_its_successor() {
    let mut s = checked(checked_locally);
    assert_eq!(s.endpoints("app", &["a-", "a+", "b", "c"]).answer("a", Unhealthy).run_for(20), "nothing");
    assert_eq!(s.endpoints("app", &["a-", "a", "b", "c"]).run_for(2), "nothing");
}

#[test]
fn a_local_services_port_says_nothing_of_the_one_that_has_closed_everywhere() {
    let mut s = checked(plain);
    s.add_service("edge", checked_locally).service("edge", port(80)).endpoints("edge", &["a", "b", "c"]).run_for(5);
    assert_eq!(
        s.answer("a:10256", Refused).answer("b:10256", Refused).answer("c:10256", Refused).run_for(40),
        "nothing"
    );
    assert!(s.answer("a", Silent).run_for(2).contains("1.5 s: app: attach 203.0.113.1 to "));
}

#[test]
fn a_retiring_nodes_503_does_not_show_that_any_proxy_works() {
    let mut s = checked(plain);
    s.service("app", with("address-count=3")).run_for(5);
    s.node("c", retire).run_for(5);
    let said = everywhere(&mut s, Unhealthy).run_for(60);
    assert!(!said.contains("publish") && !said.contains("detach"), "{said}");
}
