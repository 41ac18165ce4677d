//! The `Served` condition, and the verdict for the framework.

use super::rows::Sheet;
use super::status::{Row, Rows};
use super::warnings::Review;
use crate::balancer::model::Verdict;
use crate::base::text;
use crate::cluster::annotations::PAUSED;
use crate::cluster::events::Reason;
use crate::cluster::{Condition, SERVED, Status};

impl Sheet<'_, '_> {
    pub fn served(&self, rows: &Rows, review: &Review) -> (Option<Condition>, Verdict) {
        let (is_confirmed, stored) = (self.owner.unread.is_none(), self.service.stored().condition(SERVED));
        if !rows.are_served() || review.is_futile {
            // A withdrawal leaves no holder on record, so only Oxide could show the conflict again.
            let withdrawn = stored.filter(|stored| !is_confirmed && stored.reason == Reason::PortConflict.to_string());
            let trouble = || rows.all.first().and_then(|main| self.trouble(main)).unwrap_or_default();
            let problem = review.withdrawal.as_ref().or(review.hindrance.as_ref()).or(review.unmet.as_ref());
            let (reason, message) = match (withdrawn.filter(|_| review.withdrawal.is_none()), problem) {
                (Some(stored), _) => (stored.reason.as_str(), stored.message.clone()),
                (None, Some(problem)) => (problem.reason.into(), problem.message.clone()),
                (None, None) => ("Moving", trouble() + "the address is on its way to a node"),
            };
            return (Some(condition(SERVED, "False", reason, message.clone())), Verdict::Blocked(message));
        }
        let mut message = rows.served_by(|id| self.facts.name_of(id));
        let paused = self.owner.members.paused_by;
        message.extend(paused.map(|_| format!(", and paused: nothing moves until {PAUSED} is removed")));
        message.extend(review.unmet.iter().map(|problem| format!(", but {}", problem.message)));
        let hidden = rows.all.iter().filter(|row| !is_confirmed && !rows.is_shown(row) && row.draining.is_none());
        let hidden = text::first_few(hidden.map(|row| row.ip));
        if !hidden.is_empty() {
            message += &format!(", but the status leaves out {hidden} until Oxide can be read");
        }
        let blocked = review.unmet.as_ref().or(review.hindrance.as_ref().filter(|_| !is_confirmed));
        // What only Oxide could show stays as it was. Upstream's status gets our condition when we have seen its address.
        let has_news = || review.unmet.is_some() || !hidden.is_empty() || !self.is_as_stored(rows);
        let is_kept = !is_confirmed && (stored.is_none() || !has_news());
        let served = if is_kept { stored.cloned() } else { Some(condition(SERVED, "True", "Attached", message)) };
        (served, blocked.map_or(Verdict::Served, |problem| Verdict::Blocked(problem.message.clone())))
    }

    /// Whether the status has it served on just these addresses and holders, and paused or not as it is.
    fn is_as_stored(&self, rows: &Rows) -> bool {
        let (service, mut claim) = (self.service, self.service.claim.clone());
        rows.record_in(&mut claim);
        let status = claim.stored_in(Status { ingress: rows.ingress(), ..service.stored().clone() });
        let is_paused = self.owner.members.paused_by.is_some();
        service.is_served() && claim.paused == is_paused && service.says_the_same_as(&status)
    }

    /// What to say of the addresses that this status takes off the list for DNS.
    pub fn new_drains(&self, rows: &Rows) -> Option<String> {
        let was_draining = |row: &Row| self.service.claim.draining.contains_key(&row.ip);
        let new = rows.all.iter().filter(|row| row.draining.is_some() && !was_draining(row));
        let first = new.clone().next()?;
        let cause = self.parts().find(|(frontend, _)| frontend.has(first.ip)).and_then(|(_, outcome)| outcome.draining);
        let time = self.facts.drain_time(self.service, first.kind);
        let after = if time.is_zero() { String::new() } else { format!(" after {}", humantime::format_duration(time)) };
        let fate = cause.map_or(format!("It is released{after}"), |cause| {
            format!("It moves{after} once a node can take it ({cause})")
        });
        Some(format!("Took {} off the list for DNS. {fate}", text::first_few(new.map(|row| row.ip))))
    }

    /// What to say if the status follows an address to a node that we did not put it on.
    pub fn repair(&self, row: &Row) -> Option<String> {
        let Self { facts, service, owner, .. } = *self;
        let address =
            facts.with_ip(row.ip).filter(|it| owner.members.signer(it).rank == service.rank && !self.is_guest(row))?;
        let is = facts.nodes.get(row.holder?).filter(|node| !facts.history.has_placed(address.id, node.id))?.name();
        let was = facts.nodes.get(service.publications.iter().find(|own| own.ip == row.ip)?.holder?)?.name();
        (was != is).then(|| format!("Found the address on node {is} instead of {was}, and published it there"))
    }
}

pub fn condition(kind: &str, status: &str, reason: &str, message: String) -> Condition {
    Condition { kind: kind.into(), status: status.into(), reason: reason.into(), message: text::message(message) }
}
