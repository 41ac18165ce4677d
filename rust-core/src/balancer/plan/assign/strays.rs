//! This cluster's addresses that no Service has: retained ones, and orphans.

use std::collections::HashSet;

use super::claims::Register;
use super::owner::Owner;
use crate::balancer::plan::observe::Facts;
use crate::base::mark::Mark;
use crate::inventory::Address;
use crate::inventory::custody::{Protection, Wish};

pub struct Stray<'a> {
    pub address: &'a Address,
    pub mark: &'a Mark,
    pub is_retained: bool,
    /// It is attached outside the cluster.
    pub is_outside: bool,
    pub is_releasable: bool,
}

pub fn find<'a>(facts: &'a Facts<'a>, register: &Register, owners: &[Owner]) -> Vec<Stray<'a>> {
    let awaited = owners.iter().flat_map(|owner| {
        let is_open = owner.is_obscured() || owner.frontends.iter().any(|it| it.is_waiting || it.keep.is_empty());
        let unsorted = owner.earlier.iter().filter(move |_| owner.unread.is_some() || is_open);
        unsorted.chain(owner.frontends.iter().flat_map(|frontend| &frontend.awaited))
    });
    let awaited: HashSet<_> = awaited.map(|address| address.id).collect();
    // What cannot be read may be a `share-address` key.
    let unreadable = facts.services.iter().filter(|it| it.wants_addresses() && it.request.choice.is_err());
    let unreadable: HashSet<_> = unreadable.map(|service| service.record.namespace.as_str()).collect();
    // Where no cluster ID can be read, the name is all that shows whose it is.
    let is_left_here = |mark: &Mark| {
        mark.is_left_behind()
            && mark.cluster.is_empty()
            && facts.services.iter().any(|service| service.key == mark.service)
    };
    let stray = |address: &'a Address| {
        let mark = address.mark.as_ref().filter(|mark| facts.clusters.is_ours(&mark.cluster) || is_left_here(mark))?;
        let protections = register.custody.against_deleting(address, facts.place(address), Wish::Presumed);
        let is_retained = protections.iter().any(|protection| matches!(protection, Protection::Retained(_)));
        let is_wanted = facts.live_service(&mark.uid).is_some_and(|service| service.is_ours(facts.settings))
            || register.listers.contains_key(&address.ip)
            || awaited.contains(&address.id)
            || (!mark.group.is_empty() && unreadable.contains(mark.namespace()));
        (is_retained || !is_wanted).then(|| {
            facts.keep_addresses_fresh(address.kind);
            let is_releasable = facts.settings.release_orphans && protections.is_empty();
            Stray { address, mark, is_retained, is_outside: !is_retained && !protections.is_empty(), is_releasable }
        })
    };
    facts.addresses().filter(|address| register.user(address).is_none()).filter_map(stray).collect()
}
