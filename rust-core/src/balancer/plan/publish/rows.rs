//! Which addresses a Service's status lists, and how it stands with each.

use std::net::IpAddr;

use uuid::Uuid;

use super::status::{Outlook, Row, Rows};
use crate::balancer::model::NodeProblem;
use crate::balancer::plan::act::Outcome;
use crate::balancer::plan::assign::{Frontend, Held, Ledger, Owner};
use crate::balancer::plan::observe::{Facts, Health, Node, Service, Whereabouts};
use crate::balancer::plan::place::{Bookings, Candidate, Risks};
use crate::base::net::{AddressKind, Family};
use crate::cluster::annotations::Choice;
use crate::cluster::{Publication, Published};
use crate::inventory::Address;

/// All that the earlier stages have concluded about one Service.
#[derive(Clone, Copy)]
pub struct Sheet<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub ledger: &'a Ledger<'a>,
    pub bookings: &'p Bookings<'a>,
    pub owner: &'a Owner<'a>,
    pub outcomes: &'p [Outcome<'a>],
    pub service: &'a Service<'a>,
}

impl<'a, 'p> Sheet<'a, 'p> {
    /// The frontends that it is a member of.
    pub fn parts(self) -> impl Iterator<Item = (&'a Frontend<'a>, &'p Outcome<'a>)> + Clone {
        let has_it = move |it: &Frontend| it.members.len() == self.owner.members.len() || it.members.has(self.service);
        self.owner.frontends.iter().zip(self.outcomes).filter(move |(frontend, _)| has_it(frontend))
    }

    pub fn risks(&self, frontend: &'a Frontend<'a>) -> Risks<'a, 'p> {
        Risks { facts: self.facts, bookings: self.bookings, frontend, service: self.service }
    }

    /// Whether it is on an address of a group that it has left, or that upstream let it share.
    pub fn is_guest(&self, row: &Row) -> bool {
        self.owner.unread.is_none()
            && self.facts.with_ip(row.ip).is_some()
            && !self.parts().any(|(frontend, _)| frontend.has(row.ip))
    }

    pub fn rows(&self) -> Rows {
        let (service, mut rows) = (self.service, Vec::new());
        for (frontend, outcome) in self.parts() {
            // One that is no longer wanted serves until the others do, and then drains.
            let (is_replaced, own) = (!frontend.is_wanted && self.is_replaced(&rows), self.own_rows(frontend, outcome));
            rows.extend(own.into_iter().filter_map(|it| if is_replaced { self.until_drained(it) } else { Some(it) }));
        }
        for own in service.publications.iter().filter(|_| !self.ledger.is_displaced(service)) {
            let address = self.facts.with_ip(own.ip);
            let holder = if self.owner.unread.is_some() { own.holder } else { address.and_then(|it| it.instance) };
            let spot = Published { index: own.index, kind: own.kind, ip: own.ip, holder };
            rows.extend(match address {
                _ if self.owner.unread.is_some() => Some(self.stored_row(spot, own)),
                Some(address) => self.guest_row(spot, address, &rows),
                None => self.may_be_restored(own.ip).then(|| self.row(spot, Whereabouts::Detached, None)),
            });
        }
        rows.sort_by_key(|row| row.family() != service.families()[0]);
        let mut rows = Rows { all: rows, has_companion: !service.companions.is_empty() };
        rows.keep_the_last_listed();
        rows
    }

    /// A move that has begun may have got anywhere.
    fn stored_row(&self, spot: Published, own: &Publication) -> Row {
        let row = self.row(spot, own.moving_to.map_or(Whereabouts::Recorded, |_| Whereabouts::Unsettled), None);
        let heading = own.moving_to.map(|to| self.heading(&row, to, None));
        Row { heading, draining: own.draining_since.filter(|_| !row.is_down), ..row }
    }

    /// An address that is given up forwards for the drain time, unless it fails.
    fn until_drained(&self, row: Row) -> Option<Row> {
        let is_in_use = row.serves() && self.service.lists(row.ip);
        (is_in_use && self.facts.wait_for_drain(self.service, row.kind, row.ip))
            .then(|| Row { draining: Some(self.drain_start(row.ip)), ..row })
    }

    fn drain_start(&self, ip: IpAddr) -> i64 {
        self.service.claim.draining.get(&ip).copied().unwrap_or(self.facts.now.stored())
    }

    fn heading(&self, row: &Row, to: Uuid, frontend: Option<&'a Frontend<'a>>) -> (Uuid, Option<IpAddr>) {
        let nodes = &self.facts.nodes;
        let is_stored =
            |&ip: &IpAddr| Family::of(ip) == row.family() && nodes.with_ip(ip).is_some_and(|it| it.id == to);
        let node = nodes.get(to).filter(|&node| !self.is_barred((row.kind, row.ip), node, frontend));
        let entry = node.and_then(|node| node.ip(row.family()).or_else(|| self.service.node_entries().find(is_stored)));
        (to, entry.filter(|_| self.service.needs_entry(row.kind)))
    }

    fn own_row(&self, frontend: &'a Frontend<'a>, outcome: &Outcome, address: &Address) -> Row {
        let (service, ip) = (self.service, address.ip);
        let spot = Published { index: frontend.index, kind: address.kind, ip, holder: address.instance };
        let row = self.row(spot, self.facts.whereabouts(address), Some(frontend));
        let is_coming = service.lists(ip) && outcome.suits(frontend, service);
        let to = outcome.headings.iter().find(|(other, _)| other.id == address.id && is_coming);
        let heading = to.map(|&(_, to)| self.heading(&row, to, Some(frontend)));
        // A drain lasts through its move, and through a wait for a read.
        let lasts =
            service.claim.draining.contains_key(&ip) && (heading.is_some() || outcome.is_waiting) && !row.is_down;
        let is_draining = (lasts || (outcome.draining.is_some() && row.serves())) && service.can_unlist(address.kind);
        Row { heading, draining: is_draining.then(|| self.drain_start(ip)), ..row }
    }

    /// An address of another's works until its own is attached. Without its ports, listing it would only block the owner's deletion.
    fn guest_row(&self, spot: Published, address: &Address, own: &[Row]) -> Option<Row> {
        let (claim, family, whereabouts) = (&self.service.claim, address.family(), self.facts.whereabouts(address));
        let is_originals = self.facts.clusters.is_originals(address) || self.service.original.is_some();
        let was_member =
            !claim.group.is_empty() && !is_originals && (own.is_empty() || self.service.families().contains(&family));
        if own.iter().any(|row| row.family() == family) || !(was_member || (own.is_empty() && !claim.has_addresses())) {
            return None;
        }
        let row = self.row(spot, whereabouts, self.owner.frontends.first());
        let is_in_transit = (claim.owned.contains(&address.id) || claim.borrowed.contains(&address.id))
            && whereabouts != Whereabouts::Attached;
        ((row.holder.is_some() || is_in_transit) && self.is_guest(&row) && self.has_ports_on(address.ip)).then_some(row)
    }

    fn is_replaced(&self, wanted: &[Row]) -> bool {
        let is_main = |row: &Row| {
            wanted.iter().all(|other| other.index != row.index || other.family() == row.family())
                || row.family() == self.service.families()[0]
        };
        let mut serving = wanted.iter().filter(|row| row.serves() && row.draining.is_none() && is_main(row));
        serving
            .any(|row| self.parts().any(|(it, outcome)| it.index == row.index && it.is_clear && outcome.halt.is_none()))
    }

    fn own_rows(&self, frontend: &'a Frontend<'a>, outcome: &Outcome<'a>) -> Vec<Row> {
        let (facts, service, is_first) = (self.facts, self.service, !frontend.is_listed());
        let is_listed = |held: &Held| service.lists(held.ip);
        let row = |held: Held| self.own_row(frontend, outcome, held.address);
        // A newcomer comes onto a group's address only where it is served.
        let is_suited = outcome.suits(frontend, service);
        let is_welcome = |held: Held| {
            let has_ports = held.kind.takes_node_ports() || self.has_ports_on(held.ip);
            let is_asked_for =
                frontend.members.len() == 1 || frontend.kept_of(held.family()).is_some_and(|it| it.is_asked_for);
            match frontend.is_aboard(service) {
                true => has_ports || is_listed(&held),
                false => is_suited && has_ports && if is_first { is_asked_for } else { row(held).serves() },
            }
        };
        // A first address is listed on any node. One that would join or replace others must be where it belongs.
        let is_in_place = |held: &Held| {
            let is_finished = (is_first || is_listed(held)) && frontend.holder(facts, *held).is_some();
            (is_finished || outcome.targets.has_arrived(*held)) && is_welcome(*held)
        };
        // Some operators make pods only for a Service that has an address.
        let awaits_pod =
            |held: &Held| service.has_no_pod && (is_first || service.listed.is_empty()) && !held.needs_mark();
        let is_carried = |held: &Held| frontend.members.carries(service, held.family());
        let has_its_own = frontend.keep.iter().any(|held| is_carried(held) && is_listed(held));
        let kept = frontend.keep.iter().copied().filter(|held| match is_listed(held) {
            true => is_carried(held) || !has_its_own,
            false => is_carried(held) && (is_in_place(held) || awaits_pod(held)),
        });
        let outgoing = frontend.surplus.iter().copied().filter(is_listed).filter_map(|old| {
            if frontend.is_replaced(old, |it| is_in_place(&it)) { self.until_drained(row(old)) } else { Some(row(old)) }
        });
        kept.map(row).chain(outgoing).collect()
    }

    /// Only the status remembers a deleted address, also while the request is unclear.
    fn may_be_restored(&self, ip: IpAddr) -> bool {
        let is_borrowing = matches!(self.service.request.choice, Ok(Choice::Names(_)));
        self.parts().any(|(frontend, _)| {
            let is_unclear = frontend.is_wanted && !frontend.is_clear && !is_borrowing;
            frontend.published.iter().any(|own| own.ip == ip) && (is_unclear || frontend.is_restoring(ip))
        })
    }

    fn has_ports_on(&self, ip: IpAddr) -> bool {
        self.bookings.ports.clash(self.service, ip).is_none()
    }

    fn row(&self, spot: Published, whereabouts: Whereabouts, frontend: Option<&'a Frontend<'a>>) -> Row {
        let (facts, service, Published { index, kind, ip, holder: instance }) = (self.facts, self.service, spot);
        let (family, node) = (Family::of(ip), instance.and_then(|id| facts.nodes.get(id)));
        let on_record = service.publications.iter().filter(|own| own.holder == instance);
        let was_serving = !facts.is_copy() && on_record.clone().any(|own| own.ip == ip && own.was_serving);
        let health = node.map_or(Health::Down(NodeProblem::NodeRemoved), |node| facts.health(node, service));

        // A node is first named when the attach is known to have finished.
        let is_named = whereabouts == Whereabouts::Attached || on_record.clone().any(|own| own.index == index);
        let is_barred = node.is_some_and(|node| self.is_barred((kind, ip), node, frontend));
        let is_unread = node.map_or(self.owner.unread.is_some(), |node| node.is_loading);
        let entry = node.and_then(|node| node.ip(family));
        let holder = instance.filter(|_| is_named && !is_barred && (entry.is_some() || is_unread));

        let needs_entry = service.needs_entry(kind);
        // With `--node-ip` no Node may list an entry's IP, and then it may be this one's.
        let may_be_its_own = |&stored: &IpAddr| {
            Family::of(stored) == family
                && facts.nodes.with_ip(stored).map_or(self.has_ports_on(stored), |named| Some(named.id) == holder)
        };
        let entries: Vec<_> = match is_unread {
            _ if !needs_entry || is_barred => Vec::new(),
            true => service.node_entries().filter(may_be_its_own).collect(),
            false => holder.and(entry).into_iter().collect(),
        };
        let can_forward = holder.is_some() && !(needs_entry && entries.is_empty());
        let outlook = if can_forward { Outlook::of(whereabouts, health, was_serving) } else { Outlook::Fails };
        let is_guess = needs_entry && !was_serving && entries.iter().all(|&ip| facts.nodes.with_ip(ip).is_none());
        let outlook = if is_guess && is_unread { outlook.min(Outlook::MayWork) } else { outlook };
        // A suspect holder has the benefit of the doubt only where it was serving.
        let trouble = if was_serving { health.why_down() } else { health.problem() };
        let is_down = is_barred || (node.is_some() && is_named && trouble.is_some());
        Row { ip, kind, index, holder, entries, is_unread, outlook, is_down, heading: None, draining: None }
    }

    fn is_barred(&self, (kind, ip): (AddressKind, IpAddr), node: Node, frontend: Option<&'a Frontend<'a>>) -> bool {
        let (facts, service) = (self.facts, self.service);
        let is_cut_off = facts.is_cut_off(node, [service]);
        let is_refused = |frontend| self.risks(frontend).refusal(Candidate::at(kind, ip), node, false).is_some();
        (kind.takes_node_ports() && (is_cut_off || self.bookings.ports.conflict(facts, service, node).is_some()))
            || frontend.is_some_and(is_refused)
    }
}
