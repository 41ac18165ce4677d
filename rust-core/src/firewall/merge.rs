//! Puts our rules among a VPC's, leaving every other rule as it is.

use std::collections::{BTreeMap, BTreeSet};

use oxide::types as sdk;
use serde_json::{Value, json};
use uuid::Uuid;

use super::desired::{Desired, RuleIntent};
use super::ownership::Ownership;
use crate::rack::RackResult;

pub const MAX_RULES: usize = 1024;

type Rule = sdk::VpcFirewallRuleUpdate;

#[derive(Default)]
pub struct Merged {
    /// The whole new set.
    pub rules: Vec<Rule>,
    /// By UID, the Services whose rules differ, with their rules before and after.
    pub changes: BTreeMap<String, (Vec<Rule>, Vec<Rule>)>,
    /// UIDs of Services left out because the VPC has no room.
    pub overflow: BTreeSet<String>,
}

pub fn merge(current: Vec<sdk::VpcFirewallRule>, desired: &Desired, vpc: Uuid) -> RackResult<Merged> {
    let mut merged = Merged::default();
    let ownership = Ownership::new(desired, &current);
    let mut count = current.len();
    let mut ours: BTreeMap<String, Vec<Rule>> = desired.services.keys().map(|uid| (uid.clone(), Vec::new())).collect();
    for rule in current.into_iter().map(writable) {
        match ownership.owner(&rule) {
            Some(uid) => ours.entry(uid).or_default().push(rule),
            None => merged.rules.push(rule),
        }
    }
    let foreign_names: BTreeSet<_> = merged.rules.iter().map(|rule| rule.name.clone()).collect();

    let mut wanted = Vec::new();
    for (uid, before) in ours {
        let mut after = match desired.services.get(&uid) {
            Some(RuleIntent::Open(service_rules)) => {
                let (mark, identity) = ownership.mark(&uid, &service_rules.service);
                service_rules.rules(&mark, &identity, vpc)?
            }
            Some(RuleIntent::Keep) => before.clone(),
            Some(RuleIntent::Close(_)) | None => Vec::new(),
        };
        // Someone erased our mark and so made the rule theirs. Oxide refuses two with one name.
        for rule in after.iter_mut().filter(|rule| foreign_names.contains(&rule.name)) {
            let mut names = (0..).map(|n| crate::base::naming::hashed(&rule.name, &format!("{uid} {n}")));
            let free = names.find(|name| !foreign_names.iter().any(|taken| **taken == *name));
            rule.name = crate::rack::checked(&free.unwrap_or_default())?;
        }
        wanted.push((uid, before, after));
    }
    // Those that free room go first, and none loses its place to a newcomer.
    wanted.sort_by_key(|(_, before, after)| (after.len() > before.len(), before.is_empty()));
    for (uid, before, mut after) in wanted {
        let room = (MAX_RULES + before.len()).saturating_sub(count).max(before.len());
        if after.len() > room {
            after.sort_by_key(|rule| !before.iter().any(|existing| existing.name == rule.name));
            after.truncate(room);
            merged.overflow.insert(uid.clone());
        }
        count = count + after.len() - before.len();
        merged.rules.extend(after.iter().cloned());
        if comparable(&before) != comparable(&after) {
            merged.changes.insert(uid, (before, after));
        }
    }
    Ok(merged)
}

fn writable(rule: sdk::VpcFirewallRule) -> Rule {
    // No `..`: a field that a newer SDK adds must not be dropped unseen.
    let sdk::VpcFirewallRule {
        action,
        description,
        direction,
        filters,
        name,
        priority,
        status,
        targets,
        id: _,
        time_created: _,
        time_modified: _,
        vpc_id: _,
    } = rule;
    Rule { action, description, direction, filters, name, priority, status, targets }
}

/// The SDK's rules have no equality of their own.
fn comparable(rules: &[Rule]) -> BTreeMap<&str, Value> {
    rules.iter().map(|rule| (rule.name.as_str(), json!(rule))).collect()
}
