//! The next steps for a frontend that wants to be served.

use super::actions::Outcome;
use super::pass::Pass;
use crate::balancer::model::{Operation, Step, Subject};
use crate::balancer::plan::assign::{Frontend, Held, Missing, Owner};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::balancer::plan::observe::{Activity, Node};
use crate::balancer::plan::place::{Requirements, port_conflict};
use crate::inventory::Allocator;

impl<'a> Pass<'a, '_> {
    /// Returns how many of `room` more addresses it has begun to allocate. `earlier` is for the owner's frontends so far.
    pub fn serve(&mut self, owner: &Owner<'a>, earlier: &[Option<Outcome>], room: usize) -> usize {
        let (frontend, mut spent) = (self.frontend, 0);
        self.update_marks(Held::needs_mark);
        for missing in &frontend.missing {
            match self.allocate(missing, !missing.is_extra || spent < room) {
                Ok(is_begun) => spent += usize::from(is_begun && missing.is_extra),
                Err(Unresolved::Waiting) => self.outcome.is_waiting = true,
                Err(Unresolved::Problem(problem)) => self.outcome.findings.unmet.push((Some(missing.family), problem)),
            }
        }
        // A new frontend's addresses are all made before any is attached, so that they are placed together.
        if !(frontend.is_new() && self.changing().any(|subject| matches!(subject, Subject::NewAddress(..)))) {
            let is_draining = self.drain(owner, earlier);
            self.add_moves(is_draining);
        }
        self.release_surplus(owner);
        frontend.all().for_each(|held| self.vacate(held));
        let is_waiting = self.outcome.targets.is_waiting || self.claim_first.is_some();
        if frontend.is_wanted && !is_waiting && self.changing().next().is_none() {
            self.update_marks(|held| !held.needs_mark());
        }
        spent
    }

    fn update_marks(&mut self, is_due: impl Fn(&Held<'a>) -> bool) {
        let frontend = self.frontend;
        for held in frontend.all().filter(|held| held.needs_mark() || held.is_among(&frontend.keep)) {
            if is_due(&held) && self.may_change(held.subject()) {
                _ = self.update_mark(held, false);
            }
        }
    }

    /// Returns whether it has planned that.
    fn allocate(&mut self, missing: &Missing, has_quota: bool) -> Result<bool, Unresolved> {
        let Self { facts, bookings, frontend, .. } = *self;
        let (subject, kind, target) =
            (frontend.new_address(missing.family), frontend.kind, self.outcome.targets.for_new);
        if let Some(cause) = facts.outage(kind).filter(|_| facts.activity(subject) == Activity::Overdue) {
            return Err(Unresolved::unlisted(Some(cause)));
        }
        let services = &self.outcome.suited;
        let mut with_it =
            Requirements::new(facts, bookings, frontend, services).for_addresses(frontend.keep.iter().copied());
        with_it.unallocated.push(missing.family);
        let has_an_address = !frontend.keep.is_empty();
        let fits = || target.is_some_and(|node| with_it.why_not_fit(node).is_none());
        let has_a_place = match missing.optional || !with_it.needs(missing.family) {
            true => has_an_address && (missing.restoring || fits()),
            false => has_an_address || missing.restoring || target.is_some() || services.iter().all(|it| it.has_no_pod),
        };
        if !(missing.is_due && has_a_place && self.may_change(subject)) {
            return Ok(false);
        }
        for service in services.iter().filter(|_| !missing.restoring) {
            with_it.risks(service).refusal_everywhere(kind, missing.family)?;
        }
        if !has_quota || (!matches!(missing.allocator, Allocator::Exact(_)) && bookings.exact.contains(&kind)) {
            return Err(Unresolved::Waiting);
        }
        let ((name, description), Missing { allocator, restoring, .. }) = (self.name_and_mark(missing), *missing);
        let (owner, index, intended_for) = (frontend.owner, frontend.index, target.map(|node| node.id));
        self.push(Step::Allocate { name, description, kind, allocator, owner, index, restoring, intended_for }, None);
        Ok(true)
    }

    /// Gives up what is no longer published, once what replaces it is.
    fn release_surplus(&mut self, owner: &Owner<'a>) {
        let (facts, frontend) = (self.facts, self.frontend);
        let is_published =
            |frontend: &Frontend<'a>, held: Held| held.is_listed && frontend.holder(facts, held).is_some();
        let does_its_work =
            |other: &Frontend<'a>| other.is_clear && other.keep.iter().copied().any(|held| is_published(other, held));
        for &held in frontend.surplus.iter().filter(|held| !frontend.members.iter().any(|it| it.may_list(held.ip))) {
            let is_spare = frontend.is_clear && held.instance.is_none();
            let is_unwanted = !frontend.is_wanted && owner.frontends.iter().any(does_its_work);
            if is_spare || is_unwanted || frontend.is_replaced(held, |new| is_published(frontend, new)) {
                let obstacle = self.give_up(held).err();
                self.outcome.findings.warnings.extend(obstacle);
            }
        }
    }

    /// An address with nowhere to go must not stay where its ports are another's, or its clients would be too.
    fn vacate(&mut self, held: Held<'a>) {
        let Self { facts, ledger, bookings, frontend, .. } = *self;
        let (address, targets) = (held.address, &self.outcome.targets);
        let is_staying = targets.get(held).is_none() && !targets.is_waiting && !held.needs_mark();
        let holder = facts.nodes.holder_of(address).filter(Node::is_up);
        let Some(node) = holder.filter(|_| is_staying && address.kind.takes_node_ports()) else { return };
        let conflicts: Option<Vec<_>> =
            frontend.tenants().map(|service| port_conflict(facts, bookings, service, node)).collect();
        let is_in_the_way = bookings.must_detach(frontend, node)
            || (bookings.must_leave(frontend, node) && frontend.is_replaced(held, |new| new.is_listed));
        let needed = || format!("a Service that is down needs its ports on node {}", node.name());
        if let Some(cause) = conflicts.and_then(|mut all| all.pop()).or(is_in_the_way.then(needed))
            && ledger.register.guest(address, &frontend.members).is_none()
            && self.may_change(held.subject())
            && self.prepare_detach(address, Operation::Release(address.id)) == Ok(true)
        {
            let message = format!("{cause}, so {} is detached and kept", address.ip);
            self.push(Step::Release { address: address.clone(), delete: false }, Some((Reason::PortConflict, message)));
        }
    }
}
