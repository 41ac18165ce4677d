//! Whether a status is written now. One write does for a whole change, unless clients would notice the wait.

use super::rows::Sheet;
use super::status::{Row, Rows};
use crate::balancer::model::{PendingStatus, PlannedStep, Retry, Step, Subject};
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Service};
use crate::cluster::{Publication, Status};

/// How often in a row one status is written before it counts as being overwritten.
const TOLERATED_REPEATS: u32 = 2;

impl Sheet<'_, '_> {
    pub fn is_urgent(&self, rows: &Rows) -> bool {
        let service = self.service;
        // Tries of a failing detach may follow each other without a pause, and then no plan is settled.
        let has_come_back = |row: &Row| row.serves() && !service.listed.is_empty() && !self.is_guest(row);
        let has_turned = match service.is_served() {
            true => !rows.are_served() && rows.main().any(|row| self.has_gone_down(row)),
            false => rows.main().any(has_come_back),
        };
        // The first reads are a moment away, and may well show more.
        let is_early = matches!(self.owner.unread, Some(Unresolved::Waiting));
        !is_early && (has_turned || rows.all.iter().any(|row| self.does_traffic_wait(rows, row)))
    }

    fn does_traffic_wait(&self, rows: &Rows, row: &Row) -> bool {
        let (facts, service, stored) = (self.facts, self.service, self.service.stored());
        let was_shown = service.publications.iter().any(|own| own.ip == row.ip && own.is_shown);
        let (heading, announced) = (row.heading.map(|(to, _)| to), service.claim.moving.get(&row.ip).copied());
        let has_moved = row.holder.is_some_and(|id| !service.is_published_on(id));
        let is_late = || has_moved && facts.with_ip(row.ip).is_some_and(|it| !facts.wait_for_journey(it));
        let is_missing = !row.entries.iter().all(|&ip| stored.is_in_ingress(ip));
        let is_dropped =
            (was_shown && !rows.is_shown(row)) || (stored.is_in_ingress(row.ip) && !rows.is_in_ingress(row));
        match row.serves() {
            // A node's ports are not kept for a move that has come to nothing.
            _ if heading != announced && (heading.is_some() || row.is_down) => true,
            true => service.lists(row.ip) && (is_missing || rows.is_shown(row) != was_shown || is_late()),
            false => row.is_down && is_dropped,
        }
    }

    /// Not while a failover may yet end in time to make one write do.
    fn has_gone_down(&self, row: &Row) -> bool {
        let Some(address) = self.facts.with_ip(row.ip) else { return row.is_down };
        let subjects = [Some(Subject::Address(address.id)), address.instance.map(Subject::Instance)];
        let is_changing =
            self.outcomes.iter().flat_map(|outcome| &outcome.changing).any(|it| subjects.contains(&Some(*it)));
        let is_overdue = (row.is_down || row.holder.is_none()) && !self.facts.wait_for_journey(address);
        is_overdue || (row.is_down && !is_changing)
    }

    pub fn is_in_trouble(&self, row: &Row) -> bool {
        let is_suspect = |holder| !self.facts.health(holder, self.service).works();
        let holder = row.holder.and_then(|id| self.facts.nodes.get(id));
        self.service.lists(row.ip) && !self.service.has_no_pod && (!row.serves() || holder.is_some_and(is_suspect))
    }

    /// Whether a write of the claim alone would repeat something that no longer holds.
    pub fn is_outdated(&self, rows: &Rows) -> bool {
        let has_moved = |own: &Publication| rows.all.iter().any(|row| row.ip == own.ip && row.holder != own.holder);
        let mut placed = self.service.publications.iter().filter(|own| own.holder.is_some());
        self.service.is_served() && (!rows.are_served() || placed.any(has_moved))
    }
}

/// A step to write `status` and remove these finalizers, unless that would change nothing or has to wait.
pub fn write(facts: &Facts, service: &Service, status: Status, finalizers: Vec<&'static str>) -> Option<PlannedStep> {
    let must_wait = |sent: &PendingStatus| {
        sent.failed.is_none_or(|at| facts.wait_until(at.plus(facts.rest(Retry::Status, sent.failures))))
    };
    let (finalizer, resource_version) = (service.lacking_finalizer, service.record.resource_version.clone());
    let is_news = status != *service.stored() && overwriter(facts, service, &status).is_none();
    let is_due = is_news || finalizer.is_some() || !finalizers.is_empty();
    let step = Step::Publish { resource_version, status, finalizer, drop_finalizers: finalizers };
    let may_write = service.exists && is_due && !service.pending.is_some_and(must_wait);
    may_write.then(|| PlannedStep { service: service.record.reference(), step, announce: None })
}

/// Who is to blame, if we have written this very status again and again, and the next time is not due.
pub fn overwriter(facts: &Facts, service: &Service, status: &Status) -> Option<Problem> {
    let last = service.last_written.filter(|it| it.repeats >= TOLERATED_REPEATS && it.status == *status)?;
    let rest = facts.rest(Retry::Overwritten, last.repeats + 1 - TOLERATED_REPEATS);
    let manager = Some(&*service.record.status_manager).filter(|name| !name.is_empty()).unwrap_or("of unknown name");
    let message = format!(
        "field manager {manager} keeps overwriting this Service's status, so it is put right less and less often; stop that controller, or give the Service its loadBalancerClass"
    );
    facts.wait_until(last.at.plus(rest)).then(|| Problem::new(Reason::StatusOverwritten, message))
}
