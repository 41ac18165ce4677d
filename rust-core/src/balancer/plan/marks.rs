//! The names and marks of a frontend's addresses.

use super::addresses::AddressSet;
use super::allocation::Missing;
use super::context::Context;
use super::frontend::{Frontend, Held, NextSteps, Ownership};
use super::ownership::{AddressOwners, plain_name, retains};
use crate::balancer::model::step::{PlannedStep, Step};
use crate::base::mark::Mark;
use crate::base::naming;
use crate::cluster::Service;
use crate::cluster::events::Reason;

/// `known` brought up to date.
fn mark(cx: &Context, service: &Service, known: Mark) -> Mark {
    let cluster = &cx.view.cluster_id;
    Mark {
        uid: service.record.uid.clone(),
        service: service.key.clone(),
        cluster: if cluster.is_empty() { known.cluster } else { cluster.clone() },
        retain: service.request.retain,
        adopted: if known.adopted == service.request.spec_digest { known.adopted } else { String::new() },
        ..known
    }
}

fn is_name_free(owners: &AddressOwners, next: &NextSteps, name: &str) -> bool {
    owners.is_name_free(name) && !next.steps.iter().any(|planned| planned.step.new_name() == Some(name))
}

/// The name and description of an address to allocate.
pub fn for_new(
    cx: &Context,
    owners: &AddressOwners,
    frontend: &Frontend,
    addresses: &AddressSet,
    missing: &Missing,
    next: &NextSteps,
) -> (String, String) {
    let service = frontend.service;
    let plain = plain_name(cx, service);
    let is_replaced = |held: Held| {
        let is_second_family = held.address.family() != missing.family && service.record.ip_families.len() > 1;
        held.address.name == plain && !held.is_borrowed() && !is_second_family
    };
    let mark = Mark {
        successor: addresses.all().any(is_replaced),
        instead_of: missing.instead_of,
        ..mark(cx, service, Mark::default())
    };
    // The same state gives the same name, so Oxide refuses a repeat of a create that took effect late.
    let hashed = (0..).map(|n| naming::hashed(&plain, &format!("{} {} {n}", service.record.uid, missing.family)));
    let name = std::iter::once(plain.clone()).chain(hashed).find(|name| is_name_free(owners, next, name));
    (name.expect("there are more names than addresses"), mark.to_string())
}

/// A step to correct an address's mark or name, if either is wrong.
pub fn update_mark(
    cx: &Context,
    owners: &AddressOwners,
    frontend: &Frontend,
    held: Held,
    next: &NextSteps,
) -> Option<PlannedStep> {
    let (service, address) = (frontend.service, held.address);
    let mut known = address.mark.clone().unwrap_or_default();
    match held.ownership {
        _ if held.is_borrowed() => return None,
        Ownership::Adopted => known.adopted = service.request.spec_digest.clone(),
        _ => {}
    }
    let mut mark = Mark { retain: retains(service, address), ..mark(cx, service, known) };
    let mut name = None;
    if mark.successor {
        let plain = plain_name(cx, service);
        mark.successor =
            frontend.held.iter().any(|other| other.address.id != address.id && other.address.name == plain);
        name = is_name_free(owners, next, &plain).then_some(plain);
    }
    if name.is_none() && address.mark.as_ref() == Some(&mark) {
        return None;
    }
    let update = service.step(Step::UpdateMark { address: address.clone(), name, description: mark.to_string() });
    let which = format!("floating IP {} ({})", address.name, address.ip);
    Some(match held.ownership {
        Ownership::Adopted => update.announcing(Reason::FloatingIPAdopted, format!("Adopted {which}")),
        Ownership::Reclaimed => update.announcing(
            Reason::FloatingIPAdopted,
            format!(
                "Took back the {}{which}",
                if address.mark.as_ref().is_some_and(|mark| mark.retain) { "retained " } else { "earlier " }
            ),
        ),
        Ownership::Erased => {
            update.announcing(Reason::FloatingIPRepaired, format!("Restored the ownership mark on {which}"))
        }
        _ => update,
    })
}
