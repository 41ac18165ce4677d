//! One Service, or those that share addresses, and what their requests say about an address.

use std::net::IpAddr;

use derive_more::Deref;

use super::held::{Held, Ownership};
use crate::balancer::plan::observe::{Facts, Service};
use crate::base::mark::Mark;
use crate::base::net::Family;
use crate::base::text;
use crate::cluster;
use crate::cluster::annotations::{Choice, RETAIN};
use crate::inventory::Address;
use crate::inventory::custody::Place;

#[derive(Clone, Default, Deref)]
pub struct Members<'a> {
    /// Their `share-address` key. Empty for a Service that shares nothing, or is kept out of its group.
    pub group: &'a str,
    /// Never empty. Those that are served come first.
    #[deref]
    pub all: Vec<&'a Service<'a>>,
    /// More than one Service has the key, members or not.
    pub is_shared: bool,
    /// The one whose annotation stops all changes to their addresses.
    pub paused_by: Option<&'a Service<'a>>,
}

impl<'a> Members<'a> {
    pub fn alone(service: &'a Service<'a>) -> Self {
        Self { all: vec![service], ..Self::default() }
    }

    /// It names new addresses, and its claim records what must be known before a step. It decides nothing for the others.
    pub fn lead(&self) -> &'a Service<'a> {
        self.all[0]
    }

    /// The member that an address's mark names, or is to name.
    pub fn signer(&self, address: &Address) -> &'a Service<'a> {
        let is_named = |member: &&Service| address.has_mark(|mark| mark.service == member.key);
        self.iter().copied().find(is_named).unwrap_or(self.lead())
    }

    pub fn namespace(&self) -> &'a str {
        &self.lead().known.record.namespace
    }

    pub fn has(&self, service: &Service) -> bool {
        self.iter().any(|member| member.rank == service.rank)
    }

    pub fn hold(&self, address: &'a Address, ownership: Ownership) -> Held<'a> {
        let is_listed = self.lists(address.ip);
        Held { address, ownership, is_listed, is_asked_for: false, optional: false, needs_its_node: false }
    }

    pub fn lists(&self, ip: IpAddr) -> bool {
        self.iter().any(|member| member.lists(ip))
    }

    /// Whether a member is to be served on their addresses of this family.
    pub fn carries(&self, member: &Service, family: Family) -> bool {
        !self.is_shared || member.families().contains(&family)
    }

    pub fn asks_for(&self, address: &Address) -> bool {
        self.iter().any(|member| asks_for(member, address))
    }

    pub fn names(&self, address: &Address) -> bool {
        self.iter().any(|member| names(member, address))
    }

    /// A digest of where they ask their addresses to come from.
    pub fn asked(&self) -> String {
        self.iter().map(|member| &member.request.asked).max().cloned().unwrap_or_default()
    }

    /// Whether the address came into service under what is asked for now, as far as its mark says.
    pub fn answers(&self, address: &Address) -> bool {
        address.has_mark(|mark| self.iter().any(|member| mark.asked == member.request.asked))
    }

    /// An address that a member has brought along is retained by that member's wish alone.
    pub fn retains(&self, address: &Address) -> bool {
        let retains = |member: &&Service| {
            // While the annotations cannot be read, the mark has the last word that could.
            // In a group, one member's wish outlasts it, so that the order in which they are deleted does not matter.
            let is_silent = |mark: &Mark| !mark.group.is_empty() && !member.record.annotations.contains_key(RETAIN);
            let was_retained = |mark: &Mark| mark.retain && (member.request.choice.is_err() || is_silent(mark));
            member.request.retain || names(member, address) || address.has_mark(was_retained)
        };
        let is_brought = address.has_mark(|mark| mark.group != self.group);
        if is_brought { retains(&self.signer(address)) } else { self.iter().any(retains) }
    }

    /// Whether the mark names one of them or their group, under whichever UID or cluster.
    pub fn are_named_in(&self, mark: &Mark) -> bool {
        self.iter().any(|member| mark.service == member.key)
            || (!mark.group.is_empty() && mark.group == self.group && mark.namespace() == self.namespace())
    }

    pub fn is_outside(&self, facts: &Facts, address: &Address) -> bool {
        self.iter().all(|member| is_outside(facts, member, address))
    }
}

/// Whether the Service asks for this very address, in any way.
pub fn asks_for(service: &cluster::Service, address: &Address) -> bool {
    names(service, address)
        || matches!(&service.request.choice, Ok(Choice::Addresses(ips)) if ips.contains(&address.ip))
        || text::tidy(&service.record.load_balancer_ip).parse() == Ok(address.ip)
}

/// Whether the Service asks for this address by name or ID. Such an address is never deleted.
pub fn names(service: &cluster::Service, address: &Address) -> bool {
    let is_it = |name: &String| *name == address.name || name.parse() == Ok(address.id);
    matches!(&service.request.choice, Ok(Choice::Names(names)) if names.iter().any(is_it))
}

/// Whether an address is on an instance that is neither a node nor one that this Service put it on.
pub fn is_outside(facts: &Facts, service: &Service, address: &Address) -> bool {
    let (claim, originals) = (&service.claim, &facts.clusters.copied_from);
    // A copy has its original's claims too, and a restored Service may have another cluster's.
    let is_own_claim =
        facts.clusters.may_be_ours(&claim.cluster) && (originals.is_empty() || !claim.cluster.is_empty());
    matches!(facts.place(address), Place::Outside(_))
        && !(is_own_claim && address.instance.is_some_and(|id| claim.instances.contains(&id)))
}
