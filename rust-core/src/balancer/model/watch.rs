//! Which instances are watched between plans, and when each read is due.

use std::collections::BTreeSet;
use std::time::Duration;

use uuid::Uuid;

use super::read::Read;
use crate::base::clock::Moment;
use crate::inventory::{Instance, Table};

const PERIOD: Duration = Duration::from_secs(2);
/// Up to this many holders are read one by one. One list is no dearer for more.
const FEW_HOLDERS: usize = 2;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Watch {
    /// The instances that carry addresses, or that we have stopped.
    pub holders: BTreeSet<Uuid>,
    /// An address has no node to go to, so any instance that starts is news.
    pub includes_all: bool,
}

impl Watch {
    /// The reads that are due, and when to look again.
    pub fn due(&self, instances: &Table<Instance>, now: Moment) -> (Vec<Read>, Moment) {
        let mut next = now.plus(PERIOD);
        let mut is_old = |last: Option<Moment>| {
            let due = last.map(|last| last.plus(PERIOD)).filter(|&due| due > now);
            next = due.map_or(next, |due| due.min(next));
            due.is_none()
        };
        let known = || self.holders.iter().copied().filter(|&id| instances.get(id).is_some());
        let is_listing = self.includes_all || self.holders.len() > FEW_HOLDERS || known().count() < self.holders.len();
        let mut reads = Vec::from_iter((is_listing && is_old(instances.listed)).then_some(Read::Instances));
        // A list that fails or hangs must not hide what happens to a holder.
        if !is_listing || instances.error.is_some() || instances.listing_since.is_some_and(|since| is_old(Some(since)))
        {
            reads.extend(known().filter(|&id| is_old(instances.known_as_of(id))).map(Read::Instance));
        }
        (reads, next)
    }
}
