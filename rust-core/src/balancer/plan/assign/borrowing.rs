//! Whether a Service may have the existing address that it asks for.

use super::held::{Held, Ownership};
use super::inheritance::{Applicant, Takeover};
use super::members::asks_for;
use super::requested::{AddressSpec, Source};
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::base::net::AddressKind;
use crate::cluster::annotations::{ADDRESS, MODE, NAME, SHARE};
use crate::inventory::Address;
use crate::inventory::custody::{self, Borrower, Place};

impl<'a> Applicant<'a, '_> {
    pub fn existing(&self, held: &[Held], spec: &AddressSpec) -> Result<Option<Held<'a>>, Unresolved> {
        let Self { facts, register, members, .. } = *self;
        let address = match spec.source {
            Source::Any | Source::Pool(_) | Source::Beside(_) => return self.inherit(spec),
            Source::Exact(ip) => facts.with_ip(ip),
            Source::Named(id) => facts.address(id),
        };
        let Some(address) = address else { return Ok(None) };
        let refuse = |why| Err(Unresolved::problem(Reason::FloatingIPUnavailable, format!("{address} {why}")));
        if address.kind != spec.kind {
            let mode = format!("{MODE}: {}", address.kind.mode());
            return refuse(format!("needs {mode}, since no address can change its mode; set that, or ask for another"));
        } else if !address.is_single {
            return refuse("has more than one address; ask for a /32 or a /128".to_owned());
        } else if register.promised_to(address).is_some_and(|asker| members.has(asker)) {
            return Ok(Some(members.hold(address, Ownership::Promised)));
        }
        let ownership = match self.takeover(address) {
            Takeover::Take if members.names(address) => Ownership::Borrowed,
            Takeover::Take => Ownership::Reclaimed,
            Takeover::Wait(cause) => return Err(cause),
            Takeover::Leave(_) => {
                self.access.iter().try_for_each(|access| access.may_borrow(address))?;
                self.why_not_borrow(held, address).map(refuse).transpose()?;
                Ownership::Borrowed
            }
        };
        Ok(Some(members.hold(address, ownership)))
    }

    fn why_not_borrow(&self, held: &[Held], address: &Address) -> Option<String> {
        let Self { facts, register, members, .. } = *self;
        if let Some(rival) = register.rival(address, members) {
            let remedy = match held.iter().find(|held| asks_for(rival, held)).map(|own| own.ip) {
                None if rival.record.namespace == members.namespace() => {
                    format!("; free it there, or ask for another, or give both the same {SHARE}")
                }
                None => format!("; free it there, or ask for another; {SHARE} works only within a namespace"),
                Some(ip) => format!(
                    ", which asks for this Service's {ip}, so both keep serving as they are; to exchange them, ask by IP with {ADDRESS}, give one Service a third address, wait until the other has its new one, then ask again"
                ),
            };
            return Some(format!("serves Service {}{remedy}", rival.key));
        }
        let is_outside = members.is_outside(facts, address);
        let recorded = members.iter().find(|member| member.claim.borrowed.contains(&address.id));
        if let Some(id) = recorded.and_then(|member| member.original).filter(|_| !is_outside) {
            return Some(custody::against_taking_from_original(id));
        }
        let place = Some(facts.place(address)).filter(|it| is_outside || !matches!(it, Place::Outside(_)));
        let borrower = Borrower {
            namespace: members.namespace(),
            lists_it: members.lists(address.ip) || recorded.is_some(),
            is_given: self.access.iter().any(|access| access.names(address)),
        };
        register.custody.against_taking(address, place.unwrap_or(Place::Worker), borrower)
    }

    /// Reports addresses that look like this Service's and are not.
    pub fn warn_of_lookalikes(&self, service: &Service, findings: &mut Findings) {
        let Self { facts, register, members, .. } = *self;
        let is_spare = |address: &&Address| address.instance.is_none() && register.user(address).is_none();
        let namesake = facts.named(AddressKind::FloatingIp, &facts.plain_name(service));
        if let Some(address) = namesake.filter(|it| it.is_bare()).filter(is_spare) {
            let message = format!(
                "{address} has this Service's name, but nothing shows that it is this cluster's, so it is left alone; to use it, set {NAME}"
            );
            findings.warn(Reason::FloatingIPNotAdopted, message);
        }
        // One that leaves a group has asked for another address.
        let published = service.publications.iter().filter(|_| service.claim.group.is_empty());
        for address @ Address { ip, .. } in published.filter_map(|published| facts.with_ip(published.ip)) {
            let cause = match register.user(address) {
                Some(user) if members.has(user) => continue,
                Some(user) => format!("belongs to Service {}", user.key),
                None if address.has_mark(|mark| members.are_named_in(mark)) => continue,
                None if members.is_outside(facts, address) => {
                    let instance =
                        address.instance.and_then(|id| facts.instances.get(id)).map_or("unknown", |it| &it.name);
                    format!("is attached to instance {instance}, outside this cluster")
                }
                None => "is not marked as this Service's".to_owned(),
            };
            let message = format!(
                "{ip} {cause}, so this Service needs another address; to keep it, free it and set {ADDRESS}: {ip}"
            );
            findings.warn(Reason::FloatingIPShared, message);
        }
        let external = service.record.external_ips.iter().filter_map(|ip| facts.with_ip(ip.parse().ok()?));
        for address @ Address { ip, .. } in external.filter(is_spare) {
            let message = format!(
                "spec.externalIPs names {address}, which nothing attaches; to serve on it, set {ADDRESS}: {ip}"
            );
            findings.warn(Reason::RequestNotHonoured, message);
        }
    }
}
