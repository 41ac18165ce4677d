//! Whether a VPC's rules let a Service's clients in.

use std::collections::BTreeSet;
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
    // Clients that the same rules match are judged once, or many ports and many ranges would multiply.
    let rules_for = |&client: &IpNet| (0..inbound.len()).filter(|&i| matches_client(inbound[i], client)).collect();
    let groups: BTreeSet<Vec<usize>> = clients.iter().map(rules_for).collect();
    let admits = |port: Port, group: &[usize]| {
        let matching = group.iter().map(|&i| inbound[i]).filter(|rule| matches_port(rule, port));
        // The lowest number wins, and deny wins a tie.
        matching
            .map(|rule| (rule.priority, rule.action == sdk::VpcFirewallRuleAction::Allow))
            .min()
            .is_some_and(|(_, allows)| allows)
    };
    let is_open = |port: Port| !groups.is_empty() && groups.iter().all(|group| admits(port, group));
    service.ports.iter().copied().filter(|&port| !is_open(port)).collect()
}

fn any_or_unset<T>(list: &Option<Vec<T>>, test: impl Fn(&T) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.is_empty() || list.iter().any(test))
}

fn matches_port(rule: &sdk::VpcFirewallRule, port: Port) -> bool {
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
    // Whatever the API's text says, a sled ignores the ports of a rule that names no protocol.
    any_or_unset(&rule.filters.protocols, |protocol| {
        has_protocol(protocol) && any_or_unset(&rule.filters.ports, has_port)
    })
}

fn matches_client(rule: &sdk::VpcFirewallRule, client: IpNet) -> bool {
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
    any_or_unset(&rule.filters.hosts, has_client)
}

fn covers(net: &sdk::IpNet, range: IpNet) -> bool {
    net.to_string().parse::<IpNet>().is_ok_and(|net| net.contains(&range))
}
