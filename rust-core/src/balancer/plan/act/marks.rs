//! The names and marks of a frontend's addresses.

use super::actions::Pass;
use crate::balancer::model::{Operation, Step};
use crate::balancer::plan::assign::{Held, Missing, Ownership};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::balancer::plan::observe::Service;
use crate::base::mark::Mark;
use crate::base::naming;
use crate::base::net::{AddressKind, Family};
use crate::inventory::{Address, Allocator};

impl Pass<'_, '_> {
    /// `known` brought up to date. An address on its way out stays in the group that it was in.
    fn mark(&self, service: &Service, known: Mark, is_asked_for: bool) -> Mark {
        let (frontend, cluster) = (self.frontend, &self.facts.clusters.own);
        Mark {
            uid: service.record.uid.clone(),
            service: service.key.clone(),
            cluster: if cluster.is_empty() { known.cluster } else { cluster.clone() },
            retain: is_asked_for && frontend.members.iter().any(|member| member.request.retain),
            // A Service that is being released has one frontend for all its addresses.
            index: if service.wants_addresses() { frontend.index } else { known.index },
            group: if is_asked_for { frontend.members.group.to_owned() } else { known.group },
            adopted: if known.adopted == service.request.spec_digest { known.adopted } else { String::new() },
            ..known
        }
    }

    fn is_name_free(&self, kind: AddressKind, name: &str) -> bool {
        let is_booked = self.actions.bookings.names.contains(&(kind, name.to_owned()));
        let is_planned = self.steps.iter().any(|planned| planned.step.new_name() == Some((kind, name)));
        naming::is_legal(name) && self.facts.named(kind, name).is_none() && !is_booked && !is_planned
    }

    pub fn free_name(&self, service: &Service, family: Family) -> String {
        let (plain, index) = (self.facts.plain_name(service), self.frontend.index);
        // The same state gives the same name, so Oxide refuses a repeat of a create that took effect late.
        let identity = if index == 0 { service.record.uid.clone() } else { format!("{} {index}", service.record.uid) };
        let hashed = (0..).map(|n| naming::hashed(&plain, &format!("{identity} {family} {n}")));
        let mut names = (index == 0).then(|| plain.clone()).into_iter().chain(hashed);
        names.find(|name| self.is_name_free(self.frontend.kind, name)).expect("there are more names than addresses")
    }

    /// For an address to allocate.
    pub fn new_mark(&self, missing: &Missing) -> Mark {
        let (frontend, service, kind) = (self.frontend, self.frontend.members.lead(), self.frontend.kind);
        let is_replaced = |held: Held| {
            let is_second_family = held.family() != missing.family
                && frontend.members.iter().any(|member| member.families().contains(&held.family()));
            !held.is_borrowed() && !is_second_family
        };
        let is_given_up = |namesake: &Address| {
            frontend.all().any(|held| held.id == namesake.id && is_replaced(held))
                || (self.ledger.register.promised_to(namesake).is_some() && service.has_signed(namesake))
        };
        let known = self.mark(service, Mark::default(), true);
        let has_past = |held: Held| held.has_mark(|mark| mark.retain || !mark.asked.is_empty());
        Mark {
            successor: self.facts.named(kind, &self.facts.plain_name(service)).is_some_and(is_given_up),
            asked: if known.retain || frontend.all().any(has_past) { frontend.members.asked() } else { String::new() },
            instead_of: missing.instead_of,
            pool: match missing.allocator {
                Allocator::Pool(pool, _) if kind == AddressKind::ExternalSubnet => pool.to_string(),
                _ => String::new(),
            },
            ..known
        }
    }

    /// What an existing address's mark should be.
    pub fn right_mark(&self, held: Held) -> Mark {
        let (members, address) = (&self.frontend.members, held.address);
        let (service, mut known) = (members.signer(address), address.mark.clone().unwrap_or_default());
        match held.ownership {
            Ownership::Adopted => known.adopted = service.request.spec_digest.clone(),
            Ownership::Promised => known = Mark::default(),
            _ => {}
        }
        let was_retained = known.retain;
        let mut mark = self.mark(service, known, held.is_asked_for);
        // No edit takes the protection from what it gives up. Deleting a Service that no longer asks for it does.
        let is_deleted = service.record.deleting || !service.exists;
        mark.retain |= members.retains(address) || (was_retained && !held.is_asked_for && !is_deleted);
        mark.pool = self.frontend.pool_of(held).map_or(mark.pool, |pool| pool.to_string());
        let comes_into_service = if was_retained { held.needs_mark() } else { mark.retain };
        Mark { asked: if held.is_asked_for && comes_into_service { members.asked() } else { mark.asked }, ..mark }
    }

    /// Waits until the address has this mark and its right name. A borrowed one needs neither. It must have no step.
    pub fn require_mark(&mut self, held: Held, mut mark: Mark) -> Result<(), Unresolved> {
        let (address, service) = (held.address, self.frontend.members.signer(&held));
        let mut name = (held.ownership == Ownership::Promised).then(|| self.free_name(service, address.family()));
        if mark.successor {
            let plain = self.facts.plain_name(service);
            let namesake = self.facts.named(address.kind, &plain).filter(|other| other.id != address.id);
            mark.successor = namesake.is_some_and(|other| self.frontend.has(other.ip) || service.has_signed(other));
            name = self.is_name_free(address.kind, &plain).then_some(plain);
        }
        if held.is_borrowed() || (name.is_none() && address.mark.as_ref() == Some(&mark)) {
            return Ok(());
        }
        if let Some(failure) = self.facts.wait_after(Operation::UpdateMark(address.id)) {
            let message = format!("cannot mark {address}: {}", failure.error);
            return Err(Unresolved::problem(Reason::ReleaseBlocked, message));
        }
        let description = mark.to_string();
        self.push(Step::UpdateMark { address: address.clone(), name, description }, announcement(held));
        Err(Unresolved::Waiting)
    }
}

fn announcement(Held { address, ownership, .. }: Held) -> Option<(Reason, String)> {
    let which = if address.has_mark(|mark| mark.retain) { "retained" } else { "earlier" };
    match ownership {
        Ownership::Adopted => Some((Reason::FloatingIPAdopted, format!("Adopted {address}"))),
        Ownership::Reclaimed => Some((Reason::FloatingIPAdopted, format!("Took back the {which} {address}"))),
        Ownership::Promised => Some((Reason::FloatingIPAllocated, format!("Allocated {}", address.ip))),
        Ownership::Erased => Some((Reason::FloatingIPRepaired, format!("Restored the ownership mark on {address}"))),
        Ownership::Owned | Ownership::Borrowed | Ownership::Unasked => None,
    }
}
