//! An external subnet's life, one finished call at a time.

use futures::TryStreamExt;
use oxide::prelude::*;
use oxide::types::{ExternalSubnetUpdate, InstanceState::*};
use oxide_sim::{AddressSpec, Attachment, DEFAULT_TOKEN, InstanceSpec, Role};
use serde_json::json;

use crate::harness::*;

const UNHEALTHY: &str = "cannot modify instance IPs or subnets, instance is in unhealthy state";

#[tokio::test]
async fn a_subnet_is_attached_detached_and_deleted() {
    let h = Harness::with_subnet();
    let w1 = Some(h.view("w1").await.id);
    for _ in 0..2 {
        assert_eq!(h.attach_subnet("net", "w1").await.unwrap().instance_id, w1);
    }
    assert_eq!(h.subnets_of("w1").await, ["net"]);
    assert!(h.rack().instance("w1").unwrap().floating_ips.is_empty());
    assert_eq!(
        [refusal(h.attach_subnet("net", "w2").await), refusal(h.delete_subnet("net").await)],
        [
            "External subnets cannot be attached to one instance while still attached to another",
            "Cannot delete external subnet while it is attached to an instance. Detach it and try again."
        ]
        .map(invalid)
    );

    assert_eq!(h.detach_subnet("net").await.unwrap().instance_id, None);
    assert!(h.subnets_of("w1").await.is_empty());
    assert_eq!(refusal(h.detach_subnet("net").await), invalid("External subnet is not attached to an instance"));
    h.delete_subnet("net").await.unwrap();
    assert_eq!(refusal(h.delete_subnet("net").await), not_found("external-subnet with name \"net\""));
}

#[tokio::test]
async fn names_are_separate_from_those_of_floating_ips() {
    let h = Harness::with_subnet();
    let create = async || h.create_subnet("web", json!({"type": "auto", "prefix_length": 32})).await;
    let id = create().await.unwrap().id;
    assert_eq!(refusal(create().await), "400 ObjectAlreadyExists: already exists: external-subnet \"web\"");
    assert_starts(h.get(&format!("/v1/floating-ips/{id}")).await, "404");
    assert_eq!(h.get(&format!("/v1/external-subnets/{id}")).await, "200");

    h.sim().set_page_limit(1);
    let list = h.client.external_subnet_list().project("demo").stream();
    let names: Vec<_> = list.map_ok(|subnet| subnet.name.to_string()).try_collect().await.unwrap();
    assert_eq!(names, ["net", "web"]);
}

#[tokio::test]
async fn an_update_works_while_attached_and_fails_with_500() {
    let h = Harness::with_subnet();
    h.subnets(|subnets| subnets.add(AddressSpec::named("taken")));
    h.attach_subnet("net", "w1").await.unwrap();
    let update = async |body| {
        let request = h.client.external_subnet_update().project("demo").external_subnet("net");
        request.body(typed::<ExternalSubnetUpdate>(body)).send().await
    };
    assert_eq!(refusal(update(json!({"name": "taken"})).await), INTERNAL);
    assert_eq!(refusal(update(json!({"name": "new", "description": "x".repeat(513)})).await), INTERNAL);
    assert_eq!(update(json!({"name": "net", "description": "text"})).await.unwrap().description, "text");
    update(json!({"name": "new"})).await.unwrap();
    assert_eq!(h.view_subnet("new").await.unwrap().description, "text");
    assert_eq!(h.subnets_of("w1").await, ["new"]);
}

#[tokio::test]
async fn a_viewer_reads_and_a_limited_collaborator_writes() {
    let h = Harness::with_subnet();
    let create = async || h.create_subnet("new", json!({"type": "auto", "prefix_length": 32})).await;
    h.rack().set_role(DEFAULT_TOKEN, "demo", Some(Role::Viewer)).unwrap();
    h.view_subnet("net").await.unwrap();
    let writes = [create().await, h.attach_subnet("net", "w1").await, h.detach_subnet("net").await];
    assert_eq!(writes.map(refusal), [FORBIDDEN; 3]);
    assert_eq!(refusal(h.delete_subnet("net").await), FORBIDDEN);
    h.rack().set_role(DEFAULT_TOKEN, "demo", Some(Role::LimitedCollaborator)).unwrap();
    create().await.unwrap();
    h.attach_subnet("new", "w1").await.unwrap();
}

#[tokio::test]
async fn an_attach_needs_an_instance_of_the_same_project_and_family() {
    let h = Harness::with_subnet();
    assert_eq!(refusal(h.attach_subnet("typo", "w9").await), not_found("external-subnet with name \"typo\""));
    assert_eq!(refusal(h.attach_subnet("net", "w9").await), not_found("instance with name \"w9\""));
    h.rack().add_project("other").unwrap();
    h.rack().set_role(DEFAULT_TOKEN, "other", Some(Role::Admin)).unwrap();
    let far = h.rack().add_instance(InstanceSpec { project: "other".into(), ..InstanceSpec::named("far") }).unwrap();
    let reply = h.attach_subnet("net", &far.id.to_string()).await;
    assert_eq!(refusal(reply), invalid("External subnet and instance must be in the same project"));

    h.add_subnet_pool("six", &["2001:db8::/64"]);
    h.subnets(|subnets| subnets.add(AddressSpec { pool: Some("six".into()), ..AddressSpec::named("v6") }));
    assert_eq!(
        refusal(h.attach_subnet("v6", "w1").await),
        invalid("Cannot attach an IPv6 external subnet to an instance that does not have a matching IP stack")
    );
    h.rack().add_instance(InstanceSpec::named("dual").dual_stack()).unwrap();
    h.attach_subnet("v6", "dual").await.unwrap();
}

#[tokio::test]
async fn the_instances_state_decides() {
    let h = Harness::with_subnet();
    let outcome = |reply: Reply<_>| if reply.is_ok() { "202".into() } else { refusal(reply) };
    for state in [Creating, Starting, Running, Stopping, Stopped, Rebooting, Migrating, Failed] {
        h.rack().set_state("w1", state).unwrap();
        let expected = |message: &str| match state {
            Running | Rebooting | Stopped => "202".into(),
            Creating | Failed => invalid(message),
            _ => UNAVAILABLE.into(),
        };
        h.subnets(|subnets| subnets.force_holder("net", None));
        let refused = format!("Cannot attach subnet to instance in {state} state");
        assert_eq!(outcome(h.attach_subnet("net", "w1").await), expected(&refused));
        h.subnets(|subnets| subnets.force_holder("net", Some("w1")));
        assert_eq!(outcome(h.attach_subnet("net", "w1").await), expected(UNHEALTHY));
        let refused = format!("Cannot detach subnet from instance in {state} state");
        assert_eq!(outcome(h.detach_subnet("net").await), expected(&refused));
    }
    h.rack().set_crashing("w1").unwrap();
    assert_eq!(refusal(h.detach_subnet("net").await), invalid(UNHEALTHY));
    h.rack().set_start_unwound("w1").unwrap();
    h.detach_subnet("net").await.unwrap();
    h.attach_subnet("net", "w1").await.unwrap();
}

#[tokio::test]
async fn each_kind_has_its_own_limit_of_32() {
    let h = Harness::with_subnet();
    for name in (0..32).map(|n| format!("n-{n}")) {
        h.add_floating_ip(&name);
        h.attach(&name, "w1").await.unwrap();
        h.subnets(|subnets| subnets.add(AddressSpec::named(&name)));
        h.attach_subnet(&name, "w1").await.unwrap();
    }
    h.subnets(|subnets| subnets.leave_detaching("n-0"));
    let reply = h.attach_subnet("net", "w1").await;
    assert_eq!(refusal(reply), invalid("An instance may not have more than 32 attached subnets"));
}

#[tokio::test]
async fn a_subnet_stays_through_a_stop_and_is_freed_by_a_deletion() {
    let h = Harness::with_subnet();
    h.attach_subnet("net", "w1").await.unwrap();
    h.stop("w1").await.unwrap();
    assert_eq!(h.subnet_attachment("net"), Attachment::Attached);
    h.rack().delete_instance("w1").unwrap();
    assert_eq!(h.view_subnet("net").await.unwrap().instance_id, None);
}
