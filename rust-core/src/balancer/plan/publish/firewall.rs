//! Where each Service's ports should be open in the VPC firewall.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::rows::Sheet;
use crate::balancer::model::{Step, Subject, Verdict};
use crate::balancer::plan::assign::Frontend;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Facts, Phase};
use crate::balancer::plan::place::reserved_ports;
use crate::base::net::AddressKind;
use crate::firewall::{Desired, RuleIntent, ServiceRules};

pub fn no_rules(facts: &Facts) -> Desired {
    let reporting = facts.nodes.all.iter().filter(|node| node.is_reporting());
    Desired {
        cluster: facts.clusters.own.clone(),
        vpcs: facts.nodes.vpcs.iter().copied().collect(),
        former_clusters: facts.clusters.former.clone(),
        copied_from: facts.clusters.copied_from.clone(),
        instances: reporting.filter_map(|node| Some(node.instance?.name.clone())).collect(),
        ..Desired::default()
    }
}

impl Sheet<'_, '_> {
    pub fn add_rules(&self, verdict: &Verdict, warnings: &mut Vec<Problem>, desired: &mut Desired) {
        let (service, uid) = (self.service, &self.service.record.uid);
        let intent = match service.phase {
            Phase::Releasing(since) => RuleIntent::Close(Some(since)),
            Phase::Active | Phase::Arriving if !service.request.manage_firewall && !service.request.is_paused => {
                RuleIntent::Close(None)
            }
            Phase::Active => self.open(verdict, warnings).map_or(RuleIntent::Keep, RuleIntent::Open),
            // A restored Service has rules under its name before the framework hands it to us.
            Phase::Arriving | Phase::Leaving | Phase::Unmanaged => RuleIntent::Keep,
        };
        let problem = self.facts.firewall.problem(uid).filter(|_| service.phase == Phase::Active);
        warnings.extend(problem.map(|(reason, message)| Problem::new(reason, message)));
        // A Service that has left the cluster yields its name to one that is there.
        if service.exists || !desired.names.contains_key(&service.key) {
            desired.names.insert(service.key.clone(), uid.clone());
        }
        desired.services.insert(uid.clone(), intent);
    }

    /// The instances that its addresses are on. During a move there are two: the new one before the attach, the old one until after it.
    fn holders(&self) -> impl Iterator<Item = (Uuid, AddressKind)> {
        let Self { facts, bookings, service, .. } = *self;
        let own = self.parts().filter(|(frontend, _)| frontend.is_tenant(service)).flat_map(|(it, _)| it.all());
        // A member that leaves is served on its group's addresses until it has its own.
        let shared = service.listed.iter().filter(|_| !service.claim.group.is_empty());
        own.map(|held| held.address).chain(shared.filter_map(|&ip| facts.with_ip(ip))).flat_map(|address| {
            let subject = Subject::Address(address.id);
            let step = bookings.planned.get(&subject).or(facts.history.step(subject));
            let moves = step.into_iter().filter(|step| matches!(step, Step::Move { is_trial: false, .. }));
            moves.flat_map(Step::instances).chain(address.instance).map(|id| (id, address.kind))
        })
    }

    /// `None` if the rules should stay as they are.
    fn open(&self, verdict: &Verdict, warnings: &mut Vec<Problem>) -> Option<ServiceRules> {
        let Self { facts, owner, service, .. } = *self;
        let may_inherit = |of: &Frontend| of.keep.is_empty() && of.awaited.iter().any(|it| it.instance.is_some());
        if owner.unread.is_some() || owner.members.paused_by.is_some() || self.parts().any(|(it, _)| may_inherit(it)) {
            return None;
        }
        let (mut targets, mut nodes_own) = (BTreeSet::new(), BTreeSet::new());
        for (node, kind) in self.holders().filter_map(|(id, kind)| Some((facts.nodes.get(id)?, kind))) {
            // A rule opens a port on all of a node's addresses, so one that is someone else's would let our clients in to them.
            match kind.takes_node_ports() {
                _ if node.is_loading => return None,
                true if self.bookings.ports.conflict(facts, service, node).is_some() => continue,
                true => {}
                false => nodes_own.extend(reserved_ports(facts, service, node)),
            }
            targets.extend(node.nic.zip(node.instance).map(|(nic, instance)| (nic.vpc, instance.name.clone())));
        }
        let (rules, omissions) =
            ServiceRules::new(|port| facts.is_anothers_node_port(port, service), service, targets, &nodes_own);
        warnings.extend(omissions.into_iter().map(|omission| Problem::new(Reason::FirewallIncomplete, omission)));
        // A restored Service may be about to borrow an address again, or to rejoin its group.
        let is_undecided =
            *verdict == Verdict::Working || warnings.iter().any(|it| it.reason == Reason::OxideUnavailable);
        (!(is_undecided && service.listed.is_empty() && self.holders().next().is_none())).then_some(rules)
    }
}
