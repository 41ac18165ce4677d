//! Where an address that does not exist yet is to come from, and when to try.

use super::frontend::{Frontend, Missing};
use super::inheritance::Applicant;
use super::owner::Owner;
use super::requested::{AddressSpec, Source};
use crate::balancer::model::{Failure, Operation, Retry};
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::Facts;
use crate::base::net::{AddressKind, Family};
use crate::cluster::annotations::{ADDRESS, POOL};
use crate::inventory::Allocator;
use crate::rack::{Fault, RackError};

pub fn missing(by: &Applicant, frontend: &mut Frontend, spec: &AddressSpec) -> Result<Missing, Unresolved> {
    let (facts, AddressSpec { kind, family, optional, source }, owner) = (by.facts, *spec, frontend.owner);
    let failure = |allocator| facts.failure(Operation::Allocate(owner, kind, allocator));
    let published = frontend.published.iter().filter(|own| (own.kind, own.family()) == (kind, family));
    let mut gone = published.map(|own| own.ip).filter(|&ip| facts.with_ip(ip).is_none());
    let deleted = gone.find(|&ip| !source.is_specific() || source == Source::Exact(ip));
    let mut deleted = deleted.filter(|_| frontend.held.iter().all(|held| held.family() != family));
    let lost = deleted.take_if(|ip| failure(Allocator::Exact(*ip)).is_some_and(Failure::is_refusal));
    if let Some(lost) = lost.filter(|_| !source.is_specific()) {
        let message = format!(
            "{lost} was deleted in Oxide and is no longer free, so the Service gets another address; update DNS, or free it and set {ADDRESS}: {lost}"
        );
        frontend.findings.warn(Reason::FloatingIPLost, message);
    }
    // The frontend that has the named address says why that does not exist.
    let (restoring, awaits_sibling) = (deleted.is_some(), deleted.is_none() && source == Source::Beside(None));
    let allocator = match (deleted, by.access.as_ref().filter(|_| !awaits_sibling)) {
        (Some(ip), _) => Allocator::Exact(ip),
        (None, Some(access)) => access.permit(spec, allocator(facts, spec)?)?,
        (None, None) => allocator(facts, spec)?,
    };

    // Losing a race for a name is put right by the next try.
    let (failure, is_race) = (failure(allocator), |it: &Failure| it.error.fault == Fault::AlreadyExists);
    if let Some(Failure { error, .. }) = failure.filter(|failure| !is_race(failure) || failure.count > 2) {
        let remedy = remedy(kind, allocator, error).map(|remedy| format!("; {remedy}")).unwrap_or_default();
        let message = format!("cannot allocate {}: {error}{remedy}", allocator.describe(kind));
        frontend.findings.unmet.push((Some(family), Problem::new(error.reason(Reason::AllocationFailed), message)));
    }
    let must_wait = match failure.filter(|it| optional && !it.error.fault.is_transient() && !is_race(it)) {
        Some(failure) => wait_for_optional(facts, failure, kind, allocator),
        None => facts.wait_for_retry(failure, Retry::Routine),
    };
    let is_due = !must_wait && !awaits_sibling;
    Ok(Missing { family, allocator, optional, restoring, instead_of: None, is_extra: false, is_due })
}

/// Under `PreferDualStack` either family will do.
pub fn forgone_family(facts: &Facts, owner: &Owner) -> Option<Family> {
    let (lead, nodes) = (owner.members.lead(), &facts.nodes.all);
    let &[first, second] = lead.families() else { return None };
    let has = |family| lead.lists_one_of(family) || owner.held.iter().any(|held| held.family() == family);
    let source = |family| owner.sources.iter().find(|(of, _)| *of == family).map(|&(_, source)| source);
    let spec =
        AddressSpec { kind: owner.kind, family: first, source: source(second).and(source(first))?, optional: true };
    let is_unobtainable = || {
        facts.history.was_refused(owner.id, first)
            || matches!(allocator(facts, &spec), Err(Unresolved::Problem(it)) if it.reason == Reason::AllocationFailed)
            || (!nodes.is_empty() && nodes.iter().all(|it| !it.is_loading && it.ip(first).is_none()))
    };
    let may_forgo = lead.record.ip_family_policy == "PreferDualStack" && !has(first) && !spec.source.is_specific();
    (may_forgo && (has(second) || is_unobtainable())).then_some(first)
}

fn allocator(facts: &Facts, &AddressSpec { kind, family, source, .. }: &AddressSpec) -> Result<Allocator, Unresolved> {
    let (defaults, setting) = match kind {
        AddressKind::FloatingIp => (&facts.settings.default_pools, "loadBalancers.defaultPool"),
        AddressKind::ExternalSubnet => (&facts.settings.default_subnet_pools, "loadBalancers.defaultSubnetPool"),
    };
    let pool = match source {
        Source::Exact(ip) => return Ok(Allocator::Exact(ip)),
        Source::Pool(pool) | Source::Beside(Some(pool)) => Some(pool),
        _ if defaults.is_empty() || source == Source::Beside(None) => return Ok(Allocator::Default(family)),
        _ => facts.pools(kind, defaults, setting, family)?.iter().find(|(of, _)| *of == family).map(|&(_, pool)| pool),
    };
    // Falling back on the silo's pool could make a private Service public.
    let lack = || format!("{setting} names no {family} pool; add one, or set {POOL}");
    Ok(Allocator::Pool(pool.ok_or_else(|| Unresolved::problem(Reason::AllocationFailed, lack()))?.reference, family))
}

/// For subnets only the text tells Oxide's refusals apart.
fn is_about_no_default_pool(error: &RackError) -> bool {
    error.fault == Fault::NotFound || error.message.contains("no linked default pool")
}

fn remedy(kind: AddressKind, allocator: Allocator, error: &RackError) -> Option<String> {
    let pools = if kind == AddressKind::FloatingIp { "pools" } else { "subnet pools" };
    Some(match (kind, error.fault, allocator) {
        (_, Fault::Invalid, Allocator::Exact(_)) => format!("ask for a free address from one of the silo's {pools}"),
        (AddressKind::FloatingIp, Fault::NotFound, Allocator::Default(_)) => {
            format!("give the silo a default pool, or set {POOL}")
        }
        (AddressKind::FloatingIp, ..) => return None,
        (_, _, Allocator::Default(_)) if is_about_no_default_pool(error) => format!(
            "have the rack's operator link a default subnet pool to the silo, or name one with loadBalancers.defaultSubnetPool or {POOL}"
        ),
        (_, Fault::NotFound, _) => {
            "correct the name, or have the rack's operator link that subnet pool to the silo".to_owned()
        }
        (_, Fault::Invalid, _) => format!(
            "the pool is full, has no {} range or allows no single addresses, so have the rack's operator add a range; Oxide skips an address that is free between two taken ones, which {ADDRESS} can still ask for",
            allocator.family()
        ),
        (_, Fault::AlreadyExists, Allocator::Pool(..) | Allocator::Default(_)) => format!(
            "the name is free, but rack release 20 says this of a second single address in a pool; update the rack to release 21, or name a free address with {ADDRESS}"
        ),
        _ => return None,
    })
}

/// A Service can do without its second family for good, so we ask by reading where we can, and seldom otherwise.
fn wait_for_optional(facts: &Facts, failure: &Failure, kind: AddressKind, allocator: Allocator) -> bool {
    if let Allocator::Default(family) = allocator
        && is_about_no_default_pool(&failure.error)
        && let Some(has_pool) = facts.has_default_pool(kind, family)
    {
        return !has_pool || facts.wait_for_retry(Some(failure), Retry::NextResync);
    }
    facts.wait_for_retry(Some(failure), Retry::OptionalFamily)
}
