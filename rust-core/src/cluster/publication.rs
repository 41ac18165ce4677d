//! The one decoder of stored statuses. It alone knows the shapes that upstream and earlier releases wrote.

use std::collections::HashMap;
use std::net::IpAddr;

use uuid::Uuid;

use super::conditions::{Claim, Published, SERVED};
use super::records::{Readiness, Status};
use super::service::Service;
use super::view::{Node, View};
use crate::base::net::{AddressKind, Family};

/// What a status says of one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publication {
    pub ip: IpAddr,
    pub kind: AddressKind,
    pub index: u8,
    /// Its instance. `None` if it has none, or nothing tells which.
    pub holder: Option<Uuid>,
    /// It is on the list for DNS.
    pub is_shown: bool,
    pub was_serving: bool,
    /// As in the claim.
    pub moving_to: Option<Uuid>,
    pub draining_since: Option<i64>,
}

impl Publication {
    pub fn family(&self) -> Family {
        Family::of(self.ip)
    }
}

/// An index of the Oxide Nodes. Make one, and ask it about every Service.
#[derive(Default)]
pub struct Holders<'a> {
    by_instance: HashMap<Uuid, &'a Node>,
    by_ip: HashMap<IpAddr, Uuid>,
    by_name: HashMap<&'a str, Uuid>,
}

impl<'a> Holders<'a> {
    pub fn new(view: &'a View) -> Self {
        Self::of(view.nodes())
    }

    pub fn of(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut nodes: Vec<_> = nodes.filter_map(|node| Some((node.instance?, node))).collect();
        // A dead Node may have the instance of a renamed one, or an IP that another has taken over. The last wins.
        nodes.reverse();
        nodes.sort_by_key(|(_, node)| node.record.ready == Readiness::True);
        Self {
            by_ip: nodes.iter().flat_map(|&(id, node)| node.internal_ips.iter().map(move |&ip| (ip, id))).collect(),
            by_name: nodes.iter().map(|&(id, node)| (node.record.name.as_str(), id)).collect(),
            by_instance: nodes.into_iter().collect(),
        }
    }

    /// With `--node-ip` a Node may not list the IP that a status has for it.
    pub fn add_ips(&mut self, instance: Uuid, ips: &[IpAddr]) {
        self.by_ip.extend(ips.iter().map(|&ip| (ip, instance)));
    }

    pub fn node(&self, instance: Option<Uuid>) -> Option<&'a Node> {
        self.by_instance.get(&instance?).copied()
    }

    pub fn with_ip(&self, ip: IpAddr) -> Option<Uuid> {
        self.by_ip.get(&ip).copied()
    }

    pub fn publications(&self, service: &Service) -> Vec<Publication> {
        let is_served = service.is_served();
        let decode = |&Published { index, kind, ip, holder }: &Published| {
            let is_claimed = service.claim.published.iter().any(|claimed| claimed.ip == ip);
            let holder = if is_claimed { holder } else { self.by_node_entry(service, Family::of(ip)) };
            let (claim, is_shown) = (&service.claim, service.shows(ip));
            let (moving_to, draining_since) = (claim.moving.get(&ip).copied(), claim.draining.get(&ip).copied());
            let was_serving = is_served && (is_shown || draining_since.is_some()) && holder.is_some();
            Publication { ip, kind, index, holder, is_shown, was_serving, moving_to, draining_since }
        };
        service.published.iter().map(decode).collect()
    }

    /// Upstream and releases up to 0.2.0 recorded no holder for a lone floating IP.
    fn by_node_entry(&self, service: &Service, family: Family) -> Option<Uuid> {
        let entry = service.node_entries().find(|&ip| Family::of(ip) == family)?;
        self.with_ip(entry).or_else(|| self.by_name.get(named(service, family)?).copied())
    }
}

impl Service {
    /// The public addresses that clients should use.
    pub fn list_for_dns(&self) -> impl Iterator<Item = IpAddr> {
        self.record.status.ips().filter(|&ip| self.published.iter().any(|own| own.ip == ip) && self.shows(ip))
    }

    fn shows(&self, ip: IpAddr) -> bool {
        let Claim { draining, withheld, .. } = &self.claim;
        self.record.status.is_in_ingress(ip) && !draining.contains_key(&ip) && !withheld.contains(&ip)
    }

    /// Whether `status` only adds what those releases left out, which is no reason for a write.
    pub fn says_the_same_as(&self, status: &Status) -> bool {
        let (stored, mut claim) = (&self.record.status, Claim::of(status));
        let is_plain =
            |own: &Published| own.index == 0 && own.kind == AddressKind::FloatingIp && stored.is_in_ingress(own.ip);
        if self.claim.published.is_empty() && self.request.publishes_node_ip && claim.published.iter().all(is_plain) {
            claim.published.clear();
        }
        if self.claim.cluster.is_empty() {
            claim.cluster.clear();
        }
        claim.paused &= self.claim.paused;
        claim.stored_in(status.clone()) == *stored
    }
}

/// The node that the condition of those releases names.
fn named(service: &Service, family: Family) -> Option<&str> {
    let message = &service.record.status.condition(SERVED)?.message;
    match message.split_once(&format!(" ({family})")).filter(|_| message.starts_with("Served by ")) {
        Some((before, _)) => before.rsplit(' ').next(),
        None => {
            let rest = ["Served by node ", "holder "].iter().find_map(|start| message.strip_prefix(start))?;
            rest.split([' ', ',', ':', ';']).next()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::cluster::conditions::CLAIM;

    /// The holders' names in a cluster of w1 and w2, whose IPs are 10.0.0.1 and 10.0.0.2.
    fn holders(floating: &[&str], programmed: &[&str], published: &str, served: &str) -> Vec<String> {
        let mut view = View::default();
        for n in 1..=2 {
            let (id, addresses) =
                (Uuid::from_u128(n), json!([{"type": "InternalIP", "address": format!("10.0.0.{n}")}]));
            let node = json!({"name": format!("w{n}"), "providerID": format!("oxide://{id}"), "addresses": addresses});
            view.apply(from_value(json!({ "node": node })).unwrap());
        }
        let entries = floating.iter().map(|ip| (ip, "Proxy")).chain(programmed.iter().map(|ip| (ip, "VIP")));
        let status = json!({
            "ingress": entries.map(|(ip, mode)| json!({"ip": ip, "ipMode": mode})).collect::<Vec<_>>(),
            "conditions": [{"type": CLAIM, "message": format!("v=1 published={published}")}, {"type": SERVED, "message": served}],
        });
        let service = Service::new(from_value(json!({ "status": status })).unwrap(), None);
        let holders = Holders::new(&view);
        let name = |own: Publication| holders.node(own.holder).map_or("-".to_owned(), |node| node.record.name.clone());
        holders.publications(&service).into_iter().map(name).collect()
    }

    #[test]
    fn a_renamed_nodes_dead_node_never_wins() {
        for dead in ["a", "z"] {
            let mut view = View::default();
            for (name, ready) in [(dead, "Unknown"), ("renamed", "True")] {
                let node = json!({"name": name, "ready": ready, "providerID": format!("oxide://{}", Uuid::nil())});
                view.apply(from_value(json!({ "node": node })).unwrap());
            }
            assert_eq!(Holders::new(&view).node(Some(Uuid::nil())).unwrap().record.name, "renamed");
        }
    }

    #[test]
    fn a_node_entry_gives_the_holder() {
        assert_eq!(holders(&["203.0.113.1"], &["10.0.0.2"], "", ""), ["w2"]);
        assert_eq!(holders(&["203.0.113.1"], &[], "", "Served by node w1"), ["-"]);
    }

    #[test]
    fn the_condition_names_a_node_that_hides_its_ip() {
        assert_eq!(holders(&["203.0.113.1"], &["10.9.9.9"], "", "Served by node w2, but no"), ["w2"]);
        let split = "Served by node w2 (IPv4) and node w1 (IPv6)";
        assert_eq!(holders(&["203.0.113.1", "2001:db8::1"], &["10.9.9.9", "fd00::9"], "", split), ["w2", "w1"]);
    }

    #[test]
    fn the_claim_gives_each_of_several() {
        let [w2, gone] = [2, 3].map(Uuid::from_u128);
        let routed = format!("0/routed/198.18.0.1/{w2},1/routed/198.18.0.2/{gone},2/routed/198.18.0.3/");
        assert_eq!(holders(&[], &["198.18.0.1"], &routed, "Served by node w2"), ["w2", "-", "-"]);
        let nat = format!("0/nat/203.0.113.1/,1/nat/203.0.113.2/{w2}");
        assert_eq!(holders(&["203.0.113.1", "203.0.113.2"], &["10.0.0.2"], &nat, ""), ["-", "w2"]);
    }
}
