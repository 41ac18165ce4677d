//! A Service with its annotations and status read.

use std::net::IpAddr;

use super::annotations::Request;
use super::conditions::{Claim, Published, SERVED};
use super::other_annotations::{self, Wish};
use super::ranges::Clients;
use super::records::ServiceRecord;
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family};
use crate::config::Settings;

#[derive(Clone, Debug)]
pub struct Service {
    pub record: ServiceRecord,
    /// `namespace/name`.
    pub key: String,
    pub request: Request,
    /// When we first saw it ask for the address that it asks for now, or for none.
    pub requested: Moment,
    pub clients: Clients,
    /// What it asks of other load balancers in vain.
    pub wishes: Vec<Wish>,
    pub claim: Claim,
    /// Its addresses. Those that only the ingress names have no `holder`, since its node entries give that.
    pub published: Vec<Published>,
    /// Every IP in its status, the claim included.
    pub listed: Vec<IpAddr>,
    /// When we last saw its status gain an entry that the service proxy programs.
    pub programmed: Moment,
}

impl Service {
    pub fn new(record: ServiceRecord, earlier: Option<&Self>) -> Self {
        let claim = Claim::of(&record.status);
        let recorded = claim.has_addresses().then_some(&claim.last_good);
        let request = Request::of(&record, earlier.map(|earlier| &earlier.request.last_good).or(recorded));
        let unchanged = earlier.filter(|earlier| {
            let asks = |record: &ServiceRecord| {
                let is_wanted = record.is_load_balancer() && !record.deleting;
                (is_wanted, record.load_balancer_class.clone(), record.load_balancer_ip.clone())
            };
            (&earlier.request.choice, earlier.request.kind, earlier.request.count)
                == (&request.choice, request.kind, request.count)
                && asks(&earlier.record) == asks(&record)
        });
        let has_same_entries = |earlier: &&Self| {
            record.status.programmed_ips().all(|ip| earlier.record.status.programmed_ips().any(|had| had == ip))
        };
        let programmed = earlier.filter(has_same_entries).map_or_else(Moment::now, |earlier| earlier.programmed);
        let is_own = |_: &IpAddr| !record.is_companion();
        let unclaimed =
            record.status.proxy_ips().filter(is_own).filter(|&ip| claim.published.iter().all(|known| known.ip != ip));
        let unclaimed = unclaimed.map(|ip| Published { index: 0, kind: AddressKind::FloatingIp, ip, holder: None });
        let mut listed: Vec<_> = record.status.ips().filter(is_own).collect();
        let withheld: Vec<_> = claim.published.iter().map(|known| known.ip).filter(|ip| !listed.contains(ip)).collect();
        listed.extend(withheld);
        Self {
            key: format!("{}/{}", record.namespace, record.name),
            request,
            requested: unchanged.map_or_else(Moment::now, |earlier| earlier.requested),
            published: unclaimed.chain(claim.published.iter().copied()).collect(),
            clients: Clients::of(&record),
            wishes: other_annotations::wishes(&record.annotations),
            claim,
            listed,
            programmed,
            record,
        }
    }

    /// Upstream writes no condition.
    pub fn is_served(&self) -> bool {
        self.record.status.condition(SERVED).map_or(!self.listed.is_empty(), |served| served.status == "True")
    }

    /// The main one first.
    pub fn families(&self) -> &[Family] {
        if self.record.ip_families.is_empty() { &[Family::V4] } else { &self.record.ip_families }
    }

    pub fn lists(&self, ip: IpAddr) -> bool {
        self.listed.contains(&ip)
    }

    /// The nodes' own IPs in its ingress.
    pub fn node_entries(&self) -> impl Iterator<Item = IpAddr> {
        self.record.status.programmed_ips().filter(|&ip| self.published.iter().all(|routed| routed.ip != ip))
    }

    /// Whether the settings make it ours, whatever it has from earlier ones.
    pub fn is_selected(&self, settings: &Settings) -> bool {
        let class = self.record.load_balancer_class.as_ref();
        self.record.is_load_balancer() && class.map_or(settings.serve_unclassed, |class| *class == settings.class)
    }

    /// Whether it is ours to serve. A change of the settings takes no address away.
    pub fn is_ours(&self, settings: &Settings) -> bool {
        let (record, claim) = (&self.record, &self.claim);
        let is_published = self.has_our_status() && !self.published.is_empty();
        let has_address =
            claim.has_addresses() || (is_published && (record.has_finalizer() || record.has_own_finalizer()));
        let has_same_class = record.load_balancer_class.as_deref().unwrap_or_default() == claim.class;
        self.is_selected(settings) || (record.is_load_balancer() && has_address && has_same_class)
    }

    /// Whether we or upstream wrote its status. Other controllers use the framework's finalizer too, and `Proxy`
    /// entries, but none adds a node's entry to one.
    pub fn has_our_status(&self) -> bool {
        let status = &self.record.status;
        let is_upstreams = status.proxy_ips().next().is_some() && status.programmed_ips().next().is_some();
        !status.conditions.is_empty() || (is_upstreams && self.record.load_balancer_class.is_none())
    }

    /// Its `share-address` key, or an empty one. While its annotations cannot be read, that under which it is served.
    pub fn group(&self) -> &str {
        if self.request.choice.is_err() { &self.claim.group } else { &self.request.share_key }
    }

    pub fn shares_with(&self, other: &Self) -> bool {
        !self.group().is_empty() && (self.group(), &self.record.namespace) == (other.group(), &other.record.namespace)
    }
}
