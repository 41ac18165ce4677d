//! Addresses marked for an earlier Service with this one's `namespace/name`: retained, or left by a restore.

use std::time::Duration;

use super::context::Context;
use super::frontend::{Held, Ownership};
use super::nodes::NodeTable;
use super::ownership::AddressOwners;
use super::requested::{AddressSpec, Unresolved};
use super::service::{Findings, ServiceState};
use crate::cluster::events::Reason;
use crate::cluster::{Identity, Readiness, annotations};
use crate::inventory::Address;

/// How long a Service waits for a new Node to be initialised, in case that one has its address.
const INITIALISATION_PATIENCE: Duration = Duration::from_secs(15);
/// A Node that brings a Service's address along this soon after the Service belongs to the same rebuild.
const REBUILD_SECONDS: i64 = 3600;

pub struct Inheritance<'a, 'p> {
    pub cx: &'p Context<'a>,
    pub nodes: &'p NodeTable<'a>,
    pub owners: &'p AddressOwners<'a>,
    pub service: &'p ServiceState<'a>,
}

pub enum Prospect {
    Take,
    /// It is the Service's, and not free yet.
    Wait(Unresolved),
    /// Why not, and the way back. Nothing is said of another live cluster's Service of the same name.
    Leave(Option<String>),
}

impl<'a> Inheritance<'a, '_> {
    /// An earlier address that the Service can have.
    pub fn find(&self, spec: &AddressSpec) -> Result<Option<Held<'a>>, Unresolved> {
        let mut found = Ok(None);
        for address in self.candidates(spec) {
            match self.prospect(address) {
                Prospect::Take => return Ok(Some(Held { address, ownership: Ownership::Reclaimed })),
                Prospect::Wait(cause) => found = Err(cause),
                Prospect::Leave(_) => {}
            }
        }
        found
    }

    /// The earlier address that a new one would stand in for.
    pub fn left_behind(&self, spec: &AddressSpec) -> Option<&'a Address> {
        self.candidates(spec).into_iter().min_by_key(|address| matches!(self.prospect(address), Prospect::Leave(None)))
    }

    /// Those that meet the request, the likeliest first.
    fn candidates(&self, spec: &AddressSpec) -> Vec<&'a Address> {
        let is_own = |address: &&Address| {
            self.owners.user(address).is_some_and(|user| user.record.uid == self.service.record.uid)
        };
        let mut found: Vec<_> = self.owners.namesakes(self.service).filter(|address| spec.accepts(address)).collect();
        // One that a step in flight is marking has been chosen already.
        found.sort_by_key(|address| {
            let is_ours = address.mark.as_ref().is_some_and(|mark| mark.is_from(&self.cx.view.cluster_id));
            (!is_own(address), !self.service.lists(address.ip), !is_ours, address.instance.is_none())
        });
        found
    }

    pub fn prospect(&self, address: &Address) -> Prospect {
        let Self { cx, nodes, owners, service } = *self;
        let Some(mark) = address.mark.as_ref().filter(|mark| mark.service == service.key) else {
            return Prospect::Leave(None);
        };
        let (id, is_outside) = (&mark.cluster, owners.is_outside(nodes, service, address));
        let leave = |why: String| Prospect::Leave(Some(why));
        let inherit =
            format!("if that cluster is gone, or is this one under an earlier ID, add {id} to previousClusterIDs");
        match owners.rival(address, service) {
            // The earlier Service is still being released.
            Some(rival) if rival.key == service.key => Prospect::Wait(Unresolved::Waiting),
            Some(rival) => leave(format!("Service {} has it; free it there, then {}", rival.key, ask_for(address))),
            None if mark.is_from(&cx.view.cluster_id) && is_outside => {
                leave(format!("it is attached outside the cluster; detach it, then {}", ask_for(address)))
            }
            None if mark.is_from(&cx.view.cluster_id) => Prospect::Take,
            None if owners.clusters.former.contains(id) => {
                let running =
                    address.instance.and_then(|id| cx.inventory.instances.get(id)).filter(|i| is_outside && i.is_up());
                running.map_or(Prospect::Take, |instance| {
                    let (ip, name) = (address.ip, &instance.name);
                    let message = format!("this Service inherits {ip} from cluster {id}, but it is attached to instance {name}, which is running and is no Node here; detach it, or stop the instance");
                    Prospect::Wait(Unresolved::problem(Reason::FloatingIPUnavailable, message))
                })
            }
            None if owners.clusters.copied_from.contains(id) => {
                leave(format!("it is cluster {id}'s, and this cluster looks like a copy of that one; {inherit}"))
            }
            None => match nodes.holder_of(address).map(|node| node.known.record.ready) {
                Some(Readiness::True | Readiness::False) => Prospect::Take,
                // Without a cluster ID, a restored status is the only evidence that there can be.
                _ if id.is_empty() && address.instance.is_none() && service.lists(address.ip) => Prospect::Take,
                None if address.instance.is_some() && self.wait_for_new_nodes() => Prospect::Wait(Unresolved::Waiting),
                None if address.instance.is_some() && !service.lists(address.ip) => Prospect::Leave(None),
                _ if id.is_empty() => leave(format!(
                    "its mark names no cluster; if it is this one's, erase its description and {}",
                    ask_for(address)
                )),
                _ => leave(format!("it is cluster {id}'s; {inherit}")),
            },
        }
    }

    fn wait_for_new_nodes(&self) -> bool {
        let cx = self.cx;
        let new = cx.view.nodes().filter(|node| node.record.identity() == Identity::Unknown);
        let newest = new.map(|node| node.first_seen).max();
        // Nodes that keep joining must not hold the Service up for ever.
        let since = newest.map(|seen| seen.min(self.service.requested.plus(INITIALISATION_PATIENCE)).max(cx.started()));
        since.is_some_and(|since| cx.wait_until(since.plus(INITIALISATION_PATIENCE)))
    }

    /// The address that `held` stands in for, once another cluster's claim on it has turned out to be ours.
    /// Otherwise the Service keeps what it has, and is told of the other.
    pub fn returning(&self, held: Held, spec: &AddressSpec, findings: &mut Findings) -> Option<Held<'a>> {
        let address = self.cx.inventory.addresses.get(held.address.mark.as_ref()?.instead_of?)?;
        let mark = address.mark.as_ref().filter(|_| spec.accepts(address) && !spec.is_specific())?;
        let is_rebuild = !mark.is_from(&self.cx.view.cluster_id)
            && self
                .nodes
                .holder_of(address)
                .is_some_and(|node| node.known.record.created - self.service.record.created < REBUILD_SECONDS);
        if matches!(self.prospect(address), Prospect::Take)
            && (is_rebuild || self.owners.clusters.former.contains(&mark.cluster))
        {
            return Some(Held { address, ownership: Ownership::Reclaimed });
        }
        self.warn_of(address, findings);
        None
    }

    pub fn warn_of(&self, address: &Address, findings: &mut Findings) {
        let why = match self.prospect(address) {
            Prospect::Leave(None) | Prospect::Wait(Unresolved::Waiting) => return,
            Prospect::Wait(Unresolved::Problem(problem)) => return findings.warnings.push(problem),
            Prospect::Leave(Some(why)) => why,
            Prospect::Take => format!("it was not free at the time; to go back to it, {}", ask_for(address)),
        };
        let message = format!(
            "this Service does not get its earlier address {} ({}), but another: {why}",
            address.ip, address.name
        );
        findings.warn(Reason::FloatingIPNotInherited, message);
    }
}

fn ask_for(address: &Address) -> String {
    format!("set {}: {}", annotations::ADDRESS, address.ip)
}
