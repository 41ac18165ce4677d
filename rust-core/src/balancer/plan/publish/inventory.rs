//! What is said of the cluster's addresses as a whole.

use std::collections::BTreeSet;

use crate::balancer::model::{AddressReport, AddressRow, AddressState};
use crate::balancer::plan::assign::{Held, Ledger, Owner, Stray};
use crate::balancer::plan::findings::Unresolved;
use crate::balancer::plan::observe::Facts;
use crate::cluster::events::{Event, ObjectRef, Reason};
use crate::shared::Holding;

pub fn addresses(facts: &Facts, ledger: &Ledger) -> Result<AddressReport, String> {
    match &facts.blindness {
        Some(Unresolved::Waiting) => return Err("Oxide has not been read yet".to_owned()),
        Some(Unresolved::Problem(problem)) => return Err(problem.message.clone()),
        None => {}
    }
    let in_use = |owner: &Owner, held: Held| {
        let state = match held.instance {
            None => AddressState::Unattached,
            Some(_) if owner.members.iter().any(|it| it.was_served_on(held.ip)) => AddressState::Serving,
            Some(_) => AddressState::Stranded,
        };
        let (service, is_borrowed) = (owner.members.signer(held.address).key.clone(), held.is_borrowed());
        AddressRow { address: held.id, state, service, is_borrowed }
    };
    let held = ledger.owners.iter().flat_map(|owner| owner.all().map(move |held| in_use(owner, held)));
    let strays = ledger.strays.iter().map(|stray| AddressRow {
        address: stray.address.id,
        state: if stray.is_retained { AddressState::Retained } else { AddressState::Orphaned },
        service: stray.mark.service.clone(),
        is_borrowed: false,
    });
    Ok(AddressReport(held.chain(strays).collect()))
}

pub fn holding(facts: &Facts, ledger: &Ledger) -> Option<Holding> {
    let own = ledger.owners.iter().flat_map(Owner::all).map(|held| held.address);
    let unread = ledger.owners.iter().filter(|owner| owner.unread.is_some()).flat_map(|owner| owner.members.iter());
    let recorded = unread.flat_map(|member| &member.publications).map(|own| [own.holder, own.moving_to]);
    let instances: BTreeSet<_> =
        own.map(|it| [it.instance, facts.destination(it)]).chain(recorded).flatten().flatten().collect();
    let silent = facts.silent.intersection(&instances).copied().chain(facts.silent_backends()).collect();
    facts.blindness.is_none().then_some(Holding { instances, silent })
}

/// Of lists that fail, and of orphans.
pub fn warnings(facts: &Facts, ledger: &Ledger) -> Vec<Event> {
    let lists =
        facts.failing_lists(ledger.owners.iter().any(|owner| owner.uses_subnets)).filter(|_| !ledger.owners.is_empty());
    let orphan = |&Stray { address, mark, is_outside, is_releasable, .. }: &Stray| {
        let fate = match is_releasable {
            true => "it will be released after a grace period",
            false if is_outside => {
                "it is attached outside the cluster, so it is left alone; delete it, or change its description"
            }
            false => "delete it, or set loadBalancers.orphans to release",
        };
        (Reason::FloatingIPOrphaned, format!("{address} of the deleted Service {} is an orphan; {fate}", mark.service))
    };
    let orphans = ledger.strays.iter().filter(|stray| !stray.is_retained).map(orphan);
    let all = lists.map(|message| (Reason::OxideUnavailable, message)).chain(orphans);
    all.map(|(reason, message)| Event::new(ObjectRef::cluster(), reason, message)).collect()
}
