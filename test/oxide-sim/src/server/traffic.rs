//! What clients have asked of the simulator.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use oxide::types::VpcFirewallRuleUpdate;
use serde::Serialize;

use super::{Operation, Sim};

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
    /// By the name of the instance that held the address when the detach arrived.
    pub detaches: BTreeMap<String, Outstanding>,
}

/// Calls that have arrived and not ended, whether or not their clients still wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outstanding {
    pub now: usize,
    pub peak: usize,
}

/// Counts one detach for as long as it lives.
pub(super) struct OutstandingDetach<'a> {
    sim: &'a Sim,
    instance: &'a str,
}

impl<'a> OutstandingDetach<'a> {
    pub fn begin(sim: &'a Sim, instance: &'a str) -> Self {
        let mut traffic = sim.traffic();
        let count = traffic.counters.detaches.entry(instance.into()).or_default();
        count.now += 1;
        count.peak = count.peak.max(count.now);
        Self { sim, instance }
    }
}

impl Drop for OutstandingDetach<'_> {
    fn drop(&mut self) {
        if let Some(count) = self.sim.traffic().counters.detaches.get_mut(self.instance) {
            count.now -= 1;
        }
    }
}

/// One attempt to change the rack through the API. A saga is logged when it ends.
#[derive(Clone, Debug, Serialize)]
pub struct Write {
    pub time: DateTime<Utc>,
    pub operation: Operation,
    /// The name of the address, instance, VPC or route.
    pub object: String,
    /// The name of an attach's new holder, a detach's old one or a new route's
    /// target. Empty when no instance is concerned.
    pub instance: String,
    /// The rack carried the write out to its end.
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
        let mut detaches = std::mem::take(&mut self.counters.detaches);
        detaches.retain(|_, count| count.now > 0);
        detaches.values_mut().for_each(|count| count.peak = count.now);
        self.counters = Counters { in_flight, peak_in_flight: in_flight, detaches, ..Counters::default() };
        self.writes.clear();
    }
}
