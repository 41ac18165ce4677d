//! A VPC's firewall rules, which are only ever replaced as a set.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use oxide::types::{
    VpcFirewallRule, VpcFirewallRuleAction, VpcFirewallRuleDirection, VpcFirewallRuleFilter,
    VpcFirewallRuleHostFilter as Host, VpcFirewallRuleProtocol as Protocol, VpcFirewallRuleStatus,
    VpcFirewallRuleTarget as Target, VpcFirewallRuleUpdate,
};
use uuid::Uuid;

use super::Rack;
use super::names::{check_description, check_name, parse};
use crate::{ApiError, ApiResult};

const MAX_RULES: usize = 1024;
const MAX_ENTRIES: usize = 256;
const DEFAULT_PRIORITY: u16 = 65534;

/// What Oxide refuses while it parses the body.
pub fn check_syntax(rules: &[VpcFirewallRuleUpdate]) -> ApiResult<()> {
    for rule in rules {
        check_name(&rule.name)?;
        for target in &rule.targets {
            if let Target::Vpc(name) | Target::Subnet(name) | Target::Instance(name) = target {
                check_name(name)?;
            }
        }
        for host in rule.filters.hosts.iter().flatten() {
            if let Host::Vpc(name) | Host::Subnet(name) | Host::Instance(name) = host {
                check_name(name)?;
            }
        }
        for ports in rule.filters.ports.iter().flatten() {
            let ports = ports.as_str();
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            if parse::<NonZeroU16>(first)? > parse::<NonZeroU16>(last)? {
                return Err(ApiError::malformed(format_args!("port range {ports} is reversed")));
            }
        }
    }
    Ok(())
}

fn check_length<T>(field: &str, list: Option<&[T]>, max: usize) -> ApiResult<()> {
    if list.is_some_and(|list| list.len() > max) {
        return Err(ApiError::invalid_value(field, format_args!("max length {max}")));
    }
    Ok(())
}

fn check_rule(rule: &VpcFirewallRuleUpdate, vpc: &str) -> ApiResult<()> {
    let filters = &rule.filters;
    check_length("targets", Some(&rule.targets), MAX_ENTRIES)?;
    check_length("filters.hosts", filters.hosts.as_deref(), MAX_ENTRIES)?;
    check_length("filters.ports", filters.ports.as_deref(), MAX_ENTRIES)?;
    check_length("filters.protocols", filters.protocols.as_deref(), MAX_ENTRIES)?;
    if rule.targets.iter().any(|target| matches!(target, Target::Vpc(name) if **name != vpc)) {
        return Err(ApiError::invalid("cross-VPC firewall target unsupported"));
    }
    if filters.hosts.iter().flatten().any(|host| matches!(host, Host::Vpc(name) if **name != vpc)) {
        return Err(ApiError::invalid("cross-VPC firewall host filter unsupported"));
    }
    check_description(&rule.description)
}

impl Rack {
    pub(super) fn replace_rules(&mut self, vpc: Uuid, mut rules: Vec<VpcFirewallRuleUpdate>) -> ApiResult<()> {
        check_length("rules", Some(&rules), MAX_RULES)?;
        let mut names = BTreeSet::new();
        for rule in &rules {
            if !names.insert(&rule.name) {
                let why = format!("Rule names must be unique. Duplicates: [{:?}]", *rule.name);
                return Err(ApiError::invalid_value("rules", why));
            }
            check_rule(rule, &self.vpcs[vpc].name)?;
        }
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        let now = self.now();
        let stored = rules.into_iter().map(|rule| VpcFirewallRule {
            id: self.new_id(),
            vpc_id: vpc,
            name: rule.name,
            description: rule.description,
            status: rule.status,
            direction: rule.direction,
            action: rule.action,
            priority: rule.priority,
            targets: rule.targets,
            filters: rule.filters,
            time_created: now,
            time_modified: now,
        });
        self.vpcs.value_mut(vpc).rules = stored.collect();
        Ok(())
    }

    /// The current rules, in the form in which they would be written back.
    pub(super) fn rule_updates(&self, vpc: Uuid) -> Vec<VpcFirewallRuleUpdate> {
        let rules = self.vpcs[vpc].value.rules.iter().cloned();
        rules
            .map(|rule| VpcFirewallRuleUpdate {
                name: rule.name,
                description: rule.description,
                status: rule.status,
                direction: rule.direction,
                action: rule.action,
                priority: rule.priority,
                targets: rule.targets,
                filters: rule.filters,
            })
            .collect()
    }

    pub(super) fn install_default_rules(&mut self, vpc: Uuid) -> ApiResult<()> {
        let vpc_name = self.vpcs[vpc].value.view.name.clone();
        let allow = |name: &str, description: &str, hosts, protocols, ports| {
            Ok(VpcFirewallRuleUpdate {
                name: parse(name)?,
                description: description.into(),
                status: VpcFirewallRuleStatus::Enabled,
                direction: VpcFirewallRuleDirection::Inbound,
                action: VpcFirewallRuleAction::Allow,
                priority: DEFAULT_PRIORITY,
                targets: vec![Target::Vpc(vpc_name.clone())],
                filters: VpcFirewallRuleFilter { hosts, protocols, ports },
            })
        };
        let (inside, ssh) = (vec![Host::Vpc(vpc_name.clone())], vec![parse("22")?]);
        let rules = vec![
            allow("allow-internal-inbound", "from within the VPC", Some(inside), None, None)?,
            allow("allow-ssh", "SSH from anywhere", None, Some(vec![Protocol::Tcp]), Some(ssh))?,
            allow("allow-icmp", "ICMP from anywhere", None, Some(vec![Protocol::Icmp(None)]), None)?,
        ];
        self.replace_rules(vpc, rules)
    }
}
