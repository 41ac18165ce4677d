//! Giving addresses up.

use std::time::Duration;

use super::actions::{Actions, Pass};
use super::recovery::owed_restarts;
use crate::balancer::model::{Operation, PlannedStep, Retry, Step, Subject};
use crate::balancer::plan::assign::{Held, Ledger, Stray};
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::Facts;
use crate::base::clock::Moment;
use crate::base::mark::Mark;
use crate::base::net::AddressKind;
use crate::cluster::events::ObjectRef;
use crate::inventory::custody::{Protection, Wish};

/// How long a create that got no answer may still produce an address.
const LATE_CREATE: Duration = Duration::from_secs(10);
/// An orphan's grace, in resync periods.
const GRACE_PERIODS: u32 = 10;

impl Pass<'_, '_> {
    /// Succeeds once Oxide has nothing left of a Service that has been releasing `since` then.
    pub fn release_all(&mut self, since: Moment) -> Result<(), Unresolved> {
        let (facts, frontend, service) = (self.facts, self.frontend, self.frontend.members.lead());
        // A copy's addresses are the original's Service's too, so they stay as they are.
        if let Some(cause) = &self.owner.unread {
            return if facts.is_copy() { Ok(()) } else { Err(cause.clone()) };
        }
        self.require_certainty(since)?;
        let mut obstacle = None;
        for held in frontend.all() {
            facts.watch_attachment(&held);
            obstacle = self.give_up(held).err().and_then(Unresolved::try_as_problem).or(obstacle);
        }
        let is_idle = self.steps.is_empty() && frontend.all().all(|held| self.may_change(held.subject()));
        let is_busy = !is_idle || self.outcome.claim_first.is_some();
        if is_busy || obstacle.is_some() || owed_restarts(facts, service).next().is_some() {
            return Err(obstacle.filter(|_| !is_busy).map_or(Unresolved::Waiting, Unresolved::Problem));
        }
        if facts.manages_firewall() && !facts.firewall.is_clear_of(&service.record.uid, since) {
            let error = facts.firewall.error.as_ref().filter(|_| facts.firewall.began > Some(since));
            let cause = error.map(|error| format!("cannot remove the Service's firewall rules: {error}"));
            return Err(Unresolved::blocked_by(Reason::FirewallFailed, cause));
        }
        Ok(())
    }

    /// Succeeds once the lists show all that the Service has.
    fn require_certainty(&self, since: Moment) -> Result<(), Unresolved> {
        let (facts, service) = (self.facts, self.frontend.members.lead());
        let doubt = facts.history.doubts.get(&service.record.uid);
        let late_create = doubt.and_then(|doubt| doubt.unanswered_create).map(|at| at.plus(LATE_CREATE));
        if service.is_publishing() || service.has_step || late_create.is_some_and(|until| facts.wait_until(until)) {
            return Err(Unresolved::Waiting);
        }
        // Only a list that succeeded tells an address that is gone from one we may no longer see.
        let after = doubt.map(|doubt| doubt.since).into_iter().chain(late_create).fold(since, Moment::max);
        let kinds = AddressKind::ALL.into_iter().filter(|&it| it == AddressKind::FloatingIp || self.owner.uses_subnets);
        let stale: Vec<_> = kinds.filter(|&kind| facts.require_addresses_after(kind, after).is_err()).collect();
        let mut tried = stale.iter().filter(|&&kind| facts.address_list(kind).tried > Some(after));
        let cause = tried.find_map(|&kind| facts.outage(kind));
        let cause = cause.map(|cause| format!("cannot look for the Service's addresses: {cause}"));
        if stale.is_empty() { Ok(()) } else { Err(Unresolved::blocked_by(Reason::ReleaseBlocked, cause)) }
    }

    /// Adds the next step in giving up one address, if one is left and need not wait.
    pub fn give_up(&mut self, held: Held) -> Result<(), Unresolved> {
        let (facts, members, address) = (self.facts, &self.frontend.members, held.address);
        let blocked = |message| Unresolved::problem(Reason::ReleaseBlocked, message);
        if !self.may_change(held.subject()) {
            return Ok(());
        }
        let protections = match held.is_borrowed() {
            true => vec![Protection::NotOurs],
            false => self.ledger.register.custody.against_deleting(address, facts.place(address), Wish::Stated),
        };
        // The mark decides, so it comes first. And detaching would erase the only evidence that an unmarked address is ours.
        let is_retained = protections.iter().any(|protection| matches!(protection, Protection::Retained(_)));
        if is_retained || members.retains(address) || held.needs_mark() {
            self.require_mark(held, self.right_mark(held))?;
        }
        if let Some(in_use) = protections.iter().find(|protection| matches!(protection, Protection::InUse(_))) {
            let message = format!("{address} is attached outside the cluster, and {in_use}, so it is left as it is");
            self.outcome.findings.warn(Reason::FloatingIPOrphaned, message);
            return Ok(());
        }
        let (delete, guest) = (protections.is_empty(), self.ledger.register.guest(address, members));
        if !delete && address.instance.is_none() {
            let is_left =
                members.lead().wants_addresses() && facts.clusters.is_retained_here(address) && guest.is_none();
            let left = || Mark { uid: String::new(), instead_of: None, successor: false, ..self.right_mark(held) };
            return if is_left { self.require_mark(held, left()) } else { Ok(()) };
        }
        if let Some(guest) = guest {
            return Err(blocked(format!("{address} is kept until Service {} no longer lists it", guest.key)));
        }
        let has_own_reason = |it: &Problem| matches!(it.reason, Reason::HolderFailed | Reason::SledNotAnswering);
        match self.prepare_detach(address, Operation::Release(address.id)) {
            Err(Unresolved::Problem(it)) if !has_own_reason(&it) => return Err(blocked(it.message)),
            other => other?,
        }
        let message = match (delete, held.is_borrowed()) {
            (true, _) => format!("Released {address}"),
            (false, true) => format!("Detached the borrowed {address}"),
            (false, false) => format!("Detached and retained {address}"),
        };
        self.push(Step::Release { address: address.clone(), delete }, Some((Reason::FloatingIPReleased, message)));
        Ok(())
    }
}

/// Once their grace is over.
pub fn release_orphans<'a>(facts: &Facts<'a>, ledger: &Ledger, actions: &mut Actions<'a>) {
    for &Stray { address, mark, .. } in ledger.strays.iter().filter(|stray| stray.is_releasable) {
        let since = facts.history.orphans.get(&address.id).unwrap_or(&facts.now);
        let must_wait = facts.wait_until(since.plus(facts.settings.resync_period * GRACE_PERIODS))
            || facts.history.step(Subject::Address(address.id)).is_some()
            || address.instance.is_some_and(|id| actions.bookings.wait_for_sled(facts, id))
            || facts.wait_for_retry(facts.failure(Operation::Release(address.id)), Retry::NextResync);
        if !must_wait {
            let (namespace, name) = mark.service.split_once('/').map(|(a, b)| (a.into(), b.into())).unwrap_or_default();
            let service = ObjectRef { kind: "Service", namespace, name, uid: mark.uid.clone() };
            let message = format!("Released the orphaned {address} of the deleted Service {}", mark.service);
            let announce = Some((Reason::FloatingIPReleased, message));
            actions
                .add(facts, PlannedStep { service, step: Step::ReleaseOrphan { address: address.clone() }, announce });
        }
    }
}
