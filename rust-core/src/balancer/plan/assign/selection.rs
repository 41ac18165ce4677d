//! Sorts a frontend's addresses into those to keep, to get, and to give up.

use itertools::Itertools;

use super::access::{Access, Quotas};
use super::allocation;
use super::claims::Register;
use super::frontend::{Frontend, Missing};
use super::held::{Held, Ownership};
use super::inheritance::{Applicant, Takeover};
use super::owner::Owner;
use super::requested::{self, AddressSpec};
use crate::balancer::plan::findings::{Problem, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::inventory::Address;

/// What is still published goes on serving.
pub fn sort_unwanted(frontend: &mut Frontend) {
    for held in frontend.held.clone() {
        let is_kept = held.is_listed && frontend.kept_of(held.family()).is_none();
        let held = Held { needs_its_node: held.needs_mark() && !held.is_listed, ..held };
        if is_kept { frontend.keep.push(held) } else { frontend.surplus.push(held) }
    }
}

/// When Services come together, each is served on the addresses that it had until its status has the group's.
pub fn split_off_former<'a>(owner: &Owner<'a>, frontend: &mut Frontend<'a>) -> Vec<Frontend<'a>> {
    let is_former = |held: &&Held| held.is_listed && frontend.kept_of(held.family()).is_some_and(|it| it.is_listed);
    let mut former: Vec<_> = frontend.surplus.iter().filter(is_former).copied().collect();
    let mut frontends = Vec::new();
    while let Some(first) = former.first().map(|held| held.ip).filter(|_| owner.members.len() > 1) {
        let mut old = owner.frontend(frontend.index);
        old.members.all.retain(|member| member.lists(first));
        old.held = former.extract_if(.., |held| old.members.lists(held.ip)).collect();
        old.published = frontend.published.extract_if(.., |own| old.members.lists(own.ip)).collect();
        frontend.surplus.retain(|held| !held.is_among(&old.held));
        sort_unwanted(&mut old);
        frontends.push(old);
    }
    frontends
}

pub fn sort_wanted<'a>(register: &Register<'a>, quotas: &Quotas, owner: &Owner<'a>, frontend: &mut Frontend<'a>) {
    let (members, earlier, specs) = (&owner.members, frontend.earlier.clone(), frontend.specs.clone());
    let mut applicant = Applicant::new(register, members, &earlier);
    applicant.access = Access::of(register.facts, quotas, members.namespace());
    let listed = frontend.held.iter().filter(|held| held.is_listed);
    frontend.findings.warnings.extend(listed.filter_map(|&held| applicant.access.as_ref()?.warning(held)));
    frontend.is_clear = owner.unclear.is_none();
    frontend.is_waiting = matches!(owner.unclear, Some(Unresolved::Waiting));

    // All is surplus until a spec takes it, or it is found to be needed still.
    frontend.surplus = applicant.best_first(owner, &frontend.held);
    for spec in &specs {
        match applicant.meet(frontend, spec) {
            Ok(()) => {}
            Err(Unresolved::Waiting) => frontend.is_waiting = true,
            Err(Unresolved::Problem(problem)) => frontend.findings.unmet.push((Some(spec.family), problem)),
        }
    }
    let is_complete = frontend.is_clear && specs.iter().all(|it| it.optional || frontend.kept_of(it.family).is_some());
    for held in std::mem::take(&mut frontend.surplus) {
        let (family, spec) = (held.family(), specs.iter().find(|spec| spec.family == held.family()));
        // An annotation that leaves out one of the spec's families does not give up that family's address.
        let uses_it = |member: &&Service| member.families().contains(&family) && member.lists(held.ip);
        // Nor is it given up while a Service that would use it is kept out of the group.
        let awaits_it = |other: &Service| !members.has(other) && other.families().contains(&family);
        let is_still_used = (held.ownership != Ownership::Borrowed && members.iter().any(uses_it))
            || register.with_key(members.namespace(), members.group).any(awaits_it);
        let is_kept = frontend.kept_of(family).is_none() && (spec.is_some() || is_still_used || !is_complete);
        let optional = is_kept && spec.map_or(owner.is_optional(family), |spec| spec.optional);
        if is_kept { frontend.keep.push(Held { optional, ..held }) } else { frontend.surplus.push(held) }
    }
    frontend.keep.sort_by_key(|held| held.family() != members.lead().families()[0]);
    for held in frontend.keep.iter_mut().chain(&mut frontend.surplus).filter(|held| held.needs_mark()) {
        let detached = || applicant.takeover(&Address { instance: None, ..held.address.clone() });
        held.needs_its_node =
            !held.is_listed || (held.ownership == Ownership::Reclaimed && !matches!(detached(), Takeover::Take));
    }
    let is_lacked = |it: &Address| specs.iter().any(|spec| spec.accepts(it) && frontend.kept_of(spec.family).is_none());
    let may_take = |it: &&Address| {
        (is_lacked(it) || (!is_complete && (frontend.is_waiting || owner.is_obscured())))
            && !(frontend.has(it.ip) || matches!(applicant.takeover(it), Takeover::Leave(_)))
    };
    frontend.awaited =
        earlier.iter().copied().filter(|_| members.group == members.lead().group()).filter(may_take).collect();
}

impl<'a> Applicant<'a, '_> {
    /// The address that has served longest stays, also if the last member that it served is leaving.
    fn best_first(&self, owner: &Owner, held: &[Held<'a>]) -> Vec<Held<'a>> {
        let (members, mut all) = (self.members, held.to_vec());
        let is_joining = !members.group.is_empty() && !members.iter().any(|member| member.is_in_its_group());
        let is_groups = |it: &Held| is_joining && it.instance.is_some() && it.has_mark(|it| it.group == members.group);
        let would_do = |it: &Held| owner.sources.iter().any(|(_, source)| source.admits(it));
        let is_leavers = |it: &Held| is_groups(it) && would_do(it) && self.register.user(it).is_some();
        all.extend(self.available().filter(is_leavers).filter(|_| held.iter().any(|it| it.is_listed)));
        all.sort_by_key(|it| {
            let is_stand_in = held.iter().any(|other| it.has_mark(|mark| mark.instead_of == Some(other.id)));
            let is_outdated = owner.unclear.is_none() && !members.answers(it);
            let serves = it.is_listed || is_groups(it);
            (is_stand_in, is_outdated, !serves, serves.then_some(it.born), it.instance.is_none())
        });
        // A restored status says which earlier addresses are in use, even while the request is unclear.
        all.extend(self.available().filter(|it| held.is_empty() && it.is_listed));
        all
    }

    fn meet(&mut self, frontend: &mut Frontend<'a>, spec: &AddressSpec) -> Result<(), Unresolved> {
        let (facts, members, family, found) = (self.facts, self.members, spec.family, self.find(frontend, spec)?);
        let was_deleted =
            frontend.published.iter().any(|own| own.family() == family && facts.with_ip(own.ip).is_none());
        let gains_it =
            |it: &&&Service| members.carries(it, family) && !found.map_or(was_deleted, |held| it.lists(held.ip));
        members.iter().filter(gains_it).try_for_each(|member| requested::refusal_by_annotation(facts, member))?;
        if let Some(held) = found {
            let is_gained = held.ownership == Ownership::Promised
                || (held.is_borrowed() && !facts.clusters.is_retained_here(&held));
            self.count(frontend, spec, is_gained && !held.is_among(&frontend.held))?;
            frontend.keep.push(Held { is_asked_for: true, optional: spec.optional, ..held });
            return Ok(());
        }
        let missing = allocation::missing(self, frontend, spec)?;
        let is_begun = facts.history.step(frontend.new_address(family)).is_some();
        let is_extra = self.count(frontend, spec, !missing.restoring && !is_begun)?;
        let stood_in_for = self.unavailable_one(spec).filter(|_| !missing.restoring);
        stood_in_for.into_iter().for_each(|address| self.warn_of(address, &mut frontend.findings));
        frontend.missing.push(Missing { instead_of: stood_in_for.map(|address| address.id), is_extra, ..missing });
        Ok(())
    }

    fn find(&self, frontend: &mut Frontend<'a>, spec: &AddressSpec) -> Result<Option<Held<'a>>, Unresolved> {
        let members = self.members;
        // A borrowed address is the owner's only while it asks for that very one, or another member did.
        let may_stay =
            spec.source.is_specific() || (!members.group.is_empty() && !members.lead().claim.group.is_empty());
        let fits = |held: &Held| spec.accepts(held) && (held.ownership != Ownership::Borrowed || may_stay);
        let Some((at, held)) = frontend.surplus.iter().copied().find_position(fits) else {
            return self.existing(&frontend.held, spec);
        };
        let has_outlived_its_request = !held.is_borrowed() && !members.answers(&held);
        let undone = || self.left_under_this_request().find(|left| has_outlived_its_request && spec.accepts(left));
        let back = self.stood_in_for(held, spec, &mut frontend.findings).or_else(undone);
        Ok(Some(back.unwrap_or_else(|| frontend.surplus.remove(at))))
    }

    /// Counts a new address against the quota, and returns whether it had to.
    /// One that replaces another adds nothing, unless that one stays the namespace's.
    fn count(&mut self, frontend: &Frontend, spec: &AddressSpec, is_new: bool) -> Result<bool, Problem> {
        let Self { facts, register, members, .. } = *self;
        let stays = |held: &Held| {
            facts.clusters.is_retained_here(held)
                || register.guest(held, members).is_some()
                || (!held.is_borrowed() && members.retains(held))
        };
        let is_extra = || is_new && frontend.held.iter().filter(|held| held.family() == spec.family).all(stays);
        self.access.as_mut().filter(|_| is_extra()).map_or(Ok(false), |access| access.take_one().and(Ok(true)))
    }
}
