//! Which of the Services with one `share-address` key are members, and what they ask for together.
//!
//! A newcomer that disagrees is kept out. One that is served already stays, and no address changes until they agree.

use std::collections::HashMap;

use itertools::Itertools;

use super::claims::Register;
use super::inheritance::Applicant;
use super::members::Members;
use super::mode;
use super::owner::Owner;
use super::requested::{self, Source, Sources, of_family};
use crate::balancer::plan::findings::{Findings, Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, Phase, Service};
use crate::base::net::{AddressKind, Family};
use crate::cluster::annotations::{Choice, PAUSED, SHARE};
use crate::inventory::Address;

/// Puts each Service of ours with those that it can share with, as far as their ports go. One that cannot has its clash.
pub fn form<'a>(facts: &'a Facts<'a>) -> Vec<(Members<'a>, Option<Problem>)> {
    let ours = facts.services.iter().filter(|service| service.phase != Phase::Unmanaged);
    let (sharing, alone): (Vec<_>, Vec<_>) = ours.partition(|it| it.wants_addresses() && !it.group().is_empty());
    let mut groups = alone.into_iter().map(|service| (Members::alone(service), None)).collect_vec();
    let by_key = sharing.into_iter().into_group_map_by(|it| (&it.known.record.namespace, it.known.group()));
    for ((_, group), mut all) in by_key {
        // A port stays with the member that was served on it.
        all.sort_by_cached_key(|service| {
            let has_new_port = service.record.ports.iter().any(|port| !service.claim.ports.contains(port));
            let has_new_family = !service.families().iter().all(|&family| service.lists_one_of(family));
            (!service.is_in_its_group(), has_new_port, service.listed.is_empty(), has_new_family)
        });
        let mut users = HashMap::new();
        all.retain(|&service| {
            let ports = service.record.ports.iter().cartesian_product(service.families());
            let Some((port, user)) = ports.clone().find_map(|key| Some((key.0, *users.get(&key)?))) else {
                users.extend(ports.map(|key| (key, &service.key)));
                return true;
            };
            let message =
                format!("Service {user} has the same {SHARE} and already uses {port}; change the port or the key");
            groups.push((Members::alone(service), Some(Problem::new(Reason::SharingConflict, message))));
            false
        });
        all.sort_by_cached_key(|service| {
            let born = oldest_address(facts, service).map(|address| address.born);
            let asks_for_any = service.request.choice == Ok(Choice::Automatic);
            let is_new = service.listed.is_empty();
            (!service.is_in_its_group(), is_new, !service.is_guarded(), born, asks_for_any, service.rank)
        });
        groups.push((Members { group, all, ..Members::default() }, None));
    }
    groups
}

fn oldest_address<'a>(facts: &Facts<'a>, service: &Service) -> Option<&'a Address> {
    service.listed.iter().filter_map(|&ip| facts.with_ip(ip)).min_by_key(|address| address.born)
}

pub struct Admission<'a, 'p> {
    pub register: &'p Register<'a>,
    /// By rank.
    pub findings: Vec<Findings>,
    pub owners: Vec<Owner<'a>>,
}

type Agreement = Result<(), Unresolved>;
/// A member that disagrees, and how.
type Dispute<'a> = Option<(&'a Service<'a>, Unresolved)>;

impl<'a> Admission<'a, '_> {
    /// It keeps what it has, and gets nothing.
    pub fn keep_out(&mut self, service: &'a Service<'a>, cause: Unresolved) {
        self.add(mode::owner(self.register, Members::alone(service)), Some((service, cause)));
    }

    pub fn admit(&mut self, mut members: Members<'a>) {
        let (facts, register, mut dispute) = (self.register.facts, self.register, None);
        if facts.blindness.is_none() {
            let mut named = None;
            members.all = self.sift(&members, &mut dispute, |admitted, it| {
                named = named.or(admitted.last().and_then(|last| last.request.kind));
                agree_on_form(facts, admitted, named, it)
            });
        }
        let mut owner = mode::owner(register, members);
        if owner.unread.is_some() || !owner.members.lead().wants_addresses() {
            return self.owners.push(owner);
        }
        let earlier = Applicant::new(register, &owner.members, &owner.earlier);
        let had = if owner.held.is_empty() { earlier.available().collect() } else { owner.held.clone() };
        let mut wishes = Vec::with_capacity(owner.members.len());
        for &service in owner.members.iter() {
            let adopted = had.iter().find(|held| held.is_as_adopted(service)).map(|held| held.address);
            let wish = requested::sources(facts, service, owner.kind, adopted, &mut self.findings[service.rank]);
            let is_newcomer = !wishes.is_empty() && !service.is_in_its_group();
            wishes.push(if is_newcomer { requested::refusal_by_annotation(facts, service).and(wish) } else { wish });
        }
        // The first address must not be one that a member turns out to refuse.
        if had.is_empty() && owner.members.iter().all(|member| member.listed.is_empty()) {
            let mut each = owner.members.iter().zip(&wishes);
            dispute = dispute.or(each.find_map(|(&service, wish)| Some((service, wish.clone().err()?))));
        }
        let (mut agreed, mut wishes, mut is_waiting) = (Vec::new(), wishes.into_iter(), false);
        let admitted = self.sift(&owner.members, &mut dispute, |admitted, service| {
            let wish = wishes.next().expect("each member has one");
            // Nobody joins on terms that are still being read.
            is_waiting |= matches!(wish, Err(Unresolved::Waiting));
            merge(&owner, admitted, &mut agreed, service, if is_waiting { Err(Unresolved::Waiting) } else { wish }?)
        });
        if is_waiting {
            dispute = Some((owner.members.lead(), Unresolved::Waiting));
        }
        if admitted.len() < owner.members.len() {
            let kind = owner.kind;
            owner = mode::owner(register, Members { all: admitted, ..owner.members });
            // The one that is kept out had chosen the mode, and each mode has pools of its own.
            if owner.kind != kind && dispute.is_none() {
                return self.admit(owner.members);
            }
        }
        // The default pool could make a private Service public, so a family that a member's annotation leaves out is left out.
        let unmet = || owner.members.iter().flat_map(|member| &self.findings[member.rank].unmet);
        agreed.retain(|&(family, source)| source != Source::Any || unmet().all(|(of, _)| *of != Some(family)));
        self.add(Owner { sources: agreed, ..owner }, dispute);
    }

    /// Those that pass the test against the ones before them, and those that cannot be kept out.
    fn sift(
        &mut self,
        members: &[&'a Service<'a>],
        dispute: &mut Dispute<'a>,
        mut test: impl FnMut(&[&'a Service<'a>], &'a Service<'a>) -> Agreement,
    ) -> Vec<&'a Service<'a>> {
        let mut admitted = Vec::with_capacity(members.len());
        for &service in members {
            match test(&admitted, service) {
                Err(cause) if !admitted.is_empty() && !service.is_in_its_group() => self.keep_out(service, cause),
                outcome => {
                    *dispute = dispute.take().or(outcome.err().map(|cause| (service, cause)));
                    admitted.push(service);
                }
            }
        }
        admitted
    }

    fn add(&mut self, mut owner: Owner<'a>, dispute: Dispute<'a>) {
        let (by, cause) = dispute.unzip();
        owner.unclear = cause.or(owner.unclear);
        owner.sources.retain(|_| owner.unclear.is_none());
        if let Some(Unresolved::Problem(problem)) = &owner.unclear {
            for member in owner.members.iter() {
                let other = by.filter(|by| by.rank != member.rank && problem.reason != Reason::SharingConflict);
                let prefix = other.map(|by| format!("Service {}, which shares this address: ", by.key));
                self.findings[member.rank].unmet.push((None, problem.after(prefix)));
            }
        }
        self.owners.push(owner);
    }
}

fn conflict(first: &Service, service: &Service, what: &str) -> Unresolved {
    let (a, b) = (&first.key, &service.key);
    let message = format!(
        "Services {a} and {b} have the same {SHARE} and ask for different {what}; make them agree, or change the key"
    );
    Unresolved::problem(Reason::SharingConflict, message)
}

/// `named` is the first kind that one of the `admitted` names.
fn agree_on_form(facts: &Facts, admitted: &[&Service], named: Option<AddressKind>, service: &Service) -> Agreement {
    let Some(&first) = admitted.first().filter(|_| service.request.choice.is_ok()) else { return Ok(()) };
    let had = first.publications.first().map(|own| own.kind).filter(|_| !service.is_in_its_group());
    // An address that has served longer than the group's is not given up for one of another kind.
    let is_senior = |own: &&Address| oldest_address(facts, first).is_some_and(|theirs| own.born < theirs.born);
    let senior = oldest_address(facts, service).filter(is_senior).filter(|_| had.is_some());
    let own = service.request.kind.or(senior.map(|address| address.kind));
    if own.zip(named.or(had)).is_some_and(|(own, theirs)| own != theirs) {
        Err(conflict(first, service, "address modes"))
    } else if first.request.choice.is_ok() && service.request.count != first.request.count {
        Err(conflict(first, service, "address counts"))
    } else if service.request.is_paused && !service.is_in_its_group() && !first.request.is_paused {
        let message = format!("this Service joins its group once {PAUSED} is removed");
        Err(Unresolved::problem(Reason::Paused, message))
    } else {
        Ok(())
    }
}

/// Adds what `service` asks for to what is `agreed`. One that names nothing takes what the others name.
fn merge(owner: &Owner, admitted: &[&Service], agreed: &mut Sources, service: &Service, wish: Sources) -> Agreement {
    let (first, mut merged) = (admitted.first().unwrap_or(&service), Vec::new());
    let oldest = owner.addresses().filter(|address| service.lists(address.ip)).min_by_key(|address| address.born);
    for family in Family::ALL {
        let (theirs, own) = (of_family(agreed, family), of_family(&wish, family));
        let is_open = |sources: &[Source]| sources.iter().all(|&source| source == Source::Any);
        let is_candidate = |address: &&Address| {
            (address.kind, address.family()) == (owner.kind, family)
                && admitted.iter().chain([&service]).any(|member| member.lists(address.ip))
                && (theirs.is_empty() || theirs.iter().any(|source| source.admits(address)))
        };
        let staying =
            owner.addresses().filter(is_candidate).sorted_by_key(|it| it.born).take(first.request.count).collect_vec();
        let is_met = |source: &Source| match source.is_specific() {
            true => staying.iter().any(|address| source.admits(address)),
            false => !staying.is_empty() && staying.iter().all(|address| source.admits(address)),
        };
        let is_same = own.len() == theirs.len() && own.iter().all(|source| theirs.contains(source));
        let may_choose = is_open(&theirs) && (admitted.is_empty() || staying.is_empty() || service.is_in_its_group());
        // An address that has served longer is given up only if its own Service asks for that.
        let is_senior =
            |it: &Address| it.family() == family && staying.first().is_some_and(|other| it.born < other.born);
        let is_newcomer = !admitted.is_empty() && !service.is_in_its_group();
        let is_lost = is_newcomer && is_open(&own) && !own.is_empty() && oldest.is_some_and(is_senior);
        if is_lost || !(is_open(&own) || is_same || may_choose || own.iter().all(is_met)) {
            return Err(conflict(first, service, "pools or addresses"));
        }
        let precision =
            |sources: &[Source]| sources.first().map(|&source| (source != Source::Any, source.is_specific()));
        let chosen = if precision(&own) > precision(&theirs) { own } else { theirs };
        merged.extend(chosen.into_iter().map(|source| (family, source)));
    }
    *agreed = merged;
    Ok(())
}
