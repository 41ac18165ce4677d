//! How `check` reads rules that someone else wrote.

use oxide_ccm::base::net::{Port, Protocol};
use oxide_ccm::cluster::ServiceRecord;
use oxide_ccm::firewall::closed_ports;
use serde_json::{Value, json};

use crate::cluster::{pair, service};
use crate::vpc::stored;

/// The Service's closed ports under rules of one priority, each an action with its filters.
fn closed(service: &ServiceRecord, rules: &[(&str, Value)]) -> Vec<Port> {
    let rule = |(action, filters): &(&str, Value)| {
        stored(&json!({
            "name": "rule", "description": "", "status": "enabled", "direction": "inbound",
            "action": action, "priority": 100, "targets": [], "filters": filters,
        }))
    };
    closed_ports(&Vec::from_iter(rules.iter().map(rule)), service, "w1", "default", [172, 30, 0, 5].into())
}

#[test]
fn a_rules_ports_count_only_if_it_names_a_protocol() {
    let ports = vec![Port::tcp(443), Port { protocol: Protocol::Udp, port: 53 }];
    let app = ServiceRecord { ports: ports.clone(), ..service("app", "uid") };
    for protocols in [json!(null), json!([])] {
        let ssh = json!({"ports": ["22"], "protocols": protocols});
        assert_eq!(closed(&app, &[("allow", ssh.clone())]), []);
        assert_eq!(closed(&app, &[("allow", json!({})), ("deny", ssh)]), ports);
    }
    let tcp = |port: &str| json!({"ports": [port], "protocols": [{"type": "tcp"}]});
    assert_eq!(closed(&app, &[("allow", tcp("22"))]), ports);
    assert_eq!(closed(&app, &[("allow", tcp("443"))]), ports[1..]);
}

#[test]
fn one_denied_range_among_thousands_closes_just_its_port() {
    let app = ServiceRecord {
        ports: (1..=10_000).map(Port::tcp).collect(),
        source_ranges: (0..10_000).map(|n| format!("10.{}.{}.0/24", n / 256, n % 256)).collect(),
        ..service("app", "uid")
    };
    let ban = json!({"hosts": [pair("ip", "10.30.0.1")], "ports": ["443"], "protocols": [{"type": "tcp"}]});
    assert_eq!(closed(&app, &[("allow", json!({})), ("deny", ban)]), [Port::tcp(443)]);
}
