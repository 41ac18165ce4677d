//! Health checks.

use insta::assert_snapshot;

use super::builder::*;
use crate::balancer::model::Answer::*;
use crate::base::clock::Moment;
use crate::base::net::Family;
use crate::cluster::ServiceRecord;
use crate::rack::Fault;

const ON: &str = "loadBalancers: {healthCheck: {enabled: true, period: 500ms}}";

fn checked(change: impl FnOnce(&mut ServiceRecord)) -> Scenario {
    let mut s = Scenario::new();
    s.settings(ON).add_service("app", change).endpoints("app", &["a", "b", "c"]).plan();
    assert_eq!(s.run_for(10), "nothing");
    s
}

#[track_caller]
fn assert_waits_and_says_why(steps: &str) {
    assert!(steps.lines().count() == 1 && steps.contains("no good answer to a health check"), "{steps}");
}

#[test]
fn a_holder_that_stops_answering_loses_its_address() {
    assert_snapshot!(checked(plain).answer("a", Silent).run_for(5), @r"
    1.5 s: app: detach 203.0.113.1 from a
    1.5 s: app: attach 203.0.113.1 to b (NodeNotAnswering)
    1.5 s: app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(checked(routed).answer("a", Silent).run_for(5), @r"
    1.5 s: app: detach 198.18.0.1 from a
    1.5 s: app: attach 198.18.0.1 to b (NodeNotAnswering)
    1.5 s: app: publish [198.18.0.1] Served by node b
    ");
}

#[test]
fn one_that_refuses_or_says_503_gets_the_settle_time() {
    let mut s = checked(plain);
    assert_eq!(s.answer("a", Refused).run_for(5) + &s.answer("a", Unhealthy).run_for(5), "nothingnothing");
    assert_eq!(s.answer("a", Healthy).run_for(30), "nothing");
    assert_snapshot!(s.answer("a", Refused).run_for(30), @r"
    15.5 s: app: detach 203.0.113.1 from a
    15.5 s: app: attach 203.0.113.1 to b (ProxyUnhealthy)
    15.5 s: app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn an_address_moves_only_to_a_node_that_answers_now() {
    assert_snapshot!(checked(plain).answer("a", Silent).answer("b", Silent).run_for(5), @r"
    1.5 s: app: detach 203.0.113.1 from a
    1.5 s: app: attach 203.0.113.1 to c (NodeNotAnswering)
    1.5 s: app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_controller_that_is_cut_off_moves_nothing_then_or_afterwards() {
    let mut s = checked(plain);
    assert_eq!(s.answer("a", Silent).answer("b", Silent).answer("c", Silent).run_for(60), "nothing");
    assert_eq!(s.answer("b", Healthy).run_for(1), "nothing");
    assert_eq!(s.answer("a", Healthy).answer("c", Healthy).run_for(30), "nothing");
}

#[test]
fn a_node_that_never_answered_keeps_its_address() {
    let mut s = Scenario::served();
    assert_eq!(s.settings(ON).restart().answer("a", Silent).run_for(60), "nothing");
}

#[test]
fn the_kubelet_stands_in_where_no_proxy_answers() {
    let mut s = Scenario::served();
    s.settings(ON).answer("a", KubeletOnly).answer("b", KubeletOnly).answer("c", KubeletOnly);
    assert_eq!(s.run_for(30), "nothing");
    assert_snapshot!(s.answer("a", Silent).run_for(5), @r"
    1.5 s: app: detach 203.0.113.1 from a
    1.5 s: app: attach 203.0.113.1 to b (NodeNotAnswering)
    1.5 s: app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_local_service_is_checked_on_its_own_port() {
    let s =
        checked(|service| (service.external_traffic_policy, service.health_check_node_port) = ("Local".into(), 31000));
    assert_eq!(s.probes.iter().map(|probe| probe.port).collect::<Vec<_>>(), [31000; 3]);
}

#[test]
fn the_cost_follows_the_holders() {
    let names: Vec<_> = (10..60).map(|n| format!("n{n}")).collect();
    let mut s = Scenario::with_nodes(&names.iter().map(String::as_str).collect::<Vec<_>>());
    s.settings(ON);
    (0..20).for_each(|n| _ = s.add_service(&format!("app-{n}"), routed));
    s.plan();
    s.run_for(2);
    assert_eq!(s.probes.len(), 3);
}

#[test]
fn a_dead_sleds_address_leaves_the_status_while_another_serves() {
    let mut s = checked(with("address-count=2 address-mode=routed"));
    assert_snapshot!(s.hang("detach").answer("a", Silent).run_for(3), @r"
    1.5 s: app: detach 198.18.0.1 from a - hangs
    1.5 s: app: publish [198.18.0.1, 198.18.0.2] Served by node b
    3 s: app: publish [198.18.0.2] Served by node b
    ");
    assert_snapshot!(s.give_up_calls().end_troubles().answer("a", Healthy).run_for(3), @"0.5 s: app: publish [198.18.0.1, 198.18.0.2] Served by node a and node b");
}

#[test]
fn a_former_holder_that_still_fails_gets_no_address() {
    let mut s = checked(plain);
    s.answer("a", Silent).run_for(120);
    assert_snapshot!(s.add_service("mail", port(25)).plan(), @r"
    mail: allocate 203.0.113.2 as k8s-web-mail
    mail: attach 203.0.113.2 to b
    mail: publish [203.0.113.2, b] Served by node b
    ");
}

#[test]
fn its_own_node_does_not_show_that_a_controller_is_connected() {
    let mut s = checked(plain);
    s.memory.health.own_node = Some(id("c"));
    assert_eq!(s.answer("a", Silent).answer("b", Silent).run_for(60), "nothing");
    assert_eq!(s.answer("b", Healthy).run_for(1), "nothing");
    assert_eq!(s.answer("a", Healthy).run_for(10), "nothing");
    assert!(s.answer("a", Silent).run_for(3).contains("(NodeNotAnswering)"));
}

#[test]
fn nothing_moves_while_every_proxy_fails() {
    let mut s = checked(plain);
    s.add_node("d", &[Family::V4]).answer("d", KubeletOnly);
    assert_eq!(s.answer("a", Refused).answer("b", Refused).answer("c", Refused).run_for(60), "nothing");
}

#[test]
fn a_holder_is_judged_also_if_it_is_preferred_or_the_only_choice() {
    assert!(checked(with("preferred-node=a")).answer("a", Silent).run_for(3).contains("to b (NodeNotAnswering)"));
    let mut s = checked(plain);
    s.label("a", "edge", "yes");
    s.service("app", annotated("node-selector", "edge")).run_for(10);
    assert!(s.answer("a", Silent).run_for(3).contains("not served"));
}

#[test]
fn a_preferred_node_that_never_answers_gets_a_warning() {
    let mut s = checked(plain);
    s.add_node("d", &[Family::V4]).answer("d", Silent).service("app", with("preferred-node=d"));
    assert!(s.run_for(5).contains("the address cannot go to d (no good answer to a health check)"));
}

#[test]
fn only_a_new_connection_to_another_node_counts_against_a_holder() {
    let mut s = checked(plain);
    let (opened, period) = (Moment::now(), s.config.settings.health_check.period);
    assert!(!s.memory.health.needs_new_connection(opened, &s.config.settings));
    for _ in 0..10 {
        for probe in s.probes.clone() {
            let answer = if probe.instance == id("a") { Silent } else { Healthy };
            s.memory.health.record(probe, answer, Moment::now(), opened, &s.config.settings);
        }
        assert_eq!(s.advance(period).plan(), "nothing");
        assert!(s.memory.health.needs_new_connection(opened, &s.config.settings));
    }
    let witness = *s.probes.iter().find(|probe| probe.instance == id("b")).unwrap();
    let mut is_news = || s.memory.health.record(witness, Healthy, Moment::now(), Moment::now(), &s.config.settings);
    assert_eq!([is_news(), is_news()], [true, false]);
    assert!(s.answer("a", Silent).run_for(1).contains("to b (NodeNotAnswering)"));
}

#[test]
fn probes_go_on_while_a_new_leader_reads_the_rack() {
    let mut s = checked(plain);
    s.inventory.instances.require_new_list();
    s.inventory.opened = Moment::now();
    s.hang("read Instances").run_for(2);
    assert_eq!(s.probes.len(), 3);
}

#[test]
fn a_working_address_does_not_follow_its_sibling_to_a_failing_node() {
    let mut s = checked(dual_stack("RequireDualStack"));
    assert!(s.fail("detach 203.0.113.1", Fault::Unavailable).cordon("a").run_for(2).contains("to b (NodeCordoned)"));
    s.answer("b", Unhealthy).run_for(1);
    assert_snapshot!(s.end_troubles().run_for(30), @r"
    14.5 s: app: detach 2001:db8::1 from b
    14.5 s: app: attach 2001:db8::1 to c (ProxyUnhealthy)
    14.5 s: app: detach 203.0.113.1 from a
    14.5 s: app: attach 203.0.113.1 to c (NodeCordoned)
    14.5 s: app: publish [203.0.113.1, 2001:db8::1, c, c/v6] Served by node c
    ");
}

#[test]
fn addresses_wait_out_a_failing_node() {
    let mut s = checked(dual_stack("PreferDualStack"));
    s.cordon("c").answer("b", Unhealthy).run_for(1);
    assert_waits_and_says_why(&s.cordon("a").run_for(2));
}

#[test]
fn a_replacement_does_not_go_to_a_failing_node_while_the_holder_works() {
    let mut s = checked(plain);
    s.cordon("c").answer("b", Unhealthy).run_for(1);
    s.cordon("a").service("app", with("address-mode=routed"));
    let steps = s.run_for(2);
    assert!(steps.contains(" to a") && !steps.contains(" to b"), "{steps}");
}

#[test]
fn a_failure_that_never_counts_delays_a_planned_move_only_for_the_settle_time() {
    let mut s = checked(plain);
    s.memory.health.own_node = Some(id("a"));
    s.answer("b", Silent).answer("c", Silent).run_for(1);
    assert_waits_and_says_why(&s.cordon("a").run_for(10));
    assert!(s.run_for(10).contains("(NodeCordoned)"));
}

#[test]
fn an_excluded_holder_waits_for_a_failing_node() {
    let mut s = checked(plain);
    s.answer("b", Unhealthy).answer("c", Unhealthy).run_for(1);
    s.label("a", "node.kubernetes.io/exclude-from-external-load-balancers", "");
    assert_waits_and_says_why(&s.run_for(2));
    assert!(s.answer("b", Healthy).run_for(2).contains("to b (NodeExcluded)"));
}
