//! Counts the cluster's addresses, and deals with those whose Service is gone.

use serde::Serialize;
use uuid::Uuid;

use super::Plan;
use super::context::Context;
use super::nodes::NodeTable;
use super::ownership::AddressOwners;
use super::service::{Ownership, ServiceState};
use crate::balancer::step::{Operation, PlannedStep, Step};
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
pub struct AddressRow {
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
pub struct AddressReport(pub Vec<AddressRow>);

impl AddressReport {
    pub fn by_state(&self) -> impl Iterator<Item = (&'static str, usize)> {
        AddressState::ALL
            .into_iter()
            .map(|state| (state.name(), self.0.iter().filter(|row| row.state == state).count()))
    }
}

pub fn review(cx: &Context, nodes: &NodeTable, owners: &AddressOwners, parties: &[ServiceState], plan: &mut Plan) {
    let mut addresses = AddressReport::default();
    for (party, held) in parties.iter().flat_map(|party| party.held.iter().map(move |held| (party, held))) {
        let state = match held.address.instance {
            None => AddressState::Unattached,
            Some(_) if party.is_served() && party.lists(held.address.ip) => AddressState::Serving,
            Some(_) => AddressState::Stranded,
        };
        let is_borrowed = held.ownership == Ownership::Borrowed;
        addresses.0.push(AddressRow {
            address: held.address.id,
            state,
            service: party.service.key.clone(),
            is_borrowed,
        });
    }
    for address in cx.inventory.addresses.values().filter(|address| owners.user(address).is_none()) {
        let Some(mark) = address.mark.as_ref().filter(|mark| mark.is_from(&cx.view.cluster_id)) else { continue };
        let is_wanted = cx.view.service(&mark.uid).is_some() || owners.other_lister(address, "").is_some();
        let state = match (mark.retain, is_wanted) {
            (true, _) => AddressState::Retained,
            (false, true) => continue,
            (false, false) => AddressState::Orphaned,
        };
        addresses.0.push(AddressRow { address: address.id, state, service: mark.service.clone(), is_borrowed: false });
        if state == AddressState::Orphaned {
            handle_orphan(cx, nodes, address, mark, plan);
        }
    }
    plan.addresses = Some(addresses);
}

fn handle_orphan(cx: &Context, nodes: &NodeTable, address: &Address, mark: &Mark, plan: &mut Plan) {
    let which = format!("floating IP {} ({}) of the deleted Service {}", address.name, address.ip, mark.service);
    // Someone may have found another use for it and left the description.
    let is_outside = cx.settings.release_orphans && address.instance.is_some_and(|id| nodes.host(id).is_none());
    let is_releasable = cx.settings.release_orphans && !is_outside;
    let fate = match is_releasable {
        false if is_outside => {
            "it is attached outside the cluster, so it is left alone; delete it, or change its description"
        }
        true => "it will be released after a grace period",
        false => "delete it, or set loadBalancers.orphans to release",
    };
    plan.warnings.push(Event::new(
        ObjectRef::cluster(),
        Reason::FloatingIPOrphaned,
        format!("{which} is an orphan; {fate}"),
    ));
    plan.orphans.push(Orphan { address: address.id, uid: mark.uid.clone(), is_releasable });

    let period = cx.settings.resync_period;
    let first_seen = cx.memory.orphans.get(&address.id).copied().unwrap_or(cx.now);
    let history = cx.memory.history.get(&mark.uid);
    let is_busy = history.is_some_and(|history| {
        history.running.is_some() || cx.wait_for_retry(history.failures.get(&Operation::Release), period, period)
    }) || plan.steps.iter().any(|planned| planned.service.uid == mark.uid);
    if is_releasable && !cx.wait_until(first_seen.plus(period * GRACE_PERIODS)) && !is_busy {
        let (namespace, name) = mark.service.split_once('/').unwrap_or_default();
        let service = ObjectRef {
            kind: "Service",
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: mark.uid.clone(),
        };
        let planned = PlannedStep::new(service, Step::ReleaseOrphan { address: address.clone() });
        plan.steps.push(planned.announcing(Reason::FloatingIPReleased, format!("Released the orphaned {which}")));
    }
}
