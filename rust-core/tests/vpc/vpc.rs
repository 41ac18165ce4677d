//! The simulated VPC, with its rules and routes as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use oxide::types::{VpcFirewallRule, VpcFirewallRuleUpdate};
use oxide_ccm::base::mark::Mark;
use oxide_ccm::config::credentials::Credentials;
use oxide_ccm::rack::{Gate, HttpRack};
use oxide_sim::{DEFAULT_NAME, DEFAULT_TOKEN, Operation, Options, Rack, Server, Sim};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::typed;

const ROUTER: &str = "pods";

/// By name.
pub type Objects = BTreeMap<String, Value>;

pub struct Vpc(Server);

impl Vpc {
    pub fn new() -> Self {
        let mut rack = Rack::new();
        rack.add_router(DEFAULT_NAME, ROUTER).unwrap();
        rack.set_subnet_router(DEFAULT_NAME, DEFAULT_NAME, ROUTER).unwrap();
        Self(oxide_sim::start(rack, Options::default()).unwrap())
    }

    pub fn sim(&self) -> &Sim {
        self.0.sim()
    }

    pub fn client(&self) -> Arc<HttpRack> {
        let credentials = Credentials {
            host: self.0.url(),
            token: DEFAULT_TOKEN.into(),
            project: "demo".into(),
            ca_bundle: Vec::new(),
        };
        Arc::new(HttpRack::new(&credentials, "test", Arc::new(Gate::new(8)), Arc::default()).unwrap())
    }

    pub fn rules(&self) -> Objects {
        by_name(&self.sim().rack().vpc(DEFAULT_NAME).unwrap().firewall_rules)
    }

    pub fn set_rules(&self, rules: Objects) {
        let rules: Vec<VpcFirewallRuleUpdate> = rules.into_values().map(typed).collect();
        self.sim().rack().set_firewall_rules(DEFAULT_NAME, rules).unwrap();
    }

    pub fn routes(&self) -> Objects {
        by_name(&self.sim().rack().routes(DEFAULT_NAME, ROUTER).unwrap())
    }

    /// Each rule set written since the last call, and then the one in force.
    pub fn take_rule_history(&self) -> Vec<Objects> {
        let writes = self.sim().writes();
        self.sim().reset_counters();
        let updates = writes.iter().filter(|write| write.operation == Operation::VpcFirewallRulesUpdate);
        updates.map(|write| by_name(&write.rules)).chain([self.rules()]).collect()
    }
}

pub fn mark(object: &Value) -> Mark {
    Mark::parse(object["description"].as_str().unwrap()).unwrap_or_default()
}

pub fn name(object: &Value) -> String {
    object["name"].as_str().unwrap().to_owned()
}

/// A rule as a read gives it.
pub fn stored(rule: &Value) -> VpcFirewallRule {
    let (mut rule, id, time) = (rule.clone(), json!(Uuid::nil()), json!("2026-01-01T00:00:00Z"));
    (rule["id"], rule["vpc_id"]) = (id.clone(), id);
    (rule["time_created"], rule["time_modified"]) = (time.clone(), time);
    typed(rule)
}

fn by_name(objects: &[impl serde::Serialize]) -> Objects {
    objects.iter().map(|object| without_nulls(json!(object))).map(|object| (name(&object), object)).collect()
}

/// To Oxide, a null field and an absent one are the same.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
