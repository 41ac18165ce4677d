//! Which rules are ours, and how ours are marked.

use std::collections::BTreeSet;

use oxide::types as sdk;

use super::desired::Desired;
use crate::base::mark::Mark;

pub struct Ownership<'a> {
    desired: &'a Desired,
    /// The IDs of other clusters that have our Services' UIDs.
    originals: BTreeSet<String>,
    is_copy: bool,
}

impl<'a> Ownership<'a> {
    /// The planner knows an original by its addresses, and can miss one. The VPC's rules show it too.
    pub fn new(desired: &'a Desired, rules: &[sdk::VpcFirewallRule]) -> Self {
        let (mut originals, mut was_copy) = (desired.copied_from.clone(), false);
        for mark in rules.iter().filter_map(|rule| Mark::parse(&rule.description)) {
            // An original that has no rule just now may still be there, so a copy stays one.
            was_copy |= !mark.copied_uid.is_empty() && is_ours_or_former(desired, &mark);
            if !may_be_ours(desired, &mark) && desired.services.contains_key(&mark.uid) {
                originals.insert(mark.cluster);
            }
        }
        Self { desired, is_copy: was_copy || !originals.is_empty(), originals }
    }

    /// The UID whose intent decides about this rule. `None` leaves the rule as it is.
    pub fn owner(&self, rule: &sdk::VpcFirewallRuleUpdate) -> Option<String> {
        let (desired, mark) = (self.desired, Mark::parse(&rule.description)?);
        let (is_our_clusters, is_known) = (mark.is_from(&desired.cluster), is_ours_or_former(desired, &mark));
        if !is_our_clusters && self.originals.contains(&mark.cluster) {
            return None;
        }
        let uid = if is_known && !mark.copied_uid.is_empty() { &mark.copied_uid } else { &mark.uid };
        if may_be_ours(desired, &mark) && desired.services.contains_key(uid) {
            return Some(uid.clone());
        }
        match desired.names.get(&mark.service) {
            Some(namesake) => (is_known || self.targets_only_our_nodes(rule)).then(|| namesake.clone()),
            None => is_our_clusters.then(|| uid.clone()),
        }
    }

    fn targets_only_our_nodes(&self, rule: &sdk::VpcFirewallRuleUpdate) -> bool {
        let is_ours = |target: &sdk::VpcFirewallRuleTarget| matches!(target, sdk::VpcFirewallRuleTarget::Instance(name) if self.desired.instances.contains(name.as_str()));
        !rule.targets.is_empty() && rule.targets.iter().all(is_ours)
    }

    /// The mark for a Service's rules, and the text that makes their names unique.
    pub fn mark(&self, uid: &str, service: &str) -> (Mark, String) {
        let cluster = &self.desired.cluster;
        let mark = Mark { service: service.to_owned(), cluster: cluster.clone(), ..Mark::default() };
        // Without a cluster ID, only the UID lets us find a rule again.
        match !self.is_copy || cluster.is_empty() {
            true => (Mark { uid: uid.to_owned(), ..mark }, uid.to_owned()),
            false => (Mark { copied_uid: uid.to_owned(), ..mark }, format!("{uid} {cluster}")),
        }
    }
}

fn is_ours_or_former(desired: &Desired, mark: &Mark) -> bool {
    mark.is_from(&desired.cluster) || desired.former_clusters.contains(&mark.cluster)
}

/// An unknown ID rules nothing out.
fn may_be_ours(desired: &Desired, mark: &Mark) -> bool {
    is_ours_or_former(desired, mark) || mark.cluster.is_empty() || desired.cluster.is_empty()
}
