//! Sorts a Service's addresses into those to keep up, to get, and to give up.

use std::net::IpAddr;
use std::time::Duration;

use super::Read;
use super::context::Context;
use super::eligibility::is_control_plane;
use super::nodes::NodeTable;
use super::ownership::{AddressOwners, is_outside, plain_name};
use super::requested::{self, AddressSpec, Unresolved};
use super::service::{Findings, Held, Ownership, ServiceState};
use crate::balancer::memory::Failure;
use crate::balancer::step::{Allocator, Operation};
use crate::base::net::Family;
use crate::cluster::access::Purpose;
use crate::cluster::annotations;
use crate::cluster::events::Reason;
use crate::inventory::Address;
use crate::rack::Fault;

#[derive(Clone, Copy)]
pub struct Kept<'a> {
    pub held: Held<'a>,
    pub optional: bool,
}

#[derive(Clone, Copy)]
pub struct Missing {
    pub family: Family,
    pub allocator: Allocator,
    pub optional: bool,
    /// It is the address in the status, which someone deleted.
    pub restoring: bool,
    /// Whether to try now.
    pub is_due: bool,
}

#[derive(Default)]
pub struct AddressSet<'a> {
    /// At most one of each family: what it asks for or, until that exists, what it had.
    pub keep: Vec<Kept<'a>>,
    pub missing: Vec<Missing>,
    pub surplus: Vec<Held<'a>>,
    /// False while the request is unclear. Then nothing is surplus for sure.
    pub is_clear: bool,
    pub is_waiting: bool,
}

impl<'a> AddressSet<'a> {
    pub fn of(
        cx: &Context<'a>,
        nodes: &NodeTable,
        owners: &mut AddressOwners<'a>,
        party: &ServiceState<'a>,
        findings: &mut Findings,
    ) -> Self {
        let mut lineup = Self::default();
        let mut rest = party.held.clone();
        rest.sort_by_key(|held| (!party.lists(held.address.ip), held.address.instance.is_none()));
        let wants = requested::of(cx, owners, party, findings).map_err(|unclear| lineup.note(unclear, false, findings));
        lineup.is_clear = wants.is_ok();
        let wants = wants.unwrap_or_default();

        let mut is_complete = lineup.is_clear;
        for want in &wants {
            // A borrowed address is the Service's only while it asks for that very one.
            let fits = |held: &Held| {
                want.accepts(held.address) && (held.ownership != Ownership::Borrowed || want.is_specific())
            };
            let found = match rest.iter().position(fits) {
                Some(index) => Ok(Some(rest.remove(index))),
                None => acquire(cx, nodes, owners, party, want),
            };
            is_complete &= want.optional || matches!(found, Ok(Some(_)));
            let outcome = found.and_then(|found| match found {
                Some(held) => {
                    owners.assign(held.address, party.service);
                    lineup.keep.push(Kept { held, optional: want.optional });
                    Ok(())
                }
                None => missing(cx, owners, party, want, findings).map(|missing| lineup.missing.push(missing)),
            });
            outcome.unwrap_or_else(|unclear| lineup.note(unclear, want.optional, findings));
        }

        for held in rest {
            let family = held.address.family();
            let want = wants.iter().find(|want| want.family == family);
            // An annotation that leaves out one of the spec's families does not give up that family's address.
            let families = &party.service.record.ip_families;
            let is_still_used =
                held.ownership != Ownership::Borrowed && families.contains(&family) && party.lists(held.address.ip);
            if lineup.kept(family).is_none() && (want.is_some() || is_still_used || !is_complete) {
                let is_second =
                    party.service.record.ip_family_policy == "PreferDualStack" && families.get(1) == Some(&family);
                lineup.keep.push(Kept { held, optional: want.map_or(is_second, |want| want.optional) });
            } else {
                lineup.surplus.push(held);
            }
        }
        // The main family is attached first.
        let first_family = party.service.record.ip_families.first();
        lineup.keep.sort_by_key(|kept| Some(&kept.held.address.family()) != first_family);
        report_leftovers(cx, owners, party, findings);
        lineup
    }

    fn note(&mut self, unclear: Unresolved, optional: bool, findings: &mut Findings) {
        match unclear {
            Unresolved::Waiting => self.is_waiting = true,
            Unresolved::Problem(_, message) if optional => findings.warn(Reason::IPFamilyUnavailable, message),
            Unresolved::Problem(reason, message) => findings.fail(reason, message),
        }
    }

    pub fn kept(&self, family: Family) -> Option<&Kept<'a>> {
        self.keep.iter().find(|kept| kept.held.address.family() == family)
    }

    pub fn required(&self) -> impl Iterator<Item = Held<'a>> {
        self.keep.iter().filter(|kept| !kept.optional).map(|kept| kept.held)
    }

    pub fn all(&self) -> impl Iterator<Item = Held<'a>> {
        self.keep.iter().map(|kept| kept.held).chain(self.surplus.iter().copied())
    }

    pub fn is_restoring(&self, ip: IpAddr) -> bool {
        self.missing.iter().any(|missing| missing.restoring && missing.allocator == Allocator::Exact(ip))
    }
}

/// An existing address that the Service may take for a want.
fn acquire<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable,
    owners: &AddressOwners<'a>,
    party: &ServiceState,
    want: &AddressSpec,
) -> Result<Option<Held<'a>>, Unresolved> {
    let service = party.service;
    let cluster = &cx.view.cluster_id;
    let is_predecessors = |address: &Address| {
        address.mark.as_ref().is_some_and(|mark| mark.is_from(cluster) && mark.service == service.key)
    };
    let rival = |address| owners.user(address).or(owners.other_lister(address, &service.record.uid));
    let mut candidates = cx.inventory.addresses.values().filter(|address| want.accepts(address));
    if !want.is_specific() {
        let is_retained = |address: &&Address| address.mark.as_ref().is_some_and(|mark| mark.retain);
        let retained = candidates
            .filter(is_retained)
            .find(|a| is_predecessors(a) && rival(a).is_none() && !is_outside(nodes, service, a));
        return Ok(retained.map(|address| Held { address, ownership: Ownership::Reclaimed }));
    }

    let Some(address) = candidates.next() else { return Ok(None) };
    let is_in_use_elsewhere = address.mark.as_ref().is_some_and(|mark| !mark.is_from(cluster) && !mark.retain);
    let refusal = if let Some(rival) = rival(address) {
        format!("serves Service {}", rival.key)
    } else if is_outside(nodes, service, address) {
        "is attached to an instance outside the cluster".to_owned()
    } else if nodes.holder_of(address).is_some_and(|host| is_control_plane(&host.node.record))
        && !party.lists(address.ip)
    {
        // Any tenant can ask, and this may well be the API server's own address.
        "is attached to a control-plane node".to_owned()
    } else if is_in_use_elsewhere {
        "is marked as another cluster's".to_owned()
    } else {
        let is_reclaimed = is_predecessors(address) && !super::ownership::names(service, address);
        let ownership = if is_reclaimed { Ownership::Reclaimed } else { Ownership::Borrowed };
        return Ok(Some(Held { address, ownership }));
    };
    let message = format!("floating IP {} ({}) {refusal}; free it there, or ask for another", address.name, address.ip);
    Err(Unresolved::Problem(Reason::FloatingIPUnavailable, message))
}

fn missing(
    cx: &Context,
    owners: &AddressOwners,
    party: &ServiceState,
    want: &AddressSpec,
    findings: &mut Findings,
) -> Result<Missing, Unresolved> {
    let is_refused = |ip| {
        let failure = party.failure(Operation::Allocate(Allocator::Exact(ip)));
        failure
            .is_some_and(|failure| matches!(failure.error.fault, Fault::Invalid | Fault::NotFound | Fault::NoCapacity))
    };
    let has_family = party.held.iter().any(|held| held.address.family() == want.family);
    let mut deleted = party.status().proxy_ips().find(|&ip| {
        let is_wanted =
            Family::of(ip) == want.family && (!want.is_specific() || want.source == requested::Source::Exact(ip));
        is_wanted && !has_family && owners.with_ip(ip).is_none()
    });
    if let Some(lost) = deleted.take_if(|ip| is_refused(*ip)).filter(|_| !want.is_specific()) {
        let message = format!(
            "{lost} was deleted in Oxide and is no longer free, so the Service gets another address; update DNS"
        );
        findings.warn(Reason::FloatingIPLost, message);
    }
    let allocator = deleted.map_or_else(|| want.allocator(cx), |ip| Ok(Allocator::Exact(ip)))?;

    let failure = party.failure(Operation::Allocate(allocator));
    // Losing a race for a name is put right by the next try.
    if let Some(Failure { error, .. }) = failure.filter(|s| s.error.fault != Fault::AlreadyExists || s.failures > 2) {
        let remedy = match (error.fault, allocator) {
            (Fault::NotFound, Allocator::Default(_)) => {
                format!("; give the silo a default pool, or set {}", annotations::POOL)
            }
            (Fault::Invalid, Allocator::Exact(_)) => "; ask for a free address from one of the silo's pools".to_owned(),
            _ => String::new(),
        };
        let message = format!("cannot allocate {}: {error}{remedy}", allocator.describe(cx.inventory));
        if want.optional {
            findings.warn(Reason::IPFamilyUnavailable, message)
        } else {
            findings.fail(Reason::AllocationFailed, message)
        }
    }
    let is_due = match failure {
        Some(failure)
            if want.optional && !failure.error.fault.is_transient() && failure.error.fault != Fault::AlreadyExists =>
        {
            is_optional_due(cx, failure, allocator)
        }
        _ => !party.wait_for_retry(cx, Operation::Allocate(allocator)),
    };
    Ok(Missing { family: want.family, allocator, optional: want.optional, restoring: deleted.is_some(), is_due })
}

/// A Service can do without its second family for good, so we ask by reading where we can, and seldom otherwise.
fn is_optional_due(cx: &Context, failure: &Failure, allocator: Allocator) -> bool {
    let period = cx.settings.resync_period;
    if let (Allocator::Default(family), Fault::NotFound) = (allocator, failure.error.fault) {
        let defaults = cx.inventory.default_pools.as_ref();
        cx.keep_fresh(defaults.map(|(read, _)| *read), period, || Read::DefaultPools);
        if let Some((_, Some(families))) = defaults {
            return families.contains(&family) && !cx.wait_for_retry(Some(failure), period, period);
        }
    }
    !cx.wait_for_retry(Some(failure), Duration::from_secs(600), Duration::from_secs(3600))
}

/// Reports addresses that look like this Service's and are not.
fn report_leftovers(cx: &Context, owners: &AddressOwners, party: &ServiceState, findings: &mut Findings) {
    let service = party.service;
    let is_held = |address: &Address| party.held.iter().any(|held| held.address.id == address.id);
    if let Some(namesake) = owners.with_name(&plain_name(cx, service))
        && namesake.is_bare()
        && namesake.instance.is_none()
        && owners.user(namesake).is_none()
    {
        let message = format!(
            "floating IP {} ({}) has this Service's name, but nothing shows that it is this cluster's, so it is left alone; to use it, set {}",
            namesake.name,
            namesake.ip,
            annotations::NAME
        );
        findings.warn(Reason::FloatingIPNotAdopted, message);
    }
    for address in party.status().proxy_ips().filter_map(|ip| owners.with_ip(ip)).filter(|address| !is_held(address)) {
        let user = owners
            .user(address)
            .map_or("something outside this cluster".to_owned(), |user| format!("Service {}", user.key));
        if owners.user(address).is_none_or(|user| user.record.uid != service.record.uid) {
            findings.warn(
                Reason::FloatingIPShared,
                format!("{} belongs to {user}, so this Service needs another address", address.ip),
            );
        }
    }
    if service.request.retain && cx.view.cluster_id.is_empty() {
        findings.warn(Reason::RequestNotHonoured, format!("{}: {}", annotations::RETAIN, Purpose::ClusterId.loss()));
    }
}
