//! Gives each Service its status, its Warnings and a verdict.

use super::rows::Sheet;
use super::troubles::Troubles;
use super::writing::{overwriter, write};
use super::{companions, firewall, inventory, mixed_pools, warnings};
use crate::balancer::model::{AddressReport, PlannedStep, Verdict};
use crate::balancer::plan::act::{Actions, Release};
use crate::balancer::plan::assign::Ledger;
use crate::balancer::plan::findings::{Problem, Unresolved};
use crate::balancer::plan::observe::{Facts, Phase, Service};
use crate::base::clock::Moment;
use crate::cluster::events::{Event, Reason};
use crate::cluster::{CLEANUP_FINALIZER, Claim, OWN_FINALIZER, Status};
use crate::firewall::Desired;
use crate::shared::Holding;

/// For one Service at one time.
const MAX_WARNINGS: usize = 10;

pub struct Reports<'a> {
    /// In the ledger's order.
    pub services: Vec<Report<'a>>,
    pub companions: Vec<PlannedStep>,
    pub warnings: Vec<Event>,
    pub firewall: Option<Desired>,
    pub addresses: Result<AddressReport, String>,
    pub holding: Option<Holding>,
}

pub struct Report<'a> {
    pub service: &'a Service<'a>,
    pub write: Option<PlannedStep>,
    pub verdict: Verdict,
    pub troubles_due: Vec<(Reason, Moment)>,
    pub troubles: Vec<Reason>,
    warnings: Vec<Problem>,
}

impl<'a> Report<'a> {
    fn new(service: &'a Service<'a>, verdict: Verdict) -> Self {
        Self { service, write: None, verdict, troubles_due: Vec::new(), troubles: Vec::new(), warnings: Vec::new() }
    }
}

pub fn publish<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>, actions: &Actions<'a>) -> Reports<'a> {
    let (mut services, mut events) = (Vec::with_capacity(ledger.owners.len()), inventory::warnings(facts, ledger));
    let mut rules = facts.manages_firewall().then(|| firewall::no_rules(facts));
    let event =
        |service: &Service, problem: Problem| Event::new(service.record.reference(), problem.reason, problem.message);
    for (owner, outcomes) in ledger.owners.iter().zip(&actions.outcomes) {
        let (bookings, steps) = (&actions.bookings, &actions.steps[owner.members.lead().rank]);
        for &service in owner.members.iter() {
            let sheet = Sheet { facts, ledger, bookings, owner, outcomes, steps, service };
            let claim_first = actions.claim_first.get(&service.rank);
            let mut report = match service.phase {
                Phase::Active => serving(sheet, claim_first),
                Phase::Releasing(_) => releasing(sheet, &actions.releases[&service.rank], claim_first),
                _ => Report::new(service, Verdict::Leaving),
            };
            if let Some(rules) = &mut rules {
                sheet.add_rules(&report.verdict, &mut report.warnings, rules);
            }
            events.extend(report.warnings.drain(..).take(MAX_WARNINGS).map(|problem| event(service, problem)));
            services.extend((service.phase != Phase::Arriving).then_some(report));
        }
    }
    events.extend(mixed_pools::warnings(facts, ledger));
    events.extend(facts.services.iter().filter_map(|it| Some(event(it, warnings::about_class(facts, it)?))));
    let companions = companions::writes(facts, &mut events);
    let (addresses, holding) = (inventory::addresses(facts, ledger), inventory::holding(facts, ledger));
    Reports { services, companions, warnings: events, firewall: rules, addresses, holding }
}

fn serving<'a>(sheet: Sheet<'a, '_>, claim_first: Option<&Claim>) -> Report<'a> {
    let (facts, service, rows, stored) = (sheet.facts, sheet.service, sheet.rows(), sheet.service.stored());
    let mut review = sheet.review(&rows);
    let mut claim =
        sheet.claim(&rows, Claim { tolerated: review.tolerated.clone(), ..claim_first.cloned().unwrap_or_default() });
    let (served, verdict) = sheet.served(&rows, &review);
    let Troubles { due: troubles_due, lasting, condition: healthy, lesser } =
        sheet.troubles(&rows, review.is_unsettled);
    claim.also = if served.is_some() { lesser } else { Default::default() };
    let conditions = served.map_or(Vec::new(), |served| healthy.into_iter().chain([served]).collect());
    let status = claim.stored_in(Status { ingress: rows.ingress(), conditions });
    let troubles = lasting.iter().map(|problem| problem.reason).collect();
    // The others have been told where they were found.
    review.warn(
        lasting.into_iter().filter(|it| !matches!(it.reason, Reason::OxideUnavailable | Reason::InvalidAnnotation)),
    );
    let is_current = status == *stored || service.says_the_same_as(&status);
    review.warn(overwriter(facts, service, &status).filter(|_| !is_current));

    // A neighbour that fails over first takes along the evidence for a tolerated risk.
    let is_claim_due = claim_first.is_some() || !claim.tolerated.is_subset(&service.claim.tolerated);
    let is_urgent = || review.withdrawal.is_some() || sheet.ledger.is_displaced(service) || sheet.is_urgent(&rows);
    let is_due = !is_current && (!review.is_unsettled || is_urgent() || (is_claim_due && sheet.is_outdated(&rows)));
    let mut step = match is_claim_due {
        _ if is_due => Some(status),
        true => {
            let Claim { ports, published, moving, draining, withheld, group, also, paused, .. } = service.claim.clone();
            Some(
                Claim { ports, published, moving, draining, withheld, group, also, paused, ..claim }
                    .stored_in(stored.clone()),
            )
        }
        false => service.lacking_finalizer.map(|_| stored.clone()),
    }
    .and_then(|status| write(facts, service, status, Vec::new()));
    if let Some(step) = step.as_mut().filter(|_| is_due) {
        let repair = || Some((Reason::FloatingIPRepaired, rows.0.iter().find_map(|row| sheet.repair(row))?));
        let withdrawal = review.withdrawal.map(|problem| (problem.reason, problem.message));
        step.announce =
            withdrawal.or_else(|| Some((Reason::AddressDraining, sheet.new_drains(&rows)?))).or_else(repair);
    }
    let is_done = is_current && !review.is_unsettled && step.is_none() && !service.is_publishing();
    let verdict = if is_done { verdict } else { Verdict::Working };
    Report { service, write: step, verdict, troubles_due, troubles, warnings: review.warnings }
}

fn releasing<'a>(sheet: Sheet<'a, '_>, release: &Release, claim_first: Option<&Claim>) -> Report<'a> {
    let Sheet { facts, service, .. } = sheet;
    let (record, mut report) = (&service.record, Report::new(service, Verdict::Working));
    // The conditions would outlive a change of type.
    let mut status = Status { ingress: service.stored().ingress.clone(), conditions: Vec::new() };
    match (release, claim_first) {
        (Err(Unresolved::Problem(problem)), _) => {
            (report.verdict, report.warnings) = (Verdict::Blocked(problem.message.clone()), vec![problem.clone()])
        }
        (Err(_), Some(additions)) => {
            report.write = write(facts, service, service.claim.clone().with(additions).stored_in(status), Vec::new())
        }
        (Err(_), None) => {}
        (Ok(warnings), _) => {
            // The ingress may be another controller's by now.
            status.ingress.retain(|_| record.is_load_balancer() && !service.is_ours(facts.settings));
            let mut finalizers = Vec::from_iter(record.has_own_finalizer().then_some(OWN_FINALIZER));
            finalizers.extend((record.has_finalizer() && !facts.settings.serve_unclassed).then_some(CLEANUP_FINALIZER));
            if !service.exists || (*service.stored() == status && finalizers.is_empty()) {
                report.verdict = Verdict::Released;
            }
            (report.write, report.warnings) = (write(facts, service, status, finalizers), warnings.clone());
        }
    }
    report
}
