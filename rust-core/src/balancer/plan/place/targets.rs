//! Which of a frontend's addresses are placed together.
//!
//! One rule: published addresses are placed first and by themselves. They follow an address
//! that is not yet serving only once it is attached to a node that may take them.

use super::choice::{self, Choice};
use super::eligibility::Requirements;
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::assign::Held;
use crate::balancer::plan::observe::{Health, Node};

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub held: Held<'a>,
    pub node: Node<'a>,
    pub has_arrived: bool,
}

#[derive(Default)]
pub struct Targets<'a> {
    /// An address that has none stays where it is.
    pub each: Vec<Target<'a>>,
    /// For what the frontend asks for, new addresses included. A shortage for what it has goes first.
    pub choice: Choice<'a>,
}

impl<'a> Targets<'a> {
    /// For all of a frontend's addresses, whichever `required` is for.
    pub fn of(required: &Requirements<'a, '_>) -> Self {
        let Requirements { facts, frontend, .. } = *required;
        let (attached, detached): (Vec<_>, Vec<_>) = indispensable(required).partition(|held| facts.has_holder(held));
        let first = required.for_addresses(if attached.is_empty() { detached.clone() } else { attached });
        let alone = if first.addresses.is_empty() { Choice::default() } else { choice::choose(&first, None) };

        // An address is made only when there is a node for it.
        let asked_for = required.for_what_is_asked();
        let others: Vec<_> = asked_for.addresses.iter().copied().filter(|it| !it.is_among(&first.addresses)).collect();
        let has_more = !(alone.is_waiting || (others.is_empty() && asked_for.unallocated.is_empty()));
        let together = if has_more { choice::choose(&asked_for, alone.node) } else { alone.clone() };
        let has_arrived = |held| frontend.holder(facts, held).zip(together.node).is_some_and(|(a, b)| a.id == b.id);
        let is_led = first.addresses.is_empty() || (!others.is_empty() && others.iter().copied().all(has_arrived));
        let (leading, choice) = if is_led { (asked_for.addresses, &together) } else { (first.addresses, &alone) };

        // What the Services can do without comes along if it fits.
        let optional = frontend.keep.iter().copied().filter(|it| it.optional || !required.needs(it.family()));
        let detached = detached.into_iter().filter(|&held| !frontend.is_replaced(held, has_arrived));
        let with_it = |held| required.for_addresses(leading.iter().copied().chain([held]));
        let fits = |&held: &Held<'a>| choice.node.is_some_and(|node| with_it(held).why_not_fit(node).is_none());
        let following = optional.chain(detached).chain(losing_their_node(required)).filter(fits);
        let led = leading.iter().copied().chain(following).map(|held| (held, choice));
        let mut each: Vec<Target> = Vec::new();
        for (held, choice) in others.iter().filter(|_| !is_led).map(|&held| (held, &together)).chain(led) {
            each.extend(each.iter().all(|it| it.held.id != held.id).then(|| target(required, held, choice)).flatten());
        }
        Self { each, choice: Choice { shortage: alone.shortage.or(together.shortage), ..together } }
    }

    pub fn get(&self, held: Held) -> Option<Node<'a>> {
        self.each.iter().find(|target| target.held.id == held.id).map(|target| target.node)
    }

    pub fn has_arrived(&self, held: Held) -> bool {
        self.each.iter().any(|target| target.held.id == held.id && target.has_arrived)
    }
}

/// The listed addresses that the Services cannot do without: required ones, or those that they will replace.
fn indispensable<'a>(required: &Requirements<'a, '_>) -> impl Iterator<Item = Held<'a>> {
    let frontend = required.frontend;
    let old = frontend.surplus.iter().copied().filter(|&old| !frontend.is_replaced(old, |new| new.is_listed));
    let needed = old.filter(|old| frontend.kept_of(old.family()).is_none_or(|new| !new.optional));
    frontend.required().chain(needed).filter(|held| held.is_listed && required.needs(held.family()))
}

/// Those that drain on their way to release, where their pod or their ports would go first.
fn losing_their_node<'a>(required: &Requirements<'a, '_>) -> impl Iterator<Item = Held<'a>> {
    let Requirements { facts, bookings, frontend, .. } = *required;
    let is_ending = move |node| required.health(node) == Health::Terminating || bookings.must_leave(frontend, node);
    let drains = |it: &Held| frontend.published.iter().any(|own| own.ip == it.ip && own.draining_since.is_some());
    frontend.surplus.iter().copied().filter(move |&it| drains(&it) && frontend.holder(facts, it).is_some_and(is_ending))
}

/// A failing health check takes a while to count. Meanwhile an address that works does not follow another to that node.
fn target<'a>(required: &Requirements<'a, '_>, held: Held<'a>, choice: &Choice<'a>) -> Option<Target<'a>> {
    let chosen = choice.node.filter(|node| !choice.is_way_back || held.instance.is_none_or(|id| id == node.id))?;
    let is_safer = |&holder: &Node| {
        required.answers(chosen).flatten().any(|it| it.is_failing() && required.may_come_to_count(it))
            && required.for_addresses([held]).why_not_keep(holder).is_none_or(NodeProblem::is_preference)
            && required.answers(holder).flatten().all(|results| results.passes())
    };
    let holder = required.frontend.holder(required.facts, held);
    let kept = holder.filter(|holder| holder.id == chosen.id || (held.is_listed && is_safer(holder)));
    Some(Target { held, node: kept.unwrap_or(chosen), has_arrived: kept.is_some() })
}
