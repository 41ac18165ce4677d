//! Our conditions on a Service. The claim holds what must outlive a restart and has no place in Oxide.
//!
//! The claim is a stored format. Tenants can write annotations but not status, so it counts as evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use uuid::Uuid;

use super::records::{Condition, Status};
use crate::base::net::{AddressKind, Port};
use crate::base::{mark, text};
use crate::config::Risk;

/// The condition that says whether a Service is served, by which node, or why not.
pub const SERVED: &str = "oxide.computer/Served";
/// False while a fault lasts that `Served` may not show, and otherwise absent.
pub const HEALTHY: &str = "oxide.computer/Healthy";
pub const CLAIM: &str = "oxide.computer/Claim";
const LAST_GOOD: &str = "good.";

/// The whole message of a Service that has nothing else to say, and the start of any other that is served.
pub fn served_by(holders: impl IntoIterator<Item = impl fmt::Display>) -> String {
    format!("Served by node {}", text::join(holders, " and node "))
}

/// An address that a Service has published, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Published {
    /// As in the mark.
    pub index: u8,
    pub kind: AddressKind,
    pub ip: IpAddr,
    /// The holder's instance.
    pub holder: Option<Uuid>,
}

impl fmt::Display for Published {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.index, self.kind.mode(), self.ip, text::join(self.holder, ""))
    }
}

impl FromStr for Published {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [index, mode, ip, holder] = text.split('/').collect::<Vec<_>>()[..] else { return Err(()) };
        Ok(Self {
            index: index.parse().map_err(drop)?,
            kind: mode.parse().map_err(drop)?,
            ip: ip.parse().map_err(drop)?,
            holder: holder.parse().ok(),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// Addresses that bear our mark, in case someone erases it.
    pub owned: BTreeSet<Uuid>,
    /// The user's own addresses, which bear none.
    pub borrowed: BTreeSet<Uuid>,
    /// Where we have attached those, or are about to.
    pub instances: BTreeSet<Uuid>,
    /// The subnet pool that was asked for and has each of those, as a mark would say.
    pub pools: BTreeMap<IpAddr, String>,
    /// The ports it was published with, which decides who was first in a clash.
    pub ports: BTreeSet<Port>,
    /// Failed instances that we stop, and must start again.
    pub restart: BTreeSet<Uuid>,
    /// Borrowed addresses that upstream served unasked, which the Service keeps like its own.
    pub unasked: BTreeSet<Uuid>,
    /// The digest of the spec fields that upstream ignored for those addresses, as in the mark.
    pub adopted: String,
    /// The cluster that borrowed, so that a copy of it does not take the addresses.
    pub cluster: String,
    /// In a copy of a cluster, the original's addresses that the Service had, until it has its own.
    pub originals: BTreeSet<Uuid>,
    /// Every address, also one that is out of the ingress for being down. Up to 0.2.0, empty if the ingress said it all.
    pub published: BTreeSet<Published>,
    /// The instance that each address is about to be attached to, or has been since this was written.
    pub moving: BTreeMap<IpAddr, Uuid>,
    /// When each address that still forwards left the list for DNS, in Unix milliseconds.
    pub draining: BTreeMap<IpAddr, i64>,
    /// Addresses that do not serve, and are in the ingress for the service proxy's sake alone.
    pub withheld: BTreeSet<IpAddr>,
    /// The `share-address` key under which it has them.
    pub group: String,
    /// The `loadBalancerClass` under which it has them, which outlasts a change of our own.
    pub class: String,
    /// The risks with which it was serving already, so that it still fails over.
    pub tolerated: BTreeSet<Risk>,
    /// The reasons of the `Healthy` condition's faults, apart from the worst, which it has itself.
    pub also: BTreeSet<String>,
    /// `Served` says that it, or its group, is paused.
    pub paused: bool,
    /// By their name after the prefix: the annotations that go on acting while they cannot be read.
    pub last_good: BTreeMap<String, String>,
    /// Fields of a later release, carried through unchanged.
    pub unknown: Vec<String>,
}

impl Claim {
    /// The most that are recorded. In a clash over a later one, the older Service wins.
    pub const MAX_PORTS: usize = 1000;

    pub fn of(status: &Status) -> Self {
        let message = status.condition(CLAIM).and_then(|condition| condition.message.strip_prefix("v=1 "));
        let mut claim = Self::default();
        for field in message.unwrap_or_default().split_whitespace() {
            let (key, value) = field.split_once('=').unwrap_or_default();
            match key {
                "owned" => claim.owned = set_of(value),
                "borrowed" => claim.borrowed = set_of(value),
                "instances" => claim.instances = set_of(value),
                "pools" => claim.pools = map_of(value),
                "ports" => claim.ports = set_of(value),
                "restart" => claim.restart = set_of(value),
                "unasked" => claim.unasked = set_of(value),
                "adopted" => claim.adopted = value.to_owned(),
                "cluster" => claim.cluster = mark::unescape(value),
                "originals" => claim.originals = set_of(value),
                "published" => claim.published = set_of(value),
                "moving" => claim.moving = map_of(value),
                "draining" => claim.draining = map_of(value),
                "withheld" => claim.withheld = set_of(value),
                "group" => claim.group = mark::unescape(value),
                "tolerated" => claim.tolerated = set_of(value),
                "paused" => claim.paused = value == "true",
                "also" => claim.also = set_of(value),
                "class" => claim.class = mark::unescape(value),
                _ => match key.strip_prefix(LAST_GOOD) {
                    Some(name) => drop(claim.last_good.insert(name.to_owned(), mark::unescape(value))),
                    None => claim.unknown.push(field.to_owned()),
                },
            }
        }
        claim
    }

    pub fn has_addresses(&self) -> bool {
        !(self.owned.is_empty() && self.borrowed.is_empty())
    }

    /// This claim with the addresses and instances of another.
    pub fn with(mut self, additions: &Self) -> Self {
        self.borrowed.extend(&additions.borrowed);
        self.unasked.extend(&additions.unasked);
        self.instances.extend(&additions.instances);
        self.restart.extend(&additions.restart);
        self.owned.extend(&additions.owned);
        self.originals.extend(&additions.originals);
        self.tolerated.extend(&additions.tolerated);
        for (own, other) in [(&mut self.adopted, &additions.adopted), (&mut self.cluster, &additions.cluster)] {
            if own.is_empty() {
                own.clone_from(other);
            }
        }
        self
    }

    /// This claim with what another says of the ingress and of the other conditions, for a write that changes neither.
    pub fn with_display_of(self, other: &Self) -> Self {
        let Self { ports, published, moving, draining, withheld, group, also, paused, .. } = other.clone();
        Self { ports, published, moving, draining, withheld, group, also, paused, ..self }
    }

    fn condition(&self) -> Option<Condition> {
        let fields = [
            ("owned", text::join(&self.owned, ",")),
            ("borrowed", text::join(&self.borrowed, ",")),
            ("instances", text::join(&self.instances, ",")),
            ("pools", pairs(&self.pools)),
            ("ports", text::join(&self.ports, ",")),
            ("restart", text::join(&self.restart, ",")),
            ("unasked", text::join(&self.unasked, ",")),
            ("adopted", self.adopted.clone()),
            ("cluster", mark::escape(&self.cluster)),
            ("originals", text::join(&self.originals, ",")),
            ("published", text::join(&self.published, ",")),
            ("moving", pairs(&self.moving)),
            ("draining", pairs(&self.draining)),
            ("withheld", text::join(&self.withheld, ",")),
            ("group", mark::escape(&self.group)),
            ("class", mark::escape(&self.class)),
            ("tolerated", text::join(&self.tolerated, ",")),
            ("also", text::join(&self.also, ",")),
            ("paused", text::join(self.paused.then_some(true), "")),
        ];
        let fields = fields.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}"));
        let last_good = self.last_good.iter().map(|(name, value)| format!("{LAST_GOOD}{name}={}", mark::escape(value)));
        (*self != Self::default()).then(|| Condition {
            kind: CLAIM.to_owned(),
            status: "True".to_owned(),
            reason: "Recorded".to_owned(),
            message: format!("v=1 {}", text::join(fields.chain(last_good).chain(self.unknown.iter().cloned()), " ")),
        })
    }

    /// `status` with this claim in place of its own.
    pub fn stored_in(&self, mut status: Status) -> Status {
        status.conditions.retain(|condition| condition.kind != CLAIM);
        status.conditions.splice(..0, self.condition());
        status
    }
}

fn set_of<T: FromStr + Ord>(value: &str) -> BTreeSet<T> {
    text::items(value).filter_map(|item| item.parse().ok()).collect()
}

fn map_of<T: FromStr>(value: &str) -> BTreeMap<IpAddr, T> {
    let pairs = text::items(value).filter_map(|item| item.split_once('/'));
    pairs.filter_map(|(ip, value)| ip.parse().ok().zip(value.parse().ok())).collect()
}

fn pairs(map: &BTreeMap<IpAddr, impl fmt::Display>) -> String {
    text::join(map.iter().map(|(ip, value)| format!("{ip}/{value}")), ",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_addresses_read_back() {
        let message =
            format!("v=1 published=0/nat/203.0.113.1/,1/routed/2001:db8::1/{} group=dns class=a/b", Uuid::nil());
        let stored = Status {
            ingress: vec![],
            conditions: vec![Condition { kind: CLAIM.into(), message, ..Condition::default() }],
        };
        let claim = Claim::of(&stored);
        assert_eq!(
            claim.published.iter().map(|address| (address.index, address.holder)).collect::<Vec<_>>(),
            [(0, None), (1, Some(Uuid::nil()))]
        );
        assert_eq!(claim.condition().unwrap().message, stored.conditions[0].message);
    }

    #[test]
    fn version_1_opens_whole() {
        let id = |n| Uuid::from_u128(n);
        let message = format!(
            "v=1 owned={} borrowed={} instances={},{} ports=TCP/443,UDP/53 restart={} later=x",
            id(1),
            id(2),
            id(3),
            id(4),
            id(5)
        );
        let condition = Condition {
            kind: "oxide.computer/Claim".into(),
            status: "True".into(),
            reason: "Recorded".into(),
            message,
        };
        let stored = Status { ingress: vec![], conditions: vec![condition] };
        let claim = Claim {
            owned: [id(1)].into(),
            borrowed: [id(2)].into(),
            instances: [id(3), id(4)].into(),
            ports: [Port::tcp(443), Port { protocol: crate::base::net::Protocol::Udp, port: 53 }].into(),
            restart: [id(5)].into(),
            unknown: vec!["later=x".into()],
            ..Claim::default()
        };
        assert_eq!(Claim::of(&stored), claim);
        assert_eq!(claim.stored_in(Status::default()), stored);
        assert_eq!(Claim::default().stored_in(stored), Status::default());
    }
}
