//! What one Service asks for in each address family.

use std::net::IpAddr;

use uuid::Uuid;

use crate::balancer::plan::findings::{Findings, Problem, Reason, Unresolved, or_accept};
use crate::balancer::plan::observe::{Facts, NamedPool, Service};
use crate::base::net::{AddressKind, Family};
use crate::base::text;
use crate::cluster::access::Purpose;
use crate::cluster::annotations::{ADDRESS, ADDRESSES_OF, COUNT, Choice, MODE, NAME, POOL, RETAIN};
use crate::config::Risk;
use crate::inventory::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Any,
    Pool(NamedPool),
    Exact(IpAddr),
    /// An existing address, by ID.
    Named(Uuid),
    /// Any, for a Service that names fewer addresses than its count. A new one comes from the pool of those, once one exists.
    Beside(Option<NamedPool>),
}

pub type Sources = Vec<(Family, Source)>;

impl Source {
    pub fn admits(self, address: &Address) -> bool {
        match self {
            Self::Any | Self::Beside(_) => true,
            Self::Pool(pool) => pool.has(address),
            Self::Exact(ip) => address.ip == ip,
            Self::Named(id) => address.id == id,
        }
    }

    pub fn is_specific(self) -> bool {
        matches!(self, Self::Exact(_) | Self::Named(_))
    }
}

pub fn of_family(sources: &Sources, family: Family) -> Vec<Source> {
    sources.iter().filter(|(of, _)| *of == family).map(|&(_, source)| source).collect()
}

/// What one frontend asks for in one family.
#[derive(Clone, Copy, Debug)]
pub struct AddressSpec {
    pub kind: AddressKind,
    pub family: Family,
    pub source: Source,
    pub optional: bool,
}

impl AddressSpec {
    pub fn accepts(&self, address: &Address) -> bool {
        (address.kind, address.family()) == (self.kind, self.family) && address.is_single && self.source.admits(address)
    }
}

fn invalid(problem: String) -> Unresolved {
    Unresolved::problem(Reason::InvalidAnnotation, problem)
}

fn choice_with_spec(service: &Service) -> Result<Choice, String> {
    service.request.choice.clone()?.with_spec_address(&service.record.load_balancer_ip)
}

/// Upstream ignores the families and `loadBalancerIP`, and so do we for an `adopted` address until one of them is edited.
pub fn sources(
    facts: &Facts,
    service: &Service,
    kind: AddressKind,
    adopted: Option<&Address>,
    findings: &mut Findings,
) -> Result<Sources, Unresolved> {
    let record = &service.record;
    let choice =
        if adopted.is_some() { service.request.choice.clone() } else { choice_with_spec(service) }.map_err(invalid)?;
    if record.is_local() && !facts.follows_endpoints {
        return Err(Unresolved::problem(Reason::RequestNotHonoured, Purpose::Endpoints.loss().to_owned()));
    }
    let field = text::tidy(&record.load_balancer_ip);
    if let Some(ip) = adopted.map(|address| address.ip).filter(|&ip| !field.is_empty() && field.parse() != Ok(ip)) {
        let message = format!(
            "spec.loadBalancerIP is not the adopted address {ip}, which keeps serving; to change the address, set {ADDRESS}"
        );
        findings.warn(Reason::RequestNotHonoured, message);
    }
    let only = adopted.map(|address| [address.family()]);
    let families = only.as_ref().map_or(service.families(), |only| only);
    // The user may have made that address a moment before asking for it.
    if matches!(choice, Choice::Addresses(_) | Choice::Names(_)) {
        facts.require_addresses_after(kind, service.requested)?;
    }
    let sources = resolve(facts, kind, &choice, families)?;
    check_counts(&sources, service.request.count)?;

    let is_given = |family: &Family| sources.iter().any(|(of, _)| of == family);
    if let Some(&other) = families.iter().find(|family| families.len() == 2 && !is_given(family)) {
        let message = format!(
            "the request covers only {}; for an {other} address too, add a second value to the annotation after a comma",
            sources[0].0
        );
        findings.unmet.push((Some(other), Problem::new(Reason::IPFamilyUnavailable, message)));
    }
    for family in Family::ALL.iter().filter(|family| is_given(family) && !record.ip_families.contains(family)) {
        let message =
            format!("the address is {family}, which spec.ipFamilies lacks, so kube-proxy does not forward its traffic");
        findings.warn(Reason::RequestNotHonoured, message);
    }
    Ok(sources)
}

fn resolve(facts: &Facts, kind: AddressKind, choice: &Choice, families: &[Family]) -> Result<Sources, Unresolved> {
    let any = |families: &[Family]| families.iter().map(|&family| (family, Source::Any)).collect();
    let named = |name: &String| -> Result<_, Unresolved> {
        let address = facts.named(kind, name).ok_or_else(|| {
            let other = AddressKind::ALL.into_iter().find(|&other| facts.named(other, name).is_some());
            let remedy = other.map_or("create it or correct the name".to_owned(), |other| {
                format!("for the {other} of that name, set {MODE}: {}", other.mode())
            });
            let message = format!("{NAME}: project {} has no {kind} {name}; {remedy}", facts.project);
            Unresolved::problem(Reason::FloatingIPUnavailable, message)
        })?;
        Ok((address.family(), Source::Named(address.id)))
    };
    Ok(match choice {
        Choice::Automatic => any(families),
        Choice::Versions(versions) => any(versions),
        Choice::Addresses(ips) => ips.iter().map(|&ip| (Family::of(ip), Source::Exact(ip))).collect(),
        Choice::Pools(names) => {
            let pools = facts.pools(kind, names, POOL, families[0])?;
            pools.into_iter().map(|(family, pool)| (family, Source::Pool(pool))).collect()
        }
        Choice::Names(names) => names.iter().map(named).collect::<Result<_, _>>()?,
    })
}

fn check_counts(sources: &Sources, count: usize) -> Result<(), Unresolved> {
    for (at, &(family, source)) in sources.iter().enumerate().skip(1) {
        let (given, is_named) = (of_family(sources, family).len(), source.is_specific());
        if is_named && sources[..at].contains(&(family, source)) {
            return Err(invalid("the annotation names one address twice; name each once".to_owned()));
        }
        let remedy = match is_named {
            _ if given <= if is_named { count } else { 1 } => continue,
            true if count > 1 || given > 2 => format!("name no more than {COUNT} says"),
            true => format!("give one for each family, or set {COUNT}"),
            false => "give one for each family".to_owned(),
        };
        return Err(invalid(format!("the annotation asks for {given} {family} addresses; {remedy}")));
    }
    Ok(())
}

/// The IPs that the Service asks for, does not have yet, and may be given.
pub fn pinned_ips(facts: &Facts, service: &Service) -> Vec<IpAddr> {
    let (record, rules) = (&service.record, &facts.settings.access);
    let is_pinned = matches!(service.request.choice, Ok(Choice::Addresses(_))) || !record.load_balancer_ip.is_empty();
    let choice = (is_pinned && service.wants_addresses()).then(|| choice_with_spec(service));
    let Some(Ok(Choice::Addresses(mut ips))) = choice else { return Vec::new() };
    let is_given =
        |ip| rules.is_empty() || rules.iter().any(|rule| rule.applies_to(&record.namespace) && rule.gives_ip(ip));
    ips.retain(|&ip| !service.lists(ip) && is_given(ip));
    ips
}

/// What a manifest for another load balancer asks of the address, unless it names a pool or an address of ours too.
fn unmet_wish(facts: &Facts, service: &Service, outcome: &str) -> Option<Problem> {
    let wish = service.wishes.iter().find(|wish| wish.decides_address)?;
    let is_open = matches!(choice_with_spec(service), Ok(Choice::Automatic | Choice::Versions(_)));
    let message = format!("{outcome}: {}, {}", wish.message, or_accept(Risk::OtherAnnotations));
    (is_open && !facts.accepts(Risk::OtherAnnotations)).then(|| Problem::new(Reason::OtherAnnotation, message))
}

/// Why the Service may get no address that it does not have already.
pub fn refusal_by_annotation(facts: &Facts, service: &Service) -> Result<(), Unresolved> {
    unmet_wish(facts, service, "refused").map_or(Ok(()), |problem| Err(Unresolved::Problem(problem)))
}

pub fn warn_of_annotations(facts: &Facts, service: &Service, findings: &mut Findings) {
    findings.warnings.extend(unmet_wish(facts, service, "it goes on serving").filter(|_| !service.listed.is_empty()));
    for wish in service.wishes.iter().filter(|wish| !wish.decides_address) {
        findings.warn(Reason::OtherAnnotation, wish.message.clone());
    }
    if service.has_unplaced_pods && service.has_no_pod {
        let message = "its endpoints name no node, so only health checks could tell where it is served; set externalTrafficPolicy: Cluster";
        findings.unmet.push((None, Problem::new(Reason::RequestNotHonoured, message)));
    }
    let is_routed = service.publications.iter().any(|own| !service.can_unlist(own.kind));
    if is_routed && !facts.asked_drain_time(service).is_zero() {
        let message = format!(
            "a routed address forwards only while the status has it, so it cannot drain, and moves at once; give DNS a Service with {ADDRESSES_OF}"
        );
        findings.warn(Reason::RequestNotHonoured, message);
    }
    if service.request.retain && facts.clusters.own.is_empty() {
        findings.warn(Reason::RequestNotHonoured, format!("{RETAIN}: {}", Purpose::ClusterId.loss()));
    }
}
