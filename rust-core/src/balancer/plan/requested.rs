//! Turns a Service's request into what one of its frontends asks for in each address family.

use std::net::IpAddr;

use uuid::Uuid;

use super::context::Context;
use super::findings::{Findings, Problem, Unresolved};
use super::frontend::Frontend;
use super::ownership::AddressOwners;
use super::pools::{self, NamedPool};
use super::service::ServiceState;
use crate::base::net::{AddressKind, Family};
use crate::base::text;
use crate::cluster::access::Purpose;
use crate::cluster::annotations::{self, Choice};
use crate::cluster::events::Reason;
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

#[derive(Clone, Copy, Debug)]
pub struct AddressSpec {
    pub kind: AddressKind,
    pub family: Family,
    pub source: Source,
    /// The second family under `PreferDualStack`.
    pub optional: bool,
}

impl AddressSpec {
    pub fn accepts(&self, address: &Address) -> bool {
        (address.kind, address.family()) == (self.kind, self.family) && address.is_single && self.source.admits(address)
    }

    pub fn is_specific(&self) -> bool {
        self.source.is_specific()
    }
}

fn invalid(problem: String) -> Unresolved {
    Unresolved::problem(Reason::InvalidAnnotation, problem)
}

/// What the annotations and the spec ask for, if the controller can serve the Service at all.
pub fn choice(cx: &Context, service: &ServiceState, ignores_spec_address: bool) -> Result<Choice, Unresolved> {
    let mut choice = service.request.choice.clone().map_err(invalid)?;
    if !ignores_spec_address {
        choice = choice.with_spec_address(&service.record.load_balancer_ip).map_err(invalid)?;
    }
    match service.record.is_local() && !cx.view.follows_endpoints {
        true => Err(Unresolved::problem(Reason::RequestNotHonoured, Purpose::Endpoints.loss().to_owned())),
        false => Ok(choice),
    }
}

/// Required addresses come first.
pub fn of<'a>(
    cx: &Context<'a>,
    owners: &AddressOwners<'a>,
    frontend: &Frontend,
    adopted: Option<&Address>,
    findings: &mut Findings,
) -> Result<Vec<AddressSpec>, Unresolved> {
    let record = &frontend.service.record;
    // Upstream ignores the families and loadBalancerIP, and so do we until one of them is edited.
    let choice = choice(cx, frontend.service, adopted.is_some())?;
    frontend.dispute.clone().map_or(Ok(()), Err)?;
    let mut of_members = frontend.members.iter().filter_map(|member| member.request.choice.as_ref().ok());
    let members_pools = of_members.find(|choice| matches!(choice, Choice::Pools(_)));
    let choice = members_pools.filter(|_| choice == Choice::Automatic).cloned().unwrap_or(choice);
    let mut families = adopted.map_or(record.ip_families.clone(), |address| vec![address.family()]);
    if families.is_empty() {
        families.push(Family::V4);
    }
    let field = text::tidy(&record.load_balancer_ip);
    if let Some(ip) = adopted.map(|address| address.ip).filter(|&ip| !field.is_empty() && field.parse() != Ok(ip)) {
        let message = format!(
            "spec.loadBalancerIP is not the adopted address {ip}, which keeps serving; to change the address, set {}",
            annotations::ADDRESS
        );
        findings.warn(Reason::RequestNotHonoured, message);
    }

    let all = sources(cx, owners, frontend, frontend.service, &choice, &families)?;
    let mut sources = Vec::new();
    for family in [Family::V4, Family::V6] {
        let given: Vec<_> = all.iter().filter(|(of, _)| *of == family).map(|&(_, source)| source).collect();
        sources.extend(own_source(frontend, family, &given)?.map(|source| (family, source)));
    }
    sources.sort_by_key(|(family, _)| *family != families[0]);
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
    let spec =
        |(index, (family, source))| AddressSpec { kind: frontend.kind, family, source, optional: index > 0 && prefers };
    Ok(sources.into_iter().enumerate().map(spec).collect())
}

/// This frontend's part of what its Service asks for in one family.
fn own_source(frontend: &Frontend, family: Family, given: &[Source]) -> Result<Option<Source>, Unresolved> {
    let count = frontend.service.request.count;
    let are_named = given.first().is_some_and(|source| source.is_specific());
    if given.len() > if are_named { count } else { 1 } {
        let remedy = match are_named && (count > 1 || given.len() > 2) {
            true => format!("name no more than {} says", annotations::COUNT),
            false if are_named => format!("give one for each family, or set {}", annotations::COUNT),
            false => "give one for each family".to_owned(),
        };
        return Err(invalid(format!("the annotation asks for {} {family} addresses; {remedy}", given.len())));
    }
    if !are_named || frontend.siblings.is_empty() {
        return Ok(given.first().copied());
    }
    // Each keeps the named address that it has. The rest go in order, first to those with no address at all.
    let own: Vec<_> = frontend.addresses().collect();
    let has = |addresses: &[&Address], source: Source| addresses.iter().any(|address| source.admits(address));
    if let Some(&kept) = given.iter().find(|&&source| has(&own, source)) {
        return Ok(Some(kept));
    }
    let turn = |addresses: &[&Address], index| (addresses.iter().any(|address| address.family() == family), index);
    let waiting =
        frontend.siblings.iter().filter(|sibling| !given.iter().any(|&source| has(&sibling.addresses, source)));
    let ahead = waiting.filter(|sibling| turn(&sibling.addresses, sibling.index) < turn(&own, frontend.index)).count();
    let mut free =
        given.iter().filter(|&&source| !frontend.siblings.iter().any(|sibling| has(&sibling.addresses, source)));
    // The default pool could make a private Service public.
    let mut theirs = frontend.siblings.iter().flat_map(|sibling| &sibling.addresses);
    let named = theirs.find(|address| given.iter().any(|source| source.admits(address)));
    Ok(Some(free.nth(ahead).copied().unwrap_or(Source::Beside(named.map(|address| NamedPool::of(address))))))
}

/// Everything that `service` asks of these addresses.
pub fn sources<'a>(
    cx: &Context<'a>,
    owners: &AddressOwners<'a>,
    frontend: &Frontend,
    service: &ServiceState,
    choice: &Choice,
    families: &[Family],
) -> Result<Vec<(Family, Source)>, Unresolved> {
    let kind = frontend.kind;
    let any = |families: &[Family]| families.iter().map(|&family| (family, Source::Any)).collect();
    let names_an_address = matches!(choice, Choice::Addresses(_) | Choice::Names(_));
    // The user may have made that address a moment before asking for it.
    if names_an_address && !cx.require_addresses_after(kind, service.requested) {
        return Err(Unresolved::unlisted(cx.outage(kind)));
    }
    let sources: Vec<_> = match choice {
        Choice::Automatic => any(families),
        Choice::Versions(versions) => any(versions),
        Choice::Addresses(ips) => ips.iter().map(|&ip| (Family::of(ip), Source::Exact(ip))).collect(),
        Choice::Pools(names) => {
            let alone = families.first().copied().unwrap_or(Family::V4);
            let pools = pools::with_families(cx, kind, names, annotations::POOL, alone)?;
            pools.into_iter().map(|(family, pool)| (family, Source::Pool(pool))).collect()
        }
        Choice::Names(names) => {
            let named = |name: &String| {
                let address = owners.named(cx, kind, name).ok_or_else(|| {
                    let (key, project) = (annotations::NAME, &cx.inventory.project);
                    let other = AddressKind::ALL.into_iter().find(|&other| owners.named(cx, other, name).is_some());
                    let remedy = other.map_or("create it or correct the name".to_owned(), |other| {
                        format!("for the {other} of that name, set {}: {}", annotations::MODE, other.mode())
                    });
                    let message = format!("{key}: project {project} has no {kind} {name}; {remedy}");
                    Unresolved::problem(Reason::FloatingIPUnavailable, message)
                })?;
                Ok((address.family(), Source::Named(address.id)))
            };
            names.iter().map(named).collect::<Result<_, _>>()?
        }
    };
    let is_repeated = |index: usize| sources[index].1.is_specific() && sources[..index].contains(&sources[index]);
    match (0..sources.len()).any(is_repeated) {
        true => Err(invalid("the annotation names one address twice; name each once".to_owned())),
        false => Ok(sources),
    }
}
