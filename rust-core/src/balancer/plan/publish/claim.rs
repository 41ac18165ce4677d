//! What a Service's claim is to record.

use super::rows::Sheet;
use super::status::Rows;
use crate::balancer::plan::act::{Outcome, owed_restarts};
use crate::balancer::plan::assign::{Frontend, Held, Ownership};
use crate::balancer::plan::place::newly_taken_port;
use crate::cluster::Claim;
use crate::config::Risk;

impl Sheet<'_, '_> {
    /// What its steps need there before they can be taken.
    pub fn claim_first(&self) -> Option<Claim> {
        let own = self.parts().filter(|(frontend, _)| frontend.members.lead().rank == self.service.rank);
        own.filter_map(|(_, outcome)| outcome.claim_first.clone()).reduce(|all, more| more.with(&all))
    }

    pub fn claim(&self, rows: &Rows, additions: Claim) -> Claim {
        let (facts, service, stored) = (self.facts, self.service, &self.service.claim);
        // Only Oxide could show that the evidence is out of date.
        let mut claim = if self.owner.unread.is_some() { stored.clone() } else { self.evidence(rows) }.with(&additions);
        let mut named = service.node_entries().filter_map(|ip| facts.nodes.with_ip(ip));
        if named.any(|node| newly_taken_port(facts, service, node).is_some()) {
            claim.tolerated.remove(&Risk::NodePorts);
        }
        if claim.has_addresses() {
            claim.last_good = service.request.last_good.clone();
            claim.class = service.record.load_balancer_class.clone().unwrap_or_default();
        }
        if self.owner.unread.is_none() || *stored != Claim::default() {
            rows.record_in(&mut claim);
            claim.paused = self.owner.members.paused_by.is_some() && rows.are_served();
            let has_holder = claim.published.iter().any(|address| address.holder.is_some());
            claim.ports =
                service.record.ports.iter().copied().take(if has_holder { Claim::MAX_PORTS } else { 0 }).collect();
        }
        let is_on_wanted =
            |(frontend, _): (&Frontend, _)| frontend.is_wanted && rows.all.iter().any(|row| frontend.has(row.ip));
        claim.group = match self.parts().any(is_on_wanted) && !rows.all.iter().any(|row| self.is_guest(row)) {
            _ if rows.all.is_empty() => String::new(),
            true => self.owner.members.group.to_owned(),
            false => stored.group.clone(),
        };
        claim
    }

    fn evidence(&self, rows: &Rows) -> Claim {
        let (facts, service, stored) = (self.facts, self.service, &self.service.claim);
        let restart = owed_restarts(facts, service).map(|instance| instance.id).collect();
        let mut claim = Claim { restart, unknown: stored.unknown.clone(), ..Claim::default() };
        self.parts().for_each(|(frontend, outcome)| self.add_addresses(frontend, outcome, &mut claim));
        // With that, a former member inherits the address that it is still served on, if the group gives it up.
        for address in rows.all.iter().filter(|row| self.is_guest(row)).filter_map(|row| facts.with_ip(row.ip)) {
            claim.owned.extend(stored.owned.get(&address.id));
            claim.borrowed.extend(stored.borrowed.get(&address.id));
        }
        if claim.owned.is_empty() {
            // Until a stand-in's mark says so, nothing else shows that the Service had the original's address.
            let had = stored.owned.union(&stored.originals).filter_map(|&id| facts.address(id));
            claim.originals = had.filter(|it| facts.clusters.is_originals(it)).map(|it| it.id).collect();
        }
        if let Some(original) = service.original.filter(|_| claim.borrowed.is_empty()) {
            // A copy remembers which addresses are the original's.
            (claim.borrowed, claim.cluster) = (stored.borrowed.clone(), original.clone());
        } else if !claim.borrowed.is_empty() {
            claim.cluster = if facts.clusters.own.is_empty() { &stored.cluster } else { &facts.clusters.own }.clone();
        }
        claim
    }

    /// Every member records all of them, so that any can be the last.
    fn add_addresses(&self, frontend: &Frontend, outcome: &Outcome, claim: &mut Claim) {
        // A paused group serves on what it inherits without marking it.
        let is_inherited = frontend.members.paused_by.is_some() && !frontend.members.group.is_empty();
        let is_owned = |held: &Held| match held.ownership {
            Ownership::Reclaimed => is_inherited,
            other => matches!(other, Ownership::Owned | Ownership::Erased),
        };
        claim.owned.extend(frontend.all().filter(is_owned).map(|held| held.id));
        // A borrowed address that was given up stays on record until it is detached.
        let is_in_use = |held: &Held| held.instance.is_some() || held.is_listed || !held.is_among(&frontend.surplus);
        for held in frontend.all().filter(Held::is_borrowed).filter(is_in_use) {
            let pool =
                frontend.pool_of(held).map(|pool| pool.to_string()).or(self.service.claim.pools.get(&held.ip).cloned());
            claim.pools.extend(pool.map(|pool| (held.ip, pool)));
            // The target stays on record between tries, or each would cost two status writes.
            let target =
                outcome.targets.get(held).map(|node| node.id).filter(|id| self.service.claim.instances.contains(id));
            held.record_in(claim, self.service, self.facts.position(&held).into_iter().chain(target));
        }
    }
}
