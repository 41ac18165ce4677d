//! How fresh Oxide's lists are, and why one cannot be had.

use oxide::types::VpcFirewallRule;
use uuid::Uuid;

use super::facts::Facts;
use crate::balancer::model::{Read, Retry};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::base::clock::Moment;
use crate::base::mark::Mark;
use crate::base::net::AddressKind;
use crate::inventory::{Address, AntiAffinityGroup, Table};
use crate::rack::{Fault, RackError, RackResult};

impl<'a> Facts<'a> {
    pub fn address_list(&self, kind: AddressKind) -> &'a Table<Address> {
        &self.input.inventory.addresses[kind]
    }

    pub(super) fn keep_lists_fresh(&self) {
        let period = self.settings.resync_period;
        self.keep_fresh(self.instances.listed, period, Read::Instances);
        self.keep_addresses_fresh(AddressKind::FloatingIp);
        // One list shows whether routed mode has ever been used here. A rack that refuses it is not asked again.
        let subnets = self.address_list(AddressKind::ExternalSubnet);
        if subnets.listed.is_none() && subnets.error.as_ref().is_none_or(|error| error.fault.is_transient()) {
            self.keep_fresh(subnets.tried, period, Read::Addresses(AddressKind::ExternalSubnet));
        }
    }

    pub fn keep_addresses_fresh(&self, kind: AddressKind) {
        self.keep_fresh(self.address_list(kind).listed, self.settings.resync_period, Read::Addresses(kind));
    }

    /// Whether a list of the instances has ended after `moment`, if only in an error. Asks for one if not.
    pub fn require_instances_after(&self, moment: Moment) -> bool {
        let is_tried = self.instances.tried > Some(moment);
        if !is_tried {
            self.read(Read::Instances);
        }
        is_tried
    }

    /// Fails unless addresses of this kind were listed after `moment`, and then asks for a list.
    pub fn require_addresses_after(&self, kind: AddressKind, moment: Moment) -> Result<(), Unresolved> {
        if self.address_list(kind).listed_after(moment) { Ok(()) } else { Err(self.wait_for_addresses(kind)) }
    }

    /// Asks for a list, and says why it is not here.
    pub fn wait_for_addresses(&self, kind: AddressKind) -> Unresolved {
        self.read(Read::Addresses(kind));
        Unresolved::blocked_by(Reason::OxideUnavailable, self.outage(kind))
    }

    /// Why addresses of this kind cannot be listed, if they cannot.
    pub fn outage(&self, kind: AddressKind) -> Option<String> {
        self.address_list(kind).error.as_ref().map(explain)
    }

    /// Each list that fails while the rest is known, with what that costs.
    pub fn failing_lists(&self, uses_subnets: bool) -> impl Iterator<Item = String> {
        let instances = self.instances.error.as_ref().map(explain);
        let subnets = self.outage(AddressKind::ExternalSubnet).filter(|_| uses_subnets);
        let lists = [
            (instances, "holders are read one by one, and new Nodes get no address"),
            (self.outage(AddressKind::FloatingIp), "changes made in Oxide go unnoticed"),
            (subnets, "changes to external subnets go unnoticed"),
        ];
        let failing = lists.into_iter().filter(|_| self.blindness.is_none());
        failing.filter_map(|(cause, effect)| Some(format!("{}; until this list works, {effect}", cause?)))
    }

    /// Why no failover could be made now, if that is so.
    pub fn why_unreachable(&self) -> Option<String> {
        match &self.blindness {
            Some(Unresolved::Problem(it)) => Some(it.message.clone()),
            _ => self.outage(AddressKind::FloatingIp).filter(|_| self.instances.error.is_some()),
        }
    }

    /// `None` until they have been read. Members change only while they are stopped, or when they are made.
    pub fn anti_affinity_groups(&self) -> Option<&'a Vec<AntiAffinityGroup>> {
        self.latest(self.input.inventory.anti_affinity.as_ref(), self.settings.resync_period * 4, Read::AntiAffinity)
    }

    /// A VPC's rules. `None` while they are being read.
    pub fn rules(&self, vpc: Uuid) -> Option<&'a RackResult<Vec<VpcFirewallRule>>> {
        let known = self.input.inventory.firewall_rules.get(&vpc);
        let is_passing = known.is_some_and(|(_, rules)| rules.as_ref().is_err_and(|error| error.fault.is_transient()));
        let lasts = if is_passing { self.rest(Retry::Read, 1) } else { self.settings.resync_period };
        self.latest(known, lasts, Read::FirewallRules(vpc))
    }

    /// A VPC's rules, apart from those that we keep in step with their Services.
    pub fn unmanaged_rules(&self, vpc: Uuid) -> Option<Result<Vec<&'a VpcFirewallRule>, &'a RackError>> {
        let is_managed = |rule: &VpcFirewallRule| {
            self.settings.firewall
                && Mark::parse(&rule.description).is_some_and(|mark| self.clusters.may_be_ours(&mark.cluster))
        };
        Some(self.rules(vpc)?.as_ref().map(|rules| rules.iter().filter(|rule| !is_managed(rule)).collect()))
    }
}

pub(super) fn explain(error: &RackError) -> String {
    match error.fault {
        Fault::NotFound => format!("{error}; check OXIDE_PROJECT, and that the token has a role in it"),
        _ => error.to_string(),
    }
}
