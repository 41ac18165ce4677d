//! What is taken: ports, room, names, quota and sleds, by what is attached and by each step in flight or planned.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use uuid::Uuid;

use super::exposure::Candidate;
use super::ports::{Listener, PortPriority, PortTable};
use crate::balancer::model::{OwnerId, Step, Subject};
use crate::balancer::plan::assign::{Frontend, Held, Ledger, Quotas};
use crate::balancer::plan::findings::Problem;
use crate::balancer::plan::observe::{Activity, Facts, Node, Phase, Service};
use crate::base::net::{AddressKind, Family, Port, is_private};
use crate::base::selector::Selector;
use crate::config::Risk;
use crate::inventory::Address;

/// Oxide's limit on an instance's floating and ephemeral IPs, and apart from those on its external subnets.
const MAX_ADDRESSES: usize = 32;

/// All that a node's eligibility depends on, where that is the same for many new Services.
pub type Need<'a> = ((&'a [Port], u16, &'a Selector, bool), AddressKind, Vec<Family>, &'a [Family]);

/// A Service's address on a node.
pub struct Tenant<'a> {
    pub service: &'a Service<'a>,
    pub address: Candidate,
    /// Or on its way. Otherwise a status names the node, or the Service has yet to take the address up.
    pub is_attached: bool,
}

#[derive(Default)]
pub struct Bookings<'a> {
    pub ports: PortTable<'a>,
    pub quotas: Quotas<'a>,
    /// The steps of this plan, apart from those of the frontend that is being planned.
    pub planned: HashMap<Subject, Step>,
    /// By instance: the addresses that it has or is about to get, as far as they exist.
    addresses: HashMap<Uuid, Vec<(AddressKind, Option<&'a Address>)>>,
    /// The instance and pool of each address that we may not move. Only with `separatePools`.
    pub(super) fixed: HashSet<(Uuid, Uuid)>,
    /// The instances that an owner's several frontends are on, or on their way to.
    positions: HashMap<OwnerId, Vec<(&'a Frontend<'a>, Uuid)>>,
    /// By instance. `None` while no Service could expose another.
    tenants: Option<HashMap<Uuid, Vec<Tenant<'a>>>>,
    /// By port: the `Local` Services that need it on a node, and have pods on only some.
    pub(super) local_services: HashMap<Port, Vec<&'a Service<'a>>>,
    /// Who is to free an instance for a Service that is down, and whether even with nowhere to go.
    pub(super) yielding: HashMap<(OwnerId, Uuid), bool>,
    /// Why no node meets these, as far as this plan has searched.
    pub(super) shortages: RefCell<HashMap<Need<'a>, Problem>>,
    /// A public address that may have served beside a private one has yet to fail over, and may need to follow it.
    pub(super) is_public_one_astray: bool,
    /// Instances with an attach or a detach.
    pub busy: HashSet<Uuid>,
    pub names: HashSet<(AddressKind, String)>,
    /// The kinds of which one is being allocated by its IP, which an automatic allocation could take first.
    pub exact: HashSet<AddressKind>,
}

impl<'a> Bookings<'a> {
    pub fn new(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>) -> Self {
        let frontends = ledger.owners.iter().flat_map(|owner| &owner.frontends);
        let attached = facts.addresses().filter_map(|address| Some((address.instance?, address)));
        let addresses = attached.clone().map(|(id, it)| (id, (it.kind, Some(it)))).into_group_map();
        let mut bookings = Self { addresses, quotas: ledger.quotas.clone(), ..Self::default() };
        if facts.settings.separate_pools {
            let unpaused = frontends.clone().filter(|frontend| frontend.members.paused_by.is_none());
            let movable: HashSet<_> = unpaused.flat_map(Frontend::all).map(|held| held.id).collect();
            bookings.fixed.extend(attached.filter(|(_, it)| !movable.contains(&it.id)).map(|(id, it)| (id, it.pool)));
        }
        facts.services.iter().for_each(|service| bookings.book_status(facts, service, ledger.is_displaced(service)));
        facts.history.steps().for_each(|planned| bookings.book_step(facts, &planned.step));

        // One that only a status has is about to be made again.
        let published = facts.services.iter().flat_map(|it| &it.publications).map(|own| (own.kind, own.ip));
        let all = facts.addresses().map(|address| (address.kind, address.ip)).chain(published);
        let is_mixed = !all.filter(|(kind, _)| kind.takes_node_ports()).map(|(_, ip)| is_private(ip)).all_equal();
        let has_rules = |of: &Frontend| of.members.iter().any(|member| facts.relies_on_firewall(member, of.kind));
        bookings.tenants =
            (is_mixed || (facts.settings.firewall && frontends.clone().any(has_rules))).then(HashMap::new);
        for frontend in frontends {
            let tenants: Vec<_> = frontend.tenants().collect();
            bookings.book_holders(frontend, &tenants);
            let steps = frontend.subjects().filter_map(|subject| facts.history.step(subject));
            steps.for_each(|step| bookings.book_destination(frontend, &tenants, step));
        }
        for service in facts.services.iter().filter(|it| is_mixed && it.wants_addresses()) {
            let may_follow = service.claim.published.is_empty() || service.claim.tolerated.contains(&Risk::MixedPools);
            for own in &service.publications {
                let address = Candidate::at(own.kind, own.ip);
                own.holder.into_iter().for_each(|id| bookings.add_tenants(&[service], id, address, false));
                let is_down = || {
                    own.holder.and_then(|id| facts.nodes.get(id)).is_none_or(|it| !facts.health(it, service).works())
                };
                bookings.is_public_one_astray |= may_follow && address.is_nat_and(|ip| !is_private(ip)) && is_down();
            }
        }
        for owner in ledger.owners.iter().filter(|it| is_mixed && it.unread.is_some()) {
            let attached = owner.addresses().filter_map(|it| Some((it.instance?, Candidate::of(it))));
            attached.for_each(|(holder, address)| bookings.add_tenants(&owner.members, holder, address, false));
        }
        bookings
    }

    fn book_status(&mut self, facts: &Facts, service: &'a Service<'a>, is_displaced: bool) {
        let at = |ip| (facts.nodes.with_ip(ip).map_or(Listener::Ip(ip), |it| Listener::Node(it.id)), Family::of(ip));
        for ip in service.record.external_ips.iter().filter_map(|ip| ip.parse().ok()) {
            self.ports.occupy(service, at(ip), |_| PortPriority::Foreign);
        }
        let is_foreign = service.phase == Phase::Unmanaged
            || (service.record.is_load_balancer() && !service.is_ours(facts.settings));
        let priority = |port| match service.claim.ports.contains(&port) {
            _ if is_foreign => PortPriority::Foreign,
            true if !is_displaced => PortPriority::Established,
            _ => PortPriority::Published,
        };
        service.stored().programmed_ips().for_each(|ip| self.ports.occupy(service, at(ip), priority));
        let unnamed = service.publications.iter().filter(|own| !service.is_proxied(own.kind));
        let listeners = unnamed.filter_map(|own| Some((Listener::Node(own.holder?), own.family())));
        listeners.for_each(|listener| self.ports.occupy(service, listener, priority));
        for ip in service.sent.iter().flat_map(|status| status.programmed_ips()) {
            self.ports.occupy(service, at(ip), |_| PortPriority::Published);
        }
    }

    /// Keeps the ports of `services` on the nodes that have a frontend's addresses.
    pub fn book_holders(&mut self, frontend: &'a Frontend<'a>, services: &[&'a Service<'a>]) {
        for (id, held) in frontend.all().filter_map(|held| Some((held.instance?, held))) {
            self.occupy(frontend, services, id, Candidate::of(&held));
        }
        let awaited = frontend.awaited.iter().filter(|it| it.kind.takes_node_ports());
        for (id, address) in awaited.filter_map(|it| Some((it.instance?, Candidate::of(it)))) {
            self.ports.keep(services, id, PortPriority::Attached);
            self.add_tenants(services, id, address, false);
        }
    }

    /// The same for the node that a step is taking one to.
    pub fn book_destination(&mut self, frontend: &'a Frontend<'a>, services: &[&'a Service<'a>], step: &Step) {
        destination(step).into_iter().for_each(|(to, address)| self.occupy(frontend, services, to, address));
    }

    /// The same, and room, for a move that has no step yet.
    pub fn book_heading(&mut self, frontend: &'a Frontend<'a>, services: &[&'a Service<'a>], it: Held<'a>, to: Uuid) {
        self.addresses.entry(to).or_default().push((it.kind, Some(it.address)));
        self.occupy(frontend, services, to, Candidate::of(&it));
    }

    /// Keeps what any step needs, whoever it is for.
    pub fn book_step(&mut self, facts: &Facts<'a>, step: &Step) {
        self.busy.extend(step.instances());
        self.names.extend(step.new_name().map(|(kind, name)| (kind, name.to_owned())));
        self.exact.extend(step.kind().filter(|_| step.is_exact_allocation()));
        // The inventory can show an attach before its step has ended, and has counted that address already.
        let known = step.address().and_then(|address| facts.address(address.id));
        let gain = destination(step).filter(|&(to, _)| known.is_none_or(|it| it.instance != Some(to)));
        gain.into_iter().for_each(|(to, address)| self.addresses.entry(to).or_default().push((address.kind, known)));
    }

    fn occupy(&mut self, frontend: &'a Frontend<'a>, services: &[&'a Service<'a>], instance: Uuid, address: Candidate) {
        if frontend.has_siblings {
            self.positions.entry(frontend.owner).or_default().push((frontend, instance));
        }
        self.ports.keep(if address.kind.takes_node_ports() { services } else { &[] }, instance, PortPriority::Attached);
        self.add_tenants(services, instance, address, true);
    }

    fn add_tenants(&mut self, services: &[&'a Service<'a>], instance: Uuid, address: Candidate, is_attached: bool) {
        let new =
            services.iter().filter(|_| address.ip.is_some()).map(|service| Tenant { service, address, is_attached });
        self.tenants.iter_mut().for_each(|tenants| tenants.entry(instance).or_default().extend(new.clone()));
    }

    pub(super) fn addresses(&self, instance: Uuid) -> &[(AddressKind, Option<&'a Address>)] {
        self.addresses.get(&instance).map_or(&[], Vec::as_slice)
    }

    /// Its owner's other wanted frontends, each with an instance that it is on or on its way to.
    pub(super) fn siblings(&self, frontend: &Frontend) -> impl Iterator<Item = (&'a Frontend<'a>, Uuid)> {
        let positions = self.positions.get(&frontend.owner).filter(|_| frontend.is_wanted);
        positions.into_iter().flatten().copied().filter(|(other, _)| other.index != frontend.index)
    }

    pub(super) fn tenants(&self, instance: Uuid) -> &[Tenant<'a>] {
        self.tenants.as_ref().and_then(|tenants| tenants.get(&instance)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn room(&self, node: Node, kind: AddressKind) -> usize {
        let ephemeral = if kind == AddressKind::FloatingIp { node.ephemeral_ips } else { 0 };
        MAX_ADDRESSES.saturating_sub(ephemeral + self.addresses(node.id).iter().filter(|(of, _)| *of == kind).count())
    }

    /// Whether a silent instance is resting, or already has the one call that tries it again.
    pub fn wait_for_sled(&self, facts: &Facts, instance: Uuid) -> bool {
        facts.silence(instance).is_some_and(|it| facts.wait_until(it.rest_until) || self.busy.contains(&instance))
    }

    /// Whether nothing is booked or under way for it.
    pub fn may_change(&self, facts: &Facts, subject: Subject) -> bool {
        facts.activity(subject) == Activity::Idle && !self.planned.contains_key(&subject)
    }

    pub fn must_leave(&self, frontend: &Frontend, node: Node) -> bool {
        self.yielding.contains_key(&(frontend.owner, node.id))
    }

    pub fn must_detach(&self, frontend: &Frontend, node: Node) -> bool {
        self.yielding.get(&(frontend.owner, node.id)) == Some(&true)
    }
}

/// A trial ends before its attach. Keeping its target would only disturb the Services that want that node.
fn destination(step: &Step) -> Option<(Uuid, Candidate)> {
    match step {
        Step::Move { address, to, is_trial: false, .. } => Some((*to, Candidate::of(address))),
        Step::Allocate { kind, allocator, intended_for, .. } => {
            intended_for.zip(Some(Candidate::new(*kind, allocator.family())))
        }
        _ => None,
    }
}
