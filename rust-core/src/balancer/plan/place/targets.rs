//! Which of a frontend's addresses are placed together.
//!
//! One rule: published addresses are placed first and by themselves. They follow an address
//! that is not yet serving only once it is attached to a node that may take them.

use super::choice::{self, Choice, Placement};
use super::eligibility::Requirements;
use crate::balancer::plan::assign::{Frontend, Held};
use crate::balancer::plan::findings::Problem;
use crate::balancer::plan::observe::{Facts, Health, Node};

#[derive(Default)]
pub struct Targets<'a> {
    /// Where each address should be. One that is absent stays where it is.
    pub each: Vec<(Held<'a>, Node<'a>)>,
    /// Where the frontend's new addresses will go.
    pub for_new: Option<Node<'a>>,
    /// Why no node can take what the frontend has, or else what it asks for.
    pub shortage: Option<Problem>,
    /// A read is under way that may change the answer.
    pub is_waiting: bool,
}

impl<'a> Targets<'a> {
    /// `requirements` are the frontend's, with no address yet.
    pub fn of(requirements: &Requirements<'a, '_>) -> Self {
        let Requirements { facts, frontend, .. } = *requirements;
        let (published, is_attached) = (indispensable(requirements), |held: &Held| facts.has_holder(held.address));
        let is_any_attached = published.iter().any(is_attached);
        let first =
            requirements.for_addresses(published.iter().copied().filter(|held| !is_any_attached || is_attached(held)));
        let (alone, shortage) =
            if first.addresses.is_empty() { Placement::default() } else { choice::choose(&first, None) };

        // An address is made only when there is a node for it.
        let asked_for = requirements.for_what_is_asked();
        let others: Vec<_> = asked_for.addresses.iter().copied().filter(|it| !it.is_among(&first.addresses)).collect();
        let (together, other_shortage) =
            match matches!(alone, Choice::Wait) || (others.is_empty() && asked_for.unallocated.is_empty()) {
                true => (alone, None),
                false => choice::choose(&asked_for, alone.node()),
            };
        let is_waiting = matches!(together, Choice::Wait);
        let mut targets =
            Self { each: Vec::new(), for_new: together.node(), shortage: shortage.or(other_shortage), is_waiting };
        let has_arrived = |held: &Held| is_on(facts, frontend, *held, together.node());
        let (leading, choice) = if first.addresses.is_empty() || (!others.is_empty() && others.iter().all(has_arrived))
        {
            (asked_for, together)
        } else {
            targets.add(&others, together);
            (first, alone)
        };
        targets.add(&leading.addresses, choice);

        // What the Services can do without comes along if it fits.
        let optional = frontend.keep.iter().filter(|it| it.optional || !requirements.needs(it.family()));
        let detached = published
            .iter()
            .copied()
            .filter(|held| !is_attached(held) && !frontend.is_replaced(*held, |it| has_arrived(&it)));
        // So does an address that drains on its way to release, where its pod or its ports would go first.
        let is_losing_node = |held: &Held| {
            let is_ending = |node| {
                requirements.health(node) == Health::Terminating || requirements.bookings.must_leave(frontend, node)
            };
            frontend.published.iter().any(|own| own.ip == held.ip && own.draining_since.is_some())
                && frontend.holder(facts, *held).is_some_and(is_ending)
        };
        let outgoing = frontend.surplus.iter().copied().filter(is_losing_node);
        for held in optional.copied().chain(detached).chain(outgoing) {
            let with_it = requirements.for_addresses(leading.addresses.iter().copied().chain([held]));
            if targets.get(held).is_none() && choice.node().is_some_and(|node| with_it.why_not_fit(node).is_none()) {
                targets.add(&[held], choice);
            }
        }
        // A failing health check takes a while to count. Meanwhile an address that works does not follow another to that node.
        for (held, target) in targets.each.iter_mut().filter(|(held, _)| held.is_listed) {
            let is_safer = |holder: &Node| {
                holder.id != target.id
                    && requirements.wait_for_failure_to_count(*target)
                    && requirements.for_addresses([*held]).works_as_holder(*holder)
            };
            *target = frontend.holder(facts, *held).filter(is_safer).unwrap_or(*target);
        }
        targets
    }

    fn add(&mut self, addresses: &[Held<'a>], choice: Choice<'a>) {
        self.each.extend(addresses.iter().filter_map(|&held| Some((held, choice.node_for(held.address)?))));
    }

    pub fn get(&self, held: Held) -> Option<Node<'a>> {
        self.each.iter().find(|(other, _)| other.address.id == held.id).map(|&(_, node)| node)
    }

    pub fn has_arrived(&self, facts: &Facts, frontend: &Frontend, held: Held) -> bool {
        is_on(facts, frontend, held, self.get(held))
    }
}

/// The listed addresses that the Services cannot do without: required ones, or those that they will replace.
fn indispensable<'a>(requirements: &Requirements<'a, '_>) -> Vec<Held<'a>> {
    let frontend = requirements.frontend;
    let is_needed = |held: &Held| {
        !frontend.is_replaced(*held, |new| new.is_listed)
            && frontend.kept_of(held.family()).is_none_or(|kept| !kept.optional)
    };
    let all = frontend.required().chain(frontend.surplus.iter().copied().filter(is_needed));
    all.filter(|held| held.is_listed && requirements.needs(held.family())).collect()
}

fn is_on(facts: &Facts, frontend: &Frontend, held: Held, node: Option<Node>) -> bool {
    frontend.holder(facts, held).zip(node).is_some_and(|(holder, node)| holder.id == node.id)
}
