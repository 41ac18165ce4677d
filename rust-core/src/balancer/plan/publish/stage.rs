//! Gives each Service its status, its Warnings and a verdict.

use itertools::Itertools;

use super::rows::Sheet;
use super::timing::{overwriter, write};
use super::troubles::Troubles;
use super::warnings::{self, Review};
use super::{companions, firewall, inventory};
use crate::balancer::model::{PlannedStep, Reports, Verdict};
use crate::balancer::plan::act::Actions;
use crate::balancer::plan::assign::Ledger;
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Phase};
use crate::cluster::{CLEANUP_FINALIZER, Claim, OWN_FINALIZER, Status};

/// For one Service at one time.
const MAX_WARNINGS: usize = 10;

/// Each with its owner's place in the ledger. Those for companions have the place after the last.
pub type Writes = Vec<(usize, PlannedStep)>;

pub fn publish<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>, actions: &Actions<'a>) -> (Reports, Writes) {
    let (mut writes, mut reports) = (Vec::new(), inventory::report(facts, ledger));
    reports.firewall = facts.manages_firewall().then(|| firewall::no_rules(facts));
    for (at, (owner, outcomes)) in ledger.owners.iter().zip(&actions.outcomes).enumerate() {
        for &service in owner.members.iter() {
            let sheet = Sheet { facts, ledger, bookings: &actions.bookings, owner, outcomes, service };
            let (record, mut review) = (&service.record, Review::default());
            let (write, verdict) = match service.phase {
                Phase::Active => serving(sheet, &mut review, &mut reports),
                Phase::Releasing(_) => releasing(sheet, &mut review),
                _ => (None, Verdict::Leaving),
            };
            reports.firewall.iter_mut().for_each(|rules| sheet.add_rules(&verdict, &mut review.warnings, rules));
            reports.warnings.extend(review.warnings.into_iter().unique().take(MAX_WARNINGS).map(|it| it.about(record)));
            let verdict = (service.phase != Phase::Arriving).then(|| (record.resource_version.clone(), verdict));
            reports.verdicts.extend(verdict.map(|verdict| (record.uid.clone(), verdict)));
            writes.extend(write.map(|write| (at, write)));
        }
    }
    let classes = facts.services.iter().filter_map(|it| Some(warnings::about_class(facts, it)?.about(&it.record)));
    reports.warnings.extend(inventory::mixed_pools(facts, ledger).into_iter().chain(classes));
    writes
        .extend(companions::writes(facts, &mut reports.warnings).into_iter().map(|write| (ledger.owners.len(), write)));
    (reports, writes)
}

fn serving(sheet: Sheet, review: &mut Review, reports: &mut Reports) -> (Option<PlannedStep>, Verdict) {
    let (facts, service, rows, stored) = (sheet.facts, sheet.service, sheet.rows(), sheet.service.stored());
    sheet.review(&rows, review);
    reports.has_outage |= rows.all.iter().any(|row| sheet.is_in_trouble(row));
    let claim_first = sheet.claim_first();
    let additions = Claim { tolerated: review.tolerated.clone(), ..claim_first.clone().unwrap_or_default() };
    let (mut claim, (served, verdict)) = (sheet.claim(&rows, additions), sheet.served(&rows, review));
    let Troubles { due, lasting, condition: healthy, lesser } = sheet.troubles(&rows, review.is_unsettled);
    reports.troubled.extend((!due.is_empty()).then(|| (service.record.uid.clone(), due)));
    reports.troubles.extend(lasting.iter().map(|problem| problem.reason));
    // The others have been told where they were found.
    let is_news = |it: &Problem| !matches!(it.reason, Reason::OxideUnavailable | Reason::InvalidAnnotation);
    review.warnings.extend(lasting.into_iter().filter(is_news));
    claim.also = if served.is_some() { lesser } else { Default::default() };
    let conditions = served.map_or(Vec::new(), |served| healthy.into_iter().chain([served]).collect());
    let status = claim.stored_in(Status { ingress: rows.ingress(), conditions });
    let is_current = status == *stored || service.says_the_same_as(&status);
    review.warnings.extend(overwriter(facts, service, &status).filter(|_| !is_current));

    // A neighbour that fails over first takes along the evidence for a tolerated risk.
    let is_claim_due = claim_first.is_some() || !claim.tolerated.is_subset(&service.claim.tolerated);
    let is_urgent = || review.withdrawal.is_some() || sheet.ledger.is_displaced(service) || sheet.is_urgent(&rows);
    let is_due = !is_current && (!review.is_unsettled || is_urgent() || (is_claim_due && sheet.is_outdated(&rows)));
    let status = match is_claim_due {
        _ if is_due => Some(status),
        true => Some(claim.with_display_of(&service.claim).stored_in(stored.clone())),
        false => service.lacking_finalizer.map(|_| stored.clone()),
    };
    let mut step = status.and_then(|status| write(facts, service, status, Vec::new()));
    if let Some(step) = step.as_mut().filter(|_| is_due) {
        let repair = || Some((Reason::FloatingIPRepaired, rows.all.iter().find_map(|row| sheet.repair(row))?));
        let withdrawal = review.withdrawal.take().map(|problem| (problem.reason, problem.message));
        step.announce =
            withdrawal.or_else(|| Some((Reason::AddressDraining, sheet.new_drains(&rows)?))).or_else(repair);
    }
    let is_done = is_current && !review.is_unsettled && step.is_none() && !service.is_publishing();
    (step, if is_done { verdict } else { Verdict::Working })
}

fn releasing(sheet: Sheet, review: &mut Review) -> (Option<PlannedStep>, Verdict) {
    let (facts, service, record, outcome) = (sheet.facts, sheet.service, &sheet.service.record, sheet.outcomes.first());
    // The conditions would outlive a change of type.
    let mut status = Status { ingress: service.stored().ingress.clone(), conditions: Vec::new() };
    match outcome.and_then(|outcome| Some((outcome.release.as_ref()?, outcome))) {
        Some((Ok(()), outcome)) => review.warnings.extend(outcome.findings.warnings.iter().cloned()),
        Some((Err(Unresolved::Problem(problem)), _)) => {
            review.warnings.push(problem.clone());
            return (None, Verdict::Blocked(problem.message.clone()));
        }
        _ => {
            let status = sheet.claim_first().map(|additions| service.claim.clone().with(&additions).stored_in(status));
            return (status.and_then(|status| write(facts, service, status, Vec::new())), Verdict::Working);
        }
    }
    // The ingress may be another controller's by now.
    status.ingress.retain(|_| record.is_load_balancer() && !service.is_ours(facts.settings));
    let mut finalizers = Vec::from_iter(record.has_own_finalizer().then_some(OWN_FINALIZER));
    finalizers.extend((record.has_finalizer() && !facts.settings.serve_unclassed).then_some(CLEANUP_FINALIZER));
    let is_done = !service.exists || (*service.stored() == status && finalizers.is_empty());
    (write(facts, service, status, finalizers), if is_done { Verdict::Released } else { Verdict::Working })
}
