//! Which address is whose.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use uuid::Uuid;

use super::context::Context;
use super::nodes::NodeTable;
use super::service::{Held, Ownership, Phase, ServiceState};
use crate::balancer::step::{PlannedStep, Step};
use crate::base::clock::Moment;
use crate::base::naming;
use crate::cluster::Claim;
use crate::cluster::Service;
use crate::cluster::annotations::Choice;
use crate::inventory::Address;

#[derive(Default)]
pub struct AddressOwners<'a> {
    /// By address ID.
    users: HashMap<Uuid, &'a Service>,
    /// The Services whose status has an IP, apart from those on their way out.
    listers: HashMap<IpAddr, Vec<&'a Service>>,
    by_ip: HashMap<IpAddr, &'a Address>,
    by_name: HashMap<&'a str, &'a Address>,
    /// Names that steps in flight are about to take.
    reserved_names: HashSet<String>,
}

impl<'a> AddressOwners<'a> {
    /// Hands each party the addresses that are its own.
    pub fn new(cx: &Context<'a>, nodes: &NodeTable, parties: &mut [ServiceState<'a>]) -> Self {
        let mut owners = Self::default();
        let mut marked: HashMap<&str, Vec<&Address>> = HashMap::new();
        for address in cx.inventory.addresses.values() {
            owners.by_ip.insert(address.ip, address);
            owners.by_name.insert(&address.name, address);
            if let Some(mark) = &address.mark {
                marked.entry(&mark.uid).or_default().push(address);
            }
        }
        for party in parties.iter() {
            party.history.running.iter().for_each(|planned| owners.reserve(planned));
            if matches!(party.phase, Phase::Active | Phase::Unmanaged) {
                party.service.listed.iter().for_each(|&ip| owners.listers.entry(ip).or_default().push(party.service));
            }
        }

        // The sort is stable: among the Services that stay, the oldest goes first.
        let mut claimants: Vec<_> = parties.iter_mut().filter(|party| party.phase != Phase::Unmanaged).collect();
        claimants.sort_by_key(|party| party.phase != Phase::Active);
        for party in &mut claimants {
            owners.grant_borrowed(cx, nodes, party);
        }
        for party in &mut claimants {
            for &address in marked.get(party.service.record.uid.as_str()).into_iter().flatten() {
                owners.grant(party, address, Ownership::Owned);
            }
            owners.grant_erased(cx, nodes, party);
        }
        for party in &mut claimants {
            owners.grant_adopted(cx, nodes, party);
        }
        owners
    }

    fn grant(&mut self, party: &mut ServiceState<'a>, address: &'a Address, ownership: Ownership) {
        if self.user(address).is_none() {
            self.assign(address, party.service);
            party.held.push(Held { address, ownership });
        }
    }

    fn grant_borrowed(&mut self, cx: &Context<'a>, nodes: &NodeTable, party: &mut ServiceState<'a>) {
        let sent: Vec<_> = party.sent_statuses().iter().map(Claim::of).collect();
        let service = party.service;
        for &id in std::iter::once(&service.claim).chain(&sent).flat_map(|claim| &claim.borrowed) {
            let Some(address) = cx.inventory.addresses.get(id) else { continue };
            let is_own = address.mark.as_ref().is_some_and(|mark| mark.uid == service.record.uid);
            if !is_own && !is_outside(nodes, service, address) {
                self.grant(party, address, Ownership::Borrowed);
            }
        }
    }

    fn grant_erased(&mut self, cx: &Context<'a>, nodes: &NodeTable, party: &mut ServiceState<'a>) {
        let service = party.service;
        let owned = service.claim.owned.iter().filter_map(|&id| cx.inventory.addresses.get(id));
        for address in owned.filter(|address| address.mark.is_none() && !is_outside(nodes, service, address)) {
            // Whoever rewrites the description and then asks for the address by name has taken it over.
            self.grant(party, address, if names(service, address) { Ownership::Borrowed } else { Ownership::Erased });
        }
    }

    fn grant_adopted(&mut self, cx: &Context<'a>, nodes: &NodeTable, party: &mut ServiceState<'a>) {
        let service = party.service;
        let listed =
            service.listed.iter().filter_map(|&ip| self.with_ip(ip)).filter(|a| !is_outside(nodes, service, a));
        let namesake = self.with_name(&plain_name(cx, service)).filter(|address| nodes.holder_of(address).is_some());
        let evident: Vec<_> = listed.chain(namesake).filter(|address| address.is_bare()).collect();
        evident.into_iter().for_each(|address| self.grant(party, address, Ownership::Adopted));
    }

    /// How new the address list must be before a Service gives up upstream's address as being outside the cluster.
    /// An older list may still show it on a node whose instance has been deleted, which freed it.
    pub fn adoption_doubt(&self, cx: &Context, party: &ServiceState) -> Option<Moment> {
        let mut listed = party.service.listed.iter().filter_map(|&ip| self.with_ip(ip));
        listed
            .any(|address| address.is_bare() && self.user(address).is_none())
            .then(|| cx.view.node_left_at.map_or(cx.started(), |left| left.max(cx.started())))
    }

    pub fn assign(&mut self, address: &Address, service: &'a Service) {
        self.users.insert(address.id, service);
    }

    pub fn reserve(&mut self, planned: &PlannedStep) {
        if let Step::Allocate { name, .. } | Step::UpdateMark { name: Some(name), .. } = &planned.step {
            self.reserved_names.insert(name.clone());
        }
    }

    pub fn user(&self, address: &Address) -> Option<&'a Service> {
        self.users.get(&address.id).copied()
    }

    /// A Service other than the one with `uid` whose status has this address.
    pub fn other_lister(&self, address: &Address, uid: &str) -> Option<&'a Service> {
        self.listers.get(&address.ip)?.iter().copied().find(|service| service.record.uid != uid)
    }

    pub fn with_ip(&self, ip: IpAddr) -> Option<&'a Address> {
        self.by_ip.get(&ip).copied()
    }

    pub fn with_name(&self, name: &str) -> Option<&'a Address> {
        self.by_name.get(name).copied()
    }

    /// By name or ID.
    pub fn named(&self, cx: &Context<'a>, reference: &str) -> Option<&'a Address> {
        reference.parse().map_or_else(|_| self.with_name(reference), |id| cx.inventory.addresses.get(id))
    }

    pub fn is_name_free(&self, name: &str) -> bool {
        naming::is_legal(name) && !self.by_name.contains_key(name) && !self.reserved_names.contains(name)
    }
}

pub fn plain_name(cx: &Context, service: &Service) -> String {
    naming::plain(&cx.config.cluster_name, &service.record.namespace, &service.record.name)
}

/// Whether an address is on an instance that is neither a node nor one that this Service put it on.
pub fn is_outside(nodes: &NodeTable, service: &Service, address: &Address) -> bool {
    address.instance.is_some_and(|id| nodes.host(id).is_none() && !service.claim.instances.contains(&id))
}

/// Whether the Service asks for this address by name or ID. Such an address is never deleted.
pub fn names(service: &Service, address: &Address) -> bool {
    let is_it = |name: &String| *name == address.name || name.parse() == Ok(address.id);
    matches!(&service.request.choice, Ok(Choice::Names(names)) if names.iter().any(is_it))
}

pub fn retains(service: &Service, address: &Address) -> bool {
    // While the annotations cannot be read, the mark has the last word that could.
    let was_retained = service.request.choice.is_err() && address.mark.as_ref().is_some_and(|mark| mark.retain);
    service.request.retain || names(service, address) || was_retained
}
