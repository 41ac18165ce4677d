//! Gathers the facts.

use super::facts::Facts;
use super::input::Input;
use super::nodes::Nodes;
use super::services::{self, Phase};
use super::{backends, blindness, cut_offs};
use crate::balancer::plan::wants::Wants;
use crate::base::mark::Mark;

pub fn observe<'a>(input: &'a Input<'a>, wants: &'a Wants) -> Facts<'a> {
    let mut facts = Facts::new(input, wants);
    facts.keep_lists_fresh();
    facts.judge_probes();
    (facts.services, facts.companions) = services::classify(input);
    facts.blindness = blindness::of(&facts);
    facts.by_ip = facts.addresses().map(|address| (address.ip, address)).collect();
    facts.by_name = facts.addresses().map(|address| ((address.kind, address.name.as_str()), address)).collect();
    let pools = input.view.services().flat_map(|service| &service.claim.pools);
    facts.claimed_pools = pools.filter_map(|(&ip, pool)| Some((pool.as_str(), facts.with_ip(ip)?))).collect();

    // A cluster with no load balancer is spared the work and the reads.
    let is_ours = |mark: &Mark| facts.clusters.is_ours(&mark.cluster);
    if facts.settings.firewall
        || facts.services.iter().any(|service| service.phase != Phase::Unmanaged)
        || facts.addresses().any(|address| address.has_mark(is_ours))
    {
        facts.nodes = Nodes::new(input.view, input.inventory, wants, facts.is_reading_first_lists());
    }
    for service in &mut facts.services {
        service.publications = facts.nodes.holders.publications(service);
    }
    facts.backends = backends::probes(&facts);
    facts.cut_offs = cut_offs::advance(&facts);
    facts
}
