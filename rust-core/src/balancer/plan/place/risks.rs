//! Nothing is newly exposed: each risk refuses only what does not serve yet.

use std::collections::BTreeSet;

use super::bookings::{Bookings, Tenant};
use super::exposure::{Candidate, Exposure};
use super::ports;
use crate::balancer::plan::assign::Frontend;
use crate::balancer::plan::findings::{Problem, Unresolved};
use crate::balancer::plan::observe::{Facts, Node, Service};
use crate::base::net::{AddressKind, Family, Port, is_private};
use crate::cluster::Claim;
use crate::config::Risk;
use crate::firewall;

/// The risks of one of the Services that use a frontend.
#[derive(Clone, Copy)]
pub struct Risks<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub bookings: &'p Bookings<'a>,
    pub frontend: &'p Frontend<'a>,
    pub service: &'p Service<'a>,
}

impl<'a> Risks<'a, '_> {
    /// Why the Service may not be served from this node.
    pub fn refusal(&self, address: Candidate, node: Node, is_arriving: bool) -> Option<Exposure<'a>> {
        let suffered = self.suffered(address, node).into_iter().find(|it| !self.tolerates(address, it.risk()));
        let is_new = is_arriving || !self.service.is_published_on(node.id);
        suffered.or_else(|| self.caused(address, node, is_arriving).filter(|_| is_new))
    }

    /// Why no node may have a new address, whichever Oxide gives.
    pub fn refusal_everywhere(&self, kind: AddressKind, family: Family) -> Result<(), Unresolved> {
        if self.wait_for_firewall() {
            return Err(Unresolved::Waiting);
        }
        let nodes = self.facts.nodes.all.iter().copied();
        let refusal = |node| Some((*self.suffered(Candidate::new(kind, family), node).first()?, node));
        let all: Option<Vec<_>> = nodes.clone().filter(|node| node.ip(family).is_some()).map(refusal).collect();
        let Some(&(exposure, node)) = all.iter().flatten().next() else { return Ok(()) };
        // A node that is still being read may do, or may be the one to name.
        let is_early = nodes.clone().any(|node| self.facts.wait_for_loading(node));
        Err(if is_early { Unresolved::Waiting } else { exposure.refusal(node.name()).into() })
    }

    /// The risks to keep on record for an address, and the Warnings of those that it has on its `holder`.
    /// One that `is_at_rest` there has left the others behind.
    pub fn review(&self, address: Candidate, holder: Option<Node>, is_at_rest: bool) -> (BTreeSet<Risk>, Vec<Problem>) {
        let present = holder.map_or(Vec::new(), |node| self.suffered(address, node));
        let warnings = present.iter().filter_map(|it| Some(it.problem("it goes on serving", holder?.name()))).collect();
        let mut risks: BTreeSet<_> = present.into_iter().map(Exposure::risk).collect();
        // Both of a pair record it, and the private one does for as long as the other may have to follow.
        let is_ahead = self.bookings.is_public_one_astray && address.is_nat_and(is_private);
        let awaits_other = is_ahead && self.tolerates(address, Risk::MixedPools);
        let is_paired = holder.is_some_and(|node| self.partners(address, node).any(|it| it.is_attached));
        risks.extend((awaits_other || is_paired).then_some(Risk::MixedPools));
        if !is_at_rest && self.is_listed(address) {
            risks.extend(self.service.claim.tolerated.iter().copied().chain(self.as_published(address)));
        }
        let is_on_record = self.service.claim.tolerated.contains(&Risk::SourceRanges);
        risks.retain(|&risk| risk != Risk::SourceRanges || is_on_record || !self.wait_for_firewall());
        (risks, warnings)
    }

    /// Keeps the VPC's rules fresh while source ranges rest on them. Returns whether a first answer is still to come.
    pub fn wait_for_firewall(&self) -> bool {
        let (facts, kind) = (self.facts, self.frontend.kind);
        let is_needed = !facts.accepts(Risk::SourceRanges) && facts.relies_on_firewall(self.service, kind);
        is_needed && facts.nodes.vpcs.iter().filter(|&&vpc| facts.unmanaged_rules(vpc).is_none()).count() > 0
    }

    fn is_listed(&self, address: Candidate) -> bool {
        address.ip.is_some_and(|ip| self.service.lists(ip))
    }

    fn tolerates(&self, address: Candidate, risk: Risk) -> bool {
        self.is_listed(address)
            && (self.service.claim.tolerated.contains(&risk) || self.as_published(address).contains(&risk))
    }

    /// The risks with which the status has it serving now. An edit that would add one has not taken effect there.
    fn as_published(&self, address: Candidate) -> BTreeSet<Risk> {
        let (service, has_entry) = (self.service, self.service.node_entries().next().is_some());
        let own = service.publications.iter().find(|own| Some(own.ip) == address.ip);
        let Some(node) = own.and_then(|own| self.facts.nodes.get(own.holder?)) else {
            // Its holder went before any risk was recorded, so it may have had any that needs no neighbour.
            let any = [Risk::SourceRanges, Risk::NodePorts, Risk::DataPlane];
            return any.into_iter().filter(|_| has_entry && service.claim.published.is_empty()).collect();
        };
        let has_no_new_port = service.claim.ports.is_empty()
            || service.record.ports.iter().take(Claim::MAX_PORTS).all(|it| service.claim.ports.contains(it));
        let is_in_effect = |exposure: &Exposure| match *exposure {
            Exposure::TakesPort(port, _) => ports::was_published(service, port),
            Exposure::CutsOffNode(_) => has_entry,
            Exposure::OpenFirewall(..) | Exposure::OpenedByRuleOf(..) => has_no_new_port,
            _ => true,
        };
        let risks = self.suffered(address, node).into_iter().filter(is_in_effect).map(Exposure::risk);
        // The neighbour may have failed over first.
        let has_met = self.partners(address, node).next().is_some();
        risks.chain(has_met.then_some(Risk::MixedPools)).collect()
    }

    /// Whether one of the two is public, and reaches the other's ports past any source ranges, unless that is accepted.
    fn mixes(&self, address: Candidate, other: &Tenant<'a>, node: Node) -> bool {
        let theirs = Self { service: other.service, ..*self };
        let is_open = |of: Risks, private: Candidate, public: Candidate| {
            private.is_nat_and(is_private)
                && public.is_nat_and(|ip| public.family == private.family && !is_private(ip))
                && (of.service.clients.limit(private.family).is_none() || of.unenforced_ranges(private, node).is_some())
        };
        !self.facts.accepts(Risk::MixedPools)
            && (is_open(*self, address, other.address) || is_open(theirs, other.address, address))
    }

    /// What serving there does to the Service itself, or to the node.
    fn suffered(&self, address: Candidate, node: Node) -> Vec<Exposure<'a>> {
        let Self { facts, service, .. } = *self;
        let (record, has_peers) = (&service.record, facts.nodes.all.len() + facts.nodes.foreign > 1);
        let mut found = Vec::new();
        if service.needs_entry(address.kind) {
            found.extend(ports::taken_ports(facts, service, node).map(|(port, of)| Exposure::TakesPort(port, of)));
            found.extend(facts.data_plane_hazard.filter(|_| has_peers).map(Exposure::CutsOffNode));
        }
        let direct =
            facts.direct_return.filter(|_| has_peers && service.is_proxied(address.kind) && !record.is_local());
        found.extend(direct.filter(|it| it.harms(&record.ports, &record.annotations)).map(Exposure::LosesReplies));
        found.extend(self.unenforced_ranges(address, node));
        // A public address that Oxide shows there keeps a newcomer off, even while it is unclear whose it is.
        let is_new =
            || !service.publications.iter().any(|own| (Some(own.ip), own.holder) == (address.ip, Some(node.id)));
        let is_there = |it: &Tenant| it.address.ip.and_then(|ip| facts.with_ip(ip)?.instance) == Some(node.id);
        let is_near = |it: &Tenant| it.is_attached || (is_there(it) && is_new());
        let mut near = self.neighbours(node).filter(|it| address.is_nat_and(is_private) && is_near(it));
        let public = near.find(|it| self.mixes(address, it, node));
        found.extend(public.map(|other| Exposure::PublicBeside(&other.service.known.key)));
        found.retain(|exposure| !self.facts.accepts(exposure.risk()));
        found
    }

    /// What its arrival does to the Services that are there. One that serves may follow those that it has met before.
    /// One that is there already has been joined by any neighbour that tolerates it.
    fn caused(&self, address: Candidate, node: Node, is_arriving: bool) -> Option<Exposure<'a>> {
        self.neighbours(node).find_map(|other| {
            let (facts, theirs) = (self.facts, other.address);
            let is_welcome = || {
                Self { service: other.service, ..*self }.tolerates(theirs, Risk::MixedPools)
                    && (!is_arriving || self.tolerates(address, Risk::MixedPools))
            };
            if theirs.is_nat_and(is_private) && self.mixes(address, other, node) && !is_welcome() {
                return Some(Exposure::PrivateBeside(&other.service.known.key));
            }
            let is_safe =
                facts.accepts(Risk::SourceRanges) || facts.proxy_enforces(other.service, theirs.kind, theirs.family);
            let port = opens_port_of(facts, self.service, other.service, theirs.family).filter(|_| !is_safe)?;
            let is_old = self.is_listed(address) && other.service.claim.tolerated.contains(&Risk::SourceRanges);
            (!is_old).then_some(Exposure::OpensPortOf(port, &other.service.known.key))
        })
    }

    /// Whether it would serve with a risk there, even one that it tolerates.
    pub fn is_risky(&self, address: Candidate, node: Node) -> bool {
        !self.suffered(address, node).is_empty() || self.partners(address, node).any(|it| it.is_attached)
    }

    /// The published neighbours that it mixes with.
    fn partners(&self, address: Candidate, node: Node) -> impl Iterator<Item = &Tenant<'a>> {
        let listed = self.neighbours(node).filter(|it| it.address.ip.is_some_and(|ip| it.service.lists(ip)));
        listed.filter(move |it| self.mixes(address, it, node))
    }

    fn neighbours(&self, node: Node) -> impl Iterator<Item = &Tenant<'a>> {
        self.bookings.tenants(node.id).iter().filter(|tenant| !self.frontend.members.has(tenant.service))
    }

    fn unenforced_ranges(&self, Candidate { kind, family, .. }: Candidate, node: Node) -> Option<Exposure<'a>> {
        let Self { facts, service, .. } = *self;
        let limit = service.clients.limit(family).filter(|_| !facts.proxy_enforces(service, kind, family))?;
        let (nic, instance) = node.nic.zip(node.instance)?;
        let rules = match facts.unmanaged_rules(nic.vpc) {
            Some(Ok(rules)) => rules,
            unknown => return Some(Exposure::UnknownFirewall(family, unknown.and_then(Result::err))),
        };
        let wider =
            firewall::wider_rule(rules.into_iter(), &service.record.ports, limit, &instance.name, nic.ip(family)?);
        let others = self.bookings.tenants(node.id).iter().map(|it| it.service).filter(|it| it.rank != service.rank);
        let opens =
            |it: &'a Service| Some(Exposure::OpenedByRuleOf(opens_port_of(facts, it, service, family)?, &it.known.key));
        wider.map(|rule| Exposure::OpenFirewall(family, &rule.name)).or_else(|| others.filter_map(opens).next())
    }
}

/// A port that one Service's managed rule opens to clients that another is not meant for. It does so on all of a node's addresses.
fn opens_port_of(facts: &Facts, opener: &Service, other: &Service, family: Family) -> Option<Port> {
    let limit = other.clients.limit(family).filter(|_| facts.settings.firewall && opener.request.manage_firewall)?;
    let is_wider = opener.clients.limit(family).is_none_or(|own| !own.ranges.iter().all(|range| limit.includes(range)));
    opener.record.ports.iter().copied().find(|port| is_wider && other.record.ports.contains(port))
}
