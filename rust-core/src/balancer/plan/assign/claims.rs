//! Which addresses are a Service's already, by their marks and its claim. Each goes to the one with the best evidence.

use std::collections::hash_map::{Entry, HashMap};
use std::net::IpAddr;

use itertools::Itertools;
use uuid::Uuid;

use super::held::{Held, Ownership};
use super::members::{Members, asks_for, is_outside, names};
use super::requested::pinned_ips;
use crate::balancer::model::Subject;
use crate::balancer::plan::observe::{Facts, Phase, Service};
use crate::base::mark::Mark;
use crate::base::net::AddressKind;
use crate::cluster::Claim;
use crate::inventory::custody::Custody;
use crate::inventory::{Address, Attachment};

type Evidence<'a> = (&'a Address, Ownership);

pub struct Register<'a> {
    pub(super) facts: &'a Facts<'a>,
    pub custody: Custody<'a>,
    /// By address ID. For a group's address it is one of the members.
    pub(super) users: HashMap<Uuid, &'a Service<'a>>,
    /// By rank.
    granted: Vec<Vec<Evidence<'a>>>,
    /// The Services whose status has an IP, apart from those on their way out.
    pub(super) listers: HashMap<IpAddr, Vec<&'a Service<'a>>>,
    /// By the `namespace/name` in their mark: those that no live Service of ours has by its UID.
    namesakes: HashMap<&'a str, Vec<&'a Address>>,
    /// By the namespace and the `share-address` key in their mark.
    by_group: HashMap<(&'a str, &'a str), Vec<&'a Address>>,
    /// The same for the Services that want addresses.
    by_key: HashMap<(&'a str, &'a str), Vec<&'a Service<'a>>>,
    /// The oldest Service that asks for each IP, and may have it.
    pins: HashMap<IpAddr, &'a Service<'a>>,
}

impl<'a> Register<'a> {
    /// A Service whose rank is among the `displaced` has lost its place in its group.
    pub fn new(facts: &'a Facts<'a>, displaced: &[usize]) -> Self {
        let marks = facts.addresses().filter_map(|address| Some((address.mark.as_ref()?, address)));
        let shared = marks.clone().filter(|(mark, _)| !mark.group.is_empty());
        let dead = marks.clone().filter(|(mark, _)| !is_live(facts, mark));
        let staying = facts.services.iter().filter(|it| !it.is_leaving());
        let sharing = staying.clone().filter(|it| it.wants_addresses() && !it.request.share_key.is_empty());
        let mut register = Self {
            facts,
            custody: Custody::new(facts.clusters, facts.addresses()),
            users: HashMap::new(),
            granted: vec![Vec::new(); facts.services.len()],
            listers: staying.clone().flat_map(|it| it.possibly_listed().map(move |ip| (ip, it))).into_group_map(),
            namesakes: dead.map(|(mark, address)| (&*mark.service, address)).into_group_map(),
            by_group: shared.map(|(mark, address)| ((mark.namespace(), &*mark.group), address)).into_group_map(),
            by_key: sharing.into_group_map_by(|it| (&*it.known.record.namespace, &*it.known.request.share_key)),
            pins: staying.rev().flat_map(|it| pinned_ips(facts, it).into_iter().map(move |ip| (ip, it))).collect(),
        };
        let own =
            marks.filter(|(mark, it)| facts.clusters.may_be_ours(&mark.cluster) && register.promised_to(it).is_none());
        let by_mark = own.map(|(mark, address)| (&mark.uid, (address, Ownership::Owned))).into_group_map();
        let bids = facts.services.iter().filter(|service| service.phase != Phase::Unmanaged).flat_map(|service| {
            let by_mark = by_mark.get(&service.record.uid).into_iter().flatten().copied();
            by_mark.chain(register.by_claim(service)).chain(from_upstream(facts, service)).map(move |it| (service, it))
        });
        for (service, evidence) in bids.sorted_by_cached_key(|&(by, it)| doubts(by, it, displaced.contains(&by.rank))) {
            if let Entry::Vacant(user) = register.users.entry(evidence.0.id) {
                register.granted[user.insert(service).rank].push(evidence);
            }
        }
        register
    }

    fn by_claim(&self, service: &'a Service<'a>) -> Vec<Evidence<'a>> {
        let (facts, mut found) = (self.facts, Vec::new());
        let is_ours = |mark: &Mark| facts.clusters.may_be_ours(&mark.cluster) && !mark.is_left_behind();
        let unsigned = |&id| facts.address(id).filter(|it| !(it.has_mark(is_ours) && service.has_signed(it)));
        let is_inside = |address: &&Address| !is_outside(facts, service, address);
        for claim in service.possible_claims() {
            let borrowed = claim.borrowed.iter().filter_map(unsigned).filter(is_inside);
            for address in borrowed.filter(|_| service.original.is_none()) {
                let is_unasked = claim.unasked.contains(&address.id);
                found.push((address, if is_unasked { Ownership::Unasked } else { Ownership::Borrowed }));
            }
            // An address passes from member to member, whichever of them the mark names.
            let is_shared = |mark: &Mark| {
                mark.namespace() == service.record.namespace && (!mark.group.is_empty() || mark.service != service.key)
            };
            for address in claim.owned.iter().filter_map(unsigned) {
                let ownership = match address.mark.as_ref().filter(|mark| is_ours(mark) && is_shared(mark)) {
                    Some(_) if self.promised_to(address).is_none() => Ownership::Owned,
                    _ if address.mark.is_some() || !is_inside(&address) => continue,
                    // Whoever rewrites the description and then asks for the address by name has taken it over.
                    _ if names(service, address) => Ownership::Borrowed,
                    _ => Ownership::Erased,
                };
                found.push((address, ownership));
            }
        }
        found
    }

    /// Members or not, and even if their other annotations cannot be read.
    pub fn with_key(&self, namespace: &'a str, key: &'a str) -> impl Iterator<Item = &'a Service<'a>> {
        self.by_key.get(&(namespace, key)).into_iter().flatten().copied()
    }

    pub fn held_by(&self, members: &Members<'a>) -> Vec<Held<'a>> {
        let granted = members.iter().flat_map(|member| &self.granted[member.rank]);
        granted.map(|&(address, ownership)| members.hold(address, ownership)).collect()
    }

    /// The addresses of earlier Services of their names, and of earlier members of their group.
    pub fn left_for(&self, members: &Members<'a>) -> Vec<&'a Address> {
        let namesakes = members.iter().filter_map(|member| self.namesakes.get(member.key.as_str())).flatten().copied();
        let is_earlier_members = |it: &&Address| match it.mark.as_ref().filter(|mark| !is_live(self.facts, mark)) {
            Some(mark) => members.iter().all(|member| member.key != mark.service),
            None => self.user(it).is_some_and(|user| user.is_leaving()),
        };
        let of_group = self.by_group.get(&(members.namespace(), members.group)).into_iter().flatten().copied();
        let earlier = namesakes.chain(of_group.filter(is_earlier_members));
        earlier.filter(|address| self.user(address).is_none_or(|user| !members.has(user))).collect()
    }

    /// The Service that asks for an address which Oxide has just given to another that would take any.
    pub fn promised_to(&self, address: &Address) -> Option<&'a Service<'a>> {
        let (facts, asker) = (self.facts, *self.pins.get(&address.ip)?);
        let maker = facts.live_service(&address.mark.as_ref()?.uid)?;
        let step = facts.history.running.get(&Subject::Address(address.id));
        let is_unused = address.instance.is_none()
            && address.attachment.0 == Attachment::Unread
            && address.attachment.1 > maker.requested.max(facts.started)
            && !self.listers.contains_key(&address.ip)
            && !maker.claim.owned.contains(&address.id)
            && step.is_none_or(|(planned, _)| planned.service.uid != maker.record.uid);
        let would_take_any = maker.is_ours(facts.settings) && !maker.record.deleting && !asks_for(maker, address);
        (is_unused && would_take_any && !maker.shares_with(asker)).then_some(asker)
    }

    pub fn user(&self, address: &Address) -> Option<&'a Service<'a>> {
        self.users.get(&address.id).copied()
    }

    /// A Service other than these that lists the address.
    pub fn guest(&self, address: &Address, members: &Members) -> Option<&'a Service<'a>> {
        self.listers.get(&address.ip)?.iter().copied().find(|lister| !members.has(lister))
    }

    /// The same, or one that has it.
    pub fn rival(&self, address: &Address, members: &Members) -> Option<&'a Service<'a>> {
        self.user(address).filter(|user| !members.has(user)).or_else(|| self.guest(address, members))
    }
}

fn is_live(facts: &Facts, mark: &Mark) -> bool {
    facts.clusters.may_be_ours(&mark.cluster) && facts.live_service(&mark.uid).is_some()
}

/// Against a Service's right to an address. An earlier one outweighs all later ones.
fn doubts(service: &Service, (address, ownership): Evidence, is_displaced: bool) -> impl Ord + use<> {
    let is_borrowed = matches!(ownership, Ownership::Borrowed | Ownership::Unasked);
    let is_from_upstream = ownership == Ownership::Adopted || (is_borrowed && service.claim == Claim::default());
    let is_unlisted = is_displaced || !service.may_list(address.ip);
    let is_groups = is_borrowed || address.mark.as_ref().is_none_or(|mark| mark.group == service.group());
    let is_ungrouped = is_displaced || !(is_groups && service.is_in_its_group());
    // The mark names another Service or, for a borrowed address, the claim has another instance.
    let is_second_hand = match is_borrowed {
        true => address.instance.is_some_and(|id| !service.claim.instances.contains(&id)),
        false => !service.has_signed(address),
    };
    (is_from_upstream, service.is_leaving(), is_unlisted, is_ungrouped, !is_borrowed, is_second_hand, service.rank)
}

fn from_upstream<'a>(facts: &'a Facts<'a>, service: &'a Service<'a>) -> impl Iterator<Item = Evidence<'a>> {
    let plain = facts.plain_name(service);
    let listed = service.listed.iter().filter_map(|&ip| facts.with_ip(ip));
    let namesake =
        facts.named(AddressKind::FloatingIp, &plain).filter(|a| a.is_bare() && facts.nodes.holder_of(a).is_some());
    // What another class's controller has published is none of upstream's.
    let is_evident = |address: &&Address| {
        address.mark.is_none() && service.record.load_balancer_class.is_none() && !is_outside(facts, service, address)
    };
    listed.chain(namesake).filter(is_evident).filter_map(move |address| {
        // Upstream serves whatever has the name, even if it did not make it.
        let was_served = service.claim == Claim::default()
            && address.kind == AddressKind::FloatingIp
            && (address.name == plain || address.instance.is_some());
        match address.is_bare() {
            true => Some((address, Ownership::Adopted)),
            false => (was_served && !names(service, address)).then_some((address, Ownership::Unasked)),
        }
    })
}
