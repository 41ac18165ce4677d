//! Where each Service's ports should be open in the VPC firewall.

use std::collections::BTreeSet;

use super::context::Context;
use super::eligibility::port_conflict;
use super::frontend::Frontend;
use super::nodes::NodeTable;
use super::service::{Decision, Phase, Problem};
use crate::balancer::model::step::Step;
use crate::cluster::events::Reason;
use crate::firewall::{Desired, RuleIntent, ServiceRules};

pub fn no_rules(cx: &Context, nodes: &NodeTable) -> Desired {
    Desired {
        cluster: cx.view.cluster_id.clone(),
        vpcs: nodes.all.iter().filter_map(|node| Some(node.nic?.vpc)).collect(),
        ..Desired::default()
    }
}

pub fn add_rules(cx: &Context, nodes: &NodeTable, frontend: &Frontend, decision: &mut Decision, desired: &mut Desired) {
    let service = frontend.service;
    let intent = match service.phase {
        Phase::Releasing(since) => RuleIntent::Close(Some(since)),
        Phase::Active if !service.request.manage_firewall => RuleIntent::Close(None),
        Phase::Active => open(cx, nodes, frontend, decision),
        Phase::Leaving | Phase::Unmanaged => RuleIntent::Keep,
    };
    if let Some((reason, message)) = cx.firewall.problem(&service.record.uid).filter(|_| service.phase == Phase::Active)
    {
        decision.warnings.push(Problem { reason, message });
    }
    desired.services.insert(service.record.uid.clone(), intent);
}

fn open(cx: &Context, nodes: &NodeTable, frontend: &Frontend, decision: &mut Decision) -> RuleIntent {
    // During a move both nodes are open: the new one before the attach, the old one until after it.
    let moving = decision.steps.iter().chain(frontend.history.steps()).flat_map(|planned| match &planned.step {
        Step::Move { address, to, .. } => [address.instance, Some(*to)],
        _ => [None, None],
    });
    let mut targets = BTreeSet::new();
    for node in frontend.instances().chain(moving.flatten()).filter_map(|id| nodes.get(id)) {
        if node.is_loading {
            return RuleIntent::Keep;
        }
        // A rule for a port that is someone else's would let our clients in to them.
        if port_conflict(nodes, frontend.service, node).is_none() {
            targets.extend(node.nic.zip(node.instance).map(|(nic, instance)| (nic.vpc, instance.name.clone())));
        }
    }
    let (rules, omissions) = ServiceRules::new(cx.view, frontend.service, targets);
    decision.warnings.extend(omissions.into_iter().map(|omission| Problem::new(Reason::FirewallIncomplete, omission)));
    RuleIntent::Open(rules)
}
