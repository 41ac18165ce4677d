//! Where each Service's ports should be open in the VPC firewall.

use std::collections::BTreeSet;

use super::clusters::OtherClusters;
use super::context::Context;
use super::frontend::Frontend;
use super::nodes::NodeTable;
use super::ownership::AddressOwners;
use super::ports::port_conflict;
use super::service::{Decision, Phase, Problem};
use crate::balancer::model::step::Step;
use crate::cluster::Readiness;
use crate::cluster::events::Reason;
use crate::firewall::{Desired, RuleIntent, ServiceRules};

pub fn no_rules(cx: &Context, nodes: &NodeTable, clusters: &OtherClusters) -> Desired {
    let reporting = nodes.all.iter().filter(|node| node.known.record.ready != Readiness::Unknown);
    Desired {
        cluster: cx.view.cluster_id.clone(),
        vpcs: nodes.all.iter().filter_map(|node| Some(node.nic?.vpc)).collect(),
        former_clusters: clusters.former.clone(),
        copied_from: clusters.copied_from.clone(),
        instances: reporting.filter_map(|node| Some(node.instance?.name.clone())).collect(),
        ..Desired::default()
    }
}

pub fn add_rules(
    cx: &Context,
    nodes: &NodeTable,
    owners: &AddressOwners,
    frontend: &Frontend,
    decision: &mut Decision,
    desired: &mut Desired,
) {
    let service = frontend.service;
    let intent = match service.phase {
        Phase::Releasing(since) => RuleIntent::Close(Some(since)),
        Phase::Active if !service.request.manage_firewall => RuleIntent::Close(None),
        // Its holder is not known until the address that it has just taken back bears its mark.
        Phase::Active
            if frontend.held.is_empty()
                && owners
                    .namesakes(service)
                    .any(|address| owners.rival(address, service).is_none() && nodes.holder_of(address).is_some()) =>
        {
            RuleIntent::Keep
        }
        Phase::Active => open(cx, nodes, frontend, decision),
        Phase::Leaving | Phase::Unmanaged => RuleIntent::Keep,
    };
    if let Some((reason, message)) = cx.firewall.problem(&service.record.uid).filter(|_| service.phase == Phase::Active)
    {
        decision.warnings.push(Problem::new(reason, message));
    }
    // A Service that has left the cluster yields its name to one that is there.
    if service.phase != Phase::Unmanaged && (service.exists || !desired.names.contains_key(&service.key)) {
        desired.names.insert(service.key.clone(), service.record.uid.clone());
    }
    desired.services.insert(service.record.uid.clone(), intent);
}

fn open(cx: &Context, nodes: &NodeTable, frontend: &Frontend, decision: &mut Decision) -> RuleIntent {
    // During a move both nodes are open: the new one before the attach, the old one until after it.
    let steps = decision.steps.iter().chain(frontend.history.steps()).map(|planned| &planned.step);
    let moving =
        steps.filter(|step| matches!(step, Step::Move { is_trial: false, .. })).flat_map(|step| step.instances());
    let mut targets = BTreeSet::new();
    for node in frontend.instances().chain(moving).filter_map(|id| nodes.get(id)) {
        if node.is_loading {
            return RuleIntent::Keep;
        }
        // A rule for a port that is someone else's would let our clients in to them.
        if port_conflict(cx, nodes, frontend.service, node).is_none() {
            targets.extend(node.nic.zip(node.instance).map(|(nic, instance)| (nic.vpc, instance.name.clone())));
        }
    }
    let (rules, omissions) = ServiceRules::new(cx.view, frontend.service, targets);
    decision.warnings.extend(omissions.into_iter().map(|omission| Problem::new(Reason::FirewallIncomplete, omission)));
    RuleIntent::Open(rules)
}
