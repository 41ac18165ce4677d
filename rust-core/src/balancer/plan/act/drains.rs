//! Planned work first takes an address off the list for DNS, and moves it once its clients have left.

use std::time::Duration;

use super::actions::{Outcome, Pass};
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::assign::{Frontend, Held};
use crate::balancer::plan::observe::{Activity, Node, Service};

/// From the end of a drain until its move has begun.
const SETTING_OUT: Duration = Duration::from_secs(5);

impl<'a> Pass<'a, '_> {
    /// Returns whether the addresses must stay for now. `earlier` is for the owner's frontends that have been planned.
    pub fn drain(&mut self, earlier: &[Option<Outcome>]) -> bool {
        let (facts, owner, frontend, targets) = (self.facts, self.owner, self.frontend, &self.outcome.targets);
        let is_draining = frontend.published.iter().any(|own| own.draining_since.is_some());
        if !frontend.is_wanted {
            // It stays until its release, unless that would end its traffic or another Service's.
            let cause = self.serving(frontend).and_then(|(_, holder)| self.why_leave(holder));
            return is_draining && !matches!(cause, Some(NodeProblem::MakingWay | NodeProblem::PodTerminating));
        }
        let Some((main, holder)) = (owner.frontends.len() > 1).then(|| self.serving(frontend)).flatten() else {
            return false;
        };
        let is_planned = |cause: &NodeProblem| cause.is_preference() && *cause != NodeProblem::MakingWay;
        let Some(cause) = self.why_leave(holder).filter(is_planned) else { return false };
        let (kind, ip) = (main.kind, main.ip);
        let members = || frontend.members.iter().filter(|member| member.was_served_on(ip));
        let time = members().map(|member| facts.drain_time(member, kind)).max().unwrap_or_default();
        let others = owner.frontends.iter().enumerate().filter(|(_, it)| it.is_wanted && it.index != frontend.index);
        let mut others = others.map(|(at, other)| (other, earlier[at].as_ref()));
        if !others.clone().any(|(other, outcome)| self.serving(other).is_some() && stays_listed(other, outcome)) {
            // The last that is listed takes its turn after the others, or else goes as it is.
            return !time.is_zero() && others.any(|(other, outcome)| self.wait_for_return(other, outcome, time));
        }
        let is_worth_it = match targets.get(main).is_some_and(|target| target.id != holder.id) {
            true => !time.is_zero(),
            false if targets.choice.is_waiting => is_draining,
            false => cause.is_for_good(),
        };
        let must_stay = is_worth_it && members().any(|member| facts.wait_for_drain(member, kind, ip));
        self.outcome.draining = is_worth_it.then_some(cause);
        must_stay
    }

    /// Its main address, and the node on which that works for the members.
    fn serving(&self, frontend: &Frontend<'a>) -> Option<(Held<'a>, Node<'a>)> {
        let main = frontend.keep.first().copied().filter(|held| held.is_listed)?;
        let holder = frontend.holder(self.facts, main).filter(|&node| frontend.is_published_on(node.id))?;
        let serves = |it: &&Service| self.facts.health(holder, it).why_down().is_none();
        self.outcome.suited.iter().all(serves).then_some((main, holder))
    }

    fn wait_for_return(&self, other: &Frontend<'a>, outcome: Option<&Outcome>, time: Duration) -> bool {
        let is_setting_out = |it: &Outcome| {
            it.targets.choice.is_waiting
                || !it.headings.is_empty()
                || (it.draining.is_some() && other.published.iter().all(|own| own.is_shown))
        };
        // One that has just failed has the first choice of a node.
        outcome.map_or_else(|| other.was_serving() && self.serving(other).is_none(), is_setting_out)
            || other.subjects().any(|subject| self.facts.activity(subject) == Activity::Busy)
            || other.published.iter().any(|own| {
                own.moving_to.is_some()
                    || own.draining_since.is_some_and(|it| self.facts.wait_out(it, time + SETTING_OUT))
            })
    }
}

fn stays_listed(frontend: &Frontend, outcome: Option<&Outcome>) -> bool {
    let as_stored = || frontend.published.iter().all(|own| own.draining_since.is_none() && own.moving_to.is_none());
    outcome.map_or_else(as_stored, |outcome| outcome.draining.is_none() && outcome.headings.is_empty())
}
