//! The data plane is told first: a status names an address's next holder before the attach.

use std::time::Duration;

use uuid::Uuid;

use super::actions::Pass;
use crate::balancer::model::{NodeProblem, Step};
use crate::balancer::plan::assign::Held;
use crate::balancer::plan::observe::{Node, Service};
use crate::inventory::Address;

/// kube-proxy syncs at most once a second.
const LEAD: Duration = Duration::from_millis(1500);
/// How long an address that is down waits for the API server, while another serves.
const PATIENCE: Duration = Duration::from_secs(1);

impl<'a> Pass<'a, '_> {
    /// Its holder has failed or its sled is silent, so the detach will probably not succeed.
    pub fn is_trial(&self, address: &Address) -> bool {
        address.instance.is_some_and(|id| self.facts.has_failed(id) || self.facts.silence(id).is_some())
    }

    /// The members whose clients will come to that node. An address that no status has yet has none.
    pub fn listeners(&self, held: Held, target: Node) -> Vec<&'a Service<'a>> {
        let is_served_there = |it: &&Service| it.may_list(held.ip) && self.facts.health(target, it).works();
        let is_due = !self.facts.is_dry_run && !self.is_trial(held.address);
        self.outcome.suited.iter().copied().filter(|it| is_due && is_served_there(it)).collect()
    }

    /// Has the statuses name the target. Returns whether the move must wait for them, as it can while clients are served.
    pub fn tell(&mut self, held: Held<'a>, target: Node, listeners: &[&Service]) -> bool {
        let (facts, ip) = (self.facts, held.ip);
        self.outcome.headings.extend((!listeners.is_empty()).then_some((held, target.id)));
        let is_withheld = |it: &&Service| it.is_served() && !it.was_served_on(ip);
        let is_unready =
            |it: &&Service| it.claim.moving.get(&ip) != Some(&target.id) || facts.wait_until(it.programmed.plus(LEAD));
        let is_planned = self.frontend.holder(facts, held).is_some_and(|holder| {
            let cause = self.why_leave(holder);
            self.frontend.is_published_on(holder.id)
                && !cause.is_some_and(|it| it.stops_traffic() || it == NodeProblem::MakingWay)
        });
        let is_stalled = |it: &&Service| it.pending.is_some_and(|write| !facts.wait_until(write.began.plus(PATIENCE)));
        (is_planned || (listeners.iter().all(is_withheld) && !listeners.iter().any(is_stalled)))
            && listeners.iter().any(is_unready)
    }

    pub fn why_leave(&self, holder: Node) -> Option<NodeProblem> {
        self.required().for_addresses(self.frontend.required()).why_not_keep(holder)
    }

    /// What the statuses go on naming while a step is in flight, or the choice of a node waits for a read.
    pub fn standing_heading(&self, held: Held) -> Option<Uuid> {
        let (facts, address) = (self.facts, held.address);
        let stored = self.frontend.published.iter().find(|own| own.ip == address.ip).and_then(|own| own.moving_to);
        let heading = match facts.history.step(held.subject()) {
            Some(Step::Move { to, told, .. }) if !told.is_empty() => {
                // Beside another address, a routed one that is down must not stay in DNS for a detach that hangs.
                let is_down = self.frontend.published.iter().any(|own| own.ip == address.ip && !own.was_serving);
                let is_in_dns = is_down && !address.kind.takes_node_ports() && self.frontend.has_siblings;
                (!(is_in_dns && facts.is_detach_late(address))).then_some(*to)
            }
            _ if self.outcome.targets.has_arrived(held) => None,
            _ => stored.filter(|&to| match self.outcome.targets.get(held) {
                Some(target) => target.id == to && (address.instance == Some(to) || !self.may_change(held.subject())),
                None => self.outcome.targets.choice.is_waiting,
            }),
        };
        heading.filter(|_| !self.is_trial(address))
    }
}
