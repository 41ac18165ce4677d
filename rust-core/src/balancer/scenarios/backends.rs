//! Nodes that hold no address, and have pods that get its traffic.

use std::collections::BTreeSet;

use super::builder::*;
use crate::balancer::model::Answer;

fn with_pods_on(nodes: &[&str], settings: &str) -> Scenario {
    let mut s = Scenario::with_nodes(&["a", "b", "c", "d", "e", "f", "g"]);
    s.settings(&format!("{{loadBalancers: {{healthCheck: {{enabled: true}}}}, {settings}}}"));
    s.add_service("app", plain).endpoints("app", nodes).plan();
    s.run_for(5);
    s
}

fn to_be_marked(s: &mut Scenario) -> BTreeSet<uuid::Uuid> {
    s.plan_once().reports.holding.unwrap().silent
}

#[test]
fn the_pods_of_one_that_falls_silent_are_to_be_marked() {
    let mut s = with_pods_on(&["e", "f", "g"], "");
    s.answer("f", Answer::Silent).run_for(2);
    assert_eq!(to_be_marked(&mut s), [id("f")].into());
    assert_eq!(s.says("app"), "Served by node a");

    s.endpoints("app", &["e", "f+", "g"]).run_for(10);
    assert_eq!(to_be_marked(&mut s), [id("f")].into());
    s.answer("f", Answer::Healthy).run_for(2);
    assert!(to_be_marked(&mut s).is_empty());
}

#[test]
fn none_are_when_most_fall_silent() {
    let mut s = with_pods_on(&["e", "f", "g"], "");
    s.answer("f", Answer::Silent).answer("g", Answer::Silent).run_for(5);
    assert_eq!(s.plan_once().silent.len(), 2);
    assert!(to_be_marked(&mut s).is_empty());

    // The other gets its chance to come back too.
    s.answer("f", Answer::Healthy).answer_probes();
    assert_eq!(s.plan_once().silent, [id("g")].into());
    assert!(to_be_marked(&mut s).is_empty());
    s.run_for(2);
    assert_eq!(to_be_marked(&mut s), [id("g")].into());
}

#[test]
fn nor_those_of_a_node_that_is_only_next_in_line() {
    let mut s = with_pods_on(&["e", "f", "g"], "");
    s.answer("b", Answer::Silent).run_for(5);
    assert_eq!(s.plan_once().silent, [id("b")].into());
    assert!(to_be_marked(&mut s).is_empty());
}

#[test]
fn they_are_probed_only_for_marking() {
    let is_probed = |s: Scenario| s.probes.iter().any(|probe| probe.instance == id("g"));
    assert!(is_probed(with_pods_on(&["f", "g"], "")));
    assert!(!is_probed(with_pods_on(&["f", "g"], "nodes: {markPodsNotReady: false}")));
    assert!(!is_probed(with_pods_on(&["g"], "")));
}

#[test]
fn the_smallest_services_come_first_when_there_are_too_many_to_probe() {
    let names: Vec<_> = (100..200).map(|n| format!("w{n}")).collect();
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut s = Scenario::with_nodes(&names);
    s.settings("loadBalancers: {healthCheck: {enabled: true}}");
    s.add_service("everywhere", plain).endpoints("everywhere", &names).plan();
    s.add_service("small", port(80)).endpoints("small", &["w198", "w199"]).plan();
    let probed: BTreeSet<_> = s.probes.iter().map(|probe| probe.instance).collect();
    assert!(probed.contains(&id("w198")) && probed.contains(&id("w199")));
    assert_eq!(probed.len(), 32);
}
