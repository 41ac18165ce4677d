//! Attach and detach, against each state of the instance.

use oxide::prelude::*;
use oxide::types::InstanceState::*;
use oxide_sim::{DEFAULT_TOKEN, InstanceSpec, Role};
use serde_json::json;

use crate::harness::*;

const UNHEALTHY: &str = "cannot modify instance IPs, instance is in unhealthy state";

#[tokio::test]
async fn a_settled_instance_allows_both_and_repeats_of_both() {
    let h = Harness::new();
    let w1 = Some(h.rack().instance("w1").unwrap().id);
    for state in [Running, Rebooting, Stopped] {
        h.rack().set_state("w1", state).unwrap();
        assert_eq!(h.attach("web", "w1").await.unwrap().instance_id, w1);
        assert_eq!(h.attach("web", "w1").await.unwrap().instance_id, w1);
        assert_eq!(h.detach("web").await.unwrap().instance_id, w1, "the reply is stale");
        let view = h.client.floating_ip_view().project("demo").floating_ip("web");
        assert_eq!(view.send().await.unwrap().instance_id, None);
        assert_eq!(h.detach("web").await.unwrap().instance_id, None);
    }
}

#[tokio::test]
async fn an_unsettled_instance_refuses_attach_repeat_and_detach() {
    let h = Harness::new();
    h.add_floating_ip("held");
    h.attach("held", "w1").await.unwrap();
    let refusals =
        async || [h.attach("web", "w1").await, h.attach("held", "w1").await, h.detach("held").await].map(refusal);
    for state in [Starting, Stopping, Migrating] {
        h.rack().set_state("w1", state).unwrap();
        assert_eq!(refusals().await, [UNAVAILABLE; 3], "{state}");
    }
    h.rack().set_crashing("w1").unwrap();
    assert_eq!(refusals().await, [UNHEALTHY; 3].map(invalid));
    for state in [Creating, Failed] {
        h.rack().set_state("w1", state).unwrap();
        let attach = format!("cannot attach floating IP to instance in {state} state");
        let detach = format!("cannot detach floating IP from instance in {state} state");
        assert_eq!(refusals().await, [&attach, UNHEALTHY, &detach].map(invalid));
    }
    assert_eq!((h.holder("web"), h.holder("held").as_deref()), (None, Some("w1")));
}

#[tokio::test]
async fn attach_checks_come_in_order() {
    let h = Harness::new();
    assert_eq!(refusal(h.attach("nope", "gone").await), not_found("floating-ip with name \"nope\""));
    assert_eq!(refusal(h.attach("web", "gone").await), not_found("instance with name \"gone\""));

    h.attach("web", "w1").await.unwrap();
    h.rack().add_project("other").unwrap();
    h.rack().set_role(DEFAULT_TOKEN, "other", Some(Role::Collaborator)).unwrap();
    let foreign = h.rack().add_instance(typed(json!({"name": "w1", "project": "other"}))).unwrap();
    assert_eq!(
        refusal(h.attach("web", &foreign.id.to_string()).await),
        invalid("floating IP must be in the same project as the instance")
    );

    let v6_only = json!({"name": "six", "state": "starting", "nics": [{"ipv6": "auto"}]});
    h.rack().add_instance(typed(v6_only)).unwrap();
    assert_eq!(
        refusal(h.attach("web", "six").await),
        invalid("floating IP cannot be attached to one instance while still attached to another")
    );
    h.detach("web").await.unwrap();
    assert_starts(refusal(h.attach("web", "six").await), &invalid("The floating external IP is an IPv4 address, but"));
}

#[tokio::test]
async fn snat_and_ephemeral_addresses_count_against_the_limit() {
    let h = Harness::new();
    for (spec, room) in [
        (InstanceSpec::named("single"), 32),
        (InstanceSpec::named("dual").dual_stack(), 32),
        (typed(json!({"name": "public", "ephemeral_ips": ["default"]})), 31),
    ] {
        let instance = h.rack().add_instance(spec).unwrap().name;
        for n in 0..room {
            let name = format!("{instance}-{n}");
            h.add_floating_ip(&name);
            h.attach(&name, &instance).await.unwrap();
        }
        assert_eq!(
            refusal(h.attach("web", &instance).await),
            invalid("an instance may not have more than 32 external IP addresses")
        );
    }
}
