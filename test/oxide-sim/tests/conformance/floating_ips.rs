//! Creating, updating and deleting floating IPs.

use oxide::prelude::*;
use oxide::types::FloatingIpUpdate;
use oxide_sim::PoolSpec;
use serde_json::{Value, json};

use crate::harness::*;

fn version(version: Option<&str>) -> Value {
    json!({"type": "auto", "pool_selector": {"type": "auto", "ip_version": version}})
}

fn pool(pool: &str) -> Value {
    json!({"type": "auto", "pool_selector": {"type": "explicit", "pool": pool}})
}

fn address(ip: &str) -> Value {
    json!({"type": "explicit", "ip": ip})
}

#[tokio::test]
async fn a_freed_address_and_name_are_reused_at_once() {
    let h = Harness::new();
    let second = h.create("second", version(None)).await.unwrap();
    assert_eq!((second.ip.to_string().as_str(), second.instance_id), ("203.0.113.2", None));
    h.delete("web").await.unwrap();
    assert_eq!(refusal(h.delete("web").await), not_found("floating-ip with name \"web\""));
    assert_eq!(h.create("web", version(None)).await.unwrap().ip.to_string(), "203.0.113.1");
}

#[tokio::test]
async fn create_is_refused_as_on_a_rack() {
    let h = Harness::new();
    h.rack().add_pool(PoolSpec { multicast: true, ..PoolSpec::new("groups", &["233.252.0.0/24"]) }).unwrap();
    for (allocator, expected) in [
        (pool("nope"), not_found("ip-pool with name \"nope\"")),
        (pool("groups"), invalid("Pool 'groups' is not a unicast pool")),
        (version(Some("v6")), not_found("default unicast IPv6 pool for current silo")),
        (address("192.0.2.1"), invalid("IP address 192.0.2.1 is not in any configured pool")),
        (address("203.0.113.1"), invalid("Requested external IP address not available")),
    ] {
        assert_eq!(refusal(h.create("new", allocator).await), expected);
    }
    assert_eq!(
        refusal(h.create("web", version(None)).await),
        "400 ObjectAlreadyExists: already exists: floating-ip \"web\""
    );
    h.rack().set_pool_default("default", false).unwrap();
    assert_eq!(refusal(h.create("new", version(None)).await), not_found("default unicast IP pool for current silo"));
    assert_eq!(h.rack().floating_ips().len(), 1);
}

#[tokio::test]
async fn two_default_pools_need_a_version() {
    let h = Harness::new();
    h.rack().add_pool(PoolSpec { default: true, ..PoolSpec::new("six", &["2001:db8::1-2001:db8::9"]) }).unwrap();
    assert_starts(refusal(h.create("new", version(None)).await), &invalid("Multiple default unicast IP pools exist"));
    assert_eq!(h.create("new", version(Some("v6"))).await.unwrap().ip.to_string(), "2001:db8::1");
}

#[tokio::test]
async fn repeating_a_create_that_took_the_last_address_gives_507() {
    let h = Harness::new();
    let tiny = h.rack().add_pool(PoolSpec::new("tiny", &["192.0.2.7"])).unwrap();
    assert_eq!(h.create("last", pool(&tiny.id.to_string())).await.unwrap().ip_pool_id, tiny.id);
    assert_eq!(
        refusal(h.create("last", pool("tiny")).await),
        "507 InsufficientCapacity: Insufficient capacity: No external IP addresses available"
    );
}

#[tokio::test]
async fn an_attached_address_can_be_updated_but_not_deleted() {
    let h = Harness::new();
    h.add_floating_ip("taken");
    let id = h.attach("web", "w1").await.unwrap().id;
    assert_eq!(refusal(h.delete("web").await), invalid("Floating IP cannot be deleted while attached to an instance"));

    let update = |body| h.client.floating_ip_update().floating_ip(id).body(typed::<FloatingIpUpdate>(body)).send();
    assert_eq!(refusal(update(json!({"name": "taken"})).await), INTERNAL);
    assert_eq!(refusal(update(json!({"description": "x".repeat(513)})).await), INTERNAL);
    update(json!({"description": "é".repeat(512)})).await.unwrap();
    let renamed = update(json!({"name": "renamed"})).await.unwrap();
    assert_eq!(renamed.description, "é".repeat(512));
    assert_eq!(h.holder("renamed").as_deref(), Some("w1"));
    assert_starts(h.get("/v1/floating-ips/web?project=demo").await, "404");
}
