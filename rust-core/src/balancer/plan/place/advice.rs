//! What a frontend asks for and does not get on its holder, though it is served there.

use super::eligibility::Requirements;
use super::exposure::Candidate;
use super::targets::Targets;
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::Node;
use crate::cluster::annotations;

/// `required` is for the addresses that it keeps.
pub fn about_holder(required: &Requirements, targets: &Targets, holder: Node) -> Vec<Problem> {
    let frontend = required.frontend;
    let unplaced = frontend.keep.iter().filter(|kept| kept.optional && targets.get(**kept).is_none());
    let unallocated = frontend.missing.iter().filter(|missing| missing.optional && missing.is_due);
    let unallocated = unallocated.map(|missing| Candidate::new(frontend.kind, missing.family));
    let why_not = |address: Candidate| {
        let (name, family) = (holder.name(), address.family);
        let exposure = required.services.iter().find_map(|it| required.risks(it).refusal(address, holder, true));
        exposure.map(|exposure| exposure.refusal(name)).unwrap_or_else(|| {
            let message = format!(
                "node {name} cannot take an {family} address; its primary NIC needs that family, and room for another external IP"
            );
            Problem::new(Reason::IPFamilyUnavailable, message)
        })
    };
    let second_family = unplaced.map(|kept| kept.address.into()).chain(unallocated).map(why_not);
    not_preferred(required, holder).into_iter().chain(second_family).collect()
}

fn not_preferred(required: &Requirements, holder: Node) -> Option<Problem> {
    let name = required.services.iter().find_map(|service| service.request.preferred_node.as_ref());
    let name = name.filter(|name| required.frontend.is_first && *name != holder.name())?;
    let cause = required.facts.nodes.named(name).map_or(Some("no Oxide node has that name"), |node| {
        let was_asked = required.probes(node).all(|probe| required.facts.results(probe).is_some());
        let is_silent = was_asked && required.has_yet_to_answer(node);
        let mixes = required.would_mix_pools(node).then_some(NodeProblem::OtherPool);
        let problem = required.why_not_take(node).or(mixes).or(is_silent.then_some(NodeProblem::NotProbed));
        problem.or(required.health(node).why_ending()).map(NodeProblem::phrase)
    })?;
    let (key, holder) = (annotations::PREFERRED_NODE, holder.name());
    let message = format!("{key}: the address cannot go to {name} ({cause}), so it stays on {holder}");
    Some(Problem::new(Reason::RequestNotHonoured, message))
}
