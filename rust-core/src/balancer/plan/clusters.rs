//! What the other cluster IDs in the project's marks are to this cluster.
//!
//! A Service UID under another ID means that `clusterID` was changed, or that one cluster runs on a copy of the
//! other's etcd. The Node objects are the same in both cases. Only a kubelet that reports here tells them apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::context::Context;
use super::service::Problem;
use crate::base::mark::Mark;
use crate::cluster::events::Reason;
use crate::cluster::{Node, Readiness};
use crate::inventory::Address;

#[derive(Default)]
pub struct OtherClusters {
    /// Gone, or this cluster under an earlier ID. What was theirs is ours.
    pub former: BTreeSet<String>,
    /// Alive elsewhere, with our Services' UIDs. What is theirs is never touched.
    pub copied_from: BTreeSet<String>,
}

impl OtherClusters {
    /// An error while we cannot tell whether our Nodes are our own.
    pub fn of(cx: &Context) -> Result<Self, Problem> {
        let inherited = cx.settings.previous_cluster_ids.iter().chain(&cx.memory.former_clusters);
        let former = inherited.filter(|id| **id != cx.view.cluster_id).cloned().collect();
        let mut clusters = Self { former, copied_from: BTreeSet::new() };
        for (id, addresses) in clusters.with_our_services(cx) {
            let holder = |address: &Address| {
                cx.view.nodes().find(|node| node.instance.is_some() && node.instance == address.instance)
            };
            let holders: Vec<&Node> = addresses.into_iter().filter_map(holder).collect();
            if holders.iter().any(|node| node.has_reported) {
                clusters.former.insert(id.to_owned());
            } else if holders.iter().any(|node| node.record.ready != Readiness::Unknown) {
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

    /// The other IDs under which our Services got their addresses, each with all of its addresses.
    fn with_our_services<'a>(&self, cx: &Context<'a>) -> BTreeMap<&'a str, Vec<&'a Address>> {
        let marked = cx.inventory.addresses.values().filter_map(|address| Some((address, address.mark.as_ref()?)));
        let theirs: Vec<_> = marked.clone().filter(|(_, mark)| !self.may_be_ours(cx, &mark.cluster)).collect();
        // An original sees its copy's addresses in the same way, but has its own from before.
        let is_own = |mark: &&Mark| mark.is_from(&cx.view.cluster_id) && mark.instead_of.is_none();
        let marks = marked.take_while(|_| !theirs.is_empty()).map(|(_, mark)| mark);
        let with_own: HashSet<_> = marks.filter(is_own).map(|mark| &mark.uid).collect();
        let is_for_us = |mark: &Mark| cx.view.service(&mark.uid).is_some() && !with_own.contains(&mark.uid);

        let mut found: BTreeMap<&str, Vec<&Address>> = BTreeMap::new();
        found.extend(theirs.iter().filter(|(_, mark)| is_for_us(mark)).map(|(_, mark)| (&*mark.cluster, Vec::new())));
        for claim in
            cx.view.services().map(|service| &service.claim).filter(|claim| !self.may_be_ours(cx, &claim.cluster))
        {
            let borrowed = claim.borrowed.iter().filter_map(|&id| cx.inventory.addresses.get(id));
            found.entry(&claim.cluster).or_default().extend(borrowed);
        }
        for (address, mark) in theirs {
            found.entry(&mark.cluster).and_modify(|addresses| addresses.push(address));
        }
        found
    }
}
