//! What clients have asked of the simulator.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use oxide::types::VpcFirewallRuleUpdate;
use serde::Serialize;

use super::Operation;

/// Calls count as they arrive, refused ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub calls: usize,
    pub writes: usize,
    pub items_listed: usize,
    /// Calls that a fault matched.
    pub faults: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counters {
    pub total: Tally,
    pub by_operation: BTreeMap<Operation, Tally>,
    pub by_token: BTreeMap<String, Tally>,
    pub in_flight: usize,
    pub peak_in_flight: usize,
}

/// One attempt to change the rack through the API.
#[derive(Clone, Debug, Serialize)]
pub struct Write {
    pub time: DateTime<Utc>,
    pub operation: Operation,
    /// The name of the floating IP, instance, VPC or route.
    pub object: String,
    /// The name of an attach's new holder, a detach's old one or a new route's
    /// target. Empty when no instance is concerned.
    pub instance: String,
    /// The rack accepted the write.
    pub applied: bool,
    /// What the client was to be told, which a fault can change. 0 is a dropped
    /// connection.
    pub status: u16,
    pub token: String,
    /// What a firewall update asked for.
    pub rules: Vec<VpcFirewallRuleUpdate>,
}

#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub counters: Counters,
    pub writes: Vec<Write>,
}

impl Counters {
    pub fn calls(&self, operation: Operation) -> usize {
        self.by_operation.get(&operation).map_or(0, |tally| tally.calls)
    }
}

impl Traffic {
    pub fn count(&mut self, operation: Operation, token: &str, add: impl Fn(&mut Tally)) {
        add(&mut self.counters.total);
        add(self.counters.by_operation.entry(operation).or_default());
        add(self.counters.by_token.entry(token.into()).or_default());
    }

    pub fn reset(&mut self) {
        let in_flight = self.counters.in_flight;
        self.counters = Counters { in_flight, peak_in_flight: in_flight, ..Counters::default() };
        self.writes.clear();
    }
}
