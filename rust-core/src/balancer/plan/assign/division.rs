//! Divides an owner's addresses, and what it asks for, among its `address-count` frontends.

use std::collections::BTreeSet;
use std::iter::repeat;

use itertools::Itertools;

use super::frontend::Frontend;
use super::owner::Owner;
use super::requested::{AddressSpec, Source, of_family};
use crate::balancer::plan::findings::Unresolved;
use crate::balancer::plan::observe::{Facts, NamedPool};
use crate::base::net::Family;
use crate::inventory::Address;

type Placed<'a> = (&'a Address, Option<u8>);

/// The wanted ones come first. Their addresses are not sorted yet.
pub fn divide<'a>(facts: &Facts, owner: &Owner<'a>) -> Vec<Frontend<'a>> {
    let published = owner.members.iter().flat_map(|member| member.publications.iter().copied());
    let stored_index = |address: &Address| {
        // A borrowed address has none until it is published.
        let is_borrowed = owner.held.iter().any(|held| held.id == address.id && held.is_borrowed());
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
    placed.iter_mut().for_each(|(_, index)| *index = index.or(Some(first)));
    let index_of = |ip| placed.iter().find(|(address, _)| address.ip == ip).and_then(|&(_, index)| index);
    let dealt = Family::ALL.map(|family| deal(&of_family(&owner.sources, family), &placed, &wanted, family));
    let part = |&index: &u8| Frontend {
        is_wanted: wanted.contains(&index),
        has_siblings: wanted.contains(&index) && wanted.len() > 1,
        is_first: index == first,
        specs: specs(owner, &dealt, index),
        held: owner.held.iter().copied().filter(|held| index_of(held.ip) == Some(index)).collect(),
        earlier: owner.earlier.iter().copied().filter(|address| index_of(address.ip) == Some(index)).collect(),
        published: published.clone().filter(|own| index_of(own.ip).unwrap_or(own.index) == index).collect(),
        ..owner.frontend(index)
    };
    wanted.iter().chain(in_use.difference(&wanted)).map(part).collect()
}

fn has_family(placed: &[Placed], index: u8, family: Family) -> bool {
    placed.iter().any(|&(address, of)| of == Some(index) && address.family() == family)
}

/// A lower count drops the highest that have no named address. An unclear request changes nothing.
fn choose_indexes(facts: &Facts, owner: &Owner, placed: &[Placed], in_use: &BTreeSet<u8>) -> BTreeSet<u8> {
    // While its pools are being read, a restored Service keeps the places of all its earlier addresses.
    let is_arriving = in_use.is_empty() && matches!(owner.unclear, Some(Unresolved::Waiting));
    let count =
        if owner.unclear.is_none() || is_arriving { owner.members.lead().request.count } else { in_use.len().max(1) };
    if in_use.len() == count {
        return in_use.clone();
    }
    let is_ours = |address: &Address| address.has_mark(|mark| mark.is_from(&facts.clusters.own));
    let known = placed.iter().filter_map(|&(_, index)| index).chain(in_use.iter().copied());
    let doubts = |&index: &u8| {
        let own = placed.iter().filter(|(_, of)| *of == Some(index)).map(|&(address, _)| address).collect_vec();
        // Among those not in use, one with an earlier address goes first.
        let unused = (!in_use.contains(&index)).then(|| (!own.iter().any(|it| is_ours(it)), own.is_empty()));
        (unused.is_some(), !own.iter().any(|it| owner.members.asks_for(it)), unused, index)
    };
    known.chain(0..count as u8).unique().sorted_by_cached_key(doubts).take(count).collect()
}

/// Release 0.2.0 gave all of a deleted Service's retained addresses the first index. Those fill the empty frontends.
fn spread_twins(owner: &Owner, wanted: &BTreeSet<u8>, placed: &mut [Placed]) {
    let is_retained = |address: &Address| address.has_mark(|mark| mark.retain && !mark.is_left_behind());
    let (twins, mut seen) = (placed.iter().positions(|&(it, of)| of == Some(0) && is_retained(it)), BTreeSet::new());
    for at in twins.filter(|_| wanted.len() > 1).sorted_by_key(|&at| !owner.members.lists(placed[at].0.ip)) {
        let (address, cluster) = (placed[at].0, placed[at].0.mark.as_ref().map(|mark| &mark.cluster));
        if !seen.insert((address.kind, address.family(), address.pool, cluster)) && !owner.members.lists(address.ip) {
            placed[at].1 = wanted.iter().copied().find(|&it| !has_family(placed, it, address.family())).or(Some(0));
        }
    }
}

/// Gives each address that is asked for a wanted frontend of its own, so that none is given up.
fn assign_named_addresses(owner: &Owner, wanted: &BTreeSet<u8>, placed: &mut [Placed]) {
    let mut named = placed.iter().positions(|(address, _)| owner.members.asks_for(address)).collect_vec();
    named.sort_by_key(|&at| !owner.members.lists(placed[at].0.ip));
    let mut taken: BTreeSet<(u8, Family)> = BTreeSet::new();
    named.retain(|&at| {
        !placed[at].1.is_some_and(|index| wanted.contains(&index) && taken.insert((index, placed[at].0.family())))
    });
    for at in named {
        let family = placed[at].0.family();
        let free = wanted.iter().copied().filter(|&index| !taken.contains(&(index, family)));
        if let Some(index) = free.min_by_key(|&index| has_family(placed, index, family)) {
            taken.insert((index, family));
            placed[at].1 = Some(index);
        }
    }
}

/// Required addresses come first.
fn specs(owner: &Owner, dealt: &[Vec<(u8, Source)>], index: u8) -> Vec<AddressSpec> {
    let own = Family::ALL
        .into_iter()
        .zip(dealt)
        .filter_map(|(family, all)| Some((family, all.iter().find(|it| it.0 == index)?.1)));
    let spec = |(family, source)| AddressSpec { kind: owner.kind, family, source, optional: owner.is_optional(family) };
    let main = owner.members.lead().families()[0];
    let mut specs = own.map(spec).sorted_by_key(|spec| (spec.optional, spec.family != main)).collect_vec();
    specs.iter_mut().take(1).for_each(|first| first.optional = false);
    specs
}

/// Each frontend keeps the named address that it has. The rest go in order, first to those with no address at all.
fn deal(given: &[Source], placed: &[Placed], wanted: &BTreeSet<u8>, family: Family) -> Vec<(u8, Source)> {
    if wanted.len() == 1 || !given.iter().any(|source| source.is_specific()) {
        return wanted.iter().copied().cartesian_product(given.first().copied()).collect();
    }
    let place = |by: Source| placed.iter().find(|(it, of)| by.admits(it) && of.is_some_and(|of| wanted.contains(&of)));
    let kept = given.iter().filter_map(|&source| Some((place(source)?.1?, source))).collect_vec();
    let waiting = wanted.iter().copied().filter(|&index| kept.iter().all(|&(other, _)| other != index));
    // The default pool could make a private Service public.
    let pool = given.iter().filter_map(|&it| place(it)).min_by_key(|(_, of)| of).map(|(it, _)| NamedPool::of(it));
    let free = given.iter().copied().filter(|&it| place(it).is_none()).chain(repeat(Source::Beside(pool)));
    waiting.sorted_by_key(|&index| has_family(placed, index, family)).zip(free).chain(kept).collect()
}
