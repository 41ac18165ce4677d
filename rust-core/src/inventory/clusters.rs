//! Which cluster this is, and what the cluster IDs in the project's marks are to it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use uuid::Uuid;

use super::addresses::Addresses;
use super::objects::Address;
use crate::base::clock::Moment;
use crate::cluster::events::Reason;
use crate::cluster::{Node, Readiness, Service, View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Same,
    /// No Node from before the start has reported, and one still may.
    Undecided,
    Restored,
}

/// Why nothing may be written to Oxide.
#[derive(Clone, Debug)]
pub struct Hold {
    pub reason: Reason,
    pub message: String,
    /// When it ends, if only time is lacking.
    pub until: Option<Moment>,
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub origin: Origin,
    pub hold: Option<Hold>,
    pub clusters: Clusters,
    /// Instances that may be the original's, each with when it stopped or ceased to serve our addresses.
    pub(super) rivals: BTreeMap<Uuid, Option<Moment>>,
}

#[derive(Clone, Debug, Default)]
pub struct Clusters {
    /// Empty while unknown.
    pub own: String,
    /// Gone, or this cluster under an earlier ID. What was theirs is ours.
    pub former: BTreeSet<String>,
    /// Alive elsewhere, with our Services' UIDs. What is theirs is never touched.
    pub copied_from: BTreeSet<String>,
}

/// How another cluster ID appears in our Services.
#[derive(Clone, Copy, Default)]
pub(super) struct Traces {
    /// A status still has an address that it marked or borrowed.
    pub is_in_use: bool,
    /// A mark or a Node bears that out. A claim alone may have come with one Service from another cluster.
    pub is_borne_out: bool,
    /// We have taken ourselves for its copy before.
    pub was_found_original: bool,
}

impl Clusters {
    /// Whether a mark or claim with this cluster ID counts as written by us. An unknown ID rules nothing out.
    pub fn may_be_ours(&self, id: &str) -> bool {
        id.is_empty() || self.own.is_empty() || self.is_ours(id)
    }

    pub fn is_ours(&self, id: &str) -> bool {
        !id.is_empty() && (id == self.own || self.former.contains(id))
    }

    /// Such an address counts against its namespace's quota, whoever uses it.
    pub fn is_retained_here(&self, address: &Address) -> bool {
        address.has_mark(|mark| mark.retain && self.may_be_ours(&mark.cluster))
    }

    /// Whether it is marked by a cluster of which we are a copy.
    pub fn is_originals(&self, address: &Address) -> bool {
        address.has_mark(|mark| self.copied_from.contains(&mark.cluster))
    }

    /// The original's ID, if the Service's claim came with the copy and so is about the original's addresses.
    pub fn original_of_claim(&self, view: &View, service: &Service) -> Option<&String> {
        let claim = &service.claim;
        if !claim.cluster.is_empty() {
            return self.copied_from.get(&claim.cluster);
        }
        // Release 0.1.0 named no cluster there, so we go by where it put the addresses.
        let is_ours = |node: &Node| {
            node.record.ready != Readiness::Unknown && node.instance.is_some_and(|id| claim.instances.contains(&id))
        };
        self.copied_from.first().filter(|_| !claim.borrowed.is_empty() && !view.nodes().any(is_ours))
    }

    /// The other IDs under which our Services got addresses: `clusterID` was changed, or this is a copy.
    pub(super) fn others(&self, view: &View, addresses: &Addresses) -> BTreeMap<String, Traces> {
        let mut found: BTreeMap<String, Traces> = BTreeMap::new();
        for service in view.services().filter(|service| !self.may_be_ours(&service.claim.cluster)) {
            let traces = found.entry(service.claim.cluster.clone()).or_default();
            // A copy remembers what the original borrowed, and uses none of it.
            let is_in_use = service
                .claim
                .borrowed
                .iter()
                .filter_map(|&id| addresses.get(id))
                .any(|a| service.listed.contains(&a.ip))
                || !service.claim.instances.is_empty();
            traces.is_in_use |= is_in_use;
            let is_holder = |node: &Node| node.instance.is_some_and(|id| service.claim.instances.contains(&id));
            traces.is_borne_out |= view.nodes().any(is_holder);
            traces.was_found_original |= !is_in_use;
        }
        let marked = addresses.values().filter_map(|address| Some((address, address.mark.as_ref()?)));
        let (ours, theirs): (Vec<_>, Vec<_>) = marked.partition(|(_, mark)| self.may_be_ours(&mark.cluster));
        let stood_in_for: HashSet<_> = ours.iter().filter_map(|(_, mark)| mark.instead_of).collect();
        // The original finds its UIDs in its copy's marks too, but its Services never had those addresses.
        for (address, mark) in theirs {
            let Some(service) = view.service(&mark.uid) else { continue };
            if service.listed.contains(&address.ip) || service.claim.owned.contains(&address.id) {
                let traces = found.entry(mark.cluster.clone()).or_default();
                (traces.is_in_use, traces.is_borne_out) = (true, true);
            } else if stood_in_for.contains(&address.id) || service.claim.originals.contains(&address.id) {
                found.entry(mark.cluster.clone()).or_default().was_found_original = true;
            }
        }
        found
    }
}
