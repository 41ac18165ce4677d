//! Which Services are ours to serve, and which to release.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use derive_more::Deref;
use itertools::Itertools;
use uuid::Uuid;

use super::input::Input;
use crate::balancer::model::{PendingStatus, WrittenStatus};
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family};
use crate::cluster::{self, CLEANUP_FINALIZER, Claim, Endpoints, OWN_FINALIZER, Publication, Status};
use crate::inventory::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Ours, once the framework has given it its finalizer. Until then nothing is done for it, and nothing is taken from it.
    Arriving,
    Active,
    /// The framework asked for its release then, or we saw that it never will.
    Releasing(Moment),
    /// It keeps what it has until the framework asks.
    Leaving,
    /// Another controller's. Only its status matters.
    Unmanaged,
}

#[derive(Deref)]
pub struct Service<'a> {
    #[deref(forward)]
    pub known: &'a cluster::Service,
    pub phase: Phase,
    /// Its place by age, oldest first.
    pub rank: usize,
    /// False for a Service that is being released and has left the cluster.
    pub exists: bool,
    /// What its status says of each address.
    pub publications: Vec<Publication>,
    /// By node name, for `externalTrafficPolicy: Local`.
    pub endpoints: Option<HashMap<&'a str, Endpoints>>,
    /// It is `Local`, and its endpoints name no node. Then only its health check tells where it is served.
    pub has_unplaced_pods: bool,
    /// It is `Local`, and no pod serves anywhere.
    pub has_no_pod: bool,
    /// It is known to have no pod that takes traffic, `Local` or not.
    pub lacks_pods: bool,
    /// The original's ID, if its claim came with a copy of etcd.
    pub original: Option<&'a String>,
    /// The finalizer that it needs and does not have. `kubectl replace` drops it, and the framework adds its own only when the spec changes.
    pub lacking_finalizer: Option<&'static str>,
    /// The Services that show its list for DNS.
    pub companions: Vec<&'a cluster::Service>,
    pub pending: Option<&'a PendingStatus>,
    /// Its statuses, which may already stand although the view does not show them, and their claims.
    pub sent: &'a [Status],
    sent_claims: Vec<Claim>,
    /// An Oxide step for it is in flight.
    pub has_step: bool,
    pub last_written: Option<&'a WrittenStatus>,
}

/// Every Service that matters, oldest first, and then the companions.
pub fn classify<'a>(input: &Input<'a>) -> (Vec<Service<'a>>, Vec<Service<'a>>) {
    let (view, memory) = (input.view, input.memory);
    let gone = memory.releasing.values().map(|(_, service)| service).filter(|s| view.service(&s.record.uid).is_none());
    let mut all: Vec<_> = view.services().map(|known| (known, true)).chain(gone.map(|known| (known, false))).collect();
    all.sort_by_key(|(known, _)| (known.record.is_companion(), known.record.created, &known.key));
    let first_companion = all.partition_point(|(known, _)| !known.record.is_companion());
    let live = all[first_companion..].iter().map(|&(known, _)| known).filter(|known| !known.record.deleting);
    let companions = live.into_group_map_by(|known| (&known.record.namespace, known.request.addresses_of.as_ref()));
    let busy: HashSet<_> = memory.history.steps().map(|planned| &planned.service.uid).collect();
    let service = |(rank, (known, exists)): (usize, (&'a cluster::Service, bool))| {
        let (record, phase) = (&known.record, phase(input, known));
        let has_endpoints = phase == Phase::Active && record.is_local() && view.follows_endpoints;
        let mut endpoints = has_endpoints.then(|| view.endpoints(known));
        let unplaced = endpoints.as_mut().and_then(|by_node| by_node.remove("").filter(|_| by_node.is_empty()));
        let has_unplaced_pods = unplaced.is_some_and(|pods| pods.serve());
        endpoints.take_if(|_| has_unplaced_pods && input.config.settings.health_check.enabled);
        let (finalizer, has_it) = match is_frameworks(input, known) {
            true => (CLEANUP_FINALIZER, record.has_finalizer()),
            false => (OWN_FINALIZER, record.has_own_finalizer()),
        };
        let pending = memory.statuses.get(&record.uid).filter(|sent| sent.resource_version == record.resource_version);
        let sent = pending.map_or(&[][..], |pending| &pending.statuses);
        Service {
            known,
            phase,
            rank,
            exists,
            publications: Vec::new(),
            has_no_pod: endpoints.as_ref().is_some_and(|by_node| by_node.values().all(|on| !on.serve())),
            has_unplaced_pods,
            lacks_pods: phase == Phase::Active && view.follows_endpoints && !view.has_pods(&known.key),
            original: input.inventory.standing.clusters.original_of_claim(view, known),
            endpoints,
            lacking_finalizer: (phase == Phase::Active && !has_it).then_some(finalizer),
            companions: companions.get(&(&record.namespace, Some(&record.name))).cloned().unwrap_or_default(),
            pending,
            sent,
            sent_claims: sent.iter().map(Claim::of).collect(),
            has_step: busy.contains(&record.uid),
            last_written: memory.written.get(&record.uid),
        }
    };
    let mut services: Vec<_> = all.into_iter().enumerate().map(service).collect();
    let companions = services.split_off(first_companion);
    (services, companions)
}

fn phase(input: &Input, service: &cluster::Service) -> Phase {
    let (record, settings) = (&service.record, &input.config.settings);
    if let Some((since, _)) = input.memory.releasing.get(&record.uid) {
        return Phase::Releasing(*since);
    }
    let is_wanted = service.is_ours(settings) && !record.deleting;
    let has_traces = !record.status.conditions.is_empty() || record.has_own_finalizer();
    // Other controllers use the framework's finalizer too.
    let is_our_finalizer =
        has_traces || service.has_our_status() || (record.load_balancer_class.is_none() && settings.serve_unclassed);
    let needs_cleanup = record.has_finalizer() && is_our_finalizer && (record.deleting || !record.is_load_balancer());
    match is_wanted {
        true if !is_frameworks(input, service) => Phase::Active,
        _ if input.memory.released.contains(&record.uid) => Phase::Unmanaged,
        true if record.has_finalizer() || has_traces || !service.listed.is_empty() => Phase::Active,
        true => Phase::Arriving,
        false if needs_cleanup && settings.serve_unclassed => Phase::Leaving,
        false if has_traces || needs_cleanup => Phase::Releasing(service.requested),
        false => Phase::Unmanaged,
    }
}

/// Whether the stock service controller hands it to us. That runs only with `serveUnclassed`.
fn is_frameworks(input: &Input, service: &cluster::Service) -> bool {
    input.config.settings.serve_unclassed && service.record.is_unclassed()
}

impl<'a> Service<'a> {
    pub fn wants_addresses(&self) -> bool {
        matches!(self.phase, Phase::Arriving | Phase::Active)
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Leaving | Phase::Releasing(_))
    }

    /// Without a finalizer a deletion would pass us by, so nothing new is made before one is there.
    pub fn is_guarded(&self) -> bool {
        self.phase != Phase::Arriving && (self.lacking_finalizer.is_none() || !self.listed.is_empty())
    }

    pub fn stored(&self) -> &'a Status {
        &self.known.record.status
    }

    /// Those of its spec, and any other that its status has.
    pub fn port_families(&self) -> impl Iterator<Item = Family> {
        Family::ALL.into_iter().filter(|&it| self.families().contains(&it) || self.lists_one_of(it))
    }

    /// Whether its status names the holder's own IP beside such an address.
    pub fn needs_entry(&self, kind: AddressKind) -> bool {
        kind.takes_node_ports() && self.request.publishes_node_ip
    }

    pub fn is_proxied(&self, kind: AddressKind) -> bool {
        !kind.takes_node_ports() || self.request.publishes_node_ip
    }

    /// Whether an address can leave the list for DNS and still forward. A routed one forwards only while the status has it.
    pub fn can_unlist(&self, kind: AddressKind) -> bool {
        kind.takes_node_ports() || !self.companions.is_empty()
    }

    pub fn lists_one_of(&self, family: Family) -> bool {
        self.listed.iter().any(|&ip| Family::of(ip) == family)
    }

    pub fn is_published_on(&self, instance: Uuid) -> bool {
        self.publications.iter().any(|own| own.holder == Some(instance))
    }

    pub fn was_served_on(&self, ip: IpAddr) -> bool {
        self.publications.iter().any(|own| own.ip == ip && own.was_serving)
    }

    pub fn is_publishing(&self) -> bool {
        self.pending.is_some_and(|pending| pending.failed.is_none())
    }

    pub fn possible_claims(&self) -> impl Iterator<Item = &Claim> {
        std::iter::once(&self.claim).chain(&self.sent_claims)
    }

    /// The IPs in its status, and in any that the view does not show yet.
    pub fn possibly_listed(&self) -> impl Iterator<Item = IpAddr> {
        let claimed = self.sent_claims.iter().flat_map(|claim| &claim.published).map(|address| address.ip);
        self.listed.iter().copied().chain(self.sent.iter().flat_map(Status::ips)).chain(claimed)
    }

    /// Whether the address's mark has its UID.
    pub fn has_signed(&self, address: &Address) -> bool {
        address.has_mark(|mark| mark.uid == self.record.uid)
    }

    pub fn may_list(&self, ip: IpAddr) -> bool {
        self.possibly_listed().contains(&ip)
    }

    /// Whether its status has, or may have, the addresses of the group whose key it has.
    pub fn is_in_its_group(&self) -> bool {
        let is_sent = || self.sent_claims.iter().any(|sent| sent.group == self.group());
        !self.group().is_empty() && ((self.claim.group == self.group() && !self.listed.is_empty()) || is_sent())
    }

    /// `None` unless its traffic goes only to pods on the holder.
    pub fn endpoints_on(&self, node: &str) -> Option<Endpoints> {
        Some(self.endpoints.as_ref()?.get(node).copied().unwrap_or_default())
    }
}
