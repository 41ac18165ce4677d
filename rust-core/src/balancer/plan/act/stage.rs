//! Goes through the owners. Choosing a node and booking it alternate, so that no two frontends get one place.

use itertools::Itertools;

use super::actions::{Actions, Outcome, Pass};
use super::{recovery, release};
use crate::balancer::plan::assign::{Frontend, Ledger};
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Activity, Facts, Phase};
use crate::balancer::plan::place::{self, Bookings, Requirements, SAFE_MODES, Targets};
use crate::cluster::Publication;
use crate::cluster::annotations::PAUSED;

pub fn act<'a>(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>) -> Actions<'a> {
    let mut actions = Actions { bookings: Bookings::new(facts, ledger), ..Actions::default() };
    place::settle_ports(facts, ledger, &mut actions.bookings);
    for owner in &ledger.owners {
        let mut outcomes = Vec::from_iter(owner.frontends.iter().map(|_| None));
        // One that is off the list has the first choice of a node, since the others' turns depend on it.
        let is_listed = |own: &Publication| own.draining_since.is_none() && own.was_serving;
        let can_wait = |(_, it): &(_, &Frontend)| !it.is_wanted || it.published.iter().all(is_listed);
        for (at, frontend) in owner.frontends.iter().enumerate().sorted_by_key(can_wait) {
            let (steps, outcome) = Default::default();
            let mut pass = Pass { facts, ledger, owner, frontend, actions: &mut actions, steps, outcome };
            match owner.members.lead().phase {
                Phase::Active | Phase::Arriving => pass.place_and_serve(&outcomes),
                Phase::Releasing(since) => pass.outcome.release = Some(pass.release_all(since)),
                Phase::Leaving | Phase::Unmanaged => {}
            }
            outcomes[at] = Some(pass.book());
        }
        // An instance that we stopped is started again, whatever has been asked since.
        owner.members.iter().for_each(|member| recovery::add_restarts(facts, ledger, member, &mut actions));
        actions.outcomes.push(outcomes.into_iter().flatten().collect());
    }
    release::release_orphans(facts, ledger, &mut actions);
    actions
}

impl<'a> Pass<'a, '_> {
    /// `earlier` is for the owner's frontends that have been planned.
    fn place_and_serve(&mut self, earlier: &[Option<Outcome>]) {
        let Self { facts, owner, frontend, .. } = *self;
        // In a burst most have nothing but an allocation in flight, and a search for a node would conclude nothing.
        let is_empty = frontend.is_new() && frontend.keep.is_empty();
        let is_allocating = |activity| is_empty && frontend.subjects().any(|it| facts.activity(it) == activity);
        if is_allocating(Activity::Busy) || !frontend.members.lead().is_guarded() {
            self.outcome.is_waiting = true;
            return;
        }
        place::wait_for_groups(facts, frontend);
        let all = Requirements::new(facts, &self.actions.bookings, frontend).for_addresses(frontend.keep.clone());
        let (suited, left_out) = place::suited_members(&all);
        let in_place = all.for_services(&suited);
        let targets = if is_allocating(Activity::Overdue) { Targets::default() } else { Targets::of(&in_place) };
        let holder = frontend.keep.iter().find_map(|&held| frontend.holder(facts, held));
        let advice = holder.map_or(Vec::new(), |holder| place::about_holder(&in_place, &targets, holder));
        let is_alone = owner.frontends.iter().filter(|it| it.was_serving()).nth(1).is_none();
        let no_failover = holder.filter(|_| is_alone).and_then(|holder| place::why_no_failover(&in_place, holder));
        place::probe_holders(&all, &mut self.actions.searched);
        if facts.is_dry_run {
            self.actions.weaknesses.extend(place::weaknesses(&in_place));
        }
        let is_unread = frontend.all().filter(|held| facts.watch_attachment(held)).count() > 0;
        let lacks_rules = frontend.members.iter().any(|member| all.risks(member).wait_for_firewall());
        let is_waiting = is_unread || lacks_rules || targets.choice.is_waiting || frontend.is_waiting;
        let halt = halt(facts, frontend);
        self.outcome =
            Outcome { suited, left_out, targets, halt, advice, no_failover, is_waiting, ..Outcome::default() };
        if self.outcome.halt.is_none() {
            self.serve(earlier);
        }
        self.outcome.changing = self.changing().collect();
        self.outcome.is_waiting |= self.outcome.claim_first.is_some();
    }

    fn book(self) -> Outcome<'a> {
        let Self { facts, frontend, actions, steps, outcome, .. } = self;
        // A newcomer's ports are kept on the node that its group stays on, or is going to.
        if frontend.members.len() > 1 && frontend.required().all(|held| outcome.targets.has_arrived(held)) {
            actions.bookings.book_holders(frontend, &outcome.suited);
        }
        for planned in steps {
            actions.bookings.book_destination(frontend, &outcome.suited, &planned.step);
            actions.add(facts, planned);
        }
        for &(held, to) in &outcome.headings {
            if facts.position(&held) != Some(to) && !actions.bookings.planned.contains_key(&held.subject()) {
                actions.bookings.book_heading(frontend, &outcome.suited, held, to);
            }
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
    let node = holders.find(is_cut_off)?.name();
    let message = format!(
        "holders, now node {node}, were lost one after another just after their IPs were published, as under IPVS, kube-router, Antrea's proxyAll and Cilium 1.19.0 to 1.19.4, so that IP is withdrawn and the address stays; {SAFE_MODES}"
    );
    Some(Problem::new(Reason::HoldersCutOff, message))
}
