//! The names and marks of a Service's addresses.

use super::addresses::{AddressSet, Missing};
use super::context::Context;
use super::ownership::{AddressOwners, plain_name};
use super::service::{Held, Ownership, ServiceState};
use crate::balancer::step::{PlannedStep, Step};
use crate::base::mark::Mark;
use crate::base::naming;
use crate::cluster::events::Reason;

/// `known` brought up to date.
fn mark(cx: &Context, party: &ServiceState, known: Mark) -> Mark {
    let (service, cluster) = (party.service, &cx.view.cluster_id);
    Mark {
        uid: service.record.uid.clone(),
        service: service.key.clone(),
        cluster: if cluster.is_empty() { known.cluster } else { cluster.clone() },
        retain: service.request.retain,
        adopted: if known.adopted == service.request.spec_digest { known.adopted } else { String::new() },
        ..known
    }
}

pub fn allocate(
    cx: &Context,
    owners: &AddressOwners,
    party: &ServiceState,
    lineup: &AddressSet,
    missing: Missing,
) -> PlannedStep {
    let plain = plain_name(cx, party.service);
    let is_replaced = |held: Held| {
        let family = held.address.family();
        let is_second_family = family != missing.family && party.service.record.ip_families.len() > 1;
        held.address.name == plain && held.ownership != Ownership::Borrowed && !is_second_family
    };
    let mark = Mark { successor: lineup.all().any(is_replaced), ..mark(cx, party, Mark::default()) };
    // The same state gives the same name, so Oxide refuses a repeat of a create that took effect late.
    let hashed = (0..).map(|n| naming::hashed(&plain, &format!("{} {} {n}", party.service.record.uid, missing.family)));
    let name = std::iter::once(plain.clone()).chain(hashed).find(|name| owners.is_name_free(name));
    party.planned(Step::Allocate {
        name: name.expect("there are more names than addresses"),
        description: mark.to_string(),
        allocator: missing.allocator,
        family: missing.family,
        restoring: missing.restoring,
    })
}

/// An order to correct an address's mark or name, if either is wrong.
pub fn update_mark(cx: &Context, owners: &AddressOwners, party: &ServiceState, held: Held) -> Option<PlannedStep> {
    let address = held.address;
    let mut known = address.mark.clone().unwrap_or_default();
    match held.ownership {
        Ownership::Borrowed => return None,
        Ownership::Adopted => known.adopted = party.service.request.spec_digest.clone(),
        _ => {}
    }
    let mut mark = Mark { retain: super::ownership::retains(party.service, address), ..mark(cx, party, known) };
    let mut name = None;
    if mark.successor {
        let plain = plain_name(cx, party.service);
        mark.successor = party.held.iter().any(|other| other.address.id != address.id && other.address.name == plain);
        name = owners.is_name_free(&plain).then_some(plain);
    }
    if name.is_none() && address.mark.as_ref() == Some(&mark) {
        return None;
    }
    let planned = party.planned(Step::UpdateMark { address: address.clone(), name, description: mark.to_string() });
    let which = format!("floating IP {} ({})", address.name, address.ip);
    Some(match held.ownership {
        Ownership::Adopted => planned.announcing(Reason::FloatingIPAdopted, format!("Adopted {which}")),
        Ownership::Reclaimed => {
            planned.announcing(Reason::FloatingIPAdopted, format!("Took back the retained {which}"))
        }
        Ownership::Erased => {
            planned.announcing(Reason::FloatingIPRepaired, format!("Restored the ownership mark on {which}"))
        }
        _ => planned,
    })
}
