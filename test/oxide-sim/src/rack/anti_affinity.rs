//! Anti-affinity groups: which instances must be on different sleds.

use std::collections::BTreeSet;

use oxide::types::{AffinityPolicy, AntiAffinityGroup};
use uuid::Uuid;

use super::Rack;

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub view: AntiAffinityGroup,
    pub members: BTreeSet<Uuid>,
}

impl Rack {
    pub(super) fn groups_of(&self, instance: Uuid) -> impl Iterator<Item = &Group> {
        let groups = self.groups.children(self.instances[instance].parent).map(|row| &row.value);
        groups.filter(move |group| group.members.contains(&instance))
    }

    pub(super) fn leave_groups(&mut self, instance: Uuid) {
        for group in self.groups_of(instance).map(|group| group.view.id).collect::<Vec<_>>() {
            self.groups.value_mut(group).members.remove(&instance);
        }
    }

    /// Whether another of these instances has its VM on the instance's sled.
    pub(super) fn shares_sled(&self, instance: Uuid, members: &BTreeSet<Uuid>) -> bool {
        self.sled_of(instance).instances.intersection(members).any(|other| *other != instance && self.has_vm(*other))
    }

    /// Whether a `fail` group forbids the instance to start on the sled that it last had.
    pub(super) fn must_leave_sled(&self, instance: Uuid) -> bool {
        self.groups_of(instance)
            .any(|group| group.view.policy == AffinityPolicy::Fail && self.shares_sled(instance, &group.members))
    }
}
