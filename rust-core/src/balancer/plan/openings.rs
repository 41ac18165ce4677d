//! Where each Service's ports should be open in the VPC firewall.

use std::collections::BTreeSet;

use super::board::Board;
use super::context::Context;
use super::eligibility::port_conflict;
use super::party::{Decision, Party, Role};
use crate::balancer::step::Step;
use crate::cluster::events::Reason;
use crate::firewall::{Desired, RuleIntent, ServiceRules};

pub fn none(cx: &Context, board: &Board) -> Desired {
    Desired {
        cluster: cx.view.cluster_id.clone(),
        vpcs: board.hosts.iter().filter_map(|host| Some(host.nic?.vpc)).collect(),
        services: Default::default(),
    }
}

pub fn add(cx: &Context, board: &Board, party: &Party, decision: &mut Decision, desired: &mut Desired) {
    let uid = &party.service.record.uid;
    let intent = match party.role {
        Role::Releasing(since) => RuleIntent::Close(Some(since)),
        Role::Managed if !party.service.request.manage_firewall => RuleIntent::Close(None),
        Role::Managed => open(cx, board, party, decision),
        Role::Leaving | Role::Bystander => RuleIntent::Keep,
    };
    if party.role == Role::Managed {
        decision.notices.extend(cx.firewall.problem(uid));
    }
    desired.services.insert(uid.clone(), intent);
}

fn open(cx: &Context, board: &Board, party: &Party, decision: &mut Decision) -> RuleIntent {
    // During a move both nodes are open: the new one before the attach, the old one until after it.
    let orders = decision.order.iter().chain(&party.notes.running);
    let moving = orders.flat_map(|order| match &order.step {
        Step::Move { address, to, .. } => [address.instance, Some(*to)],
        _ => [None, None],
    });
    let holders = party.held.iter().map(|held| held.address.instance).chain(moving).flatten();
    let mut targets = BTreeSet::new();
    for host in holders.filter_map(|id| board.host(id)) {
        if host.is_loading {
            return RuleIntent::Keep;
        }
        // A rule for a port that is someone else's would let our clients in to them.
        if port_conflict(board, party, host).is_none() {
            targets.extend(host.nic.zip(host.instance).map(|(nic, instance)| (nic.vpc, instance.name.clone())));
        }
    }
    let (service_rules, omissions) = ServiceRules::new(cx.view, party.service, targets);
    decision.notices.extend(omissions.into_iter().map(|omission| (Reason::FirewallIncomplete, omission)));
    RuleIntent::Open(service_rules)
}
