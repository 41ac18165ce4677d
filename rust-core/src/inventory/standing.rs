//! Whether this is the cluster that made what is in Oxide, or a copy of its etcd that must hold back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use uuid::Uuid;

use super::clusters::{Clusters, Hold, Origin, Standing};
use super::objects::{Address, Instance};
use super::store::Inventory;
use crate::base::clock::Moment;
use crate::base::mark::UPSTREAM;
use crate::base::net::AddressKind;
use crate::cluster::events::Reason;
use crate::cluster::{Node, Readiness, View};
use crate::config::Settings;

/// How long the original has to fail over from an instance that stopped, before a restore takes its place.
const ORIGINALS_TURN: Duration = Duration::from_secs(60);

impl Inventory {
    /// Whether another instance than the Node's own runs its kubelet, as when a copy has the original's hostnames.
    pub fn is_other_machine(&self, node: &Node) -> bool {
        node.other_machine().is_some_and(|id| self.is_strict_on_uuids || self.instances.get(id).is_some())
    }

    /// Whether the Node's instance is known to be in this cluster now, and not only in the one whose etcd it has.
    pub fn is_live(&self, node: &Node) -> bool {
        let is_trusted = self.standing.origin == Origin::Same && node.record.ready != Readiness::Unknown;
        self.reports(node) || (is_trusted && !self.is_other_machine(node))
    }

    /// Whether the Node names an instance that is in another cluster, as when a copy has its original's Node objects.
    pub fn is_anothers(&self, node: &Node) -> bool {
        self.is_other_machine(node) || !(self.standing.clusters.copied_from.is_empty() || self.is_live(node))
    }

    fn reports(&self, node: &Node) -> bool {
        // A rack may give guests another UUID than their instance's ID, so it takes a list to tell whose it is.
        let is_checked = node.other_machine().is_none() || self.instances.listed_after(node.machine_seen);
        node.has_reported && node.instance.is_some() && is_checked && !self.is_other_machine(node)
    }

    /// Brings the standing up to date with a complete view. It comes before anything that may write to Oxide.
    pub fn review(&mut self, view: &mut View, settings: &Settings) {
        self.confirm(view);
        // It is kept, or a copy would prove itself by deleting its Services.
        if view.lineage.last_led == 0 {
            view.lineage.last_led = view.services().map(|service| service.record.recorded).max().unwrap_or(0);
        }
        let is_instance_id = |node: &Node| node.instance.is_some() && node.machine == node.instance;
        // A copy's kubelets overwrite the UUIDs, so only a proven cluster may forget what they were.
        view.lineage.uuids_are_ids =
            (view.lineage.uuids_are_ids && !view.lineage.is_proven) || view.nodes().any(is_instance_id);
        self.is_strict_on_uuids = view.lineage.uuids_are_ids;
        let origin = self.origin(view);
        let earlier = std::mem::take(&mut self.standing);
        // The proof that an ID was ours goes as its addresses are marked anew.
        let former = earlier.clusters.former.into_iter().chain(settings.previous_cluster_ids.iter().cloned());
        let former = former.filter(|id| *id != view.cluster_id).collect();
        let mut clusters = Clusters { own: view.cluster_id.clone(), former, copied_from: BTreeSet::new() };
        let (mut hold, mut has_anothers) = (None, false);
        for (id, traces) in clusters.others(view, &self.addresses) {
            has_anothers |= traces.is_in_use;
            if traces.is_in_use && view.lineage.cluster_id.is_empty() {
                view.lineage.cluster_id.clone_from(&id);
            }
            if traces.was_found_original || origin == Origin::Restored {
                clusters.copied_from.insert(id);
            } else if origin == Origin::Same {
                clusters.former.extend(traces.is_borne_out.then_some(id));
            } else {
                let message = format!(
                    "this may be a copy of cluster {id}, whose addresses its Services have, so nothing is changed until its Nodes report here or turn Unknown; if you only changed clusterID, add {id} to previousClusterIDs"
                );
                hold = Some(Hold { reason: Reason::ClusterIDMismatch, message, until: None });
            }
        }
        let mut rivals = earlier.rivals;
        if origin != Origin::Same {
            self.note_silent_instances(view);
            hold = hold.or(self.contest(view, settings, &clusters, origin, &mut rivals));
        }
        let has_taken_over = || hold.is_none() && !has_anothers && view.nodes().any(|node| self.reports(node));
        view.lineage.is_proven = origin == Origin::Same || (origin == Origin::Restored && has_taken_over());
        // A cluster that is no copy keeps the use of a Node whose guest makes up its own UUID.
        self.is_strict_on_uuids &= origin != Origin::Same || !clusters.copied_from.is_empty();
        self.standing = Standing { origin, hold, clusters, rivals };
    }

    fn live_instances(&self, view: &View) -> HashSet<Uuid> {
        view.nodes().filter(|node| self.reports(node)).filter_map(|node| node.instance).collect()
    }

    fn is_off(&self, instance: Uuid) -> bool {
        self.instances.listed.is_some() && !self.instances.get(instance).is_some_and(Instance::may_serve)
    }

    fn note_silent_instances(&self, view: &mut View) {
        let old_nodes = view.nodes().filter(|node| node.record.created <= view.lineage.last_led);
        let old = old_nodes.filter_map(|node| node.instance).chain(view.lineage.silent_instances.iter().copied());
        let live = self.live_instances(view);
        view.lineage.silent_instances = old.filter(|&id| !live.contains(&id) && !self.is_off(id)).collect();
    }

    fn origin(&self, view: &View) -> Origin {
        if view.lineage.is_proven {
            return Origin::Same;
        }
        let last_led = view.lineage.last_led;
        let mut old_nodes = view.nodes().filter(|node| node.record.created <= last_led);
        let may_report = |node: &Node| {
            node.record.ready != Readiness::Unknown
                && node.instance.is_some_and(|id| !self.is_off(id))
                && !self.is_other_machine(node)
        };
        if last_led == 0 || old_nodes.clone().any(|node| self.reports(node)) {
            Origin::Same
        } else if old_nodes.any(may_report) {
            Origin::Undecided
        } else {
            Origin::Restored
        }
    }

    /// The hold for as long as the original may be using what we would change.
    fn contest(
        &self,
        view: &View,
        settings: &Settings,
        clusters: &Clusters,
        origin: Origin,
        rivals: &mut BTreeMap<Uuid, Option<Moment>>,
    ) -> Option<Hold> {
        let hold = |cause: String, until| {
            let message =
                format!("this may be a copy of another cluster's etcd, so nothing is changed in Oxide: {cause}");
            Some(Hold { reason: Reason::PossibleCopy, message, until })
        };
        let published = view.services().flat_map(|service| &service.published).map(|address| address.kind);
        let mut kinds = published.chain([AddressKind::FloatingIp]);
        if self.instances.listed.is_none() || kinds.any(|kind| self.addresses[kind].listed.is_none()) {
            return hold("no Node from before this start has reported, and Oxide has not been read".to_owned(), None);
        }
        let (now, ours) = (Moment::now(), self.addresses_of(view, clusters));
        let live = self.live_instances(view);
        let name = |id| self.instances.get(id).map_or(id.to_string(), |known| known.name.clone());
        rivals.retain(|id, _| !live.contains(id));
        rivals.values_mut().for_each(|ceased| _ = ceased.get_or_insert(now));
        let mut contested = None;
        for (address, id) in ours.iter().filter_map(|address| Some((address, address.instance?))) {
            let instance = self.instances.get(id);
            if live.contains(&id) {
                continue;
            } else if instance.is_none_or(Instance::may_serve) {
                rivals.insert(id, None);
                contested.get_or_insert_with(|| format!("{} is on instance {}", address.ip, name(id)));
            } else {
                rivals.entry(id).or_insert(Some(now));
            }
        }
        if self.shares_with_original(view, settings, clusters) {
            let silent = &view.lineage.silent_instances;
            rivals.extend(silent.iter().map(|&id| (id, None)));
            let first = || silent.iter().map(|&id| name(id)).min();
            contested = contested.or_else(|| Some(format!("an earlier Node still runs as instance {}", first()?)));
        }
        let until = rivals.values().flatten().max().map(|ceased| ceased.plus(ORIGINALS_TURN));
        if let Some(rival) = contested {
            let remedy = self.way_to_part(view, settings);
            let remedies = format!("if the original is to go, stop its instances; if not, {remedy}");
            hold(format!("{rival}, whose kubelet does not report here; {remedies}"), None)
        } else if until > Some(now) {
            hold("it takes over a minute after the last of the original's instances has stopped".to_owned(), until)
        } else if origin == Origin::Undecided && !ours.is_empty() {
            hold("it goes on once a Node from before this start reports, or all have turned Unknown".to_owned(), None)
        } else {
            None
        }
    }

    /// Whether we could take something of the original's for ours, wherever it is attached.
    fn shares_with_original(&self, view: &View, settings: &Settings, clusters: &Clusters) -> bool {
        let lineage = &view.lineage;
        if !lineage.cluster_id.is_empty() {
            return clusters.may_be_ours(&lineage.cluster_id);
        }
        // A new Service would inherit such an address by its name.
        let is_up_for_adoption = |address: &Address| {
            address.description.starts_with(UPSTREAM)
                && address.mark.as_ref().is_none_or(|mark| mark.cluster.is_empty())
                && address.instance.is_none_or(|id| lineage.silent_instances.contains(&id))
        };
        settings.routes
            || settings.firewall
            || self.addresses.values().any(is_up_for_adoption)
            || !self.addresses_of(view, clusters).is_empty()
    }

    /// How a copy can run beside its original. An ID of its own does not free it of what names no cluster.
    fn way_to_part(&self, view: &View, settings: &Settings) -> &'static str {
        // No cluster has an ID with a space.
        let mut renamed = Clusters { own: "a new ID".to_owned(), ..Clusters::default() };
        renamed.copied_from = renamed.others(view, &self.addresses).into_keys().collect();
        let is_told_apart = !renamed.copied_from.is_empty() || !self.shares_with_original(view, settings, &renamed);
        if !is_told_apart || !self.addresses_of(view, &renamed).is_empty() {
            "run this release in the original with a clusterID, copy it again, and give the copy another"
        } else if settings.previous_cluster_ids.is_empty() {
            "give this cluster its own clusterID"
        } else {
            "give this cluster its own clusterID and no previousClusterIDs"
        }
    }

    /// All that this cluster would move, mark or release.
    fn addresses_of(&self, view: &View, clusters: &Clusters) -> Vec<&Address> {
        let services = view.services().filter(|service| clusters.original_of_claim(view, service).is_none());
        let (mut listed, mut borrowed) = (HashSet::new(), HashSet::new());
        for service in services.filter(|service| clusters.may_be_ours(&service.claim.cluster)) {
            listed.extend(service.listed.iter().copied());
            borrowed.extend(service.claim.borrowed.iter().copied());
        }
        let is_ours = |address: &&Address| match &address.mark {
            _ if borrowed.contains(&address.id) => true,
            Some(mark) if clusters.is_ours(&mark.cluster) => true,
            Some(mark) if !clusters.may_be_ours(&mark.cluster) => false,
            mark => listed.contains(&address.ip) || mark.as_ref().is_some_and(|mark| view.service(&mark.uid).is_some()),
        };
        self.addresses.values().filter(is_ours).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Change, LeaderLease, NodeRecord};

    /// A copy with no Service, whose one Node is the original's.
    fn standing_of_copy(renewed: i64) -> Standing {
        let (mut view, mut inventory) = (View::default(), Inventory::new("demo"));
        view.lineage.observe(&LeaderLease { renewed, note: String::new() });
        let provider_id = format!("oxide://{}", Uuid::new_v4());
        let node = NodeRecord { provider_id, created: 1, ready: Readiness::Unknown, ..NodeRecord::default() };
        view.apply(Change::Node(Box::new(node)));
        inventory.review(&mut view, &Settings::default());
        inventory.standing
    }

    #[test]
    fn with_no_service_only_the_lease_tells_a_copy_from_a_first_start() {
        let (with_lease, without) = (standing_of_copy(100), standing_of_copy(0));
        assert!(with_lease.origin == Origin::Restored && with_lease.hold.is_some());
        assert!(without.origin == Origin::Same && without.hold.is_none());
    }
}
