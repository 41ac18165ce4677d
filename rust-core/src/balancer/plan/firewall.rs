//! Where each Service's ports should be open in the VPC firewall.

use std::collections::BTreeSet;

use super::context::Context;
use super::eligibility::port_conflict;
use super::nodes::NodeTable;
use super::service::{Decision, Phase, ServiceState};
use crate::balancer::step::Step;
use crate::cluster::events::Reason;
use crate::firewall::{Desired, RuleIntent, ServiceRules};

pub fn none(cx: &Context, nodes: &NodeTable) -> Desired {
    Desired {
        cluster: cx.view.cluster_id.clone(),
        vpcs: nodes.hosts.iter().filter_map(|host| Some(host.nic?.vpc)).collect(),
        services: Default::default(),
    }
}

pub fn add(cx: &Context, nodes: &NodeTable, party: &ServiceState, decision: &mut Decision, desired: &mut Desired) {
    let uid = &party.service.record.uid;
    let intent = match party.phase {
        Phase::Releasing(since) => RuleIntent::Close(Some(since)),
        Phase::Active if !party.service.request.manage_firewall => RuleIntent::Close(None),
        Phase::Active => open(cx, nodes, party, decision),
        Phase::Leaving | Phase::Unmanaged => RuleIntent::Keep,
    };
    if party.phase == Phase::Active {
        decision.warnings.extend(cx.firewall.problem(uid));
    }
    desired.services.insert(uid.clone(), intent);
}

fn open(cx: &Context, nodes: &NodeTable, party: &ServiceState, decision: &mut Decision) -> RuleIntent {
    // During a move both nodes are open: the new one before the attach, the old one until after it.
    let steps = decision.planned.iter().chain(&party.history.running);
    let moving = steps.flat_map(|planned| match &planned.step {
        Step::Move { address, to, .. } => [address.instance, Some(*to)],
        _ => [None, None],
    });
    let holders = party.held.iter().map(|held| held.address.instance).chain(moving).flatten();
    let mut targets = BTreeSet::new();
    for host in holders.filter_map(|id| nodes.host(id)) {
        if host.is_loading {
            return RuleIntent::Keep;
        }
        // A rule for a port that is someone else's would let our clients in to them.
        if port_conflict(nodes, party, host).is_none() {
            targets.extend(host.nic.zip(host.instance).map(|(nic, instance)| (nic.vpc, instance.name.clone())));
        }
    }
    let (service_rules, omissions) = ServiceRules::new(cx.view, party.service, targets);
    decision.warnings.extend(omissions.into_iter().map(|omission| (Reason::FirewallIncomplete, omission)));
    RuleIntent::Open(service_rules)
}
