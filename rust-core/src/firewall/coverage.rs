//! Whether a VPC's rules let a Service's clients in.

use std::net::IpAddr;

use ipnet::IpNet;
use oxide::types as sdk;

use super::service_rules::source_ranges;
use crate::base::net::{Family, Port, Protocol};
use crate::cluster::ServiceRecord;

/// The Service's ports that are closed to some of its clients on one NIC.
///
/// Its clients are its source ranges, or else everyone outside the VPC.
pub fn closed_ports(
    rules: &[sdk::VpcFirewallRule],
    service: &ServiceRecord,
    instance: &str,
    subnet: &str,
    ip: IpAddr,
) -> Vec<Port> {
    let anywhere = IpNet::new(ip, 0).expect("0 is a valid prefix").trunc();
    let mut clients = source_ranges(service, &mut Vec::new()).unwrap_or(vec![anywhere]);
    clients.retain(|range| Family::of(range.addr()) == Family::of(ip));

    let is_target = |target: &sdk::VpcFirewallRuleTarget| match target {
        sdk::VpcFirewallRuleTarget::Vpc(_) => true,
        sdk::VpcFirewallRuleTarget::Subnet(name) => **name == subnet,
        sdk::VpcFirewallRuleTarget::Instance(name) => **name == instance,
        sdk::VpcFirewallRuleTarget::Ip(target) => *target == ip,
        sdk::VpcFirewallRuleTarget::IpNet(net) => covers(net, ip.into()),
    };
    let inbound = rules.iter().filter(|rule| {
        rule.status == sdk::VpcFirewallRuleStatus::Enabled
            && rule.direction == sdk::VpcFirewallRuleDirection::Inbound
            && (rule.targets.is_empty() || rule.targets.iter().any(is_target))
    });
    let inbound: Vec<_> = inbound.collect();
    let admits = |port: Port, client: IpNet| {
        let matching = inbound.iter().filter(|rule| matches(rule, port, client));
        // The lowest number wins, and deny wins a tie.
        matching
            .map(|rule| (rule.priority, rule.action == sdk::VpcFirewallRuleAction::Allow))
            .min()
            .is_some_and(|(_, allows)| allows)
    };
    service
        .ports
        .iter()
        .copied()
        .filter(|&port| clients.is_empty() || !clients.iter().all(|&client| admits(port, client)))
        .collect()
}

fn matches(rule: &sdk::VpcFirewallRule, port: Port, client: IpNet) -> bool {
    fn any_or_unset<T>(list: &Option<Vec<T>>, test: impl Fn(&T) -> bool) -> bool {
        list.as_ref().is_none_or(|list| list.is_empty() || list.iter().any(test))
    }
    let has_protocol = |protocol: &sdk::VpcFirewallRuleProtocol| {
        matches!(
            (protocol, port.protocol),
            (sdk::VpcFirewallRuleProtocol::Tcp, Protocol::Tcp) | (sdk::VpcFirewallRuleProtocol::Udp, Protocol::Udp)
        )
    };
    let has_port = |range: &sdk::L4PortRange| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: u16| first <= port.port)
            && last.parse().is_ok_and(|last: u16| port.port <= last)
    };
    let has_client = |host: &sdk::VpcFirewallRuleHostFilter| {
        let hosts: Option<IpNet> = match host {
            sdk::VpcFirewallRuleHostFilter::Ip(ip) => Some((*ip).into()),
            sdk::VpcFirewallRuleHostFilter::IpNet(net) => net.to_string().parse().ok(),
            _ => None,
        };
        // Denying part of a range that the Service names shuts out its clients. Denying part of the world is a block list.
        let denies_a_part = rule.action == sdk::VpcFirewallRuleAction::Deny && client.prefix_len() > 0;
        hosts.is_some_and(|hosts| hosts.contains(&client) || (denies_a_part && client.contains(&hosts)))
    };
    let filter = &rule.filters;
    any_or_unset(&filter.protocols, has_protocol)
        && any_or_unset(&filter.ports, has_port)
        && any_or_unset(&filter.hosts, has_client)
}

fn covers(net: &sdk::IpNet, range: IpNet) -> bool {
    net.to_string().parse::<IpNet>().is_ok_and(|net| net.contains(&range))
}
