use oxide_ccm::base::mark::UPSTREAM;
use oxide_sim::{Fault, Operation};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::cases;
use crate::changes::change;
use crate::cluster::{Cluster, pair};
use crate::vpc::{Vpc, name, without_nulls};

const STEPS: usize = 20;
const DISOWNED: &str = "mine now";

#[tokio::test]
async fn foreign_rules_survive_any_sequence_of_our_changes() {
    for mut rng in cases(6) {
        let vpc = Vpc::new();
        let mut cluster = Cluster::start(&vpc, "east", if rng.random_bool(0.7) { "east" } else { "" });
        // What their owners wrote, not what the simulator made of it, so that a loss in the SDK's types shows too.
        let mut foreign = vpc.rules();
        let mut writes = 0;
        for step in 0..STEPS {
            let mut ours = vpc.rules();
            ours.retain(|_, rule| cluster.owns_rule(rule));
            // Freeing a name of ours would start a write that races with the next edit here.
            foreign.retain(|_, rule| rule["description"] == DISOWNED || rng.random_bool(0.75));
            foreign.extend((0..2).map(|_| any_rule(&mut rng)).map(|rule| (name(&rule), rule)));
            // Erasing our mark makes a rule foreign, under a name that we want.
            let disowned = rng.random_bool(0.1).then(|| ours.pop_first()).flatten();
            if let Some((name, mut rule)) = disowned.clone() {
                rule["description"] = json!(DISOWNED);
                foreign.insert(name, rule);
            }
            vpc.set_rules(foreign.clone().into_iter().chain(ours).collect());
            if rng.random_bool(0.2) {
                vpc.sim().add_fault(Fault::lost_reply(Operation::VpcFirewallRulesUpdate)).unwrap();
            }

            if disowned.is_some() {
                cluster.restart();
                cluster.settle().await;
            } else {
                change(&mut cluster, &mut rng).await;
            }
            let history = vpc.take_rule_history();
            writes += history.len() - 1;
            for rules in history {
                assert_eq!(cluster.others(rules), foreign, "step {step}");
            }
        }
        assert!(writes > 0, "the case tested nothing");
    }
}

/// A rule in any shape that Oxide stores, often dressed up as one of ours.
fn any_rule(rng: &mut StdRng) -> Value {
    let places = [
        pair("vpc", "default"),
        pair("subnet", "default"),
        pair("instance", "east-w1"),
        pair("instance", "long-gone"),
        pair("ip", "172.30.0.5"),
        pair("ip", "fd00::1"),
        pair("ip_net", "0.0.0.0/0"),
        pair("ip_net", "10.1.2.3/8"),
        pair("ip_net", "2001:db8::/32"),
    ];
    let ports = ["1", "443", "1000-1004", "80-80", "1-65535"].map(Value::from);
    let protocols = [
        json!({"type": "tcp"}),
        json!({"type": "udp"}),
        json!({"type": "icmp", "value": null}),
        json!({"type": "icmp", "value": {"icmp_type": 8}}),
        json!({"type": "icmp", "value": {"icmp_type": 3, "code": "0-4"}}),
        json!({"type": "icmp6", "value": null}),
        json!({"type": "icmp6", "value": {"icmp_type": 1, "code": "4"}}),
    ];
    let descriptions = [
        String::new(),
        " caf\u{e9} \"quoted\"\n\t\\ \u{1f525} ".into(),
        "x".repeat(512),
        UPSTREAM.into(),
        format!("{UPSTREAM} v=1"),
        format!("{UPSTREAM} v=1 uid=west-1 service=web/app"),
        format!("{UPSTREAM} v=1 uid=west-1 service=web/app cluster=west"),
        format!("{UPSTREAM} v=1 uid=west-1 service=web/app cluster=eastern"),
        format!("{UPSTREAM} v=2 uid=east-1 service=web/app cluster=east"),
        format!("Copied from: {UPSTREAM} v=1 uid=east-1 service=web/app cluster=east"),
    ];
    // Order and repeats must survive too.
    let list = |rng: &mut StdRng, choices: &[Value]| -> Vec<Value> {
        let length = if rng.random_bool(0.01) { 256 } else { rng.random_range(0..4) };
        (0..length).map(|_| choices.choose(rng).unwrap().clone()).collect()
    };
    let filter = |rng: &mut StdRng, choices: &[Value]| rng.random_bool(0.7).then(|| list(rng, choices));
    let mut targets = list(rng, &places);
    // A namesake's rule on our nodes alone is ours to take over.
    if !targets.is_empty() && targets.iter().all(|target| *target == pair("instance", "east-w1")) {
        targets[0] = pair("instance", "long-gone");
    }
    without_nulls(json!({
        "name": format!("{}-{}", ["a", "k8s-tcp-web-app", "z"].choose(rng).unwrap(), rng.random::<u32>()),
        "description": descriptions.choose(rng),
        "status": (["enabled", "disabled"].choose(rng)),
        "direction": (["inbound", "outbound"].choose(rng)),
        "action": (["allow", "deny"].choose(rng)),
        "priority": ([0, 100, 65534, 65535].choose(rng)),
        "targets": targets,
        "filters": {"hosts": filter(rng, &places), "ports": filter(rng, &ports), "protocols": filter(rng, &protocols)},
    }))
}
