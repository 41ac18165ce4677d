//! Draws up the ledger.

use std::collections::{HashMap, HashSet};

use super::access::Quotas;
use super::claims::Register;
use super::frontend::Frontend;
use super::groups::{self, Admission};
use super::held::{Held, Ownership};
use super::inheritance::Inheritance;
use super::ledger::Ledger;
use super::owner::Owner;
use super::{allocation, borrowing, division, requested, selection, strays};
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::Facts;
use crate::cluster::annotations::SHARE;

pub fn assign<'a>(facts: &'a Facts<'a>) -> Ledger<'a> {
    let (groups, mut clashes) = groups::form(facts);
    let displaced: Vec<_> = clashes.keys().copied().filter(|&rank| facts.services[rank].is_in_its_group()).collect();
    let mut register = Register::new(facts, &displaced);

    let mut findings: Vec<_> = facts.services.iter().map(|_| Findings::default()).collect();
    let mut admission =
        Admission { facts, register: &register, findings: &mut findings, owners: Vec::with_capacity(groups.len()) };
    for members in groups {
        match clashes.remove(&members.lead().rank) {
            Some(clash) => admission.keep_out(members.lead(), Unresolved::Problem(clash)),
            None => admission.admit(members),
        }
    }
    let mut owners = admission.owners;
    // A failover must not lose the last free node to a newcomer, nor a Service its IP to one that would take any.
    owners.sort_by_cached_key(|owner| {
        let takes_any = owner.members.iter().all(|member| requested::pinned_ips(facts, member).is_empty());
        (owner.members.lead().listed.is_empty(), takes_any, owner.members.lead().rank)
    });

    let (mut quotas, mut places) = (Quotas::count(facts, &register, &owners), vec![None; facts.services.len()]);
    for (at, owner) in owners.iter_mut().enumerate() {
        owner.members.iter().for_each(|member| places[member.rank] = Some(at));
        if owner.unread.is_some() || owner.members.lead().is_leaving() {
            continue;
        }
        owner.forgone = allocation::forgone_family(facts, owner);
        owner.frontends = frontends(&mut register, &mut quotas, owner);
        let earlier = Inheritance::new(&register, &owner.members, &owner.earlier);
        for &member in owner.members.iter() {
            requested::warn_of_annotations(facts, member, &mut findings[member.rank]);
            borrowing::warn_of_lookalikes(&earlier, member, &mut findings[member.rank]);
        }
    }
    hand_over(&register, &mut owners);
    Ledger { strays: strays::find(facts, &register, &owners), owners, register, quotas, findings, displaced, places }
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
        for address in frontend.all().filter(|held| !held.is_among(&frontend.held)).map(|held| held.address) {
            register.give(address, owner.members.lead());
            let is_counted = register.facts.clusters.is_retained_here(address)
                || frontend.held.iter().any(|own| own.address.family() == address.family());
            quotas.add(owner.members.namespace(), usize::from(!is_counted));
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
            let taken = frontend.kept().filter(|held| held.ownership == Ownership::Reclaimed).map(|held| held.address);
            awaited
                .extend(taken.chain(frontend.awaited.iter().copied().filter(|_| frontend.is_waiting)).map(|it| it.id));
        }
        let lead = owner.members.lead();
        if owner.is_obscured() && owner.held.is_empty() {
            mistaken.insert((owner.members.namespace(), lead.known.request.share_key.as_str()), &lead.known.key);
        }
    }
    for owner in owners.iter_mut().filter(|owner| owner.unread.is_none() && owner.members.lead().is_leaving()) {
        let blocked = |&Held { address, .. }: &Held<'a>| {
            let mark = address.mark.as_ref().filter(|mark| !mark.group.is_empty() && !mark.retain)?;
            let heir = mistaken.get(&(mark.namespace(), &mark.group))?;
            let message = format!(
                "{address} is kept for Service {heir}, which has its {SHARE}; correct that one, or remove its key"
            );
            Some(Unresolved::problem(Reason::ReleaseBlocked, message))
        };
        let waiting = owner.held.iter().any(|held| awaited.contains(&held.address.id)).then_some(Unresolved::Waiting);
        owner.unread = waiting.or_else(|| owner.held.iter().find_map(blocked));
        owner.held.retain(|held| register.user(held.address).is_some_and(|user| owner.members.has(user)));
        let surplus = owner.unread.is_none().then(|| owner.held.clone());
        owner.frontends.extend(surplus.map(|surplus| Frontend { surplus, ..owner.frontend(0) }));
    }
}
