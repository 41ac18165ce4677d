//! Which Node has each address of a Service, from Kubernetes alone.

use std::collections::HashMap;
use std::net::IpAddr;

use uuid::Uuid;

use super::conditions::{Published, SERVED};
use super::service::Service;
use super::view::{Node, View};
use crate::base::net::Family;

/// An index of the Nodes. Make one, and ask it about every Service.
pub struct Holders<'a> {
    view: &'a View,
    by_instance: HashMap<Uuid, &'a Node>,
    by_ip: HashMap<IpAddr, &'a Node>,
}

impl<'a> Holders<'a> {
    pub fn new(view: &'a View) -> Self {
        let ours = || view.nodes().filter_map(|node| Some((node.instance?, node)));
        let by_ip = ours().flat_map(|(_, node)| node.internal_ips.iter().map(move |&ip| (ip, node))).collect();
        Self { view, by_instance: ours().collect(), by_ip }
    }

    /// Each published address with its holder, or `None` if it has none or that Node is gone.
    pub fn of(&self, service: &Service) -> Vec<(IpAddr, Option<&'a Node>)> {
        let holder = |address: &Published| match address.holder {
            Some(instance) => self.by_instance.get(&instance).copied(),
            None => self.by_node_entry(service, address),
        };
        service.published.iter().map(|address| (address.ip, holder(address))).collect()
    }

    fn by_node_entry(&self, service: &Service, address: &Published) -> Option<&'a Node> {
        let (status, family) = (&service.record.status, Family::of(address.ip));
        if !address.kind.takes_node_ports() || !status.is_in_ingress(address.ip) {
            return None;
        }
        let siblings = || service.published.iter().filter(|other| Family::of(other.ip) == family);
        let holds_sibling = |node: &&Node| siblings().any(|other| other.holder == node.instance);
        let entries = status.programmed_ips().filter(|&ip| Family::of(ip) == family);
        let entries = entries.filter(|&ip| siblings().all(|other| other.ip != ip));
        let mut nodes = entries.filter_map(|ip| self.by_ip.get(&ip).copied().or_else(|| self.named(service, family)));
        nodes.find(|node| !holds_sibling(node))
    }

    /// With `--node-ip` a Node may not list the IP in the status, but the condition names it.
    fn named(&self, service: &Service, family: Family) -> Option<&'a Node> {
        let message = &service.record.status.condition(SERVED)?.message;
        let name = match message.split_once(&format!(" ({family})")).filter(|_| message.starts_with("Served by ")) {
            Some((before, _)) => before.rsplit(' ').next()?,
            None => {
                let rest = ["Served by node ", "holder "].iter().find_map(|start| message.strip_prefix(start))?;
                rest.split([' ', ',', ':', ';']).next()?
            }
        };
        self.view.node(name).filter(|node| node.instance.is_some())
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
        let name = |(_, node): (_, Option<&Node>)| node.map_or("-".to_owned(), |node| node.record.name.clone());
        Holders::new(&view).of(&service).into_iter().map(name).collect()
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
