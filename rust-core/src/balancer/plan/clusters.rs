//! What the other cluster IDs in the project's marks are to this cluster.
//!
//! A Service UID under another ID means that `clusterID` was changed, or that one cluster runs on a copy of the
//! other's etcd. The Node objects are the same in both cases. Only a kubelet that reports here tells them apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use super::context::Context;
use super::service::Problem;
use crate::base::mark::Mark;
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
    services: Vec<&'a Service>,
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

    /// Whether the Service's claim came with the copy, and so is about the original's addresses.
    pub fn is_originals_claim(&self, service: &Service) -> bool {
        self.copied_from.contains(&service.claim.cluster)
    }

    fn with_our_services<'a>(&self, cx: &Context<'a>) -> BTreeMap<&'a str, SameServices<'a>> {
        let marked = cx.inventory.addresses.values().filter_map(|address| Some((address, address.mark.as_ref()?)));
        let theirs: Vec<_> = marked.clone().filter(|(_, mark)| !self.may_be_ours(cx, &mark.cluster)).collect();
        let mut found: BTreeMap<&str, SameServices> = BTreeMap::new();
        for service in cx.view.services().filter(|service| !self.may_be_ours(cx, &service.claim.cluster)) {
            let other = found.entry(&service.claim.cluster).or_default();
            other.services.push(service);
            other.addresses.extend(service.claim.borrowed.iter().filter_map(|&id| cx.inventory.addresses.get(id)));
        }
        if theirs.is_empty() {
            return found;
        }
        // The original finds its UIDs in its copy's marks too. Its Services are those with an address that is no stand-in.

        let own = marked
            .map(|(_, mark)| mark)
            .filter(|mark| mark.is_from(&cx.view.cluster_id) && !stands_in_for_same_uid(cx, mark));
        let with_own_address: HashSet<_> = own.map(|mark| &mark.uid).collect();
        for (_, mark) in theirs.iter().filter(|(_, mark)| !with_own_address.contains(&mark.uid)) {
            if let Some(service) =
                cx.view.service(&mark.uid).filter(|service| service.claim.cluster != cx.view.cluster_id)
            {
                found.entry(&mark.cluster).or_default().services.push(service);
            }
        }
        for (address, mark) in theirs {
            found.entry(&mark.cluster).and_modify(|other| other.addresses.push(address));
        }
        found
    }
}

fn stands_in_for_same_uid(cx: &Context, mark: &Mark) -> bool {
    let earlier = mark.instead_of.and_then(|id| cx.inventory.addresses.get(id)?.mark.as_ref());
    earlier.is_some_and(|earlier| earlier.uid == mark.uid)
}

impl SameServices<'_> {
    /// Our Nodes that were that cluster's for sure: its holders or, if it has none, those older than its Services.
    fn nodes<'a>(&self, cx: &Context<'a>) -> Vec<&'a Node> {
        let holders: HashSet<_> = self.addresses.iter().filter_map(|address| address.instance).collect();
        let newest = self.services.iter().map(|service| service.record.created).max();
        let is_theirs = |node: &&Node| match holders.is_empty() {
            true => !self.addresses.is_empty() && Some(node.record.created) < newest,
            false => node.instance.is_some_and(|id| holders.contains(&id)),
        };
        cx.view.nodes().filter(is_theirs).collect()
    }

    /// Whether other Nodes of the original's may still say Ready, so that our addresses would go to its instances.
    fn wait_for_stale_nodes(&self, cx: &Context, witnesses: &[&Node]) -> bool {
        let marks = cx.inventory.addresses.values().filter_map(|address| address.mark.as_ref());
        let served_by_us: HashSet<_> =
            marks.filter(|mark| mark.is_from(&cx.view.cluster_id)).map(|mark| &mark.uid).collect();
        let was_decided = self.services.iter().any(|service| served_by_us.contains(&service.record.uid));
        let last_touched = self.addresses.iter().map(|address| address.modified).max();
        let may_be_stale = |node: &Node| {
            node.record.ready == Readiness::True && !node.has_reported && Some(node.record.created) < last_touched
        };
        let until = match witnesses.iter().map(|node| node.readiness_since).max() {
            Some(turned_unknown) => turned_unknown.plus(cx.settings.settle_time),
            None => cx.started().plus(STALE_READY_LASTS),
        };
        !was_decided && cx.view.nodes().any(may_be_stale) && cx.wait_until(until)
    }
}
