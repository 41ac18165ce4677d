//! What `loadBalancers.access` gives a Service's namespace.

use std::collections::HashMap;
use std::fmt::Display;

use itertools::Itertools;

use super::held::Held;
use super::requested::{AddressSpec, Source};
use crate::balancer::plan::findings::{Problem, Reason, Unresolved};
use crate::balancer::plan::observe::{Facts, NamedPool};
use crate::base::net::AddressKind;
use crate::base::text;
use crate::cluster::annotations::POOL;
use crate::config::access::AccessRule;
use crate::inventory::{Address, Allocator};
use crate::rack::RackError;

/// How many addresses count against each namespace's quota. Retained ones do, and one that is being replaced does not.
pub type Quotas<'a> = HashMap<&'a str, usize>;

pub struct Access<'a> {
    facts: &'a Facts<'a>,
    namespace: &'a str,
    rules: Vec<&'a AccessRule>,
    used: usize,
}

impl<'a> Access<'a> {
    /// `None` while there are no rules, and so no limits.
    pub fn of(facts: &'a Facts<'a>, quotas: &Quotas, namespace: &'a str) -> Option<Self> {
        let rules = facts.settings.access.iter().filter(|rule| rule.applies_to(namespace)).collect();
        let used = quotas.get(namespace).copied().unwrap_or(0);
        (!facts.settings.access.is_empty()).then_some(Self { facts, namespace, rules, used })
    }

    fn denied(&self, what: impl Display, remedy: &str) -> Problem {
        let message = format!("loadBalancers.access does not give namespace {} {what}; {remedy}", self.namespace);
        Problem::new(Reason::AccessDenied, message)
    }

    /// A rule's pool that does not exist for this kind is the other kind's.
    fn pools(&self, kind: AddressKind) -> Result<Vec<NamedPool>, Unresolved> {
        let found = self.pool_names().map(|name| self.facts.pool(kind, name)).collect_vec();
        let usable = |pool: Option<Result<_, &RackError>>| match pool.ok_or(Unresolved::Waiting)? {
            Err(it) if it.fault.is_transient() => Err(Unresolved::problem(Reason::OxideUnavailable, it.to_string())),
            pool => Ok(pool.ok()),
        };
        found.into_iter().map(usable).flatten_ok().collect()
    }

    fn pool_names(&self) -> impl Iterator<Item = &'a String> {
        self.rules.iter().flat_map(|rule| &rule.pools)
    }

    fn lists(&self, address: &Address) -> bool {
        self.rules.iter().any(|rule| rule.gives_ip(address.ip) || rule.names(&address.name, address.id))
    }

    /// Whether a rule names this very address. A range may be several namespaces'.
    pub fn names(&self, address: &Address) -> bool {
        self.rules.iter().any(|rule| rule.names_ip(address.ip) || rule.names(&address.name, address.id))
    }

    /// The most generous rule counts.
    fn quota(&self) -> Option<usize> {
        self.rules.iter().map(|rule| rule.max_addresses).try_fold(0, |most, quota| Some(most.max(quota?)))
    }

    /// Counts one more address against the quota, if there is room for it.
    pub fn take_one(&mut self) -> Result<(), Problem> {
        if let Some(quota) = self.quota().filter(|&quota| self.used >= quota) {
            let remedy = "delete a Service or a retained address, or raise maxAddresses";
            return Err(self.denied(format!("another address, with a quota of {quota}"), remedy));
        }
        self.used += 1;
        Ok(())
    }

    /// A Service that names no pool, and may not have the default one, gets its namespace's pool if that has just one.
    pub fn permit(&self, spec: &AddressSpec, allocator: Allocator) -> Result<Allocator, Unresolved> {
        let pools = || self.pools(spec.kind);
        let is_given = match allocator {
            Allocator::Exact(ip) => self.rules.iter().any(|rule| rule.gives_ip(ip)),
            Allocator::Default(family) => pools()?.iter().any(|pool| pool.is_default && pool.family == Some(family)),
            Allocator::Pool(reference, _) if self.pool_names().any(|name| **name == *reference) => true,
            Allocator::Pool(reference, _) => {
                let id = self.facts.pool(spec.kind, &reference).ok_or(Unresolved::Waiting)?.ok().and_then(|it| it.id);
                id.is_some() && pools()?.iter().any(|pool| pool.id == id)
            }
        };
        if is_given {
            return Ok(allocator);
        }
        let mut own = if spec.source == Source::Any { pools()? } else { Vec::new() };
        own.retain(|pool| pool.family.is_none_or(|family| family == spec.family));
        own.dedup_by(|a, b| a.reference == b.reference || (a.id.is_some() && a.id == b.id));
        let remedy = match (&own[..], text::first_few(self.pool_names())) {
            ([only], _) => return Ok(Allocator::Pool(only.reference, spec.family)),
            (_, names) if names.is_empty() => "ask the cluster's operator for a rule".to_owned(),
            (_, names) => format!("set {POOL} to one of its pools: {names}"),
        };
        Err(self.denied(allocator.describe(spec.kind), &remedy).into())
    }

    /// Being in one of its pools is not enough, since that address may be anyone's.
    pub fn may_borrow(&self, address: &Address) -> Result<(), Problem> {
        match address.mark.as_ref().filter(|mark| self.facts.clusters.may_be_ours(&mark.cluster)) {
            Some(mark) if mark.namespace() == self.namespace => Ok(()),
            Some(mark) if mark.retain && !self.names(address) => Err(self
                .denied(format!("{address}, which is retained for namespace {}", mark.namespace()), "ask for another")),
            _ if self.lists(address) => Ok(()),
            _ => Err(self.denied(address, "ask for another, or have it added to a rule's addresses")),
        }
    }

    /// Tighter rules take nothing away.
    pub fn warning(&self, held: Held) -> Option<Problem> {
        let is_in = |pools: Vec<NamedPool>| pools.iter().any(|pool| pool.has(&held) || pool.id.is_none());
        let is_own_given = || self.lists(&held) || self.pools(held.kind).ok().is_none_or(is_in);
        let is_given = if held.is_borrowed() { self.may_borrow(&held).is_ok() } else { is_own_given() };
        let excess = self.quota().filter(|&quota| self.used > quota);
        let excess = excess.map(|quota| format!("as many addresses as it has, with a quota of {quota}"));
        let what = if is_given { excess? } else { held.to_string() };
        Some(self.denied(what, "this Service keeps what it has, but could not get it again"))
    }
}
