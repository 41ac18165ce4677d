//! Which rules are ours, and how ours are marked.

use oxide::types as sdk;

use super::desired::Desired;
use crate::base::mark::Mark;

/// Stands in for `uid` in a copied cluster's marks. The original's controller would take a rule with that UID.
const COPIED_UID: &str = "copied-uid=";

pub struct Ownership<'a> {
    desired: &'a Desired,
}

impl<'a> Ownership<'a> {
    pub fn new(desired: &'a Desired) -> Self {
        Self { desired }
    }

    /// The UID whose intent decides about this rule. `None` leaves the rule as it is.
    pub fn owner(&self, rule: &sdk::VpcFirewallRuleUpdate) -> Option<String> {
        let (desired, mark) = (self.desired, Mark::parse(&rule.description)?);
        let is_our_clusters = mark.is_from(&desired.cluster);
        if !is_our_clusters && desired.copied_from.contains(&mark.cluster) {
            return None;
        }
        let copied_uid = mark.unknown.iter().find_map(|field| field.strip_prefix(COPIED_UID));
        let uid = copied_uid.filter(|_| is_our_clusters).unwrap_or(&mark.uid);
        // A UID under an ID that is not known to be ours may be the original's, of which we are a copy.
        let may_be_ours = is_our_clusters
            || mark.cluster.is_empty()
            || desired.cluster.is_empty()
            || desired.former_clusters.contains(&mark.cluster);
        if may_be_ours && desired.services.contains_key(uid) {
            return Some(uid.to_owned());
        }
        let Some(namesake) = desired.names.get(&mark.service) else { return is_our_clusters.then(|| uid.to_owned()) };
        let is_former = desired.former_clusters.contains(&mark.cluster);
        (is_our_clusters || is_former || self.targets_only_our_nodes(rule)).then(|| namesake.clone())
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
        match self.desired.copied_from.is_empty() || cluster.is_empty() {
            true => (Mark { uid: uid.to_owned(), ..mark }, uid.to_owned()),
            false => (Mark { unknown: vec![format!("{COPIED_UID}{uid}")], ..mark }, format!("{uid} {cluster}")),
        }
    }
}
