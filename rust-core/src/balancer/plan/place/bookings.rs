//! What is taken: ports, room and sleds, by what is attached and by each step in flight or planned.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::exposure::Candidate;
use super::need::Need;
use super::port_table::{Listener, PortPriority, PortTable};
use super::usage::{Position, Usage};
use crate::balancer::model::{OwnerId, Step};
use crate::balancer::plan::assign::{Frontend, Ledger};
use crate::balancer::plan::findings::Problem;
use crate::balancer::plan::observe::{Facts, Node, Phase, Service};
use crate::base::net::{AddressKind, Port, is_private};
use crate::config::Risk;
use crate::inventory::Address;

/// Oxide's limit on an instance's floating and ephemeral IPs, and apart from those on its external subnets.
const MAX_ADDRESSES: usize = 32;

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
    pub(super) usage: Usage,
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
    /// Instances being stopped or started.
    pub recovering: HashSet<Uuid>,
    names: HashSet<(AddressKind, String)>,
    /// The kinds of which one is being allocated by its IP, which an automatic allocation could take first.
    pub exact: HashSet<AddressKind>,
}

impl<'a> Bookings<'a> {
    pub fn new(facts: &'a Facts<'a>, ledger: &'a Ledger<'a>) -> Self {
        let (mut bookings, frontends) = (Self::default(), ledger.owners.iter().flat_map(|owner| &owner.frontends));
        let attached = facts.addresses().filter_map(|address| Some((address.instance?, address)));
        attached.for_each(|(instance, address)| bookings.usage.add_address(instance, address));
        if facts.settings.separate_pools {
            let unpaused = frontends.clone().filter(|frontend| frontend.members.paused_by.is_none());
            let movable: HashSet<_> = unpaused.flat_map(Frontend::all).map(|held| held.id).collect();
            let fixed = facts.addresses().filter(|address| !movable.contains(&address.id));
            bookings.usage.fixed = fixed.filter_map(|address| Some((address.instance?, address.pool))).collect();
        }
        facts.services.iter().for_each(|service| bookings.book_status(facts, service, ledger.is_displaced(service)));
        facts.history.steps().for_each(|planned| bookings.book_step(facts, &planned.step));

        // One that only a status has is about to be made again.
        let published = facts.services.iter().flat_map(|it| &it.publications).map(|own| (own.kind, own.ip));
        let all = facts.addresses().map(|address| (address.kind, address.ip)).chain(published);
        let mut floating = all.filter(|(kind, _)| kind.takes_node_ports()).map(|(_, ip)| is_private(ip));
        let is_mixed = floating.next().is_some_and(|first| floating.any(|other| other != first));
        let relies_on_rules =
            |frontend: &Frontend| frontend.members.iter().any(|member| facts.relies_on_firewall(member, frontend.kind));
        bookings.tenants =
            (is_mixed || (facts.settings.firewall && frontends.clone().any(relies_on_rules))).then(HashMap::new);
        let is_astray = |service: &Service| {
            let public = service.publications.iter().filter(|own| own.kind.takes_node_ports() && !is_private(own.ip));
            let mut holders = public.map(|own| own.holder.and_then(|id| facts.nodes.get(id)));
            (service.claim.published.is_empty() || service.claim.tolerated.contains(&Risk::MixedPools))
                && holders.any(|node| node.is_none_or(|node| !facts.health(node, service).works()))
        };
        bookings.is_public_one_astray =
            is_mixed && facts.services.iter().filter(|it| it.wants_addresses()).any(is_astray);
        for frontend in frontends {
            let tenants: Vec<_> = frontend.tenants().collect();
            bookings.book_holders(frontend, &tenants);
            let steps = frontend.subjects().filter_map(|subject| facts.history.step(subject));
            steps.for_each(|step| bookings.book_destination(frontend, &tenants, step));
        }
        for service in facts.services.iter().filter(|it| is_mixed && it.wants_addresses()) {
            let placed = service.publications.iter().filter_map(|own| Some((own.holder?, (own.kind, own.ip).into())));
            placed.for_each(|(holder, address)| bookings.add_tenants(&[service], holder, address, false));
        }
        for owner in ledger.owners.iter().filter(|it| is_mixed && it.unread.is_some()) {
            let attached = owner.addresses().filter_map(|address| Some((address.instance?, address.into())));
            attached.for_each(|(holder, address)| bookings.add_tenants(&owner.members, holder, address, false));
        }
        bookings
    }

    fn book_status(&mut self, facts: &Facts, service: &'a Service<'a>, is_displaced: bool) {
        for ip in service.record.external_ips.iter().filter_map(|ip| ip.parse().ok()) {
            self.ports.occupy(service, Listener::of(facts, ip), |_| PortPriority::Foreign);
        }
        let is_foreign = service.phase == Phase::Unmanaged
            || (service.record.is_load_balancer() && !service.is_ours(facts.settings));
        let priority = |port| match service.claim.ports.contains(&port) {
            _ if is_foreign => PortPriority::Foreign,
            true if !is_displaced => PortPriority::Established,
            _ => PortPriority::Published,
        };
        service.stored().programmed_ips().for_each(|ip| self.ports.occupy(service, Listener::of(facts, ip), priority));
        let unnamed =
            service.publications.iter().filter(|own| own.kind.takes_node_ports() && !service.request.publishes_node_ip);
        let listeners = unnamed.filter_map(|own| Some((Listener::Node(own.holder?), own.family())));
        listeners.for_each(|listener| self.ports.occupy(service, listener, priority));
        for ip in service.sent.iter().flat_map(|status| status.programmed_ips()) {
            self.ports.occupy(service, Listener::of(facts, ip), |_| PortPriority::Published);
        }
    }

    /// Keeps the ports of `services` on the nodes that have a frontend's addresses.
    pub fn book_holders(&mut self, frontend: &Frontend, services: &[&'a Service<'a>]) {
        for address in frontend.all().map(|held| held.address) {
            address.instance.into_iter().for_each(|id| self.occupy(frontend, services, id, address.into()));
        }
        for &address in frontend.awaited.iter().filter(|it| it.kind.takes_node_ports()) {
            let Some(id) = address.instance else { continue };
            services.iter().for_each(|service| self.ports.keep(service, id, PortPriority::Attached));
            self.add_tenants(services, id, address.into(), false);
        }
    }

    /// The same for the node that a step is taking one to.
    pub fn book_destination(&mut self, frontend: &Frontend, services: &[&'a Service<'a>], step: &Step) {
        match (destination(step), step) {
            (Some((to, _)), Step::Move { address, .. }) => self.occupy(frontend, services, to, address.into()),
            (Some((to, kind)), Step::Allocate { allocator, .. }) => {
                self.occupy(frontend, services, to, Candidate::new(kind, allocator.family()))
            }
            _ => {}
        }
    }

    /// The same, and room, for a move that has no step yet.
    pub fn book_heading(&mut self, frontend: &Frontend, services: &[&'a Service<'a>], address: &Address, to: Uuid) {
        self.usage.add_address(to, address);
        self.occupy(frontend, services, to, address.into());
    }

    /// Keeps what any step needs, whoever it is for.
    pub fn book_step(&mut self, facts: &Facts, step: &Step) {
        self.busy.extend(step.instances());
        if let Step::Stop { instance, .. } | Step::Start { instance } = step {
            self.recovering.insert(*instance);
        }
        self.names.extend(step.new_name().map(|(kind, name)| (kind, name.to_owned())));
        self.exact.extend(step.kind().filter(|_| step.is_exact_allocation()));
        match (destination(step), step) {
            // The inventory can show an attach before its step has ended, and has counted that address already.
            (Some((to, _)), Step::Move { address, .. })
                if facts.address(address.id).is_some_and(|now| now.instance == Some(to)) => {}
            (Some((to, _)), Step::Move { address, .. }) => self.usage.add_address(to, address),
            (Some((to, kind)), _) => self.usage.add(to, kind),
            (None, _) => {}
        }
    }

    fn occupy(&mut self, frontend: &Frontend, services: &[&'a Service<'a>], instance: Uuid, address: Candidate) {
        let is_published = frontend.is_published_on(instance);
        self.usage.add_position(frontend, Position { index: frontend.index, instance, is_published });
        for service in services.iter().filter(|_| address.kind.takes_node_ports()) {
            self.ports.keep(service, instance, PortPriority::Attached);
        }
        self.add_tenants(services, instance, address, true);
    }

    fn add_tenants(&mut self, services: &[&'a Service<'a>], instance: Uuid, address: Candidate, is_attached: bool) {
        if let Some(tenants) = self.tenants.as_mut().filter(|_| address.ip.is_some()) {
            tenants.entry(instance).or_default().extend(services.iter().map(|service| Tenant {
                service,
                address,
                is_attached,
            }));
        }
    }

    pub(super) fn tenants(&self, instance: Uuid) -> &[Tenant<'a>] {
        self.tenants.as_ref().and_then(|tenants| tenants.get(&instance)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn room(&self, node: Node, kind: AddressKind) -> usize {
        let ephemeral = if kind == AddressKind::FloatingIp { node.ephemeral_ips } else { 0 };
        MAX_ADDRESSES.saturating_sub(ephemeral + self.usage.count(node.id, kind))
    }

    /// Whether a silent instance is resting, or already has the one call that tries it again.
    pub fn wait_for_sled(&self, facts: &Facts, instance: Uuid) -> bool {
        facts
            .silence(instance)
            .is_some_and(|silence| facts.wait_until(silence.rest_until) || self.busy.contains(&instance))
    }

    pub fn is_name_taken(&self, kind: AddressKind, name: &str) -> bool {
        self.names.contains(&(kind, name.to_owned()))
    }

    pub fn must_leave(&self, frontend: &Frontend, node: Node) -> bool {
        self.yielding.contains_key(&(frontend.owner, node.id))
    }

    pub fn must_detach(&self, frontend: &Frontend, node: Node) -> bool {
        self.yielding.get(&(frontend.owner, node.id)) == Some(&true)
    }
}

/// A trial ends before its attach. Keeping its target would only disturb the Services that want that node.
fn destination(step: &Step) -> Option<(Uuid, AddressKind)> {
    step.destination().filter(|_| !matches!(step, Step::Move { is_trial: true, .. })).zip(step.kind())
}
