//! Giving addresses up.

use std::time::Duration;

use super::actions::Release;
use super::pass::Pass;
use super::recovery::owed_restarts;
use crate::balancer::model::{Operation, Step};
use crate::balancer::plan::assign::{Held, Owner};
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Activity, Facts};
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::inventory::custody::{Protection, Wish};

/// How long a create that got no answer may still produce an address.
const LATE_CREATE: Duration = Duration::from_secs(10);

/// Succeeds once the lists show all that a Service has, which has been releasing `since` then.
pub fn require_certainty(facts: &Facts, owner: &Owner, since: Moment) -> Release {
    let service = owner.members.lead();
    // A copy's addresses are the original's Service's too, so they stay as they are.
    if let Some(cause) = &owner.unread {
        return if facts.is_copy() { Ok(Vec::new()) } else { Err(cause.clone()) };
    }
    let doubt = facts.history.doubts.get(&service.record.uid);
    let late_create = doubt.and_then(|doubt| doubt.unanswered_create).map(|at| at.plus(LATE_CREATE));
    if service.is_publishing() || service.has_step || late_create.is_some_and(|until| facts.wait_until(until)) {
        return Err(Unresolved::Waiting);
    }
    // Only a list that succeeded tells an address that is gone from one we may no longer see.
    let fresh_after = doubt.map(|doubt| doubt.since).into_iter().chain(late_create).fold(since, Moment::max);
    let stale: Vec<_> = AddressKind::ALL
        .into_iter()
        .filter(|&kind| kind == AddressKind::FloatingIp || owner.uses_subnets)
        .filter(|&kind| facts.require_addresses_after(kind, fresh_after).is_err())
        .collect();
    let mut tried = stale.iter().filter(|&&kind| facts.address_list(kind).tried > Some(fresh_after));
    let cause = tried.find_map(|&kind| facts.outage(kind));
    match stale.is_empty() {
        true => Ok(Vec::new()),
        false => Err(blocked_by(Reason::ReleaseBlocked, "cannot look for the Service's addresses", cause)),
    }
}

/// Without a cause, the answer is still to come.
fn blocked_by(reason: Reason, what: &str, cause: Option<impl std::fmt::Display>) -> Unresolved {
    cause.map_or(Unresolved::Waiting, |cause| Unresolved::problem(reason, format!("{what}: {cause}")))
}

impl Pass<'_, '_> {
    pub fn release_all(&mut self, since: Moment) -> Release {
        let (facts, frontend, service) = (self.facts, self.frontend, self.frontend.members.lead());
        let mut obstacle = None;
        for held in frontend.all() {
            facts.watch_attachment(held.address);
            obstacle = self.give_up(held).err().or(obstacle);
        }
        let is_busy = frontend.all().any(|held| facts.activity(held.subject()) != Activity::Idle);
        if is_busy || !self.steps.is_empty() || self.claim_first.is_some() {
            return Err(Unresolved::Waiting);
        }
        obstacle.map_or(Ok(()), |problem| Err(Unresolved::Problem(problem)))?;
        if owed_restarts(facts, service).next().is_some() {
            return Err(Unresolved::Waiting);
        }
        if facts.manages_firewall() && !facts.firewall.is_clear_of(&service.record.uid, since) {
            let error = facts.firewall.error.as_ref().filter(|_| facts.firewall.began > Some(since));
            return Err(blocked_by(Reason::FirewallFailed, "cannot remove the Service's firewall rules", error));
        }
        Ok(std::mem::take(&mut self.outcome.findings.warnings))
    }

    /// Adds the next step in giving up one address, if one is left. An error says why it has to wait.
    pub fn give_up(&mut self, held: Held) -> Result<(), Problem> {
        let (facts, members, address) = (self.facts, &self.frontend.members, held.address);
        let blocked = |message| Err(Problem::new(Reason::ReleaseBlocked, message));
        if !self.may_change(held.subject()) {
            return Ok(());
        }
        // The mark decides, so it comes first. And detaching would erase the only evidence that an unmarked address is ours.
        let protections = match held.is_borrowed() {
            true => vec![Protection::NotOurs],
            false => self.ledger.register.custody.against_deleting(address, facts.place(address), Wish::Stated),
        };
        let is_retained = protections.iter().any(|protection| matches!(protection, Protection::Retained(_)));
        if (is_retained || members.retains(address) || held.needs_mark()) && self.update_mark(held, false)? {
            return Ok(());
        }
        if let Some(in_use) = protections.iter().find(|protection| matches!(protection, Protection::InUse(_))) {
            let message = format!("{address} is attached outside the cluster, and {in_use}, so it is left as it is");
            self.outcome.findings.warn(Reason::FloatingIPOrphaned, message);
            return Ok(());
        }
        let (delete, guest) = (protections.is_empty(), self.ledger.register.guest(address, members));
        if !delete && address.instance.is_none() {
            let is_left_behind =
                members.lead().wants_addresses() && facts.clusters.is_retained_here(address) && guest.is_none();
            return if is_left_behind { self.update_mark(held, true).map(drop) } else { Ok(()) };
        }
        if let Some(guest) = guest {
            return blocked(format!("{address} is kept until Service {} no longer lists it", guest.key));
        }
        match self.prepare_detach(address, Operation::Release(address.id)) {
            Ok(true) => {}
            Err(problem) if !matches!(problem.reason, Reason::HolderFailed | Reason::SledNotAnswering) => {
                return blocked(problem.message);
            }
            other => return other.map(drop),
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
