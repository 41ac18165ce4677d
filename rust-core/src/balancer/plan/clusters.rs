//! What the other cluster IDs in the project's marks are to this cluster.
//!
//! A Service UID under another ID means that `clusterID` was changed, or that one cluster runs on a copy of the
//! other's etcd. The Node objects are the same in both cases. Only a kubelet that reports here tells them apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use super::context::Context;
use super::findings::Problem;

use crate::cluster::events::Reason;
use crate::cluster::{Node, Readiness, Service};
use crate::inventory::Address;

/// How long the Node objects in a copy of etcd go on saying Ready.
const STALE_READY_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct OtherClusters {
    /// Gone, or this cluster under an earlier ID. What was theirs is ours.
    pub former: BTreeSet<String>,
    /// Alive elsewhere, with our Services' UIDs. What is theirs is never touched.
    pub copied_from: BTreeSet<String>,
}

/// A cluster ID under which some of our Services got their addresses.
#[derive(Default)]
struct SameServices<'a> {
    /// When the newest was created of the Services whose status still has an address that it marked.
    newest_service: Option<i64>,
    /// We have taken ourselves for its copy before.
    was_found_original: bool,
    /// All that it has marked or borrowed.
    addresses: Vec<&'a Address>,
}

impl OtherClusters {
    /// An error while we cannot tell whether our Nodes are our own.
    pub fn of(cx: &Context) -> Result<Self, Problem> {
        let inherited = cx.settings.previous_cluster_ids.iter().chain(&cx.memory.former_clusters);
        let former = inherited.filter(|id| **id != cx.view.cluster_id).cloned().collect();
        let mut clusters = Self { former, copied_from: BTreeSet::new() };
        for (id, other) in clusters.with_our_services(cx) {
            let witnesses = other.nodes(cx);
            if witnesses.iter().any(|node| node.has_reported) {
                clusters.former.insert(id.to_owned());
            } else if witnesses.iter().any(|node| node.record.ready != Readiness::Unknown)
                || other.wait_for_stale_nodes(cx, &witnesses)
            {
                let message = format!(
                    "this may be a copy of cluster {id}, whose addresses its Services have, so nothing is changed until their holders report here or turn Unknown; if you only changed clusterID, add {id} to previousClusterIDs"
                );
                return Err(Problem::new(Reason::ClusterIDMismatch, message));
            } else {
                clusters.copied_from.insert(id.to_owned());
            }
        }
        Ok(clusters)
    }

    /// Whether a mark or claim with this cluster ID counts as written by us. An unknown ID rules nothing out.
    pub fn may_be_ours(&self, cx: &Context, id: &str) -> bool {
        id.is_empty() || cx.view.cluster_id.is_empty() || id == cx.view.cluster_id || self.former.contains(id)
    }

    /// Such an address counts against its namespace's quota, whoever uses it.
    pub fn is_retained_here(&self, cx: &Context, address: &Address) -> bool {
        address.mark.as_ref().is_some_and(|mark| mark.retain && self.may_be_ours(cx, &mark.cluster))
    }

    /// Whether it is marked by a cluster of which we are a copy.
    pub fn is_originals(&self, address: &Address) -> bool {
        address.mark.as_ref().is_some_and(|mark| self.copied_from.contains(&mark.cluster))
    }

    /// The original's ID, if the Service's claim came with the copy and so is about the original's addresses.
    pub fn original_of_claim(&self, cx: &Context, service: &Service) -> Option<&String> {
        let claim = &service.claim;
        if !claim.cluster.is_empty() {
            return self.copied_from.get(&claim.cluster);
        }
        // Release 0.1.0 named no cluster there, so we go by where it put the addresses.
        let is_ours = |node: &Node| {
            node.record.ready != Readiness::Unknown && node.instance.is_some_and(|id| claim.instances.contains(&id))
        };
        self.copied_from.first().filter(|_| !claim.borrowed.is_empty() && !cx.view.nodes().any(is_ours))
    }

    fn with_our_services<'a>(&self, cx: &Context<'a>) -> BTreeMap<&'a str, SameServices<'a>> {
        let mut found: BTreeMap<&str, SameServices> = BTreeMap::new();
        for service in cx.view.services().filter(|service| !self.may_be_ours(cx, &service.claim.cluster)) {
            let borrowed = service.claim.borrowed.iter().filter_map(|&id| cx.inventory.addresses.get(id));
            found.entry(&service.claim.cluster).or_default().addresses.extend(borrowed);
        }
        let marked = cx.inventory.addresses.values().filter_map(|address| Some((address, address.mark.as_ref()?)));
        let (ours, theirs): (Vec<_>, Vec<_>) = marked.partition(|(_, mark)| self.may_be_ours(cx, &mark.cluster));
        let stood_in_for: HashSet<_> = ours.iter().filter_map(|(_, mark)| mark.instead_of).collect();
        // The original finds its UIDs in its copy's marks too, but its Services never had those addresses.
        for (address, mark) in &theirs {
            let Some(service) = cx.view.service(&mark.uid) else { continue };
            if service.listed.contains(&address.ip) || service.claim.owned.contains(&address.id) {
                let other = found.entry(&mark.cluster).or_default();
                other.newest_service = other.newest_service.max(Some(service.record.created));
            } else if stood_in_for.contains(&address.id) || service.claim.originals.contains(&address.id) {
                found.entry(&mark.cluster).or_default().was_found_original = true;
            }
        }
        for (address, mark) in theirs {
            found.entry(&mark.cluster).and_modify(|other| other.addresses.push(address));
        }
        found
    }
}

impl SameServices<'_> {
    /// Our Nodes that were that cluster's for sure: its holders or, if it has none, those older than its Services.
    fn nodes<'a>(&self, cx: &Context<'a>) -> Vec<&'a Node> {
        let holders: HashSet<_> = self.addresses.iter().filter_map(|address| address.instance).collect();

        let is_theirs = |node: &&Node| match holders.is_empty() {
            true => Some(node.record.created) < self.newest_service,
            false => node.instance.is_some_and(|id| holders.contains(&id)),
        };
        cx.view.nodes().filter(is_theirs).collect()
    }

    /// Whether other Nodes of the original's may still say Ready, so that our addresses would go to its instances.
    fn wait_for_stale_nodes(&self, cx: &Context, witnesses: &[&Node]) -> bool {
        let last_touched = self.addresses.iter().map(|address| address.modified).max();
        let may_be_stale = |node: &Node| {
            node.record.ready == Readiness::True && !node.has_reported && Some(node.record.created) < last_touched
        };
        let until = match witnesses.iter().map(|node| node.readiness_since).max() {
            Some(turned_unknown) => turned_unknown.plus(cx.settings.settle_time),
            None => cx.started().plus(STALE_READY_LASTS),
        };
        !self.was_found_original && cx.view.nodes().any(may_be_stale) && cx.wait_until(until)
    }
}
