//! Divides an owner's addresses, and what it asks for, among its `address-count` frontends.

use std::collections::BTreeSet;

use super::frontend::Frontend;
use super::owner::Owner;
use super::requested::{AddressSpec, Source, Sources, of_family};
use crate::balancer::plan::findings::Unresolved;
use crate::balancer::plan::observe::{Facts, NamedPool};
use crate::base::net::Family;
use crate::cluster::Publication;
use crate::inventory::Address;

type Placed<'a> = (&'a Address, Option<u8>);

/// The wanted ones come first. Their addresses are not sorted yet.
pub fn divide<'a>(facts: &Facts, owner: &Owner<'a>) -> Vec<Frontend<'a>> {
    let published = owner.members.iter().flat_map(|member| member.publications.iter().copied());
    let stored_index = |address: &Address| {
        // A borrowed address has none until it is published.
        let is_borrowed = owner.held.iter().any(|held| held.address.id == address.id && held.is_borrowed());
        let by_mark = address.mark.as_ref().filter(|_| !is_borrowed).map(|mark| mark.index);
        published.clone().find(|own| own.ip == address.ip).map(|own| own.index).or(by_mark)
    };
    let mut placed: Vec<_> = owner.addresses().map(|address| (address, stored_index(address))).collect();
    let held = placed[..owner.held.len()].iter().filter_map(|&(_, index)| index);
    let made = facts.history.allocations(owner.id).map(|(index, _)| index);
    let in_use: BTreeSet<_> = held.chain(published.clone().map(|own| own.index)).chain(made).collect();
    let wanted = choose_indexes(facts, owner, &placed, &in_use);
    spread_twins(owner, &wanted, &mut placed);
    assign_named_addresses(owner, &wanted, &mut placed);

    let first = wanted.first().copied().unwrap_or(0);
    let addresses_of =
        |index: u8| placed.iter().filter(move |(_, of)| of.unwrap_or(first) == index).map(|&(address, _)| address);
    let index_of = |own: &Publication| {
        placed.iter().find(|(address, _)| address.ip == own.ip).map_or(own.index, |(_, of)| of.unwrap_or(first))
    };
    let part = |&index: &u8| {
        let (is_own, is_wanted) =
            (|address: &Address| addresses_of(index).any(|own| own.id == address.id), wanted.contains(&index));
        let siblings = wanted.iter().filter(|&&other| is_wanted && other != index);
        Frontend {
            is_wanted,
            held: owner.held.iter().copied().filter(|held| is_own(held.address)).collect(),
            earlier: owner.earlier.iter().copied().filter(|address| is_own(address)).collect(),
            published: published.clone().filter(|own| index_of(own) == index).collect(),
            siblings: siblings.map(|&index| (index, addresses_of(index).collect())).collect(),
            ..owner.frontend(index)
        }
    };
    wanted.iter().chain(in_use.difference(&wanted)).map(part).collect()
}

/// A lower count drops the highest that have no named address. An unclear request changes nothing.
fn choose_indexes(facts: &Facts, owner: &Owner, placed: &[Placed], in_use: &BTreeSet<u8>) -> BTreeSet<u8> {
    // While its pools are being read, a restored Service keeps the places of all its earlier addresses.
    let is_arriving = in_use.is_empty() && matches!(owner.sources, Err(Unresolved::Waiting));
    let count =
        if owner.sources.is_ok() || is_arriving { owner.members.lead().request.count } else { in_use.len().max(1) };
    if in_use.len() == count {
        return in_use.clone();
    }
    let has = |index: u8, test: &dyn Fn(&Address) -> bool| {
        placed.iter().any(|&(address, of)| of == Some(index) && test(address))
    };
    let is_ours = |address: &Address| address.has_mark(|mark| mark.is_from(&facts.clusters.own));
    let known = placed.iter().filter_map(|&(_, index)| index).chain(in_use.iter().copied());
    let mut candidates = Vec::from_iter(known.chain(0..count as u8).collect::<BTreeSet<_>>());
    candidates.sort_by_cached_key(|&index| {
        let is_named = has(index, &|address| owner.members.asks_for(address));
        // Among those not in use, one with an earlier address goes first.
        let unused = (!in_use.contains(&index)).then(|| (!has(index, &is_ours), !has(index, &|_| true)));
        (unused.is_some(), !is_named, unused)
    });
    candidates.into_iter().take(count).collect()
}

/// Release 0.2.0 gave all of a deleted Service's retained addresses the first index. Those fill the empty frontends.
fn spread_twins(owner: &Owner, wanted: &BTreeSet<u8>, placed: &mut [Placed]) {
    let is_retained = |address: &Address| address.has_mark(|mark| mark.retain && !mark.is_left_behind());
    let likeness = |address: &Address| {
        (address.kind, address.family(), address.pool, address.mark.as_ref().map(|mark| mark.cluster.clone()))
    };
    let mut order: Vec<_> = (0..placed.len())
        .filter(|&at| wanted.len() > 1 && placed[at].1 == Some(0) && is_retained(placed[at].0))
        .collect();
    order.sort_by_key(|&at| !owner.members.lists(placed[at].0.ip));
    let mut seen = BTreeSet::new();
    for at in order {
        let address = placed[at].0;
        let is_empty =
            |&index: &u8| !placed.iter().any(|&(other, of)| of == Some(index) && other.family() == address.family());
        if !seen.insert(likeness(address)) && !owner.members.lists(address.ip) {
            placed[at].1 = wanted.iter().copied().find(is_empty).or(Some(0));
        }
    }
}

/// Gives each address that is asked for a wanted frontend of its own, so that none is given up.
fn assign_named_addresses(owner: &Owner, wanted: &BTreeSet<u8>, placed: &mut [Placed]) {
    let mut named: Vec<_> = (0..placed.len()).filter(|&at| owner.members.asks_for(placed[at].0)).collect();
    named.sort_by_key(|&at| !owner.members.lists(placed[at].0.ip));
    let mut taken: BTreeSet<(u8, Family)> = BTreeSet::new();
    named.retain(|&at| {
        !placed[at].1.is_some_and(|index| wanted.contains(&index) && taken.insert((index, placed[at].0.family())))
    });
    for at in named {
        let family = placed[at].0.family();
        let has_family =
            |index: u8| placed.iter().any(|&(address, of)| of == Some(index) && address.family() == family);
        let free = wanted.iter().copied().filter(|&index| !taken.contains(&(index, family)));
        if let Some(index) = free.min_by_key(|&index| has_family(index)) {
            taken.insert((index, family));
            placed[at].1 = Some(index);
        }
    }
}

impl Frontend<'_> {
    /// Required addresses come first.
    pub(super) fn specs(&self, owner: &Owner, sources: &Sources) -> Vec<AddressSpec> {
        let spec = |family| {
            let source = self.own_source(family, &of_family(sources, family))?;
            Some(AddressSpec { kind: owner.kind, family, source, optional: owner.is_optional(family) })
        };
        let mut specs: Vec<_> = Family::ALL.into_iter().filter_map(spec).collect();
        specs.sort_by_key(|spec| (spec.optional, spec.family != owner.members.lead().families()[0]));
        specs.iter_mut().take(1).for_each(|first| first.optional = false);
        specs
    }

    fn own_source(&self, family: Family, given: &[Source]) -> Option<Source> {
        if self.siblings.is_empty() || !given.first()?.is_specific() {
            return given.first().copied();
        }
        // Each keeps the named address that it has. The rest go in order, first to those with no address at all.
        let own: Vec<_> = self.held.iter().map(|held| held.address).chain(self.earlier.iter().copied()).collect();
        let has = |addresses: &[&Address], source: Source| addresses.iter().any(|address| source.admits(address));
        if let Some(&kept) = given.iter().find(|&&source| has(&own, source)) {
            return Some(kept);
        }
        let turn = |addresses: &[&Address], index| (addresses.iter().any(|address| address.family() == family), index);
        let waiting = self.siblings.iter().filter(|(_, theirs)| !given.iter().any(|&source| has(theirs, source)));
        let ahead = waiting.filter(|(index, theirs)| turn(theirs, *index) < turn(&own, self.index)).count();
        let mut free = given.iter().filter(|&&source| !self.siblings.iter().any(|(_, theirs)| has(theirs, source)));
        // The default pool could make a private Service public.
        let mut theirs = self.siblings.iter().flat_map(|(_, theirs)| theirs);
        let named = theirs.find(|address| given.iter().any(|source| source.admits(address)));
        Some(free.nth(ahead).copied().unwrap_or(Source::Beside(named.map(|address| NamedPool::of(address)))))
    }
}
