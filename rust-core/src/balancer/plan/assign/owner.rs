//! What has addresses: a Service, or a group that shares them.

use super::frontend::Frontend;
use super::held::Held;
use super::members::Members;
use super::requested::Sources;
use crate::balancer::model::OwnerId;
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::base::net::{AddressKind, Family};
use crate::inventory::Address;

#[derive(Default)]
pub struct Owner<'a> {
    pub id: OwnerId,
    pub members: Members<'a>,
    /// Of the addresses that it asks for.
    pub kind: AddressKind,
    /// Whether it has to do with external subnets, which are otherwise not listed.
    pub uses_subnets: bool,
    /// What marks and claims show to be its own.
    pub(super) held: Vec<Held<'a>>,
    /// Marked for an earlier Service of a member's name, or an earlier group.
    pub(super) earlier: Vec<&'a Address>,
    pub(super) sources: Sources,
    /// Why it has no sources. Then no address is made or given up.
    pub(super) unclear: Option<Unresolved>,
    /// The first family, if it has none of that and can do without: it has the other, or cannot get this one.
    pub(super) forgone: Option<Family>,
    /// Why its addresses cannot be told from what Oxide shows. Then no frontend has any, and its statuses stand in.
    pub unread: Option<Unresolved>,
    /// The wanted ones come first.
    pub frontends: Vec<Frontend<'a>>,
}

impl<'a> Owner<'a> {
    /// With no address yet.
    pub(super) fn frontend(&self, index: u8) -> Frontend<'a> {
        Frontend { owner: self.id, members: self.members.clone(), kind: self.kind, index, ..Frontend::default() }
    }

    /// Held and earlier ones.
    pub fn addresses(&self) -> impl Iterator<Item = &'a Address> + Clone {
        self.held.iter().map(|held| held.address).chain(self.earlier.iter().copied())
    }

    /// With those that it has just acquired.
    pub fn all(&self) -> impl Iterator<Item = Held<'a>> {
        let acquired = self.frontends.iter().flat_map(Frontend::all).filter(|held| !held.is_among(&self.held));
        self.held.iter().copied().chain(acquired)
    }

    /// Whether a mistake or an outage hides what it asks for, which may be any earlier address.
    pub(super) fn is_obscured(&self) -> bool {
        let passing = [Reason::InvalidAnnotation, Reason::AllocationFailed, Reason::OxideUnavailable];
        let mut unmet = self.frontends.iter().flat_map(|frontend| &frontend.findings.unmet);
        matches!(&self.unclear, Some(Unresolved::Problem(it)) if passing.contains(&it.reason))
            || unmet.any(|(_, it)| it.reason == Reason::OtherAnnotation)
    }

    /// Whether a member can do without this family, as under `PreferDualStack` without any but the first that is asked for.
    pub fn is_optional_for(&self, member: &Service, family: Family) -> bool {
        let is_given = |own: &Family| self.unclear.is_some() || self.sources.iter().any(|(of, _)| of == own);
        let is_asked_for = |own: &Family| self.forgone != Some(*own) && is_given(own);
        member.record.ip_family_policy == "PreferDualStack"
            && member.families().iter().copied().find(is_asked_for).is_some_and(|main| main != family)
    }

    pub(super) fn is_optional(&self, family: Family) -> bool {
        let mut carried = self.members.iter().filter(|member| self.members.carries(member, family));
        carried.all(|member| self.is_optional_for(member, family))
    }
}
