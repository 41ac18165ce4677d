//! Sorts a Service's addresses into those to keep up, to get, and to give up.

use std::net::IpAddr;
use std::time::Duration;

use super::Need;
use super::board::Board;
use super::context::Context;
use super::eligibility::is_control_plane;
use super::ownership::{Register, is_outside, plain_name};
use super::party::{Findings, Held, Party, Tenure};
use super::wants::{self, Unclear, Want};
use crate::balancer::memory::Setback;
use crate::balancer::step::{Allocator, Task};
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
pub struct Lineup<'a> {
    /// At most one of each family: what it asks for or, until that exists, what it had.
    pub keep: Vec<Kept<'a>>,
    pub missing: Vec<Missing>,
    pub surplus: Vec<Held<'a>>,
    /// False while the request is unclear. Then nothing is surplus for sure.
    pub is_clear: bool,
    pub is_waiting: bool,
}

impl<'a> Lineup<'a> {
    pub fn of(
        cx: &Context<'a>,
        board: &Board,
        register: &mut Register<'a>,
        party: &Party<'a>,
        findings: &mut Findings,
    ) -> Self {
        let mut lineup = Self::default();
        let mut rest = party.held.clone();
        rest.sort_by_key(|held| (!party.lists(held.address.ip), held.address.instance.is_none()));
        let wants = wants::of(cx, register, party, findings).map_err(|unclear| lineup.note(unclear, false, findings));
        lineup.is_clear = wants.is_ok();
        let wants = wants.unwrap_or_default();

        let mut is_complete = lineup.is_clear;
        for want in &wants {
            // A borrowed address is the Service's only while it asks for that very one.
            let fits =
                |held: &Held| want.accepts(held.address) && (held.tenure != Tenure::Borrowed || want.is_specific());
            let found = match rest.iter().position(fits) {
                Some(index) => Ok(Some(rest.remove(index))),
                None => acquire(cx, board, register, party, want),
            };
            is_complete &= want.optional || matches!(found, Ok(Some(_)));
            let outcome = found.and_then(|found| match found {
                Some(held) => {
                    register.assign(held.address, party.service);
                    lineup.keep.push(Kept { held, optional: want.optional });
                    Ok(())
                }
                None => missing(cx, register, party, want, findings).map(|missing| lineup.missing.push(missing)),
            });
            outcome.unwrap_or_else(|unclear| lineup.note(unclear, want.optional, findings));
        }

        for held in rest {
            let family = held.address.family();
            let want = wants.iter().find(|want| want.family == family);
            // An annotation that leaves out one of the spec's families does not give up that family's address.
            let families = &party.service.record.ip_families;
            let is_still_used =
                held.tenure != Tenure::Borrowed && families.contains(&family) && party.lists(held.address.ip);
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
        report_leftovers(cx, register, party, findings);
        lineup
    }

    fn note(&mut self, unclear: Unclear, optional: bool, findings: &mut Findings) {
        match unclear {
            Unclear::Waiting => self.is_waiting = true,
            Unclear::Problem(_, message) if optional => findings.warn(Reason::IPFamilyUnavailable, message),
            Unclear::Problem(reason, message) => findings.fail(reason, message),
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
    board: &Board,
    register: &Register<'a>,
    party: &Party,
    want: &Want,
) -> Result<Option<Held<'a>>, Unclear> {
    let service = party.service;
    let cluster = &cx.view.cluster_id;
    let is_predecessors = |address: &Address| {
        address.mark.as_ref().is_some_and(|mark| mark.is_from(cluster) && mark.service == service.key)
    };
    let rival = |address| register.user(address).or(register.other_lister(address, &service.record.uid));
    let mut candidates = cx.inventory.addresses.values().filter(|address| want.accepts(address));
    if !want.is_specific() {
        let is_retained = |address: &&Address| address.mark.as_ref().is_some_and(|mark| mark.retain);
        let retained = candidates
            .filter(is_retained)
            .find(|a| is_predecessors(a) && rival(a).is_none() && !is_outside(board, service, a));
        return Ok(retained.map(|address| Held { address, tenure: Tenure::Reclaimed }));
    }

    let Some(address) = candidates.next() else { return Ok(None) };
    let is_in_use_elsewhere = address.mark.as_ref().is_some_and(|mark| !mark.is_from(cluster) && !mark.retain);
    let refusal = if let Some(rival) = rival(address) {
        format!("serves Service {}", rival.key)
    } else if is_outside(board, service, address) {
        "is attached to an instance outside the cluster".to_owned()
    } else if board.holder_of(address).is_some_and(|host| is_control_plane(&host.node.record))
        && !party.lists(address.ip)
    {
        // Any tenant can ask, and this may well be the API server's own address.
        "is attached to a control-plane node".to_owned()
    } else if is_in_use_elsewhere {
        "is marked as another cluster's".to_owned()
    } else {
        let is_reclaimed = is_predecessors(address) && !super::ownership::names(service, address);
        let tenure = if is_reclaimed { Tenure::Reclaimed } else { Tenure::Borrowed };
        return Ok(Some(Held { address, tenure }));
    };
    let message = format!("floating IP {} ({}) {refusal}; free it there, or ask for another", address.name, address.ip);
    Err(Unclear::Problem(Reason::FloatingIPUnavailable, message))
}

fn missing(
    cx: &Context,
    register: &Register,
    party: &Party,
    want: &Want,
    findings: &mut Findings,
) -> Result<Missing, Unclear> {
    let is_refused = |ip| {
        let setback = party.setback(Task::Allocate(Allocator::Exact(ip)));
        setback
            .is_some_and(|setback| matches!(setback.error.fault, Fault::Invalid | Fault::NotFound | Fault::NoCapacity))
    };
    let has_family = party.held.iter().any(|held| held.address.family() == want.family);
    let mut deleted = party.status().proxy_ips().find(|&ip| {
        let is_wanted =
            Family::of(ip) == want.family && (!want.is_specific() || want.source == wants::Source::Exact(ip));
        is_wanted && !has_family && register.with_ip(ip).is_none()
    });
    if let Some(lost) = deleted.take_if(|ip| is_refused(*ip)).filter(|_| !want.is_specific()) {
        let message = format!(
            "{lost} was deleted in Oxide and is no longer free, so the Service gets another address; update DNS"
        );
        findings.warn(Reason::FloatingIPLost, message);
    }
    let allocator = deleted.map_or_else(|| want.allocator(cx), |ip| Ok(Allocator::Exact(ip)))?;

    let setback = party.setback(Task::Allocate(allocator));
    // Losing a race for a name is put right by the next try.
    if let Some(Setback { error, .. }) = setback.filter(|s| s.error.fault != Fault::AlreadyExists || s.failures > 2) {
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
    let is_due = match setback {
        Some(setback)
            if want.optional && !setback.error.fault.is_transient() && setback.error.fault != Fault::AlreadyExists =>
        {
            is_optional_due(cx, setback, allocator)
        }
        _ => !party.is_resting(cx, Task::Allocate(allocator)),
    };
    Ok(Missing { family: want.family, allocator, optional: want.optional, restoring: deleted.is_some(), is_due })
}

/// A Service can do without its second family for good, so we ask by reading where we can, and seldom otherwise.
fn is_optional_due(cx: &Context, setback: &Setback, allocator: Allocator) -> bool {
    let period = cx.settings.resync_period;
    if let (Allocator::Default(family), Fault::NotFound) = (allocator, setback.error.fault) {
        let defaults = cx.inventory.default_pools.as_ref();
        cx.keep_fresh(defaults.map(|(read, _)| *read), period, || Need::DefaultPools);
        if let Some((_, Some(families))) = defaults {
            return families.contains(&family) && !cx.is_resting(Some(setback), period, period);
        }
    }
    !cx.is_resting(Some(setback), Duration::from_secs(600), Duration::from_secs(3600))
}

/// Reports addresses that look like this Service's and are not.
fn report_leftovers(cx: &Context, register: &Register, party: &Party, findings: &mut Findings) {
    let service = party.service;
    let is_held = |address: &Address| party.held.iter().any(|held| held.address.id == address.id);
    if let Some(namesake) = register.with_name(&plain_name(cx, service))
        && namesake.is_bare()
        && namesake.instance.is_none()
        && register.user(namesake).is_none()
    {
        let message = format!(
            "floating IP {} ({}) has this Service's name, but nothing shows that it is this cluster's, so it is left alone; to use it, set {}",
            namesake.name,
            namesake.ip,
            annotations::NAME
        );
        findings.warn(Reason::FloatingIPNotAdopted, message);
    }
    for address in party.status().proxy_ips().filter_map(|ip| register.with_ip(ip)).filter(|address| !is_held(address))
    {
        let user = register
            .user(address)
            .map_or("something outside this cluster".to_owned(), |user| format!("Service {}", user.key));
        if register.user(address).is_none_or(|user| user.record.uid != service.record.uid) {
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
