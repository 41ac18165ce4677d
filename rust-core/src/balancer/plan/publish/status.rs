//! The one status builder. Ingress, `Served` and the claim's addresses follow from one row for each address.

use std::net::IpAddr;

use itertools::Itertools;
use uuid::Uuid;

use crate::balancer::plan::observe::{Health, Whereabouts};
use crate::base::net::{AddressKind, Family};
use crate::base::text;
use crate::cluster::{Claim, Ingress, Published, served_by};

/// The best last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Fails,
    /// Nothing speaks against it, and nothing confirms it.
    MayWork,
    Serves,
}

impl Outlook {
    /// `was_serving` is the stored status's word on this holder. It can keep a value, and never reverses one.
    pub fn of(whereabouts: Whereabouts, health: Health, was_serving: bool) -> Self {
        match (whereabouts, health) {
            (_, Health::Down(_)) | (Whereabouts::Unsettled | Whereabouts::Detached, _) => Self::Fails,
            (Whereabouts::Attached, _) if health.works() => Self::Serves,
            _ if was_serving => Self::Serves,
            _ => Self::MayWork,
        }
    }
}

/// What a status is to say of one address.
#[derive(Clone, Debug)]
pub struct Row {
    pub ip: IpAddr,
    pub kind: AddressKind,
    pub index: u8,
    /// Its instance, unless the Service may not be published there.
    pub holder: Option<Uuid>,
    /// The holder's own IP, which is what kube-proxy programs for a floating IP.
    pub entries: Vec<IpAddr>,
    /// The holder cannot be read, so they are from the stored status.
    pub is_unread: bool,
    pub outlook: Outlook,
    /// Something on its holder stops its traffic.
    pub is_down: bool,
    /// The instance that it is about to be attached to, with that one's entry.
    pub heading: Option<(Uuid, Option<IpAddr>)>,
    /// When it left the list for DNS, to be moved or released.
    pub draining: Option<i64>,
}

impl Row {
    pub fn family(&self) -> Family {
        Family::of(self.ip)
    }

    pub fn serves(&self) -> bool {
        self.outlook == Outlook::Serves
    }
}

pub struct Rows {
    /// Those of the main family come first, since people and tools read the first as the main address.
    pub all: Vec<Row>,
    /// Another Service shows the list for DNS, so the ingress need not.
    pub has_companion: bool,
}

impl Rows {
    pub fn main(&self) -> impl Iterator<Item = &Row> {
        self.all.iter().filter(|row| row.family() == self.all[0].family())
    }

    /// A second family does not stand in for the main one.
    pub fn are_served(&self) -> bool {
        self.main().any(Row::serves)
    }

    /// The last address that serves is never unlisted. One of a family that is being given up has the others behind it.
    pub fn keep_the_last_listed(&mut self) {
        let listed: Vec<_> = self.listed().map(|row| (row.family(), row.serves())).collect();
        for row in self.all.iter_mut().filter(|row| row.draining.is_some()) {
            let (own, has_family) = (row.family(), listed.iter().any(|(family, _)| *family == row.family()));
            row.draining.take_if(|_| !listed.iter().any(|&(family, serves)| serves && (family == own || !has_family)));
        }
    }

    fn listed(&self) -> impl Iterator<Item = &Row> {
        self.all.iter().filter(|row| row.draining.is_none())
    }

    /// The list for DNS has each family's likeliest addresses.
    pub fn is_shown(&self, row: &Row) -> bool {
        row.draining.is_none() && self.listed().all(|it| it.family() != row.family() || it.outlook <= row.outlook)
    }

    /// The service proxy forwards a routed address only while it is there.
    pub fn is_in_ingress(&self, row: &Row) -> bool {
        self.is_shown(row) || self.has_companion || (!row.kind.takes_node_ports() && row.heading.is_some())
    }

    /// While one of a frontend's nodes serves, naming another that is down would only hold its ports.
    /// One that works is named during a move too, since a detach may be slow or fail.
    fn names_holder(&self, row: &Row) -> bool {
        row.is_unread || !(row.is_down && self.all.iter().any(|other| other.index == row.index && other.serves()))
    }

    /// The addresses, then their holders' own.
    pub fn ingress(&self) -> Vec<Ingress> {
        let addresses = self.all.iter().filter(|row| self.is_in_ingress(row));
        let is_in_use = |it: &Row| self.is_shown(it) || it.draining.is_some() || (it.heading.is_some() && !it.is_down);
        let named = self.all.iter().filter(|row| row.is_unread || (is_in_use(row) && self.names_holder(row)));
        let next = self.all.iter().filter_map(|row| row.heading?.1);
        let entries = named.flat_map(|row| row.entries.iter().copied()).chain(next).unique().map(Ingress::programmed);
        addresses.map(|row| Ingress::of_address(row.ip, row.kind)).chain(entries).collect()
    }

    /// Puts in the claim what the ingress cannot say.
    pub fn record_in(&self, claim: &mut Claim) {
        let holder = |row: &Row| row.holder.filter(|_| self.names_holder(row));
        let published = |row: &Row| Published { index: row.index, kind: row.kind, ip: row.ip, holder: holder(row) };
        claim.published = self.all.iter().map(published).collect();
        claim.moving = self.all.iter().filter_map(|row| Some((row.ip, row.heading?.0))).collect();
        claim.draining = self.all.iter().filter_map(|row| Some((row.ip, row.draining?))).collect();
        claim.withheld =
            self.listed().filter(|row| self.is_in_ingress(row) && !self.is_shown(row)).map(|row| row.ip).collect();
    }

    /// How the message of a served Service begins.
    pub fn served_by(&self, name_of: impl Fn(Uuid) -> String) -> String {
        let holders = |main: &Row| {
            let serving = self.listed().filter(|row| row.index == main.index && row.serves());
            let serving: Vec<_> = serving.filter_map(|row| Some((row.holder?, row.family()))).collect();
            match serving.iter().all(|&(id, _)| Some(id) == main.holder) {
                true => Vec::from_iter(main.holder.map(&name_of)),
                false => serving.iter().map(|&(id, family)| format!("{} ({family})", name_of(id))).collect(),
            }
        };
        let listed = self.main().filter(|row| row.serves() && row.draining.is_none());
        let draining = self.all.iter().filter(|row| row.draining.is_some());
        let draining =
            draining.filter_map(|row| Some(format!(", and draining {} on node {}", row.ip, name_of(row.holder?))));
        served_by(listed.flat_map(holders)) + &text::join(draining, "")
    }
}
