//! Carries firewall rules from a read to the next write with the fields that the SDK lacks.

use std::collections::HashMap;

use oxide::types as sdk;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::decode;
use super::error::{Fault, RackError, RackResult};

const SET_BY_OXIDE: [&str; 4] = ["id", "vpc_id", "time_created", "time_modified"];

/// A rule as Oxide sent it, and as the SDK would write it back.
pub struct Original {
    whole: Value,
    understood: Value,
}

/// The rules of each VPC's latest read, by name.
#[derive(Default)]
pub struct Originals(Mutex<HashMap<Uuid, HashMap<String, Original>>>);

impl Originals {
    pub fn keep(&self, vpc: Uuid, read: Vec<(sdk::VpcFirewallRule, Original)>) -> Vec<sdk::VpcFirewallRule> {
        let by_name = |(rule, original): (sdk::VpcFirewallRule, _)| ((rule.name.to_string(), original), rule);
        let (originals, rules) = read.into_iter().map(by_name).unzip();
        self.0.lock().insert(vpc, originals);
        rules
    }

    /// The body of a write, in which each rule that we left unchanged is as Oxide sent it.
    pub fn restore(&self, vpc: Uuid, rules: &[sdk::VpcFirewallRuleUpdate]) -> Value {
        let all = self.0.lock();
        let restore = |rule: &sdk::VpcFirewallRuleUpdate| {
            let written = json!(rule);
            let original = all.get(&vpc).and_then(|originals| originals.get(rule.name.as_str()));
            original
                .filter(|original| original.understood == written)
                .map_or(written, |original| original.whole.clone())
        };
        json!({"rules": rules.iter().map(restore).collect::<Vec<_>>()})
    }
}

/// Fails on a rule with a value that the SDK lacks, since a write without that rule would delete it.
pub fn decode(body: &[u8]) -> RackResult<Vec<(sdk::VpcFirewallRule, Original)>> {
    #[derive(Deserialize)]
    struct Rules {
        rules: Vec<Map<String, Value>>,
    }
    let decode_rule = |mut fields: Map<String, Value>| {
        let name = fields.get("name").cloned().unwrap_or_default();
        let refuse = |cause| {
            let message = format!(
                "firewall rule {name} has a value that this controller does not know, so no rule is written; change that rule or upgrade the controller ({cause})"
            );
            RackError::new(Fault::Invalid, message)
        };
        let rule = sdk::VpcFirewallRule::deserialize(&fields).map_err(refuse)?;
        fields.retain(|field, _| !SET_BY_OXIDE.contains(&field.as_str()));
        let understood = json!(sdk::VpcFirewallRuleUpdate::deserialize(&fields).map_err(refuse)?);
        Ok((rule, Original { whole: fields.into(), understood }))
    };
    decode::exact::<Rules>(body)?.rules.into_iter().map(decode_rule).collect()
}
