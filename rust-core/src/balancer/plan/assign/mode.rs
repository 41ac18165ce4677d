//! Which kind of address an owner asks for, and whether Oxide's lists can show what it has.

use std::time::Duration;

use itertools::Itertools;

use super::claims::Register;
use super::inheritance::{Applicant, Takeover};
use super::members::Members;
use super::owner::Owner;
use crate::balancer::model::OwnerId;
use crate::balancer::plan::findings::Unresolved;
use crate::balancer::plan::observe::Facts;
use crate::base::net::AddressKind::{self, ExternalSubnet, FloatingIp};
use crate::inventory::Address;
use crate::inventory::custody::Place;

/// After that, a cluster that may never have used subnets goes on without their list.
const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(30);

/// With all that it has, and nothing yet of what it asks for.
pub fn owner<'a>(register: &Register<'a>, mut members: Members<'a>) -> Owner<'a> {
    let (facts, namespace, group) = (register.facts, members.namespace(), members.group);
    members.is_shared = members.len() > 1 || register.with_key(namespace, group).any(|it| !members.has(it));
    members.paused_by = members.iter().copied().find(|member| member.request.is_paused);
    let id = OwnerId::of(namespace, group, &members.lead().record.uid);
    let (held, earlier) = (register.held_by(&members), register.left_for(&members));
    let mut owner = Owner { id, members, held, earlier, ..Owner::default() };
    let kind = choose_kind(register, &owner);
    owner.unclear = wait_for_subnets(facts, &owner, kind);
    owner.kind = if owner.unclear.is_some() { FloatingIp } else { kind };
    let mut doubts = owner.members.iter().filter_map(|member| facts.history.doubts.get(&member.record.uid));
    owner.uses_subnets =
        doubts.any(|it| it.has_subnets) || kinds_in_use(facts, &owner).chain([owner.kind]).contains(&ExternalSubnet);
    if owner.uses_subnets {
        facts.keep_addresses_fresh(ExternalSubnet);
    }
    owner.unread = require_lists(register, &owner).err();
    owner
}

fn kinds_in_use(facts: &Facts, owner: &Owner) -> impl Iterator<Item = AddressKind> {
    let published = owner.members.iter().flat_map(|member| &member.publications);
    let published = published.clone().filter(|own| own.draining_since.is_none()).chain(published).map(|own| own.kind);
    let made = facts.history.allocations(owner.id).filter_map(|(_, step)| step.kind());
    published.chain(owner.held.iter().map(|held| held.kind)).chain(made)
}

/// Without the annotation an owner keeps the kind that it has, so the setting renumbers nothing.
fn choose_kind<'a>(register: &Register<'a>, owner: &Owner<'a>) -> AddressKind {
    let (facts, members) = (register.facts, &owner.members);
    let earlier = Applicant::new(register, members, &owner.earlier);
    // An edit that is undone brings back what it left behind.
    let as_asked = || {
        let own = owner.held.iter().copied().filter(|held| !held.is_borrowed());
        let answering = own.clone().filter(|held| members.answers(held.address));
        let is_edited = own.clone().next().is_some() && !answering.clone().any(|held| held.is_listed);
        let back = answering.chain(earlier.left_under_this_request());
        back.take_while(|_| is_edited && members.iter().all(|member| member.request.choice.is_ok())).next()
    };
    let inherited = || owner.earlier.iter().find(|address| !matches!(earlier.takeover(address), Takeover::Leave(_)));
    (members.iter().find_map(|member| member.request.kind))
        .or_else(|| Some(as_asked()?.kind))
        .or_else(|| kinds_in_use(facts, owner).next())
        .or_else(|| Some(inherited()?.kind))
        .unwrap_or(facts.settings.address_kind)
}

/// Until subnets have been listed, floating IPs go on serving, and no Service gets one that may have a retained subnet.
fn wait_for_subnets(facts: &Facts, owner: &Owner, kind: AddressKind) -> Option<Unresolved> {
    let (lead, subnets) = (owner.members.lead(), facts.address_list(ExternalSubnet));
    let must_wait = match kind {
        _ if subnets.listed.is_some() || facts.blindness.is_some() || !lead.wants_addresses() => false,
        _ if kinds_in_use(facts, owner).contains(&ExternalSubnet) => false,
        ExternalSubnet => !lead.listed.is_empty(),
        FloatingIp => {
            owner.members.iter().all(|member| member.request.kind.is_none() && member.listed.is_empty())
                && owner.addresses().next().is_none()
                && subnets.error.as_ref().is_none_or(|error| error.fault.is_transient())
                && facts.wait_until(facts.started.plus(FIRST_LIST_PATIENCE))
        }
    };
    must_wait.then(|| facts.wait_for_addresses(ExternalSubnet))
}

fn require_lists(register: &Register, owner: &Owner) -> Result<(), Unresolved> {
    let (facts, lead) = (register.facts, owner.members.lead());
    match &facts.blindness {
        Some(cause) => return Err(cause.clone()),
        None if !lead.wants_addresses() => return require_news(facts, owner.held.iter().map(|held| held.address)),
        None if facts.nodes.is_incomplete => return Err(Unresolved::Waiting),
        None => {}
    }
    // Subnets are not listed while nothing uses them, so the list may be old.
    if owner.uses_subnets && (lead.listed.is_empty() || facts.address_list(ExternalSubnet).listed.is_none()) {
        facts.require_addresses_after(ExternalSubnet, lead.requested.minus(facts.settings.resync_period * 2))?;
    }
    let listed = owner.members.iter().flat_map(|member| &member.listed).filter_map(|&ip| facts.with_ip(ip));
    let upstreams = listed.filter(|address| address.mark.is_none() && register.user(address).is_none());
    require_news(facts, upstreams.chain(owner.earlier.iter().copied().filter(|_| owner.held.is_empty())))
}

/// An address may look to be outside the cluster in a list from before its instance was deleted, which freed it.
fn require_news<'a>(facts: &Facts, addresses: impl Iterator<Item = &'a Address>) -> Result<(), Unresolved> {
    let mut outside = addresses.filter(|address| matches!(facts.place(address), Place::Outside(_)));
    outside.try_for_each(|address| facts.require_addresses_after(address.kind, facts.node_last_left))
}
