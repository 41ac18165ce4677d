//! The step that takes each address to its target.

use std::time::Duration;

use uuid::Uuid;

use super::actions::Pass;
use crate::balancer::model::{Departure, NodeProblem, Operation, Step};
use crate::balancer::plan::assign::Held;
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Activity, Node};
use crate::balancer::plan::place::Target;
use crate::inventory::Attachment;

/// After this many nodes have refused within the window, the fault is hardly theirs.
const MAX_QUICK_REFUSALS: usize = 3;
const REFUSALS_WINDOW: Duration = Duration::from_secs(1);

impl<'a> Pass<'a, '_> {
    /// While the frontend `is_draining`, only an address that does not serve moves, and none that is to be released.
    pub fn add_moves(&mut self, is_draining: bool) {
        let (facts, frontend) = (self.facts, self.frontend);
        self.outcome.headings = frontend.all().filter_map(|held| Some((held, self.standing_heading(held)?))).collect();
        let serves = |held: Held| !frontend.is_wanted || (held.is_listed && frontend.holder(facts, held).is_some());
        for Target { held, node, has_arrived } in self.outcome.targets.each.clone() {
            if !has_arrived && node.is_up() && self.may_change(held.subject()) && !(is_draining && serves(held)) {
                let obstacle = self.next_move(held, node).err().and_then(Unresolved::try_as_problem);
                self.outcome.stuck = self.outcome.stuck.take().or(obstacle);
            }
        }
        let delayed = frontend.all().find_map(|held| self.delay(held));
        self.outcome.stuck = self.outcome.stuck.take().or(delayed);
    }

    fn next_move(&mut self, held: Held<'a>, target: Node) -> Result<(), Unresolved> {
        let (facts, address) = (self.facts, held.address);
        if held.needs_its_node {
            let what = "cannot move until its description names this Service, and writing that failed";
            let cause =
                facts.failure(Operation::UpdateMark(held.id)).map(|it| format!("{} {what}: {}", held.ip, it.error));
            return Err(Unresolved::blocked_by(Reason::OxideWriteFailed, cause));
        }
        let is_there = held.instance == Some(target.id);
        if (is_there && held.attachment.0 == Attachment::Unread) || self.frontend.is_handed_over(facts, held) {
            return Ok(());
        }
        if is_there {
            return self.require_record(held, None).and_then(|()| self.finish_attach(address, target.id));
        }
        let (listeners, is_trial) = (self.listeners(held, target), self.is_trial(address));
        let is_early = self.tell(held, target, &listeners);
        let refusals = facts.history.refusals(held.id).filter(|it| facts.wait_until(it.at.plus(REFUSALS_WINDOW)));
        if refusals.count() >= MAX_QUICK_REFUSALS {
            return Ok(());
        }
        self.prepare_detach(address, Operation::Detach(held.id))?;
        self.outcome.is_waiting |= is_early;
        if self.require_record(held, (!is_trial).then_some(target.id)).is_ok() && !is_early {
            let (node, departure) = (target.name().to_owned(), self.departure(held));
            let told = listeners.iter().map(|listener| listener.record.uid.clone()).collect();
            self.push(Step::Move { address: address.clone(), to: target.id, node, departure, is_trial, told }, None);
        }
        Ok(())
    }

    /// A borrowed address bears no mark, so the status must say that it is in use, and where, before it gets there.
    fn require_record(&mut self, held: Held, going_to: Option<Uuid>) -> Result<(), Unresolved> {
        let lead = self.frontend.members.lead();
        if held.is_borrowed() { self.require_claim(|claim| held.record_in(claim, lead, going_to)) } else { Ok(()) }
    }

    /// Why an address that is not where it belongs has been waiting for too long.
    fn delay(&self, held: Held<'a>) -> Option<Problem> {
        let (facts, targets, ip) = (self.facts, &self.outcome.targets, held.ip);
        let is_astray =
            || facts.destination(&held).is_some() || (targets.get(held).is_some() && !targets.has_arrived(held));
        let silent = || held.instance.or(facts.position(&held)).filter(|&id| facts.silence(id).is_some());
        let is_late = facts.activity(held.subject()) == Activity::Overdue && is_astray();
        is_late.then(|| match (facts.outage(held.kind), silent()) {
            (Some(cause), _) => Problem::new(Reason::OxideUnavailable, cause),
            (None, Some(instance)) => self.silent_sled(instance, &held),
            (None, None) => Problem::new(Reason::OxideWriteFailed, format!("Oxide has not yet finished moving {ip}")),
        })
    }

    fn departure(&self, held: Held<'a>) -> Option<Departure> {
        let (facts, frontend, address) = (self.facts, self.frontend, held.address);
        let published =
            frontend.published.iter().filter(|it| it.ip == held.ip).find_map(|it| facts.nodes.get(it.holder?));
        let Some(instance) = address.instance else {
            // Deleting an instance detaches its addresses.
            let is_deleted = published.is_some_and(|node| node.instance.is_none());
            let had_holder = frontend.published.iter().any(|own| own.holder.is_some())
                || (!frontend.has_siblings && frontend.members.lead().node_entries().next().is_some());
            let remembered = facts.history.departure(held.id).map(|(departure, _)| departure.clone());
            return remembered.or((held.is_listed && had_holder).then(|| Departure {
                instance: published.map(|node| node.id),
                node: published.map_or("no node", |node| node.name()).to_owned(),
                cause: if is_deleted { NodeProblem::InstanceMissing } else { NodeProblem::Drift },
            }));
        };
        let has_drifted =
            published.is_some_and(|node| node.id != instance) && !facts.history.has_placed(address.id, instance);
        let problem = facts.nodes.get(instance).map_or(Some(NodeProblem::NodeRemoved), |holder| self.why_leave(holder));
        let cause = problem.filter(|_| !has_drifted).unwrap_or(NodeProblem::Drift);
        Some(Departure { instance: Some(instance), node: facts.name_of(instance), cause })
    }
}
