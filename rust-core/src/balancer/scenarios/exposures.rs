//! Nothing is newly exposed, and what serves already goes on serving and failing over.

use insta::assert_snapshot;
use serde_json::{Value, from_value, json};

use super::builder::*;
use crate::base::clock::Moment;
use crate::base::mark::UPSTREAM;
use crate::base::net::{Family, Port};
use crate::cluster::{Host, NodeAddress, Readiness, ServiceRecord};
use crate::rack::{Fault, RackError};

const RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const AWS_INTERNAL: &str = "service.beta.kubernetes.io/aws-load-balancer-internal";

fn foreign(key: &str, value: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| _ = service.annotations.insert(key.into(), value.into())
}

fn on(port: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| service.ports = vec![port.parse().unwrap()]
}

fn ranges(range: &str) -> impl FnOnce(&mut ServiceRecord) {
    move |service| service.source_ranges = vec![range.into()]
}

fn database(service: &mut ServiceRecord) {
    with("floating-ip-pool=private")(service);
    port(5432)(service);
}

impl Scenario {
    /// Upstream serves this Service on `a`.
    fn swap(&mut self, name: &str, ip: &str, change: impl FnOnce(&mut ServiceRecord)) -> &mut Self {
        self.add_address(&format!("k8s-web-{name}"), ip, UPSTREAM, Some("a"))
            .add_service(name, change)
            .list(name, ip, "a")
    }

    /// The VPC's rules for TCP 443, each as its action, priority, range of clients and target instance.
    pub fn rules(&mut self, rules: &[(&str, u16, Option<&str>, Option<&str>)]) -> &mut Self {
        let rule = |&(action, priority, clients, target): &(&str, u16, Option<&str>, Option<&str>)| {
            let target = target
                .map_or(json!({"type": "vpc", "value": "default"}), |name| json!({"type": "instance", "value": name}));
            let hosts = clients.map_or(Value::Null, |range| json!([{"type": "ip_net", "value": range}]));
            let time = "2026-01-01T00:00:00Z";
            from_value(json!({
                "id": id("rule"), "vpc_id": id("vpc"), "name": "https", "description": "", "time_created": time,
                "time_modified": time, "status": "enabled", "direction": "inbound", "action": action, "priority": priority,
                "targets": [target], "filters": {"hosts": hosts, "ports": ["443"], "protocols": [{"type": "tcp"}]},
            }))
            .unwrap()
        };
        self.inventory.firewall_rules.insert(id("vpc"), (Moment::now(), Ok(rules.iter().map(rule).collect())));
        self
    }

    fn open_to_all(&mut self) -> &mut Self {
        self.rules(&[("allow", 100, None, None)])
    }

    /// Whether a new Service gets an address, and is served on it.
    fn serves(&mut self, change: impl FnOnce(&mut ServiceRecord)) -> bool {
        let steps = self.add_service("new", change).plan();
        assert_eq!(steps.contains("new: allocate"), steps.contains("Served by"), "{steps}");
        steps.contains("Served by")
    }
}

/// `app` is public on `a`, and `db` is private on `b`.
fn public_and_private(nodes: &[&str]) -> Scenario {
    let mut s = Scenario::with_nodes(nodes);
    s.add_service("app", plain).plan();
    assert!(s.add_service("db", database).plan().contains("attach 10.1.0.1 to b"));
    s
}

#[test]
fn a_private_address_leaves_for_a_free_node() {
    assert_snapshot!(public_and_private(&["a", "b", "c"]).cordon("b").plan(), @r"
    db: detach 10.1.0.1 from b
    db: attach 10.1.0.1 to c (NodeCordoned)
    db: publish [10.1.0.1, c] Served by node c
    ");
    assert_snapshot!(public_and_private(&["a", "b", "c"]).cordon("c").ready("b", Readiness::False).plan(), @r"
    db: detach 10.1.0.1 from b
    db: attach 10.1.0.1 to c (NodeNotReady)
    db: Warning PoolsShareNode: holder c: cordoned; refused: on node a the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    db: publish [10.1.0.1, c] Served by node c
    ");
}

#[test]
fn with_no_free_node_neither_joins_the_other() {
    assert_snapshot!(public_and_private(&["a", "b"]).cordon("b").plan(), @"db: Warning PoolsShareNode: holder b: cordoned; refused: on node a the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks");
    assert_snapshot!(public_and_private(&["a", "b"]).ready("b", Readiness::False).plan(), @r"
    db: Warning PoolsShareNode: holder b: NotReady; refused: on node a the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    db: publish [10.1.0.1, b] not served: PoolsShareNode
    ");
    assert_snapshot!(public_and_private(&["a", "b"]).ready("a", Readiness::False).plan(), @r"
    app: Warning PoolsShareNode: holder a: NotReady; refused: on node b this public address reaches the ports of Service web/db, which is private; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    app: publish [203.0.113.1, a] not served: PoolsShareNode
    ");
}

/// `app` comes back from a backup, and waits for a list to show where another cluster's namesake has its address.
fn restore_unread(s: &mut Scenario) -> &mut Scenario {
    s.add_instance("theirs", &[Family::V4]);
    s.add_marked("203.0.113.9", "uid=theirs cluster=another", Some("theirs"));
    let app = s.record("app");
    s.lose_service("app").add_service("app", |it| *it = ServiceRecord { uid: "restored".into(), ..app });
    s.add_node("c", &[]).delete_node("c").hang("read Addresses")
}

#[test]
fn nor_while_the_public_ones_service_cannot_be_read() {
    let steps = restore_unread(&mut public_and_private(&["a", "b"])).ready("b", Readiness::False).plan();
    assert!(steps.contains("db: Warning PoolsShareNode") && !steps.contains("db: detach"), "{steps}");

    let mut s = public_and_private(&["a", "b"]);
    s.service("app", |app| app.status = Default::default());
    let steps = restore_unread(&mut s).ready("b", Readiness::False).plan();
    assert!(steps.contains("db: Warning PoolsShareNode") && !steps.contains("db: detach"), "{steps}");

    let mut s = public_and_private(&["a", "b", "d"]);
    s.attach("203.0.113.1", Some("d"));
    let steps = restore_unread(&mut s).ready("a", Readiness::False).ready("b", Readiness::False).plan();
    assert!(steps.contains("db: Warning PoolsShareNode") && !steps.contains("db: detach"), "{steps}");

    let mut s = Scenario::with_nodes(&["a"]);
    s.add_service("app", plain).add_service("db", port(5432)).plan();
    let steps = restore_unread(&mut s).service("db", database).plan();
    assert!(steps.contains("db: Warning PoolsShareNode") && !steps.contains("db: attach"), "{steps}");
}

#[test]
fn a_status_that_lags_behind_its_public_address_holds_up_no_private_one() {
    let mut s = public_and_private(&["a", "b", "c"]);
    s.hang_status("app").ready("a", Readiness::False).plan();
    let steps = s.ready("a", Readiness::True).wait(300).ready("b", Readiness::False).plan();
    assert!(steps.contains("db: attach 10.1.0.1 to a"), "{steps}");
}

#[test]
fn nor_does_an_edit_or_a_preferred_node_bring_them_together() {
    let mut s = Scenario::served();
    s.add_service("db", port(5432)).plan();
    assert_snapshot!(s.service("db", database).plan(), @r"
    db: allocate 10.1.0.1 as k8s-web-db-88485a7e1c
    db: attach 10.1.0.1 to b
    db: publish [10.1.0.1, b] Served by node b
    db: delete 203.0.113.2
    db: mark 10.1.0.1 uid=db service=web/db cluster=this-cluster, rename to k8s-web-db
    db: record the claim
    ");
    assert_snapshot!(s.service("db", with("preferred-node=a")).plan(), @r"
    db: Warning RequestNotHonoured: oxide.computer/preferred-node: the address cannot go to a (would put a private address beside a public one), so it stays on b
    db: record the claim
    ");
}

#[test]
fn one_that_is_put_there_by_hand_is_not_published_there() {
    assert_snapshot!(public_and_private(&["a", "b"]).attach("203.0.113.1", Some("b")).plan(), @r"
    db: Warning PoolsShareNode: it goes on serving: on node b the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    app: detach 203.0.113.1 from b
    app: attach 203.0.113.1 to a (Drift)
    db: record the claim
    db: record the claim
    ");
    assert_snapshot!(public_and_private(&["a", "b"]).attach("10.1.0.1", Some("a")).plan(), @r"
    app: record the claim
    db: detach 10.1.0.1 from a
    db: attach 10.1.0.1 to b (Drift)
    app: record the claim
    ");
}

#[test]
fn enforced_ranges_routed_mode_or_the_setting_let_them_meet() {
    let meets = |prepare: fn(&mut Scenario)| {
        let mut s = public_and_private(&["a", "b"]);
        prepare(&mut s);
        s.plan();
        s.ready("b", Readiness::False).plan().contains("attach 10.1.0.1 to a")
    };
    assert!(meets(|s| _ = s.service("db", ranges("10.0.0.0/8"))));
    assert!(meets(|s| _ = s.service("app", routed)));
    assert!(meets(|s| _ = s.settings("loadBalancers: {acceptedRisks: [mixed-pools]}")));
    assert!(!meets(|s| _ = s.service("db", ranges("0.0.0.0/0"))));
    assert!(!meets(|s| _ = s.settings("loadBalancers: {acceptedRisks: [mixed-pools], separatePools: true}")));
}

#[test]
fn those_that_upstream_put_together_stay_and_fail_over() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    assert_snapshot!(s.swap("app", "203.0.113.1", plain).swap("db", "10.1.0.1", port(5432)).plan(), @r"
    app: mark 203.0.113.1 uid=app service=web/app cluster=this-cluster adopted=48bc13cbce
    app: record the claim
    db: mark 10.1.0.1 uid=db service=web/db cluster=this-cluster adopted=48bc13cbce
    db: record the claim
    db: Warning PoolsShareNode: it goes on serving: on node a the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    app: publish [203.0.113.1, a] Served by node a
    db: publish [10.1.0.1, a] Served by node a
    ");
    assert_snapshot!(s.restart().ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    db: detach 10.1.0.1 from a
    db: attach 10.1.0.1 to b (NodeNotReady)
    db: Warning PoolsShareNode: it goes on serving: on node b the public address of Service web/app reaches this private one's ports; add a node, give the private one source ranges, set oxide.computer/address-mode: routed, or add mixed-pools to loadBalancers.acceptedRisks
    app: publish [203.0.113.1, b] Served by node b
    db: publish [10.1.0.1, b] Served by node b
    ");
    assert!(s.add_service("shop", port(80)).plan().contains("not served: PoolsShareNode"));
}

#[test]
fn a_private_address_avoids_a_node_with_a_public_ephemeral_ip() {
    let mut s = Scenario::new();
    s.node("a", |node| node.addresses.push(NodeAddress { kind: "ExternalIP".into(), address: "203.0.113.200".into() }));
    assert!(s.add_service("db", database).plan().contains("attach 10.1.0.1 to b"));
}

#[test]
fn two_public_pools_do_not_meet_for_a_cordon_but_do_in_a_failover() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", plain).plan();
    s.add_service("shop", with("floating-ip-pool=internal")).service("shop", port(80)).plan();
    assert_snapshot!(s.cordon("b").plan(), @"shop: Warning NoEligibleNode: holder b: cordoned; 0 of 2 nodes can take the address: 1 cordoned; 1 holding an address from another pool; add a node or lift one of these");
    assert!(s.ready("b", Readiness::False).plan().contains("attach 192.0.2.1 to a"));
}

#[test]
fn ranges_that_nothing_enforces_are_not_served() {
    let mut s = Scenario::new();
    assert_snapshot!(s.open_to_all().add_service("app", foreign(RANGES, "192.0.2.0/24")).plan(), @r"
    app: Warning SourceRangesUnenforced: refused: the service proxy does not enforce the source ranges for IPv4, and on node a the VPC rule https lets others in; narrow the firewall, list IPv4 ranges in spec.loadBalancerSourceRanges, or add source-ranges to loadBalancers.acceptedRisks
    app: publish [] not served: SourceRangesUnenforced
    ");
    assert_snapshot!(s.service("app", ranges("192.0.2.0/24")).plan(), @r"
    app: allocate 203.0.113.1 as k8s-web-app
    app: attach 203.0.113.1 to a
    app: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.service("app", dual_stack("PreferDualStack")).plan(), @"app: Warning SourceRangesUnenforced: refused: the service proxy does not enforce the source ranges for IPv6, and on node a the VPC rule https lets others in; narrow the firewall, list IPv6 ranges in spec.loadBalancerSourceRanges, or add source-ranges to loadBalancers.acceptedRisks");
    assert!(!s.service("app", dual_stack("RequireDualStack")).plan().contains("allocate"));
    assert!(s.service("app", ranges("0.0.0.0/0")).plan().contains("attach 2001:db8::1 to a"));
}

#[test]
fn nor_are_those_that_the_service_proxy_never_sees_or_ignores() {
    let host_ports = |service: &mut ServiceRecord| {
        ranges("192.0.2.0/24")(service);
        with("publish-node-ip=false")(service);
    };
    assert!(!Scenario::new().open_to_all().serves(host_ports));
    let mut s = Scenario::new();
    s.node("a", |node| node.annotations.insert("k8s.ovn.org/l3-gateway-config", "{}"));
    assert!(!s.open_to_all().serves(ranges("192.0.2.0/24")));
}

#[test]
fn unless_the_firewall_is_that_narrow_already() {
    let serves = |rules| Scenario::new().rules(rules).serves(foreign(RANGES, "192.0.2.0/25,192.0.2.128/25"));
    assert!(serves(&[]));
    assert!(serves(&[("allow", 100, Some("192.0.2.0/24"), None)]));
    assert!(serves(&[("allow", 1, Some("192.0.2.0/24"), None), ("deny", 2, None, None), ("allow", 3, None, None)]));
    assert!(!serves(&[("allow", 100, Some("192.0.0.0/16"), None)]));
    assert!(!serves(&[("deny", 1, Some("198.51.100.0/24"), None), ("allow", 3, None, None)]));
    let mut s = Scenario::new();
    s.inventory.firewall_rules.insert(id("vpc"), (Moment::now(), Err(RackError::new(Fault::Forbidden, "no role"))));
    assert!(!s.serves(foreign(RANGES, "192.0.2.0/24")));
    assert!(s.settings("loadBalancers: {acceptedRisks: source-ranges}").plan().contains("Served by"));
}

#[test]
fn a_failover_keeps_off_a_node_whose_port_is_open() {
    let mut s = Scenario::new();
    s.rules(&[("allow", 100, None, Some("b"))]).add_service("app", foreign(RANGES, "192.0.2.0/24")).plan();
    assert!(s.ready("a", Readiness::False).plan().contains("attach 203.0.113.1 to c"));
}

#[test]
fn a_managed_rule_does_not_open_a_routed_neighbours_port() {
    for names in [["app", "shop"], ["shop", "app"]] {
        let mut s = Scenario::new();
        s.settings("{firewall: {enabled: true}, loadBalancers: {addressMode: routed}}");
        let ranges = |name| foreign(RANGES, if name == "app" { "192.0.2.0/24" } else { "" });
        let steps = names.map(|name| s.add_service(name, ranges(name)).plan());
        assert!(steps[0].contains("Served by node a") && steps[1].contains("Served by node b"), "{steps:?}");
    }
}

#[test]
fn a_manifest_for_another_load_balancer_waits_until_it_names_ours() {
    let mut s = Scenario::new();
    assert_snapshot!(s.settings("firewall: {enabled: true}").add_service("app", foreign(AWS_INTERNAL, "true")).plan(), @r"
    app: Warning OtherAnnotation: refused: service.beta.kubernetes.io/aws-load-balancer-internal asks another load balancer for an internal address, and has no effect here; name a pool of private addresses in oxide.computer/floating-ip-pool, or add other-annotations to loadBalancers.acceptedRisks
    app: publish [] not served: OtherAnnotation
    app: open on []
    ");
    assert_snapshot!(s.service("app", with("floating-ip-pool=private")).plan(), @r"
    app: allocate 10.1.0.1 as k8s-web-app
    app: open on [a]
    app: attach 10.1.0.1 to a
    app: publish [10.1.0.1, a] Served by node a
    ");
    assert!(!Scenario::new().serves(foreign("metallb.io/loadBalancerIPs", "203.0.113.9")));
    assert!(Scenario::new().serves(foreign(AWS_INTERNAL, "false")));
    assert!(
        Scenario::new()
            .settings("loadBalancers: {acceptedRisks: [other-annotations]}")
            .serves(foreign(AWS_INTERNAL, "true"))
    );
    assert_snapshot!(Scenario::served().service("app", foreign("metallb.io/allow-shared-ip", "dns")).plan(), @"app: Warning OtherAnnotation: metallb.io/allow-shared-ip asks another load balancer for a shared address, and has no effect here; put the key in oxide.computer/share-address");
}

#[test]
fn nor_does_it_get_a_public_address_from_a_group_or_a_namesake() {
    let mut s = Scenario::served_with(with("share-address=web"));
    s.add_service("db", port(5432))
        .service("db", with("share-address=web"))
        .service("db", foreign(AWS_INTERNAL, "true"));
    assert!(s.plan().contains("db: publish [] not served: OtherAnnotation"));
    let mut s = Scenario::new();
    s.add_marked("203.0.113.9", &format!("uid=old cluster={CLUSTER} retain=true"), None);
    assert!(
        s.add_service("app", foreign(AWS_INTERNAL, "true"))
            .plan()
            .contains("app: publish [] not served: OtherAnnotation")
    );
}

#[test]
fn an_external_ip_that_is_a_free_address_gets_a_warning() {
    let mut s = Scenario::served();
    s.add_address("gateway", "203.0.113.9", "", None);
    assert_snapshot!(s.service("app", |service| service.external_ips = vec!["203.0.113.9".into()]).plan(), @"app: Warning RequestNotHonoured: spec.externalIPs names floating IP gateway (203.0.113.9), which nothing attaches; to serve on it, set oxide.computer/floating-ip: 203.0.113.9");
}

#[test]
fn an_address_whose_port_is_anothers_is_detached_and_kept() {
    let mut s = Scenario::with_nodes(&["a"]);
    s.add_service("app", plain).add_service("shop", port(80)).plan();
    assert_snapshot!(s.service("shop", port(443)).plan(), @r"
    shop: detach 203.0.113.2 from a
    shop: publish [203.0.113.2] not served: TCP/443 on node a belongs to Service web/app, so this Service is no longer published there; change the port or add a node
    shop: Warning NoEligibleNode: 0 of 1 nodes can take the address: 1 port in use (TCP/443 by web/app); add a node or lift one of these
    shop: publish [203.0.113.2] not served: NoEligibleNode
    ");
    assert_snapshot!(s.service("shop", port(80)).plan(), @r"
    shop: attach 203.0.113.2 to a
    shop: publish [203.0.113.2, a] Served by node a
    ");
    assert!(s.service("shop", port(10250)).plan().contains("detach 203.0.113.2"));
}

#[test]
fn unless_its_groups_other_members_use_it() {
    let mut s = Scenario::with_nodes(&["a"]);
    s.add_service("app", plain).add_service("tcp", port(53)).add_service("udp", on("UDP/53"));
    s.service("tcp", with("share-address=dns")).service("udp", with("share-address=dns")).plan();
    let steps = s.service("tcp", port(443)).plan();
    assert!(!steps.contains("detach") && s.record("udp").status.programmed_ips().count() == 1, "{steps}");
}

#[test]
fn a_port_that_nodes_need_is_not_taken() {
    assert_snapshot!(Scenario::new().add_service("app", on("UDP/8472")).plan(), @r"
    app: Warning NodePortTaken: refused: on node a it takes UDP/8472 from the CNI's VXLAN overlay; use another port, set oxide.computer/address-mode: routed, or add node-ports to loadBalancers.acceptedRisks
    app: publish [] not served: NodePortTaken
    ");
    let mut s = Scenario::served_with(|service| service.node_ports = vec![Port::tcp(30443)]);
    assert!(!s.serves(port(30443)));
    assert!(s.service("new", routed).plan().contains("Served by"));
    assert!(Scenario::new().settings("loadBalancers: {acceptedRisks: [node-ports]}").serves(on("UDP/8472")));
    assert_snapshot!(Scenario::served().service("app", on("UDP/8472")).plan(), @r"
    app: detach 203.0.113.1 from a
    app: publish [203.0.113.1] not served: UDP/8472 on node a belongs to the CNI's VXLAN overlay, so this Service is no longer published there; change the port or add a node
    app: Warning NodePortTaken: refused: on node a it takes UDP/8472 from the CNI's VXLAN overlay; use another port, set oxide.computer/address-mode: routed, or add node-ports to loadBalancers.acceptedRisks
    app: publish [203.0.113.1] not served: NodePortTaken
    ");
}

#[test]
fn a_refusal_waits_for_a_node_that_is_being_read() {
    let mut s = Scenario::with_nodes(&["b"]);
    s.plan();
    s.add_node("a", &[Family::V4]).add_service("app", on("UDP/8472"));
    let instance = s.inventory.instances.get(id("a")).cloned();
    s.inventory.update_instance(id("a"), None, Moment::now());
    let plan = s.plan_once();
    assert!(plan.reports.warnings.is_empty() && plan.steps.is_empty());
    s.inventory.update_instance(id("a"), instance, Moment::now());
    assert!(s.plan().contains("refused: on node a"));
}

#[test]
fn serving_on_one_such_port_gives_no_right_to_another() {
    let mut s = Scenario::new();
    assert!(s.swap("app", "203.0.113.1", on("UDP/8472")).plan().contains("Served by node a"));
    let steps = s.service("app", on("UDP/6081")).plan();
    assert!(steps.contains("not served: NodePortTaken") && !steps.contains("Served by"), "{steps}");
    assert_eq!(s.restart().plan().matches("publish").count(), 0);
}

#[test]
fn one_that_people_serve_too_is_refused_only_where_the_node_shows_the_need() {
    for (port, holder) in [("TCP/22", "a"), ("TCP/179", "b"), ("UDP/51820", "b"), ("TCP/50000", "b")] {
        let mut s = Scenario::new();
        s.node("a", |node| {
            node.os_image = "Talos (v1.11.0)".into();
            let keys = ["projectcalico.org/IPv4Address", "networking.talos.dev/kubespan-ip"];
            node.annotations = keys.map(|key| (key, "x")).into_iter().collect();
        });
        let steps = s.add_service("app", on(port)).plan();
        assert!(steps.contains(&format!("Served by node {holder}")), "{port}: {steps}");
    }
}

fn with_ipvs(nodes: &[&str]) -> Scenario {
    let mut s = Scenario::with_nodes(nodes);
    s.view.data_plane_hazard = Some("kube-proxy runs in IPVS mode".into());
    s
}

#[test]
fn a_harmful_data_plane_gets_no_new_node_entry() {
    assert_snapshot!(with_ipvs(&["a", "b"]).add_service("app", plain).plan(), @r#"
    app: Warning DataPlaneUnsafe: refused: kube-proxy runs in IPVS mode, so its status cuts node a off; set oxide.computer/address-mode: routed or, for pods on host ports, oxide.computer/publish-node-ip: "false", or add data-plane to loadBalancers.acceptedRisks
    app: publish [] not served: DataPlaneUnsafe
    "#);
    assert!(with_ipvs(&["a"]).serves(plain));
    assert!(with_ipvs(&["a", "b"]).settings("loadBalancers: {acceptedRisks: [data-plane]}").serves(plain));
    for safe in ["address-mode=routed", "publish-node-ip=false"] {
        let mut s = with_ipvs(&["a", "b"]);
        assert!(s.serves(with(safe)));
        let steps = s.service("new", with("address-mode=nat publish-node-ip=true")).plan();
        assert!(steps.contains("DataPlaneUnsafe") && !steps.contains(", a]") && !steps.contains("detach"), "{steps}");
    }
}

#[test]
fn what_upstream_served_with_any_risk_stays_and_fails_over_even_after_an_outage() {
    let mut s = with_ipvs(&["a", "b"]);
    s.open_to_all().swap("app", "203.0.113.1", |service| service.ports.push("UDP/8472".parse().unwrap()));
    s.service("app", foreign(RANGES, "192.0.2.0/24")).service("app", foreign(AWS_INTERNAL, "true"));
    assert_snapshot!(s.plan(), @r#"
    app: Warning OtherAnnotation: it goes on serving: service.beta.kubernetes.io/aws-load-balancer-internal asks another load balancer for an internal address, and has no effect here; name a pool of private addresses in oxide.computer/floating-ip-pool, or add other-annotations to loadBalancers.acceptedRisks
    app: mark 203.0.113.1 uid=app service=web/app cluster=this-cluster adopted=48bc13cbce
    app: record the claim
    app: Warning NodePortTaken: it goes on serving: on node a it takes UDP/8472 from the CNI's VXLAN overlay; use another port, set oxide.computer/address-mode: routed, or add node-ports to loadBalancers.acceptedRisks
    app: Warning DataPlaneUnsafe: it goes on serving: kube-proxy runs in IPVS mode, so its status cuts node a off; set oxide.computer/address-mode: routed or, for pods on host ports, oxide.computer/publish-node-ip: "false", or add data-plane to loadBalancers.acceptedRisks
    app: Warning SourceRangesUnenforced: it goes on serving: the service proxy does not enforce the source ranges for IPv4, and on node a the VPC rule https lets others in; narrow the firewall, list IPv4 ranges in spec.loadBalancerSourceRanges, or add source-ranges to loadBalancers.acceptedRisks
    app: publish [203.0.113.1, a] Served by node a
    "#);
    s.ready("a", Readiness::False).ready("b", Readiness::False).plan();
    s.delete_node("a").attach("203.0.113.1", None).plan();
    assert!(s.restart().ready("b", Readiness::True).add_node("c", &[Family::V4]).plan().contains("Served by node"));
}

#[test]
fn workers_come_first_and_our_own_node_last_and_nothing_moves_for_that() {
    let mut s = Scenario::served();
    s.view.host = Host { boot_id: "boot".into(), is_in_cluster: true };
    s.label("a", "node-role.kubernetes.io/control-plane", "true");
    assert_eq!(s.node("b", |node| node.boot_id = "boot".into()).plan(), "nothing");
    for (name, holder) in [("one", "c"), ("two", "b"), ("three", "a")] {
        assert!(s.add_service(name, port(80)).plan().contains(&format!("Served by node {holder}")), "{name}");
    }
}

/// Upstream left the public `app` and the private `db` on a.
fn swapped_pair(nodes: &[&str]) -> Scenario {
    let mut s = Scenario::with_nodes(nodes);
    s.swap("app", "203.0.113.1", plain).swap("db", "10.1.0.1", port(5432));
    s
}

#[test]
fn a_pair_fails_over_in_either_order_and_whenever_its_holder_failed() {
    for (slower, is_planned_first) in [("203", true), ("10.", true), ("203", false), ("10.", false), ("none", false)] {
        let mut s = swapped_pair(&["a", "b"]);
        if is_planned_first {
            s.plan();
        }
        s.fail(&format!("detach {slower}"), Fault::Unavailable).ready("a", Readiness::False).plan();
        s.wait(10).plan();
        s.end_troubles().wait(120).plan();
        assert_eq!([s.says("app"), s.says("db")], ["Served by node b"; 2], "{slower} {is_planned_first}");
    }
}

#[test]
fn a_third_service_does_not_join_it() {
    let mut s = swapped_pair(&["a", "b"]);
    s.plan();
    s.add_service("shop", port(80)).plan();
    assert_eq!(s.ready("b", Readiness::False).plan_calls(), "no call");
}

#[test]
fn one_whose_holder_had_gone_by_the_swap_still_fails_over() {
    let mut s = Scenario::new();
    s.view.data_plane_hazard = Some("IPVS".into());
    s.open_to_all().swap("app", "203.0.113.1", foreign(RANGES, "192.0.2.0/24"));
    s.delete_node("a").attach("203.0.113.1", None).plan();
    assert_eq!(s.says("app"), "Served by node b");
}

#[test]
fn a_failover_leaves_a_tolerated_risk_behind_if_it_can() {
    let mut s = Scenario::new();
    s.rules(&[("allow", 1, None, Some("a")), ("allow", 2, None, Some("b"))]);
    s.swap("app", "203.0.113.1", foreign(RANGES, "192.0.2.0/24")).plan();
    s.ready("a", Readiness::False).plan();
    assert_eq!(s.says("app"), "Served by node c");
}

#[test]
fn an_edit_to_a_port_that_is_open_to_all_is_not_served() {
    let mut s = Scenario::new();
    s.open_to_all().add_service("app", port(80)).service("app", foreign(RANGES, "192.0.2.0/24")).plan();
    assert_eq!(s.says("app"), "Served by node a");
    assert!(s.service("app", port(443)).plan().contains("not served: SourceRangesUnenforced"));
}

#[test]
fn sharing_takes_no_internal_service_to_a_public_address() {
    let mut s = Scenario::served_with(with("share-address=web"));
    s.add_service("db", database).service("db", foreign(AWS_INTERNAL, "true")).plan();
    s.service("db", with("share-address=web floating-ip-pool=")).plan();
    assert_eq!(s.published("db"), ["10.1.0.1"]);

    let mut s = Scenario::served_with(with("share-address=web floating-ip-pool=private"));
    s.add_service("db", database).service("db", with("share-address=web")).service("db", foreign(AWS_INTERNAL, "true"));
    s.plan();
    s.service("db", with("floating-ip-pool=")).service("app", with("floating-ip-pool=default")).plan();
    assert_eq!(s.published("db"), ["10.1.0.1"]);
}

#[test]
fn a_groups_address_waits_for_a_successor_that_an_annotation_keeps_out() {
    let mut s = Scenario::served_with(with("share-address=web"));
    s.service("app", foreign("metallb.io/address-pool", "x")).plan();
    s.add_service("renamed", with("share-address=web"))
        .service("renamed", foreign("metallb.io/address-pool", "x"))
        .plan();
    s.delete_service("app").plan();
    assert_eq!(s.rack(), ["203.0.113.1 on a"]);
}

#[test]
fn a_failover_just_after_a_restart_waits_for_the_rules_that_enforce_its_ranges() {
    let (mut s, open_on_b) = (Scenario::new(), [("allow", 100, None, Some("b"))]);
    s.rules(&open_on_b).add_service("app", foreign(RANGES, "192.0.2.0/24")).plan();
    s.restart().inventory.firewall_rules.clear();
    assert_eq!(s.hang("read FirewallRules").plan(), "nothing");
    s.ready("a", Readiness::False).plan();
    s.end_troubles().rules(&open_on_b).plan();
    assert_eq!(s.says("app"), "Served by node c");
}
