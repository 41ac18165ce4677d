//! Where an address that does not exist yet is to come from, and when to try.

use uuid::Uuid;

use super::context::Context;
use super::frontend::Frontend;
use super::ownership::AddressOwners;
use super::requested::{AddressSpec, Source, Unresolved};
use super::service::{Findings, Problem};
use crate::balancer::model::history::Failure;
use crate::balancer::model::output::Read;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::{Allocator, Operation};
use crate::base::net::Family;
use crate::cluster::annotations;
use crate::cluster::events::Reason;
use crate::rack::Fault;

#[derive(Clone, Copy)]
pub struct Missing {
    pub family: Family,
    pub allocator: Allocator,
    pub optional: bool,
    /// It is the address in the status, which someone deleted.
    pub restoring: bool,
    /// The earlier address that it stands in for.
    pub instead_of: Option<Uuid>,
    /// Whether to try now.
    pub is_due: bool,
}

pub fn missing(
    cx: &Context,
    owners: &AddressOwners,
    frontend: &Frontend,
    spec: &AddressSpec,
    findings: &mut Findings,
) -> Result<Missing, Unresolved> {
    let is_refused = |ip| {
        let failure = frontend.failure(Operation::Allocate(Allocator::Exact(ip)));
        failure
            .is_some_and(|failure| matches!(failure.error.fault, Fault::Invalid | Fault::NotFound | Fault::NoCapacity))
    };
    let has_family = frontend.held.iter().any(|held| held.address.family() == spec.family);
    let mut deleted = frontend.service.status().proxy_ips().find(|&ip| {
        let is_wanted = Family::of(ip) == spec.family && (!spec.is_specific() || spec.source == Source::Exact(ip));
        is_wanted && !has_family && owners.with_ip(ip).is_none()
    });
    if let Some(lost) = deleted.take_if(|ip| is_refused(*ip)).filter(|_| !spec.is_specific()) {
        let message = format!(
            "{lost} was deleted in Oxide and is no longer free, so the Service gets another address; update DNS, or free it and set {}: {lost}",
            annotations::ADDRESS
        );
        findings.warn(Reason::FloatingIPLost, message);
    }
    let allocator = deleted.map_or_else(|| spec.allocator(cx), |ip| Ok(Allocator::Exact(ip)))?;

    let failure = frontend.failure(Operation::Allocate(allocator));
    // Losing a race for a name is put right by the next try.
    let is_race = |failure: &Failure| failure.error.fault == Fault::AlreadyExists;
    if let Some(Failure { error, .. }) = failure.filter(|failure| !is_race(failure) || failure.count > 2) {
        let remedy = match (error.fault, allocator) {
            (Fault::NotFound, Allocator::Default(_)) => {
                format!("; give the silo a default pool, or set {}", annotations::POOL)
            }
            (Fault::Invalid, Allocator::Exact(_)) => "; ask for a free address from one of the silo's pools".to_owned(),
            _ => String::new(),
        };
        let message = format!("cannot allocate {}: {error}{remedy}", allocator.describe(cx.inventory));
        findings.lack_address(spec.optional, Problem::new(error.reason(Reason::AllocationFailed), message));
    }
    let must_wait = match failure {
        Some(failure) if spec.optional && !failure.error.fault.is_transient() && !is_race(failure) => {
            wait_for_optional(cx, failure, allocator)
        }
        _ => cx.wait_for_retry(failure, Retry::Routine),
    };
    Ok(Missing {
        family: spec.family,
        allocator,
        optional: spec.optional,
        restoring: deleted.is_some(),
        instead_of: None,
        is_due: !must_wait,
    })
}

/// A Service can do without its second family for good, so we ask by reading where we can, and seldom otherwise.
fn wait_for_optional(cx: &Context, failure: &Failure, allocator: Allocator) -> bool {
    if let (Allocator::Default(family), Fault::NotFound) = (allocator, failure.error.fault) {
        let defaults = cx.inventory.default_pools.as_ref();
        cx.keep_fresh(defaults.map(|(read, _)| *read), cx.settings.resync_period, || Read::DefaultPools);
        if let Some((_, Some(families))) = defaults {
            return !families.contains(&family) || cx.wait_for_retry(Some(failure), Retry::NextResync);
        }
    }
    cx.wait_for_retry(Some(failure), Retry::OptionalFamily)
}
