//! Which existing address a Service may take, beyond those that are already its own.

use super::context::Context;
use super::eligibility::is_control_plane;
use super::frontend::{Frontend, Held, Ownership};
use super::nodes::NodeTable;
use super::ownership::{AddressOwners, is_outside, names, plain_name};
use super::requested::{AddressSpec, Unresolved};
use super::service::{Findings, ServiceState};
use crate::cluster::access::Purpose;
use crate::cluster::annotations;
use crate::cluster::events::Reason;
use crate::inventory::Address;

pub fn existing<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable,
    owners: &AddressOwners<'a>,
    service: &ServiceState,
    spec: &AddressSpec,
) -> Result<Option<Held<'a>>, Unresolved> {
    let cluster = &cx.view.cluster_id;
    let is_predecessors = |address: &Address| {
        address.mark.as_ref().is_some_and(|mark| mark.is_from(cluster) && mark.service == service.key)
    };
    let mut candidates = cx.inventory.addresses.values().filter(|address| spec.accepts(address));
    if !spec.is_specific() {
        let is_retained = |address: &&Address| address.mark.as_ref().is_some_and(|mark| mark.retain);
        let retained = candidates
            .filter(is_retained)
            .find(|a| is_predecessors(a) && owners.rival(a, service).is_none() && !is_outside(nodes, service, a));
        return Ok(retained.map(|address| Held { address, ownership: Ownership::Reclaimed }));
    }

    let Some(address) = candidates.next() else { return Ok(None) };
    let is_in_use_elsewhere = address.mark.as_ref().is_some_and(|mark| !mark.is_from(cluster) && !mark.retain);
    let refusal = if let Some(rival) = owners.rival(address, service) {
        format!("serves Service {}", rival.key)
    } else if is_outside(nodes, service, address) {
        "is attached to an instance outside the cluster".to_owned()
    } else if nodes.holder_of(address).is_some_and(|node| is_control_plane(&node.known.record))
        && !service.lists(address.ip)
    {
        // Any tenant can ask, and this may well be the API server's own address.
        "is attached to a control-plane node".to_owned()
    } else if is_in_use_elsewhere {
        "is marked as another cluster's".to_owned()
    } else {
        let is_reclaimed = is_predecessors(address) && !names(service, address);
        return Ok(Some(Held {
            address,
            ownership: if is_reclaimed { Ownership::Reclaimed } else { Ownership::Borrowed },
        }));
    };
    let message = format!("floating IP {} ({}) {refusal}; free it there, or ask for another", address.name, address.ip);
    Err(Unresolved::problem(Reason::FloatingIPUnavailable, message))
}

/// Reports addresses that look like this Service's and are not.
pub fn warn_of_lookalikes(cx: &Context, owners: &AddressOwners, frontend: &Frontend, findings: &mut Findings) {
    let service = frontend.service;
    if let Some(namesake) = owners.with_name(&plain_name(cx, service))
        && namesake.is_bare()
        && namesake.instance.is_none()
        && owners.user(namesake).is_none()
    {
        let message = format!(
            "floating IP {} ({}) has this Service's name, but nothing shows that it is this cluster's, so it is left alone; to use it, set {}",
            namesake.name,
            namesake.ip,
            annotations::NAME
        );
        findings.warn(Reason::FloatingIPNotAdopted, message);
    }
    for address in service.status().proxy_ips().filter_map(|ip| owners.with_ip(ip)) {
        let user = match owners.user(address) {
            Some(user) if user.record.uid == service.record.uid => continue,
            Some(user) => format!("Service {}", user.key),
            None => "something outside this cluster".to_owned(),
        };
        let message = format!("{} belongs to {user}, so this Service needs another address", address.ip);
        findings.warn(Reason::FloatingIPShared, message);
    }
    if service.request.retain && cx.view.cluster_id.is_empty() {
        findings.warn(Reason::RequestNotHonoured, format!("{}: {}", annotations::RETAIN, Purpose::ClusterId.loss()));
    }
}
