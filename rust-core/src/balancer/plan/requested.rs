//! Turns a Service's request into what it asks for in each address family.

use std::net::IpAddr;

use uuid::Uuid;

use super::context::Context;
use super::frontend::{Frontend, Held};
use super::ownership::AddressOwners;
use super::service::{Findings, Problem};
use crate::balancer::model::output::Read;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::Allocator;
use crate::base::net::Family;
use crate::base::text;
use crate::cluster::access::Purpose;
use crate::cluster::annotations::{self, Choice};
use crate::cluster::events::Reason;
use crate::inventory::{Address, Pool};
use crate::rack::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Any,
    Pool(Uuid),
    Exact(IpAddr),
    /// An existing floating IP, by ID.
    Named(Uuid),
}

#[derive(Clone, Copy, Debug)]
pub struct AddressSpec {
    pub family: Family,
    pub source: Source,
    /// The second family under `PreferDualStack`.
    pub optional: bool,
}

impl AddressSpec {
    pub fn accepts(&self, address: &Address) -> bool {
        address.family() == self.family
            && match self.source {
                Source::Any => true,
                Source::Pool(pool) => address.pool == pool,
                Source::Exact(ip) => address.ip == ip,
                Source::Named(id) => address.id == id,
            }
    }

    pub fn is_specific(&self) -> bool {
        matches!(self.source, Source::Exact(_) | Source::Named(_))
    }

    /// Where a new address for it comes from.
    pub fn allocator(&self, cx: &Context) -> Result<Allocator, Unresolved> {
        match self.source {
            Source::Exact(ip) => return Ok(Allocator::Exact(ip)),
            Source::Pool(pool) => return Ok(Allocator::Pool(pool)),
            _ if cx.settings.default_pools.is_empty() => return Ok(Allocator::Default(self.family)),
            _ => {}
        }
        // Falling back on the silo's pool could make a private Service public.
        let pools = pools(cx, &cx.settings.default_pools, "loadBalancers.defaultPool")?;
        pools.iter().find(|pool| pool.family == self.family).map(|pool| Allocator::Pool(pool.id)).ok_or_else(|| {
            let message = format!(
                "loadBalancers.defaultPool names no {} pool; add one, or set {}",
                self.family,
                annotations::POOL
            );
            Unresolved::problem(Reason::AllocationFailed, message)
        })
    }
}

/// Why we cannot tell what a Service wants.
pub enum Unresolved {
    /// A read is under way.
    Waiting,
    Problem(Problem),
}

impl Unresolved {
    pub fn problem(reason: Reason, message: String) -> Self {
        Self::Problem(Problem::new(reason, message))
    }
}

/// Required addresses come first.
pub fn of<'a>(
    cx: &Context<'a>,
    owners: &AddressOwners<'a>,
    frontend: &Frontend,
    adopted: Option<&Held>,
    findings: &mut Findings,
) -> Result<Vec<AddressSpec>, Unresolved> {
    let (record, request) = (&frontend.service.record, &frontend.service.request);
    let invalid = |problem| Unresolved::problem(Reason::InvalidAnnotation, problem);
    let mut choice = request.choice.clone().map_err(invalid)?;
    let mut families = record.ip_families.clone();

    // Upstream ignores the families and loadBalancerIP, and so do we until one of them is edited.

    match adopted {
        Some(held) => {
            families = vec![held.address.family()];
            let field = text::tidy(&record.load_balancer_ip);
            if !field.is_empty() && field.parse() != Ok(held.address.ip) {
                let message = format!(
                    "spec.loadBalancerIP is not the adopted address {}, which keeps serving; to change the address, set {}",
                    held.address.ip,
                    annotations::ADDRESS
                );
                findings.warn(Reason::RequestNotHonoured, message);
            }
        }
        None => choice = choice.with_spec_address(&record.load_balancer_ip).map_err(invalid)?,
    }
    if families.is_empty() {
        families.push(Family::V4);
    }
    if record.is_local() && !cx.view.follows_endpoints {
        return Err(Unresolved::problem(Reason::RequestNotHonoured, Purpose::Endpoints.loss().to_owned()));
    }

    let mut sources = sources(cx, owners, frontend, &choice, &families)?;
    sources.sort_by_key(|(family, _)| *family != families[0]);
    if let [(first, _), (second, _)] = sources[..]
        && first == second
    {
        return Err(invalid(format!("the annotation asks for two {first} addresses; give one for each family")));
    }
    let prefers = record.ip_family_policy == "PreferDualStack";
    if let [(given, _)] = sources[..]
        && let [first, second] = families[..]
    {
        let other = if given == first { second } else { first };
        let message = format!(
            "the request covers only {given}; for an {other} address too, add a second value to the annotation after a comma"
        );
        findings.lack_address(prefers, Problem::new(Reason::IPFamilyUnavailable, message));
    }
    for (family, _) in sources.iter().filter(|(family, _)| !record.ip_families.contains(family)) {
        let message =
            format!("the address is {family}, which spec.ipFamilies lacks, so kube-proxy does not forward its traffic");
        findings.warn(Reason::RequestNotHonoured, message);
    }
    let spec = |(index, (family, source))| AddressSpec { family, source, optional: index > 0 && prefers };
    Ok(sources.into_iter().enumerate().map(spec).collect())
}

fn sources<'a>(
    cx: &Context<'a>,
    owners: &AddressOwners<'a>,
    frontend: &Frontend,
    choice: &Choice,
    families: &[Family],
) -> Result<Vec<(Family, Source)>, Unresolved> {
    let any = |families: &[Family]| families.iter().map(|&family| (family, Source::Any)).collect();
    let names_an_address = matches!(choice, Choice::Addresses(_) | Choice::Names(_));
    // The user may have made that address a moment before asking for it.
    if names_an_address && !cx.require_addresses_after(frontend.service.requested) {
        return Err(cx
            .outage()
            .map_or(Unresolved::Waiting, |cause| Unresolved::problem(Reason::OxideUnavailable, cause)));
    }
    Ok(match choice {
        Choice::Automatic => any(families),
        Choice::Versions(versions) => any(versions),
        Choice::Addresses(ips) => ips.iter().map(|&ip| (Family::of(ip), Source::Exact(ip))).collect(),
        Choice::Pools(names) => {
            pools(cx, names, annotations::POOL)?.iter().map(|pool| (pool.family, Source::Pool(pool.id))).collect()
        }
        Choice::Names(names) => {
            let named = |name: &String| {
                let address = owners.named(cx, name).ok_or_else(|| {
                    let message = format!(
                        "{}: project {} has no floating IP {name}; create it or correct the name",
                        annotations::NAME,
                        cx.inventory.project
                    );
                    Unresolved::problem(Reason::FloatingIPUnavailable, message)
                })?;
                Ok((address.family(), Source::Named(address.id)))
            };
            names.iter().map(named).collect::<Result<_, _>>()?
        }
    })
}

fn pools(cx: &Context, references: &[String], origin: &str) -> Result<Vec<Pool>, Unresolved> {
    let look_up = |reference: &String| {
        let known = cx.inventory.pools.get(reference);
        let lasts = match known {
            Some((_, Err(error))) if error.fault.is_transient() => cx.rest(Retry::Read, 1),
            _ => cx.settings.resync_period,
        };
        cx.keep_fresh(known.map(|(read, _)| *read), lasts, || Read::Pool(reference.clone()));
        known.ok_or(Unresolved::Waiting)?.1.clone().map_err(|error| match error.fault {
            Fault::NotFound | Fault::Invalid => {
                let message =
                    format!("{origin}: cannot use pool {reference}, which must be linked to the silo: {error}");
                Unresolved::problem(Reason::AllocationFailed, message)
            }
            _ => Unresolved::problem(Reason::OxideUnavailable, error.to_string()),
        })
    };
    references.iter().map(look_up).collect()
}
