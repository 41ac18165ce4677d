//! Subnets, firewall rules, routers and routes.

use oxide::prelude::*;
use oxide::types::{
    RouterRoute, RouterRouteCreate, RouterRouteKind, VpcFirewallRuleUpdateParams, VpcFirewallRules, VpcRouterKind,
};
use oxide_sim::SubnetSpec;
use serde_json::{Value, json};

use crate::harness::*;

fn rule(name: &str, targets: Value, filters: Value) -> Value {
    json!({
        "name": name, "description": "", "status": "enabled", "direction": "inbound",
        "action": "allow", "priority": 100, "targets": targets, "filters": filters,
    })
}

fn pair(kind: &str, value: &str) -> Value {
    json!({"type": kind, "value": value})
}

fn names(rules: &VpcFirewallRules) -> Vec<&str> {
    rules.rules.iter().map(|rule| rule.name.as_str()).collect()
}

impl Harness {
    pub async fn put_rules(&self, rules: &[Value]) -> Reply<VpcFirewallRules> {
        let body: VpcFirewallRuleUpdateParams = typed(json!({"rules": rules}));
        self.client.vpc_firewall_rules_update().project("demo").vpc("default").body(body).send().await
    }

    async fn add_route(&self, router: &str, destination: Value, target: Value) -> Reply<RouterRoute> {
        let body: RouterRouteCreate =
            typed(json!({"name": "pods", "description": "", "destination": destination, "target": target}));
        let request = self.client.vpc_router_route_create().project("demo").vpc("default");
        request.router(router).body(body).send().await
    }
}

#[tokio::test]
async fn a_put_replaces_the_whole_rule_set() {
    let h = Harness::new();
    let defaults = h.client.vpc_firewall_rules_view().project("demo").vpc("default").send().await.unwrap();
    assert_eq!(names(&defaults), ["allow-icmp", "allow-internal-inbound", "allow-ssh"]);

    let rules = ["b", "a"].map(|name| rule(name, json!([pair("instance", "unknown")]), json!({"ports": ["1-65535"]})));
    let first = h.put_rules(&rules).await.unwrap();
    assert_eq!(names(&first), ["a", "b"]);
    assert_ne!(h.put_rules(&rules).await.unwrap().rules[0].id, first.rules[0].id);
    assert!(h.put_rules(&[]).await.unwrap().rules.is_empty());
}

#[tokio::test]
async fn a_bad_rule_set_changes_nothing() {
    let h = Harness::new();
    let plain = |name: &str| rule(name, json!([]), json!({}));
    let filtered = |filters| vec![rule("a", json!([]), filters)];
    let too_long = |field, max| format!("400 InvalidValue: unsupported value for \"{field}\": max length {max}");
    let hosts = vec![pair("ip", "192.0.2.1"); 257];
    for (rules, expected) in [
        ((0..1025).map(|n| plain(&format!("r{n}"))).collect(), too_long("rules", 1024)),
        (vec![rule("a", json!(hosts), json!({}))], too_long("targets", 256)),
        (filtered(json!({"hosts": hosts})), too_long("filters.hosts", 256)),
        (filtered(json!({"ports": vec!["80"; 257]})), too_long("filters.ports", 256)),
        (vec![plain("a"), plain("a")], "400 InvalidValue: unsupported value for \"rules\"".into()),
        (vec![plain("camelCase")], MALFORMED.into()),
        (filtered(json!({"ports": ["90-80"]})), MALFORMED.into()),
        (filtered(json!({"ports": ["0"]})), MALFORMED.into()),
        (filtered(json!({"ports": ["65536"]})), MALFORMED.into()),
        (filtered(json!({"hosts": [pair("vpc", "other")]})), INVALID.into()),
        (vec![rule("a", json!([pair("vpc", "other")]), json!({}))], INVALID.into()),
    ] {
        assert_starts(refusal(h.put_rules(&rules).await), &expected);
    }
    assert_eq!(h.rack().vpc("").unwrap().firewall_rules.len(), 3);
}

#[tokio::test]
async fn a_subnet_leads_to_its_vpc_and_custom_router() {
    let h = Harness::new();
    h.rack().add_vpc("second").unwrap();
    h.rack().add_subnet(SubnetSpec::named("storage")).unwrap();
    h.rack().add_router("", "k8s").unwrap();
    h.rack().set_subnet_router("", "storage", "k8s").unwrap();
    assert!(h.rack().set_subnet_router("", "storage", "system").is_err());

    let vpcs = h.client.vpc_list().project("demo").send().await.unwrap();
    assert_eq!(vpcs.items.len(), 2);
    let subnets = h.client.vpc_subnet_list().vpc(vpcs.items[0].id).send().await.unwrap();
    assert_eq!(subnets.items[0].custom_router_id, None);
    let storage = h.client.vpc_subnet_view().subnet(subnets.items[1].id).send().await.unwrap();
    assert_eq!(*storage.ipv4_block, "172.30.8.0/21");
    let router = h.client.vpc_router_view().router(storage.custom_router_id.unwrap()).send().await.unwrap();
    assert_eq!(router.kind, VpcRouterKind::Custom);
    let vpc = h.client.vpc_view().vpc(router.vpc_id).send().await.unwrap();
    let routers = h.client.vpc_router_list().vpc(vpc.id).send().await.unwrap();
    assert_eq!(routers.items.iter().map(|router| router.id).collect::<Vec<_>>(), [router.id, vpc.system_router_id]);
}

#[tokio::test]
async fn only_custom_routes_come_and_go() {
    let h = Harness::new();
    let router = h.rack().add_router("", "k8s").unwrap();
    let (pods, node) = (|| pair("ip_net", "10.244.1.0/24"), || pair("instance", "unknown"));
    for (router, destination, target) in [
        ("system", pods(), node()),
        ("k8s", pair("vpc", "default"), node()),
        ("k8s", pods(), pair("vpc", "default")),
        ("k8s", pods(), pair("subnet", "default")),
        ("k8s", pods(), pair("ip", "fd00::1")),
    ] {
        assert_starts(refusal(h.add_route(router, destination, target).await), INVALID);
    }
    let route = h.add_route("k8s", pods(), node()).await.unwrap();
    assert_eq!(route.kind, RouterRouteKind::Custom);
    assert_starts(refusal(h.add_route("k8s", pods(), node()).await), "400 ObjectAlreadyExists");

    let list = || h.client.vpc_router_route_list().router(router).send();
    assert_eq!(list().await.unwrap().items[0].id, route.id);
    h.client.vpc_router_route_delete().route(route.id).send().await.unwrap();
    assert!(list().await.unwrap().items.is_empty());
    let system = h.client.vpc_router_route_delete().project("demo").vpc("default").router("system");
    assert_starts(refusal(system.route("default-v4").send().await), INVALID);
}
