//! The next steps for a frontend that wants to be served.

use super::addresses::AddressSet;
use super::context::Context;
use super::eligibility::{Requirements, holder_trouble};
use super::frontend::{Activity, Frontend, Held, NextSteps};
use super::inheritance::Inheritance;
use super::locations::{self, Location};
use super::nodes::{NodeState, NodeTable};
use super::ownership::AddressOwners;
use super::service::{Decision, Problem};
use super::status::{self, Located, Outcome};
use super::targets::Targets;
use super::{acquire, marks, moves, ports, recovery, release};
use crate::balancer::model::step::{Operation, Step, Subject};
use crate::cluster::events::Reason;

pub fn next_steps<'a>(
    cx: &Context<'a>,
    nodes: &mut NodeTable<'a>,
    owners: &mut AddressOwners<'a>,
    frontend: &Frontend<'a>,
) -> Outcome<'a> {
    if let Some(decision) = before_any_step(cx, nodes, owners, frontend) {
        return Outcome::Decided(decision);
    }
    let service = frontend.service;
    let mut next = NextSteps::default();
    let addresses = AddressSet::of(cx, nodes, owners, frontend, &mut next.findings);
    // What it has just acquired is taken for the Services that come after it.
    for held in addresses.all().filter(|held| !held.is_among(&frontend.held)) {
        owners.assign(held.address.id, service.known);
        held.address.instance.into_iter().for_each(|instance| nodes.record_holder(service, instance));
    }
    acquire::warn_of_lookalikes(&Inheritance { cx, nodes, owners, service }, &mut next.findings);
    let endpoints = (service.record.is_local() && cx.view.follows_endpoints).then(|| cx.view.endpoints(service.known));

    let requirements = Requirements {
        cx,
        nodes,
        frontend,
        addresses: Vec::new(),
        unallocated: Vec::new(),
        endpoints: endpoints.as_ref(),
    };
    let targets = Targets::of(&requirements, &addresses);
    ServePass { cx, frontend, owners, requirements, addresses, targets, next }.run()
}

fn before_any_step(cx: &Context, nodes: &NodeTable, owners: &AddressOwners, frontend: &Frontend) -> Option<Decision> {
    let service = frontend.service;
    if let Some(write) = status::urgent_write(cx, nodes, service) {
        return Some(Decision::working().with_steps([write]));
    }
    // A shortcut for bursts: with every address in the middle of a step, a pass would conclude nothing.
    let is_all_busy = match frontend.held.is_empty() {
        true => {
            service.listed.is_empty()
                && frontend.history.steps().any(|planned| matches!(planned.step, Step::Allocate { .. }))
        }
        false => {
            !frontend.history.running.is_empty()
                && frontend.held.iter().all(|held| frontend.watch(cx, held.subject()) == Activity::Busy)
        }
    };
    if service.is_publishing() || is_all_busy || nodes.is_incomplete {
        return Some(Decision::working());
    }
    owners.adoption_reread(cx, service).filter(|&after| !cx.require_addresses_after(after))?;
    Some(cx.outage().map_or(Decision::working(), |cause| {
        status::without_oxide(cx, nodes, service, Problem::new(Reason::OxideUnavailable, cause))
    }))
}

struct ServePass<'a, 'p> {
    cx: &'p Context<'a>,
    frontend: &'p Frontend<'a>,
    owners: &'p AddressOwners<'a>,
    requirements: Requirements<'a, 'p>,
    addresses: AddressSet<'a>,
    targets: Targets<'a>,
    next: NextSteps,
}

impl<'a> ServePass<'a, '_> {
    fn run(mut self) -> Outcome<'a> {
        let (cx, frontend) = (self.cx, self.frontend);
        self.update_marks(Held::needs_mark);
        self.allocate();
        // A new frontend's addresses are all made before any is attached, so that they are placed together.
        if !(frontend.service.listed.is_empty()
            && self.is_under_way(|subject| matches!(subject, Subject::NewAddress(_))))
        {
            moves::add_moves(&self.requirements, &self.addresses, &self.targets, &mut self.next);
        }
        self.release_surplus();
        recovery::add_restarts(cx, self.requirements.nodes, frontend, &mut self.next);
        if !self.targets.is_waiting && self.next.claim_first.is_none() && !self.is_under_way(|_| true) {
            self.update_marks(|held| !held.needs_mark());
        }
        self.locate()
    }

    /// Whether something of this kind has a step planned, or one in flight that is still worth waiting for.
    fn is_under_way(&self, is_of_kind: impl Fn(Subject) -> bool) -> bool {
        let is_busy = |&subject: &Subject| self.frontend.watch(self.cx, subject) == Activity::Busy;
        let planned = self.next.steps.iter().map(|planned| planned.step.subject());
        planned.chain(self.frontend.subjects().filter(is_busy)).any(is_of_kind)
    }

    fn update_marks(&mut self, is_due: impl Fn(&Held<'a>) -> bool) {
        let (cx, frontend) = (self.cx, self.frontend);
        let addresses = self.addresses.kept().chain(self.addresses.surplus.iter().copied().filter(Held::needs_mark));
        for held in addresses.filter(is_due) {
            if self.next.may_change(cx, frontend, held.subject())
                && !frontend.wait_for_retry(cx, Operation::UpdateMark(held.address.id))
            {
                self.next.steps.extend(marks::update_mark(cx, self.owners, frontend, held, &self.next));
            }
        }
    }

    fn allocate(&mut self) {
        let (cx, frontend, target) = (self.cx, self.frontend, self.targets.for_new);
        let has_an_address = !self.addresses.keep.is_empty();
        for missing in &self.addresses.missing {
            let fits = |node: NodeState| {
                let with_it = Requirements {
                    unallocated: vec![missing.family],
                    ..self.requirements.for_addresses(self.addresses.kept())
                };
                with_it.why_not_fit(node).is_none()
            };
            let has_a_place = match missing.optional {
                true => has_an_address && (missing.restoring || target.is_some_and(fits)),
                false => has_an_address || missing.restoring || target.is_some() || self.requirements.has_no_pod(),
            };
            let subject = Subject::NewAddress(missing.family);
            if missing.is_due && has_a_place && self.next.may_change(cx, frontend, subject) {
                let (name, description) =
                    marks::for_new(cx, self.owners, frontend, &self.addresses, missing, &self.next);
                self.next.steps.push(frontend.service.step(Step::Allocate {
                    name,
                    description,
                    allocator: missing.allocator,
                    family: missing.family,
                    restoring: missing.restoring,
                    intended_for: target.map(|node| node.id),
                }));
            } else if frontend.watch(cx, subject) == Activity::Overdue
                && let Some(cause) = cx.outage()
            {
                self.next.findings.lack_address(missing.optional, Problem::new(Reason::OxideUnavailable, cause));
            }
        }
    }

    /// Gives up what is no longer published, once what replaces it is.
    fn release_surplus(&mut self) {
        let (nodes, service) = (self.requirements.nodes, self.frontend.service);
        let is_published =
            |held: &Held| service.lists(held.address.ip) && self.requirements.finished_holder(*held).is_some();
        for &held in &self.addresses.surplus {
            let ip = held.address.ip;
            let may_be_listed =
                service.lists(ip) || service.sent_statuses().iter().any(|s| s.ips().any(|sent| sent == ip));
            let is_spare = self.addresses.is_clear && held.address.instance.is_none();
            if !may_be_listed && (is_spare || self.addresses.is_replaced(held, is_published)) {
                // Its spec did not ask for the change, so `retain` holds for a stand-in.
                let retain = service.request.retain && held.stands_in_for_one_of(&self.frontend.held);
                let given_up =
                    release::give_up(self.cx, nodes, self.owners, self.frontend, held, retain, &mut self.next);
                self.next.findings.warnings.extend(given_up.err());
            }
        }
    }

    fn locate(mut self) -> Outcome<'a> {
        let (cx, service) = (self.cx, self.frontend.service);
        let holders = self.addresses.all().filter_map(|held| self.requirements.nodes.holder_of(held.address));
        let is_under_way = self.is_under_way(|_| true) || self.next.claim_first.is_some();
        if let Some(node) = holders.into_iter().find(|node| node.is_loading) {
            let message = format!(
                "the instance or NICs of holder {} cannot be read from Oxide; run the check subcommand",
                node.name()
            );
            let is_down = holder_trouble(cx, service, node).is_some();
            let decision = match is_under_way || (node.wait_for_loading(cx) && !is_down) {
                true => Decision::working(),
                false => status::without_oxide(
                    cx,
                    self.requirements.nodes,
                    service,
                    Problem::new(Reason::OxideUnavailable, message),
                ),
            };
            let claim = self.next.claim_first.and_then(|claim| service.add_to_claim(cx, &claim));
            return Outcome::Decided(decision.with_steps(self.next.steps).with_steps(claim));
        }
        let locations = locations::locate(&self.requirements, self.owners, &self.addresses, &self.targets);
        let claim = locations::claim(&self.requirements, self.owners, &self.addresses, &self.targets);
        let is_unread = self.addresses.all().filter(|&held| self.frontend.watch_attachment(cx, held)).count() > 0;
        let is_recovering = self.is_under_way(|subject| matches!(subject, Subject::Instance(_)));
        let is_main_changing = is_recovering
            || self.addresses.all().any(|held| {
                locations.first().is_some_and(|main| main.ip == held.address.ip)
                    && self.is_under_way(|subject| subject == held.subject())
            });
        let is_unsettled = is_under_way || is_unread || self.targets.is_waiting || self.addresses.is_waiting;
        let shortage = self.targets.shortage.take().map(|shortage| Problem::new(Reason::NoEligibleNode, shortage));
        let hindrance = self.next.stuck.take().map(|stuck| with_holders_problem(stuck, &locations)).or(shortage);
        if !is_unsettled {
            self.warn_of(hindrance.clone(), &locations);
        }
        Outcome::Located(Box::new(Located {
            next: self.next,
            locations,
            claim,
            hindrance,
            is_unsettled,
            is_main_changing,
        }))
    }

    fn warn_of(&mut self, hindrance: Option<Problem>, locations: &[Location<'a>]) {
        let serves = |held: Held| locations.iter().any(|at| at.ip == held.address.ip && at.served_by().is_some());
        let findings = &mut self.next.findings;
        match hindrance {
            Some(problem) if !self.addresses.required().all(serves) => findings.fail(problem),
            other => findings.warnings.extend(other),
        }
        let Some(holder) = locations.first().and_then(Location::served_by) else { return };
        let node = holder.name();
        ports::warn_of_takeovers(self.cx, self.frontend.service, holder, findings);
        if self.addresses.surplus.is_empty()
            && self.addresses.kept().any(|held| self.requirements.nodes.has_other_pool(holder.id, held.address))
        {
            let message = format!(
                "node {node} also has an address from another pool, through which this Service's ports can be reached; add nodes, or separate the Services with a node selector"
            );
            findings.warn(Reason::PoolsShareNode, message);
        }
        let unplaced = self.addresses.keep.iter().filter(|kept| kept.optional && self.targets.get(kept.held).is_none());
        let unallocated = self.addresses.missing.iter().filter(|missing| missing.optional && missing.is_due);
        for family in unplaced.map(|kept| kept.held.address.family()).chain(unallocated.map(|missing| missing.family)) {
            let message = format!(
                "node {node} cannot take an {family} address; its primary NIC needs that family, and room for another external IP"
            );
            findings.warn(Reason::IPFamilyUnavailable, message);
        }
    }
}

/// Oxide's trouble is only half of why a Service is down.
fn with_holders_problem(stuck: Problem, locations: &[Location]) -> Problem {
    let main = locations.first().and_then(|main| main.node.zip(main.problem));
    match main.filter(|(node, problem)| problem.stops_traffic() && node.is_up()) {
        Some((node, problem)) => status::holder_problem(node, problem, stuck),
        None => stuck,
    }
}
