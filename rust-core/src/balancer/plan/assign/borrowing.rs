//! Whether a Service may have the existing address that it asks for.

use super::access::Access;
use super::held::{Held, Ownership};
use super::inheritance::{Found, Inheritance, Takeover};
use super::members::asks_for;
use super::requested::{AddressSpec, Source};
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::base::net::AddressKind;
use crate::cluster::annotations;
use crate::inventory::Address;
use crate::inventory::custody::{self, Borrower, Place};

pub fn existing<'a>(
    from: &Inheritance<'a, '_>,
    held: &[Held],
    spec: &AddressSpec,
    access: Option<&Access>,
) -> Found<'a> {
    let Inheritance { facts, register, members, .. } = *from;
    let address = match spec.source {
        Source::Any | Source::Pool(_) | Source::Beside(_) => return from.find(spec),
        Source::Exact(ip) => facts.with_ip(ip),
        Source::Named(id) => facts.address(id),
    };
    let Some(address) = address else { return Ok(None) };
    let refused = |refusal| Err(Unresolved::problem(Reason::FloatingIPUnavailable, format!("{address} {refusal}")));
    if address.kind != spec.kind {
        let (key, mode) = (annotations::MODE, address.kind.mode());
        return refused(format!(
            "needs {key}: {mode}, since no address can change its mode; set that, or ask for another"
        ));
    }
    if !address.is_single {
        return refused("has more than one address; ask for a /32 or a /128".to_owned());
    }
    if register.promised_to(address).is_some_and(|asker| members.has(asker)) {
        return Ok(Some(members.hold(address, Ownership::Promised)));
    }
    let ownership = match from.takeover(address) {
        Takeover::Take if members.names(address) => Ownership::Borrowed,
        Takeover::Take => Ownership::Reclaimed,
        Takeover::Wait(cause) => return Err(cause),
        Takeover::Leave(_) => {
            access.map_or(Ok(()), |access| access.may_borrow(address))?;
            match why_not_borrow(from, held, address, access) {
                None => Ownership::Borrowed,
                Some(refusal) => return refused(refusal),
            }
        }
    };
    Ok(Some(members.hold(address, ownership)))
}

fn why_not_borrow(from: &Inheritance, held: &[Held], address: &Address, access: Option<&Access>) -> Option<String> {
    const FREE_IT: &str = "free it there, or ask for another";
    let Inheritance { facts, register, members, .. } = *from;
    if let Some(rival) = register.rival(address, members) {
        return Some(match held.iter().find(|held| asks_for(rival, held.address)) {
            None if rival.record.namespace == members.namespace() => {
                format!("serves Service {}; {FREE_IT}, or give both the same {}", rival.key, annotations::SHARE)
            }
            None => {
                format!("serves Service {}; {FREE_IT}; {} works only within a namespace", rival.key, annotations::SHARE)
            }
            Some(own) => format!(
                "serves Service {}, which asks for this Service's {}, so both keep serving as they are; to exchange them, ask by IP with {}, give one Service a third address, wait until the other has its new one, then ask again",
                rival.key,
                own.address.ip,
                annotations::ADDRESS
            ),
        });
    }
    let place = match facts.place(address) {
        Place::Outside(_) if !members.is_outside(facts, address) => Place::Worker,
        place => place,
    };
    let recorded = members.iter().find(|member| member.claim.borrowed.contains(&address.id));
    if let Some(id) =
        recorded.and_then(|member| facts.original_of_claim(member)).filter(|_| !matches!(place, Place::Outside(_)))
    {
        return Some(custody::against_taking_from_original(id));
    }
    let borrower = Borrower {
        namespace: members.namespace(),
        lists_it: members.lists(address.ip) || recorded.is_some(),
        is_given: access.is_some_and(|access| access.names(address)),
    };
    register.custody.against_taking(address, place, borrower)
}

/// Reports addresses that look like this Service's and are not.
pub fn warn_of_lookalikes(from: &Inheritance, service: &Service, findings: &mut Findings) {
    let Inheritance { facts, register, members, .. } = *from;
    if let Some(namesake) = facts.named(AddressKind::FloatingIp, &facts.plain_name(service))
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
    // One that leaves a group has asked for another address.
    let published = service.publications.iter().filter(|_| service.claim.group.is_empty());
    for address in published.filter_map(|published| facts.with_ip(published.ip)) {
        let cause = match register.user(address) {
            Some(user) if members.has(user) => continue,
            Some(user) => format!("belongs to Service {}", user.key),
            None if address.has_mark(|mark| members.are_named_in(mark)) => continue,
            None if members.is_outside(facts, address) => {
                let instance = address.instance.and_then(|id| facts.instances.get(id)).map_or("unknown", |it| &it.name);
                format!("is attached to instance {instance}, outside this cluster")
            }
            None => "is not marked as this Service's".to_owned(),
        };
        let (ip, key) = (address.ip, annotations::ADDRESS);
        let message =
            format!("{ip} {cause}, so this Service needs another address; to keep it, free it and set {key}: {ip}");
        findings.warn(Reason::FloatingIPShared, message);
    }
    for address in service.record.external_ips.iter().filter_map(|ip| facts.with_ip(ip.parse().ok()?)) {
        if address.instance.is_none() && register.user(address).is_none() {
            let (ip, key) = (address.ip, annotations::ADDRESS);
            let message =
                format!("spec.externalIPs names {address}, which nothing attaches; to serve on it, set {key}: {ip}");
            findings.warn(Reason::RequestNotHonoured, message);
        }
    }
}
