//! What a frontend asks for and does not get on its holder, though it is served there.

use super::eligibility::Requirements;
use super::exposure::Candidate;
use super::targets::Targets;
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::Node;
use crate::cluster::annotations::PREFERRED_NODE;

/// `required` is for the addresses that it keeps.
pub fn about_holder(required: &Requirements, targets: &Targets, holder: Node) -> Vec<Problem> {
    let frontend = required.frontend;
    let unplaced = frontend.keep.iter().filter(|kept| kept.optional && targets.get(**kept).is_none());
    let unallocated = frontend.missing.iter().filter(|missing| missing.optional && missing.is_due);
    let unallocated = unallocated.map(|missing| Candidate::new(frontend.kind, missing.family));
    let why_not = |address: Candidate| {
        let (name, family) = (holder.name(), address.family);
        let exposure = required.services.iter().find_map(|it| required.risks(it).refusal(address, holder, true));
        let message = format!(
            "node {name} cannot take an {family} address; its primary NIC needs that family, and room for another external IP"
        );
        exposure.map_or(Problem::new(Reason::IPFamilyUnavailable, message), |exposure| exposure.refusal(name))
    };
    let second_family = unplaced.map(|kept| Candidate::of(kept)).chain(unallocated).map(why_not);
    not_preferred(required, holder).into_iter().chain(second_family).collect()
}

fn not_preferred(required: &Requirements, holder: Node) -> Option<Problem> {
    let name = required.preferred_name().filter(|name| *name != holder.name())?;
    let cause = required.facts.nodes.named(name).map_or(Some("no Oxide node has that name"), |node| {
        let is_silent = required.answers(node).all(|it| it.is_some()) && required.has_yet_to_answer(node);
        required.why_not_prefer(node).or(is_silent.then_some(NodeProblem::NotProbed)).map(NodeProblem::phrase)
    })?;
    let message =
        format!("{PREFERRED_NODE}: the address cannot go to {name} ({cause}), so it stays on {}", holder.name());
    Some(Problem::new(Reason::RequestNotHonoured, message))
}
