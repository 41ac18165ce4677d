//! Draws up the ledger.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::access::Quotas;
use super::claims::Register;
use super::frontend::Frontend;
use super::groups::{self, Admission};
use super::held::{Held, Ownership};
use super::inheritance::Applicant;
use super::owner::Owner;
use super::strays::{self, Stray};
use super::{allocation, division, requested, selection};
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Service};
use crate::base::net::Family;
use crate::cluster::annotations::SHARE;

pub struct Ledger<'a> {
    /// In the order in which they get what is scarce.
    pub owners: Vec<Owner<'a>>,
    pub strays: Vec<Stray<'a>>,
    pub register: Register<'a>,
    pub quotas: Quotas<'a>,
    /// What is wrong with each Service's request, by rank.
    pub findings: Vec<Findings>,
    /// The ranks of the Services that must leave their group's addresses, on which another member has one of their ports.
    pub displaced: Vec<usize>,
    /// Into `owners`, by rank.
    places: Vec<Option<usize>>,
}

impl<'a> Ledger<'a> {
    pub fn owner_of(&self, service: &Service) -> Option<&Owner<'a>> {
        self.places[service.rank].map(|at| &self.owners[at])
    }

    pub fn is_displaced(&self, service: &Service) -> bool {
        self.displaced.contains(&service.rank)
    }
}

pub fn assign<'a>(facts: &'a Facts<'a>) -> Ledger<'a> {
    let groups = groups::form(facts);
    let clashing = groups.iter().filter(|(_, clash)| clash.is_some()).map(|(members, _)| members.lead());
    let displaced: Vec<_> = clashing.filter(|it| it.is_in_its_group()).map(|it| it.rank).collect();
    let mut register = Register::new(facts, &displaced);

    let findings = facts.services.iter().map(|_| Findings::default()).collect();
    let mut admission = Admission { register: &register, findings, owners: Vec::with_capacity(groups.len()) };
    for (members, clash) in groups {
        match clash {
            Some(clash) => admission.keep_out(members.lead(), clash.into()),
            None => admission.admit(members),
        }
    }
    let Admission { mut owners, mut findings, .. } = admission;
    // A failover must not lose the last free node to a newcomer, nor a Service its IP to one that would take any.
    owners.sort_by_cached_key(|owner| {
        let takes_any = owner.members.iter().all(|member| requested::pinned_ips(facts, member).is_empty());
        (owner.members.lead().listed.is_empty(), takes_any, owner.members.lead().rank)
    });

    let mut quotas = if facts.settings.access.is_empty() { Quotas::new() } else { quotas(&register, &owners) };
    let mut places = vec![None; facts.services.len()];
    for (at, owner) in owners.iter_mut().enumerate() {
        owner.members.iter().for_each(|member| places[member.rank] = Some(at));
        if owner.unread.is_some() || owner.members.lead().is_leaving() {
            continue;
        }
        owner.forgone = allocation::forgone_family(facts, owner);
        owner.frontends = frontends(&mut register, &mut quotas, owner);
        let applicant = Applicant::new(&register, &owner.members, &owner.earlier);
        for &member in owner.members.iter() {
            requested::warn_of_annotations(facts, member, &mut findings[member.rank]);
            applicant.warn_of_lookalikes(member, &mut findings[member.rank]);
        }
    }
    hand_over(&register, &mut owners);
    Ledger { strays: strays::find(facts, &register, &owners), owners, register, quotas, findings, displaced, places }
}

fn quotas<'a>(register: &Register<'a>, owners: &[Owner<'a>]) -> Quotas<'a> {
    let facts = register.facts;
    let has = |(part, family): &(&Frontend, Family)| {
        part.held.iter().any(|held| held.family() == *family) || facts.history.step(part.new_address(*family)).is_some()
    };
    let count = |owner| division::divide(facts, owner).iter().cartesian_product(Family::ALL).filter(has).count();
    let retained = facts.addresses().filter(|it| facts.clusters.is_retained_here(it) && register.user(it).is_none());
    let retained = retained.filter_map(|address| Some((address.mark.as_ref()?.namespace(), 1)));
    owners.iter().map(|owner| (owner.members.namespace(), count(owner))).chain(retained).into_grouping_map().sum()
}

fn frontends<'a>(register: &mut Register<'a>, quotas: &mut Quotas<'a>, owner: &Owner<'a>) -> Vec<Frontend<'a>> {
    let (mut frontends, mut former) = (division::divide(register.facts, owner), Vec::new());
    for frontend in &mut frontends {
        if !frontend.is_wanted {
            selection::sort_unwanted(frontend);
            continue;
        }
        selection::sort_wanted(register, quotas, owner, frontend);
        // What it has just acquired is taken for those that come after it.
        for held in frontend.all().filter(|held| !held.is_among(&frontend.held)) {
            register.users.insert(held.id, owner.members.lead());
            let replaces = frontend.held.iter().any(|own| own.family() == held.family());
            let is_counted = replaces || register.facts.clusters.is_retained_here(&held);
            *quotas.entry(owner.members.namespace()).or_default() += usize::from(!is_counted);
        }
        former.extend(selection::split_off_former(owner, frontend));
    }
    frontends.extend(former);
    frontends
}

/// A Service that is leaving gives up what no other has taken. It waits while one with its key may yet want that.
fn hand_over<'a>(register: &Register<'a>, owners: &mut [Owner<'a>]) {
    let (mut awaited, mut mistaken) = (HashSet::new(), HashMap::new());
    // A paused group, or one that is not ours yet, cannot mark what it takes over.
    for owner in owners.iter().filter(|it| it.members.lead().is_guarded() && it.members.paused_by.is_none()) {
        for frontend in &owner.frontends {
            awaited.extend(frontend.keep.iter().filter(|it| it.ownership == Ownership::Reclaimed).map(|it| it.id));
            awaited.extend(frontend.awaited.iter().filter(|_| frontend.is_waiting).map(|it| it.id));
        }
        let lead = owner.members.lead();
        if owner.is_obscured() && owner.held.is_empty() {
            mistaken.insert((owner.members.namespace(), lead.known.request.share_key.as_str()), &lead.known.key);
        }
    }
    let blocked = |&Held { address, .. }: &Held<'a>| {
        let mark = address.mark.as_ref().filter(|mark| !mark.group.is_empty() && !mark.retain)?;
        let heir = mistaken.get(&(mark.namespace(), &mark.group))?;
        let message =
            format!("{address} is kept for Service {heir}, which has its {SHARE}; correct that one, or remove its key");
        Some(Unresolved::problem(Reason::ReleaseBlocked, message))
    };
    for owner in owners.iter_mut().filter(|owner| owner.members.lead().is_leaving()) {
        let waiting = owner.held.iter().any(|held| awaited.contains(&held.id)).then_some(Unresolved::Waiting);
        owner.unread = owner.unread.take().or(waiting).or_else(|| owner.held.iter().find_map(blocked));
        owner.held.retain(|held| register.user(held).is_some_and(|user| owner.members.has(user)));
        let surplus = if owner.unread.is_none() { owner.held.clone() } else { Vec::new() };
        owner.frontends = vec![Frontend { surplus, ..owner.frontend(0) }];
    }
}
