//! Subnet pools, and allocation from them.

use oxide::prelude::*;
use oxide::types::IpVersion;
use oxide_sim::AddressKind::ExternalSubnet;
use oxide_sim::{DEFAULT_TOKEN, PoolSpec, Role};
use serde_json::{Value, json};

use crate::harness::*;

const OUTSIDE: &str = "The requested IP subnet is not contained in any subnet pool available in the current silo.";
const TAKEN: &str = "The requested IP subnet overlaps with an existing external subnet";

fn from(pool: &str, length: u8) -> Value {
    json!({"type": "auto", "prefix_length": length, "pool_selector": {"type": "explicit", "pool": pool}})
}

fn by_default(version: Option<&str>, length: u8) -> Value {
    json!({"type": "auto", "prefix_length": length, "pool_selector": {"type": "auto", "ip_version": version}})
}

fn exactly(subnet: &str) -> Value {
    json!({"type": "explicit", "subnet": subnet})
}

fn exhausted(length: u8, source: &str) -> String {
    invalid(&format!("Could not allocate a /{length} subnet from the {source}"))
}

impl Harness {
    /// The block or the refusal, for a name that is free.
    async fn allocate(&self, allocator: Value) -> String {
        let name = format!("net-{}", self.sim().counters().total.calls);
        match self.create_subnet(&name, allocator).await {
            Ok(created) => created.subnet.to_string(),
            refused => refusal(refused),
        }
    }
}

#[tokio::test]
async fn a_project_user_cannot_see_a_pool_and_can_allocate_from_it() {
    let h = Harness::new();
    let id = h.add_subnet_pool("six", &["2001:db8::/64"]);
    let view = async |pool: &str| h.client.subnet_pool_view().pool(pool).send().await;
    assert_eq!(refusal(h.client.subnet_pool_list().send().await), FORBIDDEN);
    assert_eq!([view("six").await, view("typo").await].map(refusal), [FORBIDDEN; 2]);
    assert_eq!(h.create_subnet("a", from("six", 128)).await.unwrap().subnet_pool_id, id);
    assert_eq!(h.allocate(from(&id.to_string(), 128)).await, "2001:db8::1/128");

    h.rack().set_silo_role(DEFAULT_TOKEN, Some(Role::Viewer)).unwrap();
    let pools = h.client.subnet_pool_list().send().await.unwrap().into_inner().items;
    let shown: Vec<_> = pools.iter().map(|pool| (pool.name.as_str(), pool.ip_version, pool.is_default)).collect();
    assert_eq!(shown, [("default", IpVersion::V4, true), ("six", IpVersion::V6, false)]);
    assert_eq!(view("six").await.unwrap().id, id);
    assert_eq!(refusal(view("typo").await), not_found("subnet-pool with name \"typo\""));
}

#[tokio::test]
async fn allocation_takes_the_lowest_aligned_block_of_any_member() {
    let h = Harness::new();
    h.add_subnet_pool("p", &["198.51.100.0/24", "192.0.2.0/25"]);
    for (length, block) in [(32, "192.0.2.0"), (26, "192.0.2.64"), (32, "192.0.2.1"), (26, "198.51.100.0")] {
        assert_eq!(h.allocate(from("p", length)).await, format!("{block}/{length}"));
    }
    let subnets = h.client.external_subnet_list().project("demo").send().await.unwrap();
    let is_of_first = |n: usize| subnets.items[n].subnet_pool_member_id == subnets.items[0].subnet_pool_member_id;
    assert_eq!([1, 2, 3].map(is_of_first), [true, true, false]);
}

#[tokio::test]
async fn only_explicit_allocation_fills_a_gap_of_one() {
    let h = Harness::new();
    h.add_subnet_pool("p", &["192.0.2.0/30", "192.0.2.9/32"]);
    let full = exhausted(32, "subnet pool with name 'p'");
    for expected in ["192.0.2.0/32", "192.0.2.1/32", "192.0.2.2/32", &full] {
        assert_eq!(h.allocate(from("p", 32)).await, expected);
    }
    h.subnets(|subnets| subnets.delete("192.0.2.1"));
    assert_eq!(h.allocate(from("p", 32)).await, full);
    h.subnets(|subnets| subnets.delete("192.0.2.0"));
    assert_eq!(h.allocate(from("p", 32)).await, "192.0.2.0/32");
    for block in ["192.0.2.1/32", "192.0.2.3/32", "192.0.2.9/32"] {
        assert_eq!(h.allocate(exactly(block)).await, block);
    }
}

#[tokio::test]
async fn release_20_picks_the_last_address_of_a_subnet_again() {
    let h = Harness::with_subnet();
    h.rack().set_release20_allocation(true);
    let reply = h.create_subnet("free", by_default(None, 32)).await;
    assert_eq!(refusal(reply), "400 ObjectAlreadyExists: already exists: external-subnet \"free\"");
    assert_starts(refusal(h.view_subnet("free").await), "404");
    assert_eq!(h.allocate(exactly("198.18.64.1/32")).await, "198.18.64.1/32");

    h.add_subnet_pool("p", &["192.0.2.0/24"]);
    assert_eq!(h.allocate(from("p", 26)).await, "192.0.2.0/26");
    assert_eq!(h.allocate(from("p", 32)).await, "192.0.2.63/32");
}

#[tokio::test]
async fn a_refusal_names_the_pool_as_it_was_asked_for() {
    let h = Harness::new();
    let id = h.rack().state().subnet_pools[0].id.to_string();
    h.subnets(|subnets| subnets.set_pool_ranges("default", &[""; 0]));
    for (allocator, expected) in [
        (from(&id, 32), exhausted(32, &format!("subnet pool with ID '{id}'"))),
        (by_default(Some("v4"), 32), exhausted(32, "default IPv4 subnet pool for the current silo")),
        (json!({"type": "auto", "prefix_length": 32}), exhausted(32, "default subnet pool for the current silo")),
        (from("typo", 32), not_found("subnet-pool with name \"typo\"")),
    ] {
        assert_eq!(h.allocate(allocator).await, expected);
    }
}

#[tokio::test]
async fn the_default_pool_must_be_the_only_one() {
    let h = Harness::new();
    let none = invalid("Must specify a subnet pool, as there is no linked default pool for the current silo");
    let two = invalid("Must specify an IP version when there is more than one default subnet pool for the silo");
    assert_eq!(h.allocate(by_default(Some("v6"), 128)).await, none);
    h.add_subnet_pool("six", &["2001:db8::/64"]);
    h.subnets(|subnets| subnets.set_pool_default("six", true));
    assert_eq!(h.allocate(by_default(None, 32)).await, two);
    assert_eq!(h.allocate(by_default(Some("v4"), 32)).await, "198.18.64.0/32");
    h.subnets(|subnets| subnets.remove_pool("default"));
    assert_eq!(h.allocate(by_default(None, 128)).await, "2001:db8::/128");
}

#[tokio::test]
async fn a_forbidden_length_looks_like_a_full_or_missing_pool() {
    let h = Harness::new();
    let lengths = PoolSpec { min_prefix_length: Some(26), max_prefix_length: Some(28), ..PoolSpec::default() };
    h.subnets(|subnets| {
        subnets.add_pool(PoolSpec { name: "p".into(), ranges: vec!["192.0.2.0/24".into()], ..lengths })
    });
    for (pool, length) in [("p", 25), ("p", 32), ("default", 21), ("default", 128)] {
        assert_eq!(h.allocate(from(pool, length)).await, exhausted(length, &format!("subnet pool with name '{pool}'")));
    }
    assert_eq!(h.allocate(exactly("192.0.2.1/32")).await, invalid(OUTSIDE));
    assert_eq!(h.allocate(from("p", 28)).await, "192.0.2.0/28");
}

#[tokio::test]
async fn an_explicit_block_must_be_in_a_pool_of_the_silo_and_free() {
    let h = Harness::new();
    h.rack().add_silo("other").unwrap();
    let theirs = PoolSpec { silo: "other".into(), ..PoolSpec::new("theirs", &["192.0.2.0/24"]) };
    let theirs = h.subnets(|subnets| subnets.add_pool(theirs)).id.to_string();
    assert_eq!(h.allocate(from(&theirs, 32)).await, not_found(&format!("subnet-pool with id \"{theirs}\"")));
    assert_eq!(h.allocate(exactly("198.18.64.64/26")).await, "198.18.64.64/26");
    for (block, expected) in [
        ("198.18.64.64/26", TAKEN),
        ("198.18.64.70/32", TAKEN),
        ("198.18.64.0/24", TAKEN),
        ("192.0.2.0/32", OUTSIDE),
        ("203.0.113.9/32", OUTSIDE),
        ("198.18.65.1/26", "198.18.65.1/26 has bits set after its prefix"),
    ] {
        assert_eq!(h.allocate(exactly(block)).await, invalid(expected));
    }
}

#[test]
fn the_console_refuses_a_pool_that_no_rack_could_have() {
    let mut rack = oxide_sim::Rack::new();
    for (member, why) in [("203.0.113.0/28", "overlaps ip-pool"), ("192.0.2.1-192.0.2.6", "takes CIDR blocks")] {
        let error = rack.addresses(ExternalSubnet).add_pool(PoolSpec::new("p", &[member])).unwrap_err();
        assert!(error.message.contains(why), "{error}");
    }
    let error = rack.add_pool(PoolSpec::new("p", &["198.18.64.9"])).unwrap_err();
    assert!(error.message.contains("overlaps subnet-pool"), "{error}");
}
