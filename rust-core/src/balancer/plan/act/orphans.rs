//! Releases orphans once their grace is over.

use crate::balancer::model::{Operation, PlannedStep, Retry, Step, Subject};
use crate::balancer::plan::assign::{Ledger, Stray};
use crate::balancer::plan::observe::Facts;
use crate::balancer::plan::place::Bookings;
use crate::cluster::events::{ObjectRef, Reason};

/// An orphan's grace, in resync periods.
const GRACE_PERIODS: u32 = 10;

pub fn steps(facts: &Facts, ledger: &Ledger, bookings: &mut Bookings) -> Vec<PlannedStep> {
    let (mut steps, grace) = (Vec::new(), facts.settings.resync_period * GRACE_PERIODS);
    for &Stray { address, mark, .. } in ledger.strays.iter().filter(|stray| stray.is_releasable) {
        let must_wait = facts.wait_until(facts.history.orphans.get(&address.id).unwrap_or(&facts.now).plus(grace))
            || facts.history.step(Subject::Address(address.id)).is_some()
            || address.instance.is_some_and(|id| bookings.wait_for_sled(facts, id))
            || facts.wait_for_retry(facts.failure(Operation::Release(address.id)), Retry::NextResync);
        if !must_wait {
            let (namespace, name) = mark.service.split_once('/').unwrap_or_default();
            let service = ObjectRef {
                kind: "Service",
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                uid: mark.uid.clone(),
            };
            let planned = PlannedStep::new(service, Step::ReleaseOrphan { address: address.clone() });
            bookings.book_step(facts, &planned.step);
            let message = format!("Released the orphaned {address} of the deleted Service {}", mark.service);
            steps.push(planned.announcing(Reason::FloatingIPReleased, message));
        }
    }
    steps
}
