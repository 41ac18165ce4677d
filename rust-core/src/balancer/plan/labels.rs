//! The names and marks of a Service's addresses.

use super::context::Context;
use super::lineup::{Lineup, Missing};
use super::ownership::{Register, plain_name};
use super::party::{Held, Party, Tenure};
use crate::balancer::step::{Order, Step};
use crate::base::mark::Mark;
use crate::base::naming;
use crate::cluster::events::Reason;

/// `known` brought up to date.
fn mark(cx: &Context, party: &Party, known: Mark) -> Mark {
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

pub fn allocate(cx: &Context, register: &Register, party: &Party, lineup: &Lineup, missing: Missing) -> Order {
    let plain = plain_name(cx, party.service);
    let is_replaced = |held: Held| {
        let family = held.address.family();
        let is_second_family = family != missing.family && party.service.record.ip_families.len() > 1;
        held.address.name == plain && held.tenure != Tenure::Borrowed && !is_second_family
    };
    let mark = Mark { successor: lineup.all().any(is_replaced), ..mark(cx, party, Mark::default()) };
    // The same state gives the same name, so Oxide refuses a repeat of a create that took effect late.
    let hashed = (0..).map(|n| naming::hashed(&plain, &format!("{} {} {n}", party.service.record.uid, missing.family)));
    let name = std::iter::once(plain.clone()).chain(hashed).find(|name| register.is_name_free(name));
    party.order(Step::Allocate {
        name: name.expect("there are more names than addresses"),
        description: mark.to_string(),
        allocator: missing.allocator,
        family: missing.family,
        restoring: missing.restoring,
    })
}

/// An order to correct an address's mark or name, if either is wrong.
pub fn relabel(cx: &Context, register: &Register, party: &Party, held: Held) -> Option<Order> {
    let address = held.address;
    let mut known = address.mark.clone().unwrap_or_default();
    match held.tenure {
        Tenure::Borrowed => return None,
        Tenure::Adopted => known.adopted = party.service.request.spec_digest.clone(),
        _ => {}
    }
    let mut mark = Mark { retain: super::ownership::retains(party.service, address), ..mark(cx, party, known) };
    let mut name = None;
    if mark.successor {
        let plain = plain_name(cx, party.service);
        mark.successor = party.held.iter().any(|other| other.address.id != address.id && other.address.name == plain);
        name = register.is_name_free(&plain).then_some(plain);
    }
    if name.is_none() && address.mark.as_ref() == Some(&mark) {
        return None;
    }
    let order = party.order(Step::Relabel { address: address.clone(), name, description: mark.to_string() });
    let which = format!("floating IP {} ({})", address.name, address.ip);
    Some(match held.tenure {
        Tenure::Adopted => order.announcing(Reason::FloatingIPAdopted, format!("Adopted {which}")),
        Tenure::Reclaimed => order.announcing(Reason::FloatingIPAdopted, format!("Took back the retained {which}")),
        Tenure::Erased => {
            order.announcing(Reason::FloatingIPRepaired, format!("Restored the ownership mark on {which}"))
        }
        _ => order,
    })
}
