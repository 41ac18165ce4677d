//! A frontend: addresses, at most one of each family, that sit on one node and move together.
//!
//! An owner has `address-count` of them. While an address is being replaced, the frontend holds the old one too.

use std::net::IpAddr;

use uuid::Uuid;

use super::held::Held;
use super::members::Members;
use super::requested::{AddressSpec, Source};
use crate::balancer::model::{OwnerId, Subject};
use crate::balancer::plan::findings::Findings;
use crate::balancer::plan::observe::{Facts, Node, Service, Whereabouts};
use crate::base::naming::Reference;
use crate::base::net::{AddressKind, Family};
use crate::cluster::Publication;
use crate::inventory::custody::Place;
use crate::inventory::{Address, Allocator};

#[derive(Default)]
pub struct Frontend<'a> {
    pub owner: OwnerId,
    pub members: Members<'a>,
    /// Among its owner's frontends, as in the mark.
    pub index: u8,
    /// False for one that only serves until others do: the count was lowered, or its Services have joined a group.
    pub is_wanted: bool,
    /// It is one of several wanted ones.
    pub has_siblings: bool,
    /// `preferred-node` is for this one.
    pub is_first: bool,
    /// Of the addresses that it asks for.
    pub kind: AddressKind,
    /// What its members' statuses say of it.
    pub published: Vec<Publication>,
    /// The required ones come first.
    pub(super) specs: Vec<AddressSpec>,
    /// Its share of its owner's.
    pub(super) held: Vec<Held<'a>>,
    pub(super) earlier: Vec<&'a Address>,
    /// At most one of each family, the main one first: what it asks for or, until that exists, what it had.
    pub keep: Vec<Held<'a>>,
    pub missing: Vec<Missing>,
    pub surplus: Vec<Held<'a>>,
    /// An earlier Service's, which it may yet take back.
    pub awaited: Vec<&'a Address>,
    /// False while the request is unclear. Then nothing is surplus for sure.
    pub is_clear: bool,
    pub is_waiting: bool,
    pub findings: Findings,
}

#[derive(Clone, Copy)]
pub struct Missing {
    pub family: Family,
    pub allocator: Allocator,
    pub optional: bool,
    /// It is the address in the status, which someone deleted.
    pub restoring: bool,
    /// The earlier address that it stands in for.
    pub instead_of: Option<Uuid>,
    /// It adds to its namespace's quota.
    pub is_extra: bool,
    /// Whether to try now.
    pub is_due: bool,
}

impl<'a> Frontend<'a> {
    pub fn kept_of(&self, family: Family) -> Option<Held<'a>> {
        self.keep.iter().copied().find(|held| held.family() == family)
    }

    /// The kept addresses that it cannot do without. If all are optional, it cannot do without those.
    pub fn required(&self) -> impl Iterator<Item = Held<'a>> {
        let has_no_other = self.keep.iter().all(|held| held.optional);
        self.keep.iter().copied().filter(move |held| has_no_other || !held.optional)
    }

    pub fn all(&self) -> impl Iterator<Item = Held<'a>> + Clone {
        self.keep.iter().chain(&self.surplus).copied()
    }

    /// The subnet pool that is named for one of its addresses.
    pub fn pool_of(&self, held: Held) -> Option<Reference> {
        let spec = self.specs.iter().find(|spec| held.is_asked_for && spec.family == held.family())?;
        let Source::Pool(pool) = spec.source else { return None };
        (spec.kind == AddressKind::ExternalSubnet).then_some(pool.reference)
    }

    /// Whether an address is surplus, and what takes its place passes the test.
    pub fn is_replaced(&self, old: Held, is_ready: impl Fn(Held<'a>) -> bool) -> bool {
        let is_ready = || self.kept_of(old.family()).map_or_else(|| self.required().all(&is_ready), &is_ready);
        self.is_clear && old.is_among(&self.surplus) && is_ready()
    }

    pub fn has(&self, ip: IpAddr) -> bool {
        self.all().any(|held| held.ip == ip)
    }

    pub fn is_restoring(&self, ip: IpAddr) -> bool {
        self.missing.iter().any(|missing| missing.restoring && missing.allocator == Allocator::Exact(ip))
    }

    pub fn is_listed(&self) -> bool {
        self.all().any(|held| held.is_listed)
    }

    /// Whether no status says anything of it yet.
    pub fn is_new(&self) -> bool {
        self.published.is_empty() && !self.is_listed()
    }

    pub fn is_aboard(&self, member: &Service) -> bool {
        self.all().any(|held| member.lists(held.ip))
    }

    /// The members that are on its addresses or, while none is, all.
    pub fn tenants(&self) -> impl Iterator<Item = &'a Service<'a>> {
        self.members.iter().copied().filter(|member| self.is_tenant(member))
    }

    pub fn is_tenant(&self, member: &Service) -> bool {
        self.members.len() == 1 || !self.is_listed() || self.is_aboard(member)
    }

    pub fn is_published_on(&self, instance: Uuid) -> bool {
        self.published.iter().any(|own| own.holder == Some(instance))
    }

    pub fn was_serving(&self) -> bool {
        self.published.iter().any(|own| own.was_serving)
    }

    /// The node that an address is completely attached to. Until Oxide has said, a status that is served there vouches for it.
    pub fn holder(&self, facts: &Facts<'a>, held: Held) -> Option<Node<'a>> {
        let vouches = |own: &Publication| own.was_serving && (own.ip, own.holder) == (held.ip, held.instance);
        match facts.whereabouts(held.address) {
            Whereabouts::Attached => facts.nodes.holder_of(held.address),
            Whereabouts::Recorded if self.published.iter().any(vouches) => facts.nodes.holder_of(held.address),
            _ => None,
        }
    }

    /// One that is being given up stays with whoever has been handed it.
    pub fn is_handed_over(&self, facts: &Facts, held: Held) -> bool {
        !held.is_asked_for
            && (self.is_clear || self.is_waiting || !self.is_wanted)
            && matches!(facts.place(&held), Place::Outside(Some(it)) if it.may_serve())
            && self.published.iter().all(|own| own.holder != held.instance)
    }

    pub fn new_address(&self, family: Family) -> Subject {
        Subject::NewAddress(self.owner, self.index, family)
    }

    /// Everything that its steps can be about.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let new = Family::ALL.into_iter().filter(|_| self.is_wanted).map(|family| self.new_address(family));
        let instances = self.all().filter_map(|held| held.instance).map(Subject::Instance);
        self.all().map(|held| held.subject()).chain(new).chain(instances)
    }
}
