//! What the planner wants of the firewall.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::service_rules::ServiceRules;
use crate::base::clock::Moment;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleIntent {
    Open(ServiceRules),
    /// Each request for a release differs from the last, and so gets a look of its own.
    Close(Option<Moment>),
    /// We cannot tell at the moment.
    Keep,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Desired {
    pub cluster: String,
    /// Cluster IDs that we inherit from, or that were ours.
    pub former_clusters: BTreeSet<String>,
    /// IDs of live clusters whose etcd ours may be a copy of. Their Services have the UIDs of ours.
    pub copied_from: BTreeSet<String>,
    pub vpcs: BTreeSet<Uuid>,
    /// By Service UID.
    pub services: BTreeMap<String, RuleIntent>,
    /// By `namespace/name`, the UID of each Service that we serve, are about to, or have yet to release.
    pub names: BTreeMap<String, String>,
    /// The names of the instances whose Nodes report to us.
    pub instances: BTreeSet<String>,
}
