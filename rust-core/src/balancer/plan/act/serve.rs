//! The next steps for a frontend that wants to be served.

use super::actions::{Outcome, Pass};
use crate::balancer::model::{Operation, Step, Subject};
use crate::balancer::plan::assign::{Access, Frontend, Held, Missing};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::balancer::plan::observe::{Activity, Node};
use crate::balancer::plan::place::Requirements;
use crate::inventory::Allocator;

impl<'a> Pass<'a, '_> {
    pub fn serve(&mut self, earlier: &[Option<Outcome>]) {
        let frontend = self.frontend;
        frontend.all().filter(Held::needs_mark).for_each(|held| self.update_mark(held));
        for missing in &frontend.missing {
            match self.allocate(missing) {
                Ok(()) => {}
                Err(Unresolved::Waiting) => self.outcome.is_waiting = true,
                Err(Unresolved::Problem(problem)) => self.outcome.findings.unmet.push((Some(missing.family), problem)),
            }
        }
        // A new frontend's addresses are all made before any is attached, so that they are placed together.
        if !(frontend.is_new() && self.changing().any(|subject| matches!(subject, Subject::NewAddress(..)))) {
            let is_draining = self.drain(earlier);
            self.add_moves(is_draining);
        }
        self.release_surplus();
        frontend.all().for_each(|held| self.vacate(held));
        let is_waiting = self.outcome.targets.choice.is_waiting || self.outcome.claim_first.is_some();
        if frontend.is_wanted && !is_waiting && self.changing().next().is_none() {
            frontend.keep.iter().filter(|held| !held.needs_mark()).for_each(|&held| self.update_mark(held));
        }
    }

    fn update_mark(&mut self, held: Held) {
        if self.may_change(held.subject()) {
            _ = self.require_mark(held, self.right_mark(held));
        }
    }

    fn allocate(&mut self, missing: &Missing) -> Result<(), Unresolved> {
        let (facts, frontend, Missing { family, allocator, restoring, .. }) = (self.facts, self.frontend, *missing);
        let (subject, kind, target) = (frontend.new_address(family), frontend.kind, self.outcome.targets.choice.node);
        if let Some(cause) = facts.outage(kind).filter(|_| facts.activity(subject) == Activity::Overdue) {
            return Err(Unresolved::problem(Reason::OxideUnavailable, cause));
        }
        let with_it = Requirements { addresses: frontend.keep.clone(), unallocated: vec![family], ..self.required() };
        let (has_an_address, services) = (!frontend.keep.is_empty(), with_it.services);
        let has_a_place = match missing.optional || !with_it.needs(family) {
            true => has_an_address && (restoring || target.is_some_and(|node| with_it.why_not_fit(node).is_none())),
            false => has_an_address || restoring || target.is_some() || services.iter().all(|it| it.has_no_pod),
        };
        if !(missing.is_due && has_a_place && self.may_change(subject)) {
            return Ok(());
        }
        services.iter().filter(|_| !restoring).try_for_each(|it| with_it.risks(it).refusal_everywhere(kind, family))?;
        let (bookings, namespace) = (&mut self.actions.bookings, frontend.members.namespace());
        let access = Access::of(facts, &bookings.quotas, namespace).filter(|_| missing.is_extra);
        let would_overtake = !matches!(allocator, Allocator::Exact(_)) && bookings.exact.contains(&kind);
        if would_overtake || access.is_some_and(|mut access| access.take_one().is_err()) {
            return Err(Unresolved::Waiting);
        }
        *bookings.quotas.entry(namespace).or_default() += usize::from(missing.is_extra);
        let (name, description) = (self.free_name(frontend.members.lead(), family), self.new_mark(missing).to_string());
        let (owner, index, intended_for) = (frontend.owner, frontend.index, target.map(|node| node.id));
        self.push(Step::Allocate { name, description, kind, allocator, owner, index, restoring, intended_for }, None);
        Ok(())
    }

    /// Gives up what is no longer published, once what replaces it is.
    fn release_surplus(&mut self) {
        let Self { facts, owner, frontend, .. } = *self;
        let is_published = |of: &Frontend<'a>, held: Held| held.is_listed && of.holder(facts, held).is_some();
        let does_its_work =
            |other: &Frontend<'a>| other.is_clear && other.keep.iter().any(|&it| is_published(other, it));
        for &held in frontend.surplus.iter().filter(|held| !frontend.members.iter().any(|it| it.may_list(held.ip))) {
            let is_spare = frontend.is_clear && held.instance.is_none();
            let is_unwanted = !frontend.is_wanted && owner.frontends.iter().any(does_its_work);
            if is_spare || is_unwanted || frontend.is_replaced(held, |new| is_published(frontend, new)) {
                let obstacle = self.give_up(held).err();
                self.outcome.findings.warnings.extend(obstacle.and_then(Unresolved::try_as_problem));
            }
        }
    }

    /// An address with nowhere to go must not stay where its ports are another's, or its clients would be too.
    fn vacate(&mut self, held: Held<'a>) {
        let Self { facts, ledger, frontend, .. } = *self;
        let (address, targets, bookings) = (held.address, &self.outcome.targets, &self.actions.bookings);
        let is_staying = targets.get(held).is_none() && !targets.choice.is_waiting && !held.needs_mark();
        let holder = facts.nodes.holder_of(address).filter(Node::is_up);
        let Some(node) = holder.filter(|_| is_staying && address.kind.takes_node_ports()) else { return };
        let conflicts: Option<Vec<_>> =
            frontend.tenants().map(|service| bookings.ports.conflict(facts, service, node)).collect();
        let is_in_the_way = bookings.must_detach(frontend, node)
            || (bookings.must_leave(frontend, node) && frontend.is_replaced(held, |new| new.is_listed));
        let needed = || format!("a Service that is down needs its ports on node {}", node.name());
        if let Some(cause) = conflicts.and_then(|mut all| all.pop()).or(is_in_the_way.then(needed))
            && ledger.register.guest(address, &frontend.members).is_none()
            && self.may_change(held.subject())
            && self.prepare_detach(address, Operation::Release(address.id)).is_ok()
        {
            let message = format!("{cause}, so {} is detached and kept", address.ip);
            self.push(Step::Release { address: address.clone(), delete: false }, Some((Reason::PortConflict, message)));
        }
    }
}
