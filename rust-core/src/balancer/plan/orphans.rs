//! Counts the cluster's addresses, and deals with those whose Service is gone.

use serde::Serialize;
use uuid::Uuid;

use super::Plan;
use super::board::Board;
use super::context::Context;
use super::ownership::Register;
use super::party::{Party, Tenure};
use crate::balancer::step::{Order, Step, Task};
use crate::base::mark::Mark;
use crate::cluster::events::{Event, ObjectRef, Reason};
use crate::inventory::Address;

/// An orphan's grace, in resync periods.
const GRACE_PERIODS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AddressState {
    Serving,
    Stranded,
    Unattached,
    Retained,
    Orphaned,
}

impl AddressState {
    const ALL: [Self; 5] = [Self::Serving, Self::Stranded, Self::Unattached, Self::Retained, Self::Orphaned];

    pub fn name(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Stranded => "stranded",
            Self::Unattached => "unattached",
            Self::Retained => "retained",
            Self::Orphaned => "orphaned",
        }
    }
}

/// One address of this cluster's.
pub struct Counted {
    pub address: Uuid,
    pub state: AddressState,
    pub service: String,
    pub is_borrowed: bool,
}

pub struct Orphan {
    pub address: Uuid,
    /// Of the Service that left it.
    pub uid: String,
    pub is_releasable: bool,
}

#[derive(Default)]
pub struct Census(pub Vec<Counted>);

impl Census {
    pub fn by_state(&self) -> impl Iterator<Item = (&'static str, usize)> {
        AddressState::ALL
            .into_iter()
            .map(|state| (state.name(), self.0.iter().filter(|counted| counted.state == state).count()))
    }
}

pub fn review(cx: &Context, board: &Board, register: &Register, parties: &[Party], plan: &mut Plan) {
    let mut census = Census::default();
    for (party, held) in parties.iter().flat_map(|party| party.held.iter().map(move |held| (party, held))) {
        let state = match held.address.instance {
            None => AddressState::Unattached,
            Some(_) if party.is_served() && party.lists(held.address.ip) => AddressState::Serving,
            Some(_) => AddressState::Stranded,
        };
        let is_borrowed = held.tenure == Tenure::Borrowed;
        census.0.push(Counted { address: held.address.id, state, service: party.service.key.clone(), is_borrowed });
    }
    for address in cx.inventory.addresses.values().filter(|address| register.user(address).is_none()) {
        let Some(mark) = address.mark.as_ref().filter(|mark| mark.is_from(&cx.view.cluster_id)) else { continue };
        let is_wanted = cx.view.service(&mark.uid).is_some() || register.other_lister(address, "").is_some();
        let state = match (mark.retain, is_wanted) {
            (true, _) => AddressState::Retained,
            (false, true) => continue,
            (false, false) => AddressState::Orphaned,
        };
        census.0.push(Counted { address: address.id, state, service: mark.service.clone(), is_borrowed: false });
        if state == AddressState::Orphaned {
            handle_orphan(cx, board, address, mark, plan);
        }
    }
    plan.census = Some(census);
}

fn handle_orphan(cx: &Context, board: &Board, address: &Address, mark: &Mark, plan: &mut Plan) {
    let which = format!("floating IP {} ({}) of the deleted Service {}", address.name, address.ip, mark.service);
    // Someone may have found another use for it and left the description.
    let is_outside = cx.settings.release_orphans && address.instance.is_some_and(|id| board.host(id).is_none());
    let is_releasable = cx.settings.release_orphans && !is_outside;
    let fate = match is_releasable {
        false if is_outside => {
            "it is attached outside the cluster, so it is left alone; delete it, or change its description"
        }
        true => "it will be released after a grace period",
        false => "delete it, or set loadBalancers.orphans to release",
    };
    plan.notices.push(Event::new(
        ObjectRef::cluster(),
        Reason::FloatingIPOrphaned,
        format!("{which} is an orphan; {fate}"),
    ));
    plan.orphans.push(Orphan { address: address.id, uid: mark.uid.clone(), is_releasable });

    let period = cx.settings.resync_period;
    let first_seen = cx.memory.orphans.get(&address.id).copied().unwrap_or(cx.now);
    let notes = cx.memory.notes.get(&mark.uid);
    let is_busy = notes.is_some_and(|notes| {
        notes.running.is_some() || cx.is_resting(notes.setbacks.get(&Task::Release), period, period)
    }) || plan.orders.iter().any(|order| order.service.uid == mark.uid);
    if is_releasable && !cx.is_before(first_seen.plus(period * GRACE_PERIODS)) && !is_busy {
        let (namespace, name) = mark.service.split_once('/').unwrap_or_default();
        let service = ObjectRef {
            kind: "Service",
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: mark.uid.clone(),
        };
        let order = Order::new(service, Step::ReleaseOrphan { address: address.clone() });
        plan.orders.push(order.announcing(Reason::FloatingIPReleased, format!("Released the orphaned {which}")));
    }
}
