//! What is said of the cluster's addresses as a whole.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use crate::balancer::model::{AddressReport, AddressRow, AddressState, Reports};
use crate::balancer::plan::assign::{Held, Ledger, Owner, Stray};
use crate::balancer::plan::findings::Reason;
use crate::balancer::plan::observe::{Facts, Phase};
use crate::base::net::is_private;
use crate::cluster::events::{Event, ObjectRef};
use crate::config::Risk;
use crate::inventory::Address;
use crate::shared::Holding;

pub fn report(facts: &Facts, ledger: &Ledger) -> Reports {
    let in_use = |owner: &Owner, held: Held| {
        let state = match held.instance {
            None => AddressState::Unattached,
            Some(_) if owner.members.iter().any(|it| it.was_served_on(held.ip)) => AddressState::Serving,
            Some(_) => AddressState::Stranded,
        };
        let (service, is_borrowed) = (owner.members.signer(&held).key.clone(), held.is_borrowed());
        AddressRow { address: held.id, state, service, is_borrowed, is_releasable: false }
    };
    let stray = |&Stray { address, mark, is_retained, is_releasable, .. }: &Stray| {
        let state = if is_retained { AddressState::Retained } else { AddressState::Orphaned };
        AddressRow { address: address.id, state, service: mark.service.clone(), is_borrowed: false, is_releasable }
    };
    let held = ledger.owners.iter().flat_map(|owner| owner.all().map(move |held| in_use(owner, held)));
    let cause = facts.blindness.clone().map(|it| it.try_as_problem().map(|problem| problem.message));
    let active = facts.services.iter().filter(|service| service.phase == Phase::Active);
    Reports {
        addresses: AddressReport(held.chain(ledger.strays.iter().map(stray)).collect()),
        blindness: cause.map(|cause| cause.unwrap_or("Oxide has not been read yet".to_owned())),
        holding: holding(facts, ledger),
        warnings: warnings(facts, ledger),
        draining: active.clone().flat_map(|service| service.claim.draining.keys()).unique().count(),
        unserved: active.filter(|service| !service.is_served()).count(),
        ..Reports::default()
    }
}

fn holding(facts: &Facts, ledger: &Ledger) -> Option<Holding> {
    let own = ledger.owners.iter().flat_map(Owner::all).map(|held| [held.instance, facts.destination(&held)]);
    let unread = ledger.owners.iter().filter(|owner| owner.unread.is_some()).flat_map(|owner| owner.members.iter());
    let recorded = unread.flat_map(|member| &member.publications).map(|own| [own.holder, own.moving_to]);
    let instances: BTreeSet<_> = own.chain(recorded).flatten().flatten().collect();
    let silent = facts.silent.intersection(&instances).copied().chain(facts.silent_backends()).collect();
    facts.blindness.is_none().then_some(Holding { instances, silent })
}

/// Of lists that fail, and of orphans.
fn warnings(facts: &Facts, ledger: &Ledger) -> Vec<Event> {
    let lists =
        facts.failing_lists(ledger.owners.iter().any(|it| it.uses_subnets)).filter(|_| !ledger.owners.is_empty());
    let orphan = |&Stray { address, mark, is_outside, is_releasable, .. }: &Stray| {
        let fate = match (is_releasable, is_outside) {
            (true, _) => "it will be released after a grace period",
            (_, true) => {
                "it is attached outside the cluster, so it is left alone; delete it, or change its description"
            }
            _ => "delete it, or set loadBalancers.orphans to release",
        };
        (Reason::FloatingIPOrphaned, format!("{address} of the deleted Service {} is an orphan; {fate}", mark.service))
    };
    let orphans = ledger.strays.iter().filter(|stray| !stray.is_retained).map(orphan);
    let all = lists.map(|message| (Reason::OxideUnavailable, message)).chain(orphans);
    all.map(|(reason, message)| Event::new(ObjectRef::cluster(), reason, message)).collect()
}

/// Warns, once for each pair, of floating IPs from two pools on one node.
pub fn mixed_pools(facts: &Facts, ledger: &Ledger) -> Vec<Event> {
    let user = |address: &Address| ledger.register.user(address);
    let age = |address: &Address| (user(address).map_or(i64::MAX, |it| it.record.created), address.ip);
    let floating = facts.addresses().filter(|it| it.kind.takes_node_ports() && !facts.accepts(Risk::MixedPools));
    let by_node =
        floating.filter_map(|it| Some(((facts.nodes.holder_of(it)?.name(), it.family()), it))).into_group_map();
    let (mut warnings, mut told) = (Vec::new(), HashSet::new());
    let mixed = by_node.into_iter().filter(|(_, all)| !all.iter().map(|address| address.pool).all_equal());
    for ((node, _), all) in mixed.sorted_by_key(|&(place, _)| place) {
        // The oldest address of each pool stands for it, so that the Warning stays the same.
        let in_use = all.into_iter().filter(|it| user(it).is_none_or(|service| service.lists(it.ip)));
        let oldest = in_use.sorted_by_key(|it| age(it)).unique_by(|it| it.pool);
        let mut oldest = oldest.sorted_by_key(|it| user(it).is_some());
        let Some(first) = oldest.next() else { continue };
        let other = user(first).map_or(first.to_string(), |other| format!("Service {}", other.key));
        // A private address beside a public one is a risk, which has a Warning of its own.
        for address in oldest.filter(|address| is_private(address.ip) == is_private(first.ip)) {
            if let Some((own, theirs)) = facts.pool_name(address).zip(facts.pool_name(first))
                && let Some(service) = user(address).filter(|it| user(first).is_none_or(|other| other.rank != it.rank))
                && told.insert((node, service.rank, other.clone()))
            {
                let message = format!(
                    "node {node} has this Service's address from pool {own} and that of {other} from pool {theirs}, and each reaches the other's ports; add nodes, or set loadBalancers.separatePools"
                );
                warnings.push(Event::new(service.record.reference(), Reason::PoolsShareNode, message));
            }
        }
    }
    warnings
}
