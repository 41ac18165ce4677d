//! Sorts a frontend's addresses into those to keep, to get, and to give up.

use super::access::{Access, Quotas};
use super::claims::Register;
use super::frontend::{Frontend, Kept, Missing, Role};
use super::held::{Held, Ownership};
use super::inheritance::{Inheritance, Takeover};
use super::owner::Owner;
use super::requested::{self, AddressSpec, Source};
use super::{allocation, borrowing};
use crate::balancer::plan::findings::{Findings, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::base::net::AddressKind;
use crate::inventory::Address;

/// What is still published goes on serving.
pub fn sort_unwanted(frontend: &mut Frontend) {
    for held in frontend.held.clone() {
        let held = Held { needs_its_node: held.needs_mark() && !held.is_listed, ..held };
        match held.is_listed && frontend.kept_of(held.address.family()).is_none() {
            true => frontend.keep.push(Kept { held, optional: false, role: Role::Outgoing }),
            false => frontend.surplus.push(held),
        }
    }
}

/// When Services come together, each is served on the addresses that it had until its status has the group's.
pub fn split_off_former<'a>(owner: &Owner<'a>, frontend: &mut Frontend<'a>) -> Vec<Frontend<'a>> {
    let is_former = |held: &&Held| {
        held.is_listed && frontend.kept_of(held.address.family()).is_some_and(|kept| kept.held.is_listed)
    };
    let mut former: Vec<_> = frontend.surplus.iter().filter(is_former).copied().collect();
    let mut frontends = Vec::new();
    while let Some(first) = former.first().map(|held| held.address.ip).filter(|_| owner.members.len() > 1) {
        let mut old = owner.frontend(frontend.index);
        old.members.all.retain(|member| member.lists(first));
        old.held = former.extract_if(.., |held| old.members.lists(held.address.ip)).collect();
        old.published = frontend.published.extract_if(.., |own| old.members.lists(own.ip)).collect();
        frontend.surplus.retain(|held| !held.is_among(&old.held));
        sort_unwanted(&mut old);
        frontends.push(old);
    }
    frontends
}

struct Selection<'a, 'p> {
    earlier: Inheritance<'a, 'p>,
    frontend: &'p mut Frontend<'a>,
    access: Option<Access<'a>>,
    /// What no spec has taken yet, the best first.
    rest: Vec<Held<'a>>,
    findings: Findings,
}

pub fn sort_wanted<'a>(register: &Register<'a>, quotas: &Quotas, owner: &Owner<'a>, frontend: &mut Frontend<'a>) {
    let (members, mut rest, mut findings) = (&owner.members, frontend.held.clone(), Findings::default());
    let left = frontend.earlier.clone();
    let earlier = Inheritance::new(register, members, &left);
    // The address that has served longest stays, also if the last member that it served is leaving.
    let is_joining = !members.group.is_empty() && !members.iter().any(|member| member.is_in_its_group());
    let is_groups =
        |it: &Address| is_joining && it.instance.is_some() && it.has_mark(|mark| mark.group == members.group);
    let would_do = |it: &Address| owner.sources.iter().flatten().any(|(_, source)| source.admits(it));
    let is_leavers = |it: &Held| is_groups(it.address) && would_do(it.address) && register.user(it.address).is_some();
    rest.extend(earlier.available().filter(is_leavers).filter(|_| frontend.held.iter().any(|it| it.is_listed)));
    rest.sort_by_key(|&Held { address, is_listed, .. }| {
        let stood_in_for = address.mark.as_ref().and_then(|mark| mark.instead_of);
        let is_stand_in = frontend.held.iter().any(|other| Some(other.address.id) == stood_in_for);
        let (is_outdated, serves) =
            (owner.sources.is_ok() && !members.answers(address), is_listed || is_groups(address));
        (is_stand_in, is_outdated, !serves, serves.then_some(address.born), address.instance.is_none())
    });
    // A restored status says which earlier addresses are in use, even while the request is unclear.
    rest.extend(earlier.available().filter(|held| frontend.held.is_empty() && held.is_listed));
    let access = Access::of(register.facts, quotas, members.namespace());
    if let Some(access) = &access {
        frontend.held.iter().filter(|held| held.is_listed).for_each(|&held| access.warn_of(held, &mut findings));
    }
    let specs = owner.sources.as_ref().map_or(Vec::new(), |sources| frontend.specs(owner, sources));
    frontend.is_clear = owner.sources.is_ok();
    frontend.is_waiting = matches!(owner.sources, Err(Unresolved::Waiting));

    let mut selection = Selection { earlier, frontend, access, rest, findings };
    for spec in &specs {
        match selection.meet(spec) {
            Ok(()) => {}
            Err(Unresolved::Waiting) => selection.frontend.is_waiting = true,
            Err(Unresolved::Problem(problem)) => selection.findings.lack(spec.family, problem),
        }
    }
    let Selection { rest, findings, .. } = selection;
    let is_complete =
        frontend.is_clear && specs.iter().all(|spec| spec.optional || frontend.kept_of(spec.family).is_some());
    for held in rest {
        let family = held.address.family();
        let spec = specs.iter().find(|spec| spec.family == family);
        // An annotation that leaves out one of the spec's families does not give up that family's address.
        let uses_it = |member: &&Service| member.families().contains(&family) && member.lists(held.address.ip);
        // Nor is it given up while a Service that would use it is kept out of the group.
        let awaits_it = |other: &Service| !members.has(other) && other.families().contains(&family);
        let is_still_used = (held.ownership != Ownership::Borrowed && members.iter().any(uses_it))
            || register.with_key(members.namespace(), members.group).any(awaits_it);
        if frontend.kept_of(family).is_none() && (spec.is_some() || is_still_used || !is_complete) {
            let optional = spec.map_or(owner.is_optional(family), |spec| spec.optional);
            frontend.keep.push(Kept { held, optional, role: Role::Outgoing });
        } else {
            frontend.surplus.push(held);
        }
    }
    frontend.keep.sort_by_key(|kept| kept.held.address.family() != members.lead().families()[0]);
    for held in frontend.keep.iter_mut().map(|kept| &mut kept.held).chain(&mut frontend.surplus) {
        held.needs_its_node = earlier.needs_its_node(*held);
    }
    let is_lacked = |it: &Address| specs.iter().any(|spec| spec.accepts(it) && frontend.kept_of(spec.family).is_none());
    let may_take = |it: &&Address| {
        (is_lacked(it) || (!is_complete && (frontend.is_waiting || owner.is_obscured())))
            && !(frontend.has(it.ip) || matches!(earlier.takeover(it), Takeover::Leave(_)))
    };
    let awaited = left.iter().copied().filter(|_| members.group == members.lead().group()).filter(may_take).collect();
    (frontend.awaited, frontend.findings) = (awaited, findings);
}

impl<'a> Selection<'a, '_> {
    fn meet(&mut self, spec: &AddressSpec) -> Result<(), Unresolved> {
        let Inheritance { facts, members, .. } = self.earlier;
        let found = self.find(spec)?;
        let was_deleted =
            || self.frontend.published.iter().any(|own| own.family() == spec.family && facts.with_ip(own.ip).is_none());
        for member in members.iter().filter(|member| members.carries(member, spec.family)) {
            if !found.map_or_else(was_deleted, |held| member.lists(held.address.ip)) {
                requested::refusal_by_annotation(facts, member)?;
            }
        }
        if let Some(held) = found {
            let is_gained = held.ownership == Ownership::Promised
                || (held.is_borrowed() && !facts.clusters.is_retained_here(held.address));
            self.count(spec, is_gained && !held.is_among(&self.frontend.held))?;
            let pool = match spec.source {
                Source::Pool(pool) if spec.kind == AddressKind::ExternalSubnet => Some(pool.reference),
                _ => None,
            };
            self.frontend.keep.push(Kept { held, optional: spec.optional, role: Role::AskedFor(pool) });
            return Ok(());
        }
        let missing = allocation::missing(facts, self.frontend, spec, self.access.as_ref(), &mut self.findings)?;
        let is_begun = facts.history.step(self.frontend.new_address(spec.family)).is_some();
        let is_extra = self.count(spec, !missing.restoring && !is_begun)?;
        let stood_in_for = self.earlier.unavailable_one(spec).filter(|_| !missing.restoring);
        stood_in_for.into_iter().for_each(|address| self.earlier.warn_of(address, &mut self.findings));
        self.frontend.missing.push(Missing { instead_of: stood_in_for.map(|address| address.id), is_extra, ..missing });
        Ok(())
    }

    fn find(&mut self, spec: &AddressSpec) -> Result<Option<Held<'a>>, Unresolved> {
        let (earlier, members) = (self.earlier, self.earlier.members);
        // A borrowed address is the owner's only while it asks for that very one, or another member did.
        let may_stay = spec.is_specific() || (!members.group.is_empty() && !members.lead().claim.group.is_empty());
        let fits = |held: &Held| spec.accepts(held.address) && (held.ownership != Ownership::Borrowed || may_stay);
        let Some(at) = self.rest.iter().position(fits) else {
            return borrowing::existing(&earlier, &self.frontend.held, spec, self.access.as_ref());
        };
        let held = self.rest[at];
        let has_outlived_its_request = !held.is_borrowed() && !members.answers(held.address);
        let undone =
            || earlier.left_under_this_request().find(|left| has_outlived_its_request && spec.accepts(left.address));
        let back = earlier.stood_in_for(held, spec, &mut self.findings).or_else(undone);
        Ok(Some(back.unwrap_or_else(|| self.rest.remove(at))))
    }

    /// Counts a new address against the quota, and returns whether it had to.
    /// One that replaces another adds nothing, unless that one stays the namespace's.
    fn count(&mut self, spec: &AddressSpec, is_new: bool) -> Result<bool, Unresolved> {
        let Inheritance { facts, register, members, .. } = self.earlier;
        let Some(access) = self.access.as_mut().filter(|_| is_new) else { return Ok(false) };
        let stays = |held: &Held| {
            facts.clusters.is_retained_here(held.address)
                || register.guest(held.address, members).is_some()
                || (!held.is_borrowed() && members.retains(held.address))
        };
        match self.frontend.held.iter().filter(|held| held.address.family() == spec.family).all(stays) {
            true => access.take_one().and(Ok(true)),
            false => Ok(false),
        }
    }
}
