//! Giving addresses up.

use std::time::Duration;

use super::context::Context;
use super::nodes::NodeTable;
use super::ownership::AddressOwners;
use super::recovery::{self, Detachable};
use super::service::{Decision, Held, Ownership, ServiceState};
use super::{Verdict, marks};
use crate::balancer::step::{Operation, PlannedStep, Step};
use crate::base::clock::Moment;
use crate::cluster::Status;
use crate::cluster::events::Reason;

/// How long a create that got no answer may still produce an address.
const LATE_CREATE: Duration = Duration::from_secs(10);

/// The next step for a Service that is being deleted or is no longer a load balancer.
pub fn decide(
    cx: &Context,
    nodes: &NodeTable,
    owners: &AddressOwners,
    party: &ServiceState,
    since: Moment,
) -> Decision {
    if party.is_publishing() || party.history.running.is_some() {
        return Decision::working();
    }
    let late_create = party.history.unanswered_create.map(|at| at.plus(LATE_CREATE));
    if late_create.is_some_and(|until| cx.wait_until(until)) {
        return Decision::working();
    }
    // Only a list that succeeded tells an address that is gone from one we may no longer see.
    let fresh_after = [party.history.reread_after, late_create].into_iter().flatten().fold(since, Moment::max);
    if !cx.require_addresses_after(fresh_after) {
        let has_failed = cx.inventory.addresses.tried > Some(fresh_after);
        let blocked = |cause| {
            Decision::blocked(Reason::ReleaseBlocked, format!("cannot look for the Service's addresses: {cause}"))
        };
        return cx.outage().filter(|_| has_failed).map_or(Decision::working(), blocked);
    }
    if let Some(planned) = recovery::restart(cx, nodes, party) {
        return Decision::step(planned);
    }

    let mut obstruction = None;
    for &held in &party.held {
        match give_up(cx, nodes, owners, party, held, super::ownership::retains(party.service, held.address)) {
            Ok(Some(planned)) => return Decision::step(planned),
            Ok(None) => {}
            Err(problem) => obstruction = Some(problem),
        }
    }
    if let Some((reason, message)) = obstruction {
        return Decision::blocked(reason, message);
    }
    if recovery::owed_restarts(cx, party).next().is_some() {
        return Decision::working();
    }
    if cx.settings.firewall && cx.inventory.confirmed {
        let report = cx.firewall;
        if !report.is_clear_of(&party.service.record.uid, since) {
            let blocked = |error| {
                Decision::blocked(
                    Reason::FirewallFailed,
                    format!("cannot remove the Service's firewall rules: {error}"),
                )
            };
            return report.error.as_ref().filter(|_| report.began > Some(since)).map_or(Decision::working(), blocked);
        }
    }
    // The conditions would outlive a change of type.
    match party.exists && *party.status() != Status::default() {
        true => Decision { planned: party.publish(cx, Status::default()), ..Decision::working() },
        false => Decision::new(Verdict::Released),
    }
}

/// The next step in giving up one address: `Ok(None)` when there is none left, `Err` when it has to wait.
pub fn give_up(
    cx: &Context,
    nodes: &NodeTable,
    owners: &AddressOwners,
    party: &ServiceState,
    held: Held,
    retain: bool,
) -> Result<Option<PlannedStep>, (Reason, String)> {
    let address = held.address;
    let which = format!("floating IP {} ({})", address.name, address.ip);
    // Detaching would erase the only evidence that an unmarked address is ours.
    if (retain || held.needs_mark())
        && let Some(planned) = marks::update_mark(cx, owners, party, held)
    {
        return match party.failure(Operation::UpdateMark).filter(|_| party.wait_for_retry(cx, Operation::UpdateMark)) {
            Some(failure) => Err((Reason::ReleaseBlocked, format!("cannot mark {which}: {}", failure.error))),
            None => Ok(Some(planned)),
        };
    }
    let delete = !retain && held.ownership != Ownership::Borrowed;
    if !delete && address.instance.is_none() {
        return Ok(None);
    }
    if let Some(other) = owners.other_lister(address, &party.service.record.uid) {
        return Err((
            Reason::ReleaseBlocked,
            format!("{which} is kept until Service {} no longer lists it", other.key),
        ));
    }
    match recovery::free(cx, nodes, party, address, Operation::Release) {
        Detachable::Step(planned) => Ok(Some(*planned)),
        Detachable::Stuck(Reason::HolderFailed, message) => Err((Reason::HolderFailed, message)),
        Detachable::Stuck(_, message) => Err((Reason::ReleaseBlocked, message)),
        Detachable::Possible => {
            let message = match (delete, held.ownership) {
                (true, _) => format!("Released {which}"),
                (false, Ownership::Borrowed) => format!("Detached the borrowed {which}"),
                (false, _) => format!("Detached and retained {which}"),
            };
            Ok(Some(
                party
                    .planned(Step::Release { address: address.clone(), delete })
                    .announcing(Reason::FloatingIPReleased, message),
            ))
        }
    }
}
