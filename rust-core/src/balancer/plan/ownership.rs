//! Which address is whose.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use uuid::Uuid;

use super::clusters::OtherClusters;
use super::context::Context;
use super::frontend::{Frontend, Held, Ownership};
use super::nodes::NodeTable;
use super::service::Phase;
use crate::balancer::model::step::{Step, Subject};
use crate::base::clock::Moment;
use crate::base::{naming, text};
use crate::cluster::annotations::Choice;
use crate::cluster::{Claim, Readiness, Service};
use crate::inventory::Address;

#[derive(Default)]
pub struct AddressOwners<'a> {
    pub clusters: OtherClusters,
    /// By address ID.
    users: HashMap<Uuid, &'a Service>,
    /// The Services whose status has an IP, apart from those on their way out.
    listers: HashMap<IpAddr, Vec<&'a Service>>,
    by_ip: HashMap<IpAddr, &'a Address>,
    by_name: HashMap<&'a str, &'a Address>,
    /// By the `namespace/name` in their mark: those that no live Service of ours has by its UID.
    namesakes: HashMap<&'a str, Vec<&'a Address>>,
    /// Names that steps in flight are about to take.
    reserved_names: HashSet<String>,
}

impl<'a> AddressOwners<'a> {
    /// Hands each frontend the addresses that are its own.
    pub fn assign_all(
        cx: &Context<'a>,
        nodes: &NodeTable,
        clusters: OtherClusters,
        frontends: &mut [Frontend<'a>],
    ) -> Self {
        let mut owners = Self { clusters, ..Self::default() };
        let mut marked: HashMap<&str, Vec<&Address>> = HashMap::new();
        for address in cx.inventory.addresses.values() {
            owners.by_ip.insert(address.ip, address);
            owners.by_name.insert(&address.name, address);
            if let Some(mark) = &address.mark {
                let is_ours = owners.clusters.may_be_ours(cx, &mark.cluster);
                if is_ours {
                    marked.entry(&mark.uid).or_default().push(address);
                }
                if !is_ours || cx.view.service(&mark.uid).is_none() {
                    owners.namesakes.entry(&mark.service).or_default().push(address);
                }
            }
        }
        for frontend in frontends.iter() {
            if matches!(frontend.service.phase, Phase::Active | Phase::Unmanaged) {
                frontend
                    .service
                    .listed
                    .iter()
                    .for_each(|&ip| owners.listers.entry(ip).or_default().push(frontend.service.known));
            }
        }

        // The sort is stable: among the Services that stay, the oldest goes first.
        let mut claimants: Vec<_> =
            frontends.iter_mut().filter(|frontend| frontend.service.phase != Phase::Unmanaged).collect();
        claimants.sort_by_key(|frontend| frontend.service.phase != Phase::Active);
        for frontend in &mut claimants {
            owners.grant_borrowed(cx, nodes, frontend);
        }
        for frontend in &mut claimants {
            for &address in marked.get(frontend.service.record.uid.as_str()).into_iter().flatten() {
                owners.grant(frontend, address, Ownership::Owned);
            }
            owners.grant_erased(cx, nodes, frontend);
        }
        // What another class's controller has published is none of upstream's.
        for frontend in claimants.iter_mut().filter(|frontend| frontend.service.record.load_balancer_class.is_none()) {
            owners.grant_adopted(cx, nodes, frontend);
        }
        for frontend in frontends.iter() {
            frontend.history.steps().for_each(|planned| owners.reserve(frontend, &planned.step));
        }
        owners
    }

    fn grant(&mut self, frontend: &mut Frontend<'a>, address: &'a Address, ownership: Ownership) {
        if self.user(address).is_none() {
            self.assign(address.id, frontend.service.known);
            frontend.held.push(Held { address, ownership });
        }
    }

    fn grant_borrowed(&mut self, cx: &Context<'a>, nodes: &NodeTable, frontend: &mut Frontend<'a>) {
        if self.clusters.original_of_claim(cx, frontend.service).is_some() {
            return;
        }
        let sent: Vec<_> = frontend.service.sent_statuses().iter().map(Claim::of).collect();
        let service = frontend.service.known;
        for &id in std::iter::once(&service.claim).chain(&sent).flat_map(|claim| &claim.borrowed) {
            let Some(address) = cx.inventory.addresses.get(id) else { continue };
            let is_own = address
                .mark
                .as_ref()
                .is_some_and(|mark| mark.uid == service.record.uid && self.clusters.may_be_ours(cx, &mark.cluster));
            if !is_own && !self.is_outside(nodes, service, address) {
                let is_unasked = std::iter::once(&service.claim).chain(&sent).any(|claim| claim.unasked.contains(&id));
                self.grant(frontend, address, if is_unasked { Ownership::Unasked } else { Ownership::Borrowed });
            }
        }
    }

    fn grant_erased(&mut self, cx: &Context<'a>, nodes: &NodeTable, frontend: &mut Frontend<'a>) {
        let service = frontend.service.known;
        let owned = service.claim.owned.iter().filter_map(|&id| cx.inventory.addresses.get(id));
        let erased: Vec<_> =
            owned.filter(|address| address.mark.is_none() && !self.is_outside(nodes, service, address)).collect();
        for address in erased {
            // Whoever rewrites the description and then asks for the address by name has taken it over.
            self.grant(
                frontend,
                address,
                if names(service, address) { Ownership::Borrowed } else { Ownership::Erased },
            );
        }
    }

    fn grant_adopted(&mut self, cx: &Context<'a>, nodes: &NodeTable, frontend: &mut Frontend<'a>) {
        let service = frontend.service.known;
        let plain = plain_name(cx, service);
        let listed = service.listed.iter().filter_map(|&ip| self.with_ip(ip));
        let namesake = self.with_name(&plain).filter(|address| address.is_bare() && nodes.holder_of(address).is_some());
        let evident: Vec<_> =
            listed.chain(namesake).filter(|address| !self.is_outside(nodes, service, address)).collect();
        for address in evident {
            // Upstream serves whatever has the name, even if it did not make it.
            let was_served = service.claim == Claim::default()
                && address.mark.is_none()
                && (address.name == plain || address.instance.is_some());
            if address.is_bare() {
                self.grant(frontend, address, Ownership::Adopted);
            } else if was_served && !names(service, address) {
                self.grant(frontend, address, Ownership::Unasked);
            }
        }
    }

    /// Whether an address is on an instance that is neither a node nor one that this Service put it on.
    pub fn is_outside(&self, nodes: &NodeTable, service: &Service, address: &Address) -> bool {
        let Some(instance) = address.instance else { return false };
        // A copy has its original's Node objects and claims.
        let is_copy = !self.clusters.copied_from.is_empty();
        let is_node = nodes
            .get(instance)
            .is_some_and(|node| !is_copy || node.known.has_reported || node.known.record.ready != Readiness::Unknown);
        let is_own_claim = !is_copy
            || !(service.claim.cluster.is_empty() || self.clusters.copied_from.contains(&service.claim.cluster));
        !(is_node || (is_own_claim && service.claim.instances.contains(&instance)))
    }

    pub fn namesakes(&self, service: &Service) -> impl Iterator<Item = &'a Address> {
        self.namesakes.get(service.key.as_str()).into_iter().flatten().copied()
    }

    /// How new the address list must be before a Service gives up upstream's address as being outside the cluster.
    /// An older list may still show it on a node whose instance has been deleted, which freed it.
    pub fn adoption_reread(&self, cx: &Context, service: &Service) -> Option<Moment> {
        let mut listed = service.listed.iter().filter_map(|&ip| self.with_ip(ip));
        listed
            .any(|address| address.mark.is_none() && self.user(address).is_none())
            .then(|| cx.view.node_left_at.map_or(cx.started(), |left| left.max(cx.started())))
    }

    pub fn assign(&mut self, address: Uuid, service: &'a Service) {
        self.users.insert(address, service);
    }

    /// Keeps for a step the address and the name that it is about to take.
    pub fn reserve(&mut self, frontend: &Frontend<'a>, step: &Step) {
        if let Subject::Address(address) = step.subject() {
            self.users.entry(address).or_insert(frontend.service.known);
        }
        self.reserved_names.extend(step.new_name().map(str::to_owned));
    }

    /// Another Service that has this address, or lists it.
    pub fn rival(&self, address: &Address, service: &Service) -> Option<&'a Service> {
        let uid = &service.record.uid;
        self.user(address).filter(|user| user.record.uid != *uid).or(self.other_lister(address, uid))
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

/// Whether the Service asks for this very address, in any way.
pub fn asks_for(service: &Service, address: &Address) -> bool {
    names(service, address)
        || matches!(&service.request.choice, Ok(Choice::Addresses(ips)) if ips.contains(&address.ip))
        || text::tidy(&service.record.load_balancer_ip).parse() == Ok(address.ip)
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
