//! Which nodes are on different sleds. A label on the Nodes tells, or else anti-affinity groups.

use std::time::Duration;

use uuid::Uuid;

use super::bookings::Bookings;
use crate::balancer::plan::assign::Frontend;
use crate::balancer::plan::observe::Facts;

const READ_PATIENCE: Duration = Duration::from_secs(3);

/// Best first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Separation {
    #[default]
    Certain,
    /// By a group whose policy is `allow`.
    Likely,
    Unknown,
    None,
}

/// Keeps the groups fresh for a Service with several addresses, and returns whether a first answer is worth waiting for.
pub fn wait_for_groups(facts: &Facts, frontend: &Frontend) -> bool {
    let until = frontend.members.lead().requested.max(facts.started).plus(READ_PATIENCE);
    frontend.has_siblings && facts.anti_affinity_groups().is_none() && (facts.is_dry_run || facts.wait_until(until))
}

/// From the frontend's siblings or, while none is placed, from the nodes that they may get.
pub fn separation(facts: &Facts, bookings: &Bookings, frontend: &Frontend, instance: Uuid) -> Separation {
    if !frontend.has_siblings {
        return Separation::Certain;
    }
    let groups = facts.anti_affinity_groups().map_or(&[][..], Vec::as_slice);
    let own_sled = facts.sled_of(instance);
    let from = |other: Uuid| {
        if let Some((own, theirs)) = own_sled.and_then(|own| Some((own, facts.sled_of(other)?))) {
            return if own == theirs && other != instance { Separation::None } else { Separation::Certain };
        }
        let common = groups.iter().filter(|it| it.instances.contains(&instance) && it.instances.contains(&other));
        let separations = common.map(|group| if group.is_strict { Separation::Certain } else { Separation::Likely });
        separations.min().unwrap_or(Separation::Unknown)
    };
    bookings.siblings(frontend).map(|(_, other)| from(other)).max().unwrap_or_else(|| from(instance))
}
