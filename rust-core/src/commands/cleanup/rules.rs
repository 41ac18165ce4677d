//! One VPC's firewall rules.

use oxide::types as sdk;
use serde_json::json;

use super::scope::{Item, Outcome, Scope};
use crate::rack::{Fault, RackError, RackResult};

const KIND: &str = "firewall rule";

pub async fn clean(scope: &Scope<'_>, vpc: &sdk::Vpc) -> Vec<Item> {
    let place = format!("VPC {}", *vpc.name);
    try_clean(scope, vpc, &place).await.unwrap_or_else(|error| vec![Item::unlisted(KIND, &place, error)])
}

/// Oxide replaces the whole set and has no ETag, so the write follows its read at once.
async fn try_clean(scope: &Scope<'_>, vpc: &sdk::Vpc, place: &str) -> RackResult<Vec<Item>> {
    let (rack, running) = (&scope.session.rack, scope.running().await?);
    let (mut items, mut staying) = (Vec::new(), Vec::new());
    for rule in rack.firewall_rules(vpc.id).await? {
        let item = scope
            .select(KIND, &rule.name, &rule.description)
            .map(|mark| Item::new(KIND, &rule.name, place.to_owned(), mark, scope.objection(targets(&rule), &running)));
        if !item.as_ref().is_some_and(Item::is_due) {
            staying.push(writable(&rule)?);
        }
        items.extend(item);
    }
    if !scope.may_write() || !items.iter().any(Item::is_due) {
        return Ok(items);
    }

    let written = rack.replace_firewall_rules(vpc.id, staying).await;
    // A failed write may have been stored, and a good one overwritten.
    let after = rack.firewall_rules(vpc.id).await;
    for item in items.iter_mut().filter(|item| item.is_due()) {
        let is_left = after.as_ref().map(|rules| rules.iter().any(|rule| *rule.name == item.name));
        match (&written, is_left) {
            (Ok(()), Ok(false)) => item.end(Outcome::Removed, ""),
            (Err(error), Ok(false)) => item.end(Outcome::Removed, format!("a sled may still apply it: {error}")),
            (Ok(()), Ok(true)) => {
                item.end(Outcome::Failed, "it was written again; stop the cluster's controller first")
            }
            (Err(error), _) | (_, Err(error)) => item.end(Outcome::Failed, error),
        }
    }
    Ok(items)
}

fn targets(rule: &sdk::VpcFirewallRule) -> impl Iterator<Item = Option<&str>> {
    let named = rule.targets.iter().map(|target| match target {
        sdk::VpcFirewallRuleTarget::Instance(name) => Some(name.as_str()),
        _ => None,
    });
    // To Oxide, an empty list means everything.
    named.chain(rule.targets.is_empty().then_some(None))
}

/// The rack puts back the fields that the SDK lacks.
fn writable(rule: &sdk::VpcFirewallRule) -> RackResult<sdk::VpcFirewallRuleUpdate> {
    serde_json::from_value(json!(rule))
        .map_err(|error| RackError::new(Fault::Invalid, format!("cannot write rule {} back: {error}", *rule.name)))
}
