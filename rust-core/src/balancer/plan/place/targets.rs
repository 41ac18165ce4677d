//! Which of a frontend's addresses are placed together.
//!
//! One rule: published addresses are placed first and by themselves. They follow an address
//! that is not yet serving only once it is attached to a node that may take them.

use itertools::Itertools;

use super::choice::{self, Choice};
use super::eligibility::Requirements;
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::assign::Held;
use crate::balancer::plan::observe::{Health, Node};

#[derive(Default)]
pub struct Targets<'a> {
    /// Where each address should be, and whether it is. One that is absent stays where it is.
    pub each: Vec<(Held<'a>, Node<'a>, bool)>,
    /// For what the frontend asks for, new addresses included. A shortage for what it has goes first.
    pub choice: Choice<'a>,
}

impl<'a> Targets<'a> {
    /// For all of a frontend's addresses, whichever `required` is for.
    pub fn of(required: &Requirements<'a, '_>) -> Self {
        let Requirements { facts, bookings, frontend, .. } = *required;
        // The listed addresses that the Services cannot do without: required ones, or those that they will replace.
        let is_needed = |old: &Held| {
            !frontend.is_replaced(*old, |new| new.is_listed)
                && frontend.kept_of(old.family()).is_none_or(|it| !it.optional)
        };
        let needed = frontend.required().chain(frontend.surplus.iter().copied().filter(is_needed));
        let published = needed.filter(|held| held.is_listed && required.needs(held.family()));
        let (attached, detached): (Vec<_>, Vec<_>) = published.partition(|held| facts.has_holder(held));
        let first = required.for_addresses(if attached.is_empty() { detached.clone() } else { attached });
        let alone = if first.addresses.is_empty() { Choice::default() } else { choice::choose(&first, None) };

        // An address is made only when there is a node for it.
        let asked_for = required.for_what_is_asked();
        let others: Vec<_> = asked_for.addresses.iter().copied().filter(|it| !it.is_among(&first.addresses)).collect();
        let has_more = !(alone.is_waiting || (others.is_empty() && asked_for.unallocated.is_empty()));
        let together = if has_more { choice::choose(&asked_for, alone.node) } else { alone.clone() };
        let is_on = |held, node: Node| frontend.holder(facts, held).is_some_and(|holder| holder.id == node.id);
        let has_arrived = |held: Held<'a>| together.node.is_some_and(|node| is_on(held, node));
        let is_led = first.addresses.is_empty() || (!others.is_empty() && others.iter().copied().all(has_arrived));
        let (leading, choice) = if is_led { (asked_for.addresses, &together) } else { (first.addresses, &alone) };
        let mut each = Vec::from_iter(others.iter().filter(|_| !is_led).map(|&held| (held, &together)));
        each.extend(leading.iter().map(|&held| (held, choice)));

        // What the Services can do without comes along if it fits.
        let optional = frontend.keep.iter().filter(|it| it.optional || !required.needs(it.family()));
        let detached = detached.iter().filter(|&&held| !frontend.is_replaced(held, has_arrived));
        // So does an address that drains on its way to release, where its pod or its ports would go first.
        let is_ending = |node| required.health(node) == Health::Terminating || bookings.must_leave(frontend, node);
        let is_draining =
            |held: &&Held| frontend.published.iter().any(|own| own.ip == held.ip && own.draining_since.is_some());
        let outgoing = frontend
            .surplus
            .iter()
            .filter(is_draining)
            .filter(|&&it| frontend.holder(facts, it).is_some_and(is_ending));
        let fits = |held: &&Held<'a>| {
            let with_it = required.for_addresses(leading.iter().copied().chain([**held]));
            choice.node.is_some_and(|node| with_it.why_not_fit(node).is_none())
        };
        each.extend(optional.chain(detached).chain(outgoing).filter(fits).map(|&held| (held, choice)));

        // A failing health check takes a while to count. Meanwhile an address that works does not follow another to that node.
        let is_failing =
            |node| required.answers(node).flatten().any(|it| it.is_failing() && required.may_come_to_count(it));
        let works = |held, holder| {
            required.for_addresses([held]).why_not_keep(holder).is_none_or(NodeProblem::is_preference)
                && required.answers(holder).flatten().all(|results| results.passes())
        };
        let target = |(held, choice): (Held<'a>, &Choice<'a>)| {
            let node =
                choice.node.filter(|node| !choice.is_way_back || held.instance.is_none_or(|id| id == node.id))?;
            let is_safer = |&it: &Node<'a>| held.is_listed && it.id != node.id && is_failing(node) && works(held, it);
            let node = frontend.holder(facts, held).filter(is_safer).unwrap_or(node);
            Some((held, node, is_on(held, node)))
        };
        let each = each.into_iter().filter_map(target).unique_by(|(held, ..)| held.id).collect();
        Self { each, choice: Choice { shortage: alone.shortage.or(together.shortage), ..together } }
    }

    pub fn get(&self, held: Held) -> Option<Node<'a>> {
        self.each.iter().find(|(other, ..)| other.id == held.id).map(|&(_, node, _)| node)
    }

    pub fn has_arrived(&self, held: Held) -> bool {
        self.each.iter().any(|&(other, _, is_there)| other.id == held.id && is_there)
    }
}
