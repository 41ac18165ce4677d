//! Goes through the owners. Choosing a node and booking it alternate, so that no two frontends get one place.

use std::collections::HashMap;

use super::actions::{Actions, Outcome};
use super::pass::Pass;
use super::{orphans, recovery, release};
use crate::balancer::model::{Probe, Subject};
use crate::balancer::plan::assign::{Access, Frontend, Ledger, Owner};
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Activity, Facts, Phase};
use crate::balancer::plan::place::{self, Bookings, Requirements, Targets};
use crate::cluster::annotations::PAUSED;

struct Stage<'a> {
    facts: &'a Facts<'a>,
    ledger: &'a Ledger<'a>,
    actions: Actions<'a>,
    /// By namespace: the allocations of this plan that add to its quota.
    spent: HashMap<&'a str, usize>,
    /// The holders' probes for which the likely next holders have been worked out.
    searched: Vec<Probe>,
}

pub fn act<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>) -> Actions<'a> {
    let mut bookings = Bookings::new(facts, ledger);
    place::settle_ports(facts, ledger, &mut bookings);
    let actions = Actions { steps: vec![Vec::new(); facts.services.len()], bookings, ..Actions::default() };
    let mut stage = Stage { facts, ledger, actions, spent: HashMap::new(), searched: Vec::new() };
    ledger.owners.iter().for_each(|owner| stage.plan_owner(owner));
    place::probe_others(facts, ledger);
    let mut actions = stage.actions;
    actions.orphan_steps = orphans::steps(facts, ledger, &mut actions.bookings);
    actions
}

impl<'a> Stage<'a> {
    fn plan_owner(&mut self, owner: &'a Owner<'a>) {
        let (facts, lead) = (self.facts, owner.members.lead());
        let outcomes = match lead.phase {
            Phase::Active | Phase::Arriving => {
                // One that is off the list has the first choice of a node, since the others' turns depend on it.
                let is_off = |it: &Frontend| {
                    it.is_wanted && it.published.iter().any(|own| own.draining_since.is_some() || !own.was_serving)
                };
                let mut in_turn = Vec::from_iter(owner.frontends.iter().enumerate());
                in_turn.sort_by_key(|(_, frontend)| !is_off(frontend));
                let mut outcomes = Vec::from_iter(owner.frontends.iter().map(|_| None));
                for (at, frontend) in in_turn {
                    outcomes[at] = Some(self.serve(owner, frontend, &outcomes));
                }
                outcomes.into_iter().flatten().collect()
            }
            Phase::Releasing(since) => {
                let mut release = release::require_certainty(facts, owner, since);
                if let Some(frontend) = owner.frontends.first().filter(|_| release.is_ok()) {
                    self.run(frontend, Outcome::default(), |pass| release = pass.release_all(since));
                }
                self.actions.releases.insert(lead.rank, release);
                Vec::new()
            }
            Phase::Leaving | Phase::Unmanaged => Vec::new(),
        };
        self.actions.outcomes.push(outcomes);
        // An instance that we stopped is started again, whatever has been asked since.
        for &member in owner.members.iter() {
            recovery::add_restarts(facts, self.ledger, member, &mut self.actions);
            self.actions.watched.extend(&member.claim.restart);
        }
        self.actions.watched.extend(owner.all().filter_map(|held| held.instance));
    }

    fn serve(&mut self, owner: &'a Owner<'a>, frontend: &'a Frontend<'a>, earlier: &[Option<Outcome>]) -> Outcome<'a> {
        let facts = self.facts;
        // In a burst most have nothing but an allocation in flight, and a search for a node would conclude nothing.
        let is_allocating = |activity| {
            frontend.is_new()
                && frontend.keep.is_empty()
                && frontend.subjects().any(|it| facts.activity(it) == activity)
        };
        if is_allocating(Activity::Busy) || !frontend.members.lead().is_guarded() {
            return Outcome { is_waiting: true, ..Outcome::default() };
        }
        place::wait_for_groups(facts, frontend);
        let all = Requirements::new(facts, &self.actions.bookings, frontend, &frontend.members);
        let (suited, left_out) = place::suited_members(&all);
        let targets = match is_allocating(Activity::Overdue) {
            true => Targets::default(),
            false => Targets::of(&all.for_services(&suited)),
        };
        let in_place = all.for_services(&suited).for_addresses(frontend.keep.iter().copied());
        let holder = frontend.keep.iter().copied().find_map(|held| frontend.holder(facts, held));
        let advice = holder.map_or(Vec::new(), |holder| place::about_holder(&in_place, &targets, holder));
        let is_alone = owner.frontends.iter().filter(|it| it.was_serving()).nth(1).is_none();
        let no_failover = holder.filter(|_| is_alone).and_then(|holder| place::why_no_failover(&in_place, holder));
        if facts.settings.health_check.enabled {
            place::probe_holders(&all.for_addresses(frontend.keep.iter().copied()), &mut self.searched);
        }
        if facts.is_dry_run {
            self.actions.weaknesses.extend(place::weaknesses(&in_place));
        }
        let is_unread = frontend.all().filter(|held| facts.watch_attachment(held.address)).count() > 0;
        let lacks_rules = frontend.members.iter().any(|member| all.risks(member).wait_for_firewall());
        let is_waiting = is_unread || lacks_rules || targets.is_waiting || frontend.is_waiting;

        let namespace = frontend.members.namespace();
        let spent = self.spent.get(namespace).copied().unwrap_or(0);
        let limit = frontend
            .missing
            .first()
            .and_then(|_| Access::of(facts, &self.ledger.quotas, namespace))
            .and_then(|it| Some(it.quota()?.saturating_sub(it.used)));
        let (halt, mut allocated) = (halt(facts, frontend), 0);
        let outcome =
            Outcome { suited, left_out, targets, halt, advice, no_failover, is_waiting, ..Outcome::default() };
        let outcome = self.run(frontend, outcome, |pass| {
            if pass.outcome.halt.is_none() {
                allocated = pass.serve(owner, earlier, limit.map_or(usize::MAX, |limit| limit.saturating_sub(spent)));
            }
        });
        self.spent.extend((allocated > 0).then_some((namespace, spent + allocated)));
        outcome
    }

    /// Books what `decide` plans.
    fn run(
        &mut self,
        frontend: &'a Frontend<'a>,
        outcome: Outcome<'a>,
        decide: impl FnOnce(&mut Pass<'a, '_>),
    ) -> Outcome<'a> {
        let (facts, ledger, actions) = (self.facts, self.ledger, &mut self.actions);
        let bookings = &actions.bookings;
        let mut pass = Pass { facts, ledger, bookings, frontend, steps: Vec::new(), claim_first: None, outcome };
        decide(&mut pass);
        pass.outcome.changing = pass.changing().collect();
        let Pass { steps, claim_first, mut outcome, .. } = pass;

        // A newcomer's ports are kept on the node that its group stays on, or is going to.
        let stays = |held| outcome.targets.has_arrived(facts, frontend, held);
        if frontend.members.len() > 1 && frontend.required().all(stays) {
            actions.bookings.book_holders(frontend, &outcome.suited);
        }
        for step in steps.iter().map(|planned| &planned.step) {
            actions.bookings.book_step(facts, step);
            actions.bookings.book_destination(frontend, &outcome.suited, step);
        }
        for &(address, to) in outcome.headings.iter().filter(|(address, to)| {
            facts.position(address) != Some(*to)
                && steps.iter().all(|it| it.step.subject() != Subject::Address(address.id))
        }) {
            actions.bookings.book_heading(frontend, &outcome.suited, address, to);
        }
        let rank = ledger.owner_of(frontend.members.lead()).map_or(0, |owner| owner.members.lead().rank);
        actions.steps[rank].extend(steps);
        if let Some(additions) = claim_first {
            let claim = actions.claim_first.entry(frontend.members.lead().rank).or_default();
            (*claim, outcome.is_waiting) = (additions.with(claim), true);
        }
        outcome
    }
}

/// Why nothing may be changed in Oxide for this frontend.
fn halt(facts: &Facts, frontend: &Frontend) -> Option<Problem> {
    if let Some(service) = frontend.members.paused_by {
        let message = format!("Service {} is paused, so nothing is changed in Oxide; remove {PAUSED}", service.key);
        return Some(Problem::new(Reason::Paused, message));
    }
    let is_cut_off = |&node: &_| frontend.kind.takes_node_ports() && facts.is_cut_off(node, frontend.tenants());
    let mut holders = frontend.all().filter_map(|held| facts.nodes.holder_of(held.address));
    Some(place::cut_off(holders.find(is_cut_off)?.name()))
}
