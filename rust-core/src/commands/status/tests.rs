use serde_json::{Value, from_value};
use uuid::Uuid;

use super::*;
use crate::cluster::CLAIM;
use crate::commands::question::LeaseRecord;

fn lease(holder: &str, age: i64) -> Leadership {
    Leadership::Lease(LeaseRecord { holder: holder.into(), renewed: 1000 - age, duration_seconds: 15, now: 1000 })
}

/// A routed Service with an address on each of `holders`, of which the first `up` are in the ingress.
fn service(name: &str, holders: &[u128], up: usize, [status, reason, message]: [&str; 3]) -> Value {
    let published = holders.iter().map(|&n| format!("{n}/routed/198.18.0.{n}/{}", Uuid::from_u128(n)));
    let ingress: Vec<_> =
        holders[..up].iter().map(|n| json!({"ip": format!("198.18.0.{n}"), "ipMode": "VIP"})).collect();
    let conditions = json!([
        {"type": CLAIM, "message": format!("v=1 published={}", text::join(published, ","))},
        {"type": SERVED, "status": status, "reason": reason, "message": message},
    ]);
    with(bare(name), "status", json!({"ingress": ingress, "conditions": conditions}))
}

fn bare(name: &str) -> Value {
    json!({"namespace": "web", "name": name, "uid": name, "type": "LoadBalancer"})
}

fn with(mut service: Value, field: &str, value: Value) -> Value {
    service[field] = value;
    service
}

const ON_W1: [&str; 3] = ["True", "Attached", "Served by node w1"];

/// Node w1 is Ready, and w2 is not.
fn status(leadership: Leadership, services: impl IntoIterator<Item = Value>) -> Answer {
    let mut view = View::default();
    for (n, ready) in [(1, "True"), (2, "Unknown")] {
        let node =
            json!({"name": format!("w{n}"), "providerID": format!("oxide://{}", Uuid::from_u128(n)), "ready": ready});
        view.apply(from_value(json!({ "node": node })).unwrap());
    }
    for service in services {
        view.apply(from_value(json!({ "service": service })).unwrap());
    }
    run(&view, &Settings::default(), leadership)
}

#[test]
fn what_is_down_comes_first() {
    let other_class = json!("example.com/other");
    let answer = status(
        lease("cp1", 1),
        [
            service("app", &[1], 1, ON_W1),
            service("full", &[], 0, ["False", "PoolExhausted", "no room\nweb/forged"]),
            service("pair", &[1, 2], 1, ON_W1),
            bare("new"),
            with(bare("typo"), "loadBalancerClass", json!("oxide.computer/lb")),
            service("paused", &[1], 1, ["True", "Attached", "Served by node w1, and paused"]),
            with(bare("theirs"), "loadBalancerClass", other_class.clone()),
            with(service("classed", &[1], 1, ON_W1), "loadBalancerClass", other_class),
            with(service("going", &[1], 1, ON_W1), "deleting", json!(true)),
            with(bare("metal"), "status", json!({"ingress": [{"ip": "192.0.2.1"}]})),
        ],
    );
    assert!(answer.failed);
    insta::assert_snapshot!(answer.text, @r"
    Leader: cp1, renewed 1s ago

    SERVICE       STATE       ADDRESSES                         HOLDERS   DETAIL
    web/full      down        -                                 -         PoolExhausted: no room\nweb/forged
    web/new       down        -                                 -         Pending: the controller has not taken it up; if this lasts, run check
    web/typo      down        -                                 -         UnknownClass: its class is oxide.computer/lb, and not oxide.computer/load-balancer
    web/pair      degraded    198.18.0.1,198.18.0.2(withheld)   w1,w2     198.18.0.2 is on w2, which is not Ready. Served by node w1
    web/going     releasing   198.18.0.1                        w1        it is giving up its addresses; if this lasts, read its Events
    web/metal     unknown     192.0.2.1                         -         another controller published it, and this one has not taken it up
    web/app       served      198.18.0.1                        w1        -
    web/classed   served      198.18.0.1                        w1        -
    web/paused    served      198.18.0.1                        w1        Served by node w1, and paused

    Services down: 3 of 9
    ");
}

#[test]
fn only_a_current_lease_is_a_leader() {
    for (leadership, is_ok, words) in [
        (lease("cp1", 15), true, "cp1, renewed 15s ago"),
        (lease("cp1", -3), true, "cp1, renewed 0s ago"),
        (lease("cp1", 90), false, "cp1 last renewed the Lease 1m 30s ago"),
        (lease("", 1), false, "given up"),
        (Leadership::Missing("a/b".into()), false, "no Lease a/b"),
        (Leadership::Unreadable("forbidden".into()), false, "forbidden"),
        (Leadership::Off, true, "not looked for"),
    ] {
        let answer = status(leadership, [service("pair", &[1, 2], 1, ON_W1)]);
        assert_eq!((!answer.failed, answer.text.contains(words)), (is_ok, true), "{}", answer.text);
    }
}

#[test]
fn the_nodes_overrule_a_condition_that_is_out_of_date() {
    let state = |age, holders: &[u128]| {
        let answer = status(lease("cp1", age), [service("app", holders, holders.len(), ON_W1)]);
        answer.json["services"][0]["state"].clone()
    };
    assert_eq!([state(1, &[1]), state(1, &[1, 2]), state(1, &[2])], ["served", "degraded", "degraded"]);
    assert_eq!(
        [state(60, &[1]), state(60, &[1, 2]), state(60, &[2]), state(60, &[3])],
        ["served", "degraded", "down", "down"]
    );
}
