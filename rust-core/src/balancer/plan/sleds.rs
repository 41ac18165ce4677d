//! Which nodes are on different sleds. Anti-affinity groups are all that a project's user can see of that.

use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::frontend::Frontend;
use super::nodes::NodeTable;
use crate::balancer::model::read::Read;

/// Members change only while they are stopped, or when they are made.
const RESYNC_PERIODS: u32 = 4;
const READ_PATIENCE: Duration = Duration::from_secs(3);

/// Best first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Separation {
    #[default]
    Certain,
    /// By a group whose policy is `allow`.
    Likely,
    Unknown,
}

/// Keeps the groups fresh for a Service with several addresses, and returns whether a first answer is worth waiting for.
pub fn wait_for_groups(cx: &Context, frontend: &Frontend) -> bool {
    if frontend.siblings.is_empty() {
        return false;
    }
    let read = cx.inventory.anti_affinity.as_ref().map(|(read, _)| *read);
    cx.keep_fresh(read, cx.settings.resync_period * RESYNC_PERIODS, || Read::AntiAffinity);
    read.is_none() && (cx.is_dry_run || cx.wait_until(frontend.service.requested.max(cx.started()).plus(READ_PATIENCE)))
}

/// From the frontend's siblings or, while none is placed, from the nodes that they may get.
pub fn separation(cx: &Context, nodes: &NodeTable, frontend: &Frontend, instance: Uuid) -> Separation {
    if frontend.siblings.is_empty() {
        return Separation::Certain;
    }
    let groups = cx.inventory.anti_affinity.as_ref().map_or(&[][..], |(_, groups)| groups);
    let from = |other: Uuid| {
        let common =
            groups.iter().filter(|group| group.instances.contains(&instance) && group.instances.contains(&other));
        let separations = common.map(|group| if group.is_strict { Separation::Certain } else { Separation::Likely });
        separations.min().unwrap_or(Separation::Unknown)
    };
    nodes.usage.siblings(frontend).map(|sibling| from(sibling.instance)).max().unwrap_or_else(|| from(instance))
}
