//! What is wrong with a Service, for its `Served` condition and its Warnings.

use std::collections::BTreeSet;

use super::rows::Sheet;
use super::status::{Row, Rows};
use crate::balancer::plan::act::Outcome;
use crate::balancer::plan::assign::{Frontend, Held};
use crate::balancer::plan::findings::{Findings, Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Phase, Service};
use crate::balancer::plan::place::{Candidate, takeovers};
use crate::base::net::Protocol;
use crate::cluster::annotations;
use crate::config::Risk;

#[derive(Default)]
pub struct Review {
    pub warnings: Vec<Problem>,
    /// The first reason why it does not have what it asks for.
    pub unmet: Option<Problem>,
    /// Why an address is not where it should be.
    pub hindrance: Option<Problem>,
    /// Why a node entry has to go at once.
    pub withdrawal: Option<Problem>,
    /// The risks with which it serves.
    pub tolerated: BTreeSet<Risk>,
    /// None of its ports can get traffic, wherever its address is.
    pub is_futile: bool,
    /// A step or a read is about to change the picture.
    pub is_unsettled: bool,
}

impl Review {
    fn fail(&mut self, problem: Problem) {
        self.unmet.get_or_insert_with(|| problem.clone());
        self.warnings.push(problem);
    }
}

impl<'a> Sheet<'a, '_> {
    pub fn review(&self, rows: &Rows, review: &mut Review) {
        review.withdrawal = self.withdrawal();
        if self.service.record.ports.iter().any(|port| port.protocol == Protocol::Sctp) {
            let problem =
                Problem::new(Reason::RequestNotHonoured, "the rack drops SCTP, so those ports get no traffic");
            review.is_futile = self.service.record.ports.iter().all(|port| port.protocol == Protocol::Sctp);
            if review.is_futile { review.fail(problem) } else { review.warnings.push(problem) }
        }
        self.add(&self.ledger.findings[self.service.rank], review);
        self.parts().for_each(|(frontend, outcome)| self.review_part(frontend, outcome, rows, review));
        match &self.owner.unread {
            Some(Unresolved::Problem(cause)) if !self.ledger.is_displaced(self.service) => {
                let problem = self.explain_unread(cause, rows);
                review.warnings.push(problem.clone());
                review.hindrance = Some(problem);
            }
            Some(Unresolved::Waiting) => review.is_unsettled = true,
            _ => {}
        }
    }

    /// A Service can do without the second family under `PreferDualStack`, whatever the cause.
    fn add(&self, findings: &Findings, review: &mut Review) {
        for (family, problem) in &findings.unmet {
            match *family {
                Some(family) if !self.owner.members.carries(self.service, family) => {}
                Some(family) if self.owner.is_optional_for(self.service, family) => {
                    review.warnings.push(Problem::new(Reason::IPFamilyUnavailable, &problem.message));
                }
                _ => review.fail(problem.clone()),
            }
        }
        review.warnings.extend(findings.warnings.iter().cloned());
    }

    fn review_part(&self, frontend: &'a Frontend<'a>, outcome: &Outcome, rows: &Rows, review: &mut Review) {
        let (facts, service, risks) = (self.facts, self.service, self.risks(frontend));
        self.add(&frontend.findings, review);
        self.add(&outcome.findings, review);
        let is_unsettled = outcome.is_waiting || !outcome.changing.is_empty();
        review.is_unsettled |= is_unsettled;

        let own = rows.all.iter().filter(|row| frontend.has(row.ip) || frontend.is_restoring(row.ip));
        let node_of = |row: &Row| facts.nodes.get(row.holder?);
        for row in own.clone() {
            let is_at_rest = row.serves() && !row.is_unread && !is_unsettled;
            let (tolerated, warnings) = risks.review(Candidate::at(row.kind, row.ip), node_of(row), is_at_rest);
            review.tolerated.extend(tolerated);
            review.warnings.extend(warnings.into_iter().filter(|_| !is_unsettled));
        }
        let main = own.clone().next();
        let hindrance = self.hindrance(frontend, outcome, main);
        review.hindrance = review.hindrance.take().or(hindrance.clone());
        if is_unsettled {
            return;
        }
        let serves = |held: Held| {
            !frontend.members.carries(service, held.family())
                || own.clone().any(|row| row.ip == held.ip && row.serves())
        };
        let lacks_one = frontend.has_siblings && frontend.keep.is_empty();
        match hindrance {
            Some(problem) if lacks_one || !frontend.required().all(serves) => review.fail(problem),
            other => review.warnings.extend(other),
        }
        if let Some((main, holder)) = main.filter(|main| main.serves()).and_then(|main| Some((main, node_of(main)?))) {
            review.warnings.extend(takeovers(facts, service, holder).filter(|_| !main.entries.is_empty()));
            review.warnings.extend(outcome.advice.iter().cloned());
        }
    }

    fn hindrance(&self, frontend: &Frontend, outcome: &Outcome, main: Option<&Row>) -> Option<Problem> {
        let (service, trouble) = (self.service, main.and_then(|main| self.trouble(main)));
        let stuck = outcome.stuck.clone().or(outcome.halt.clone().filter(|_| !main.is_some_and(Row::serves)));
        // Oxide's trouble, or a pause, is only half of why a Service is down.
        let is_up = main.and_then(|main| self.facts.nodes.get(main.holder?)).is_some_and(|node| node.is_up());
        let stuck = stuck.map(|stuck| stuck.after(trouble.clone().filter(|_| is_up || stuck.reason == Reason::Paused)));
        let left_out = outcome.left_out.iter().find(|(rank, _)| *rank == service.rank).map(|(_, why)| why.clone());
        let is_outvoted = !outcome.suited.is_empty() && !outcome.suits(frontend, service);
        let outvoted = "it shares its address, which stays with the other Services";
        let outvoted = is_outvoted.then(|| Problem::new(Reason::NoEligibleNode, outvoted).after(trouble));
        let taken = || {
            let (port, user) = frontend.keep.iter().find_map(|held| self.bookings.ports.clash(service, held.ip))?;
            let message = format!("Service {user} uses {port} on this address until it has another");
            Some(Problem::new(Reason::SharingConflict, message))
        };
        let shortage =
            outcome.targets.choice.shortage.clone().filter(|_| !(service.has_unplaced_pods && service.has_no_pod));
        stuck.or(left_out).or(shortage).or(outvoted).or_else(taken)
    }

    /// What keeps an address from serving on its holder, as the start of a message.
    pub fn trouble(&self, row: &Row) -> Option<String> {
        let node = self.facts.nodes.get(row.holder.filter(|_| !row.serves())?)?;
        Some(self.facts.health(node, self.service).problem()?.of_holder(node.name()))
    }

    fn explain_unread(&self, cause: &Problem, rows: &Rows) -> Problem {
        let is_gone = |row: &Row| row.holder.is_some_and(|id| self.facts.nodes.get(id).is_none());
        let gone = rows.main().any(is_gone).then(|| "a holder's Node is gone; ".to_owned());
        let trouble = rows.main().find_map(|row| self.trouble(row)).or(gone).filter(|_| !rows.are_served());
        let at_stake = rows.all.first().filter(|_| cause.reason == Reason::ClusterIDMismatch);
        let prefix = trouble.or(at_stake.map(|main| format!("{} is left as it is: ", main.ip)));
        cause.after(prefix.filter(|_| !self.facts.is_copy()))
    }

    /// A node entry whose port is someone else's.
    fn withdrawal(&self) -> Option<Problem> {
        let (facts, service) = (self.facts, self.service);
        let conflict = |ip| match facts.nodes.with_ip(ip) {
            Some(node) => self.bookings.ports.conflict(facts, service, node),
            None => (self.bookings.ports.clash(service, ip))
                .map(|(port, user)| format!("{port} on {ip} belongs to Service {user}")),
        };
        let cause = service.node_entries().find_map(conflict).filter(|_| !self.ledger.is_displaced(service))?;
        let message = format!("{cause}, so this Service is no longer published there; change the port or add a node");
        Some(Problem::new(Reason::PortConflict, message))
    }
}

/// For a class that was probably meant for us, or a Service that only its address still makes ours.
pub fn about_class(facts: &Facts, service: &Service) -> Option<Problem> {
    let (record, ours) = (&service.record, &facts.settings.class);
    if !record.is_load_balancer() || record.deleting || service.is_selected(facts.settings) {
        return None;
    }
    match (service.phase, &record.load_balancer_class) {
        (Phase::Active, class) => {
            let cause = class.as_ref().map_or("serveUnclassed is false".to_owned(), |_| format!("class is now {ours}"));
            let message = format!(
                "loadBalancers.{cause}, but this Service has an address of ours, so it is still served; to hand it over, make it a ClusterIP Service and then a LoadBalancer again, with the class {ours} if it is to stay ours"
            );
            Some(Problem::new(Reason::NoLongerSelected, message))
        }
        (_, Some(class)) if class.starts_with(annotations::PREFIX) => {
            let message = format!(
                "loadBalancerClass is {class}, and this controller serves {ours}; create the Service again with that"
            );
            Some(Problem::new(Reason::UnknownClass, message))
        }
        _ => None,
    }
}
