//! Whether a Service may have the existing address that it asks for.

use super::frontend::{Frontend, Held, Ownership};
use super::inheritance::{Inheritance, Takeover};
use super::ownership::{asks_for, names, plain_name};
use super::requested::{AddressSpec, Source, Unresolved};
use super::service::Findings;
use crate::cluster::access::Purpose;
use crate::cluster::annotations;
use crate::cluster::events::Reason;
use crate::inventory::Address;

pub fn existing<'a>(
    from: &Inheritance<'a, '_>,
    frontend: &Frontend,
    spec: &AddressSpec,
) -> Result<Option<Held<'a>>, Unresolved> {
    let Inheritance { cx, owners, service, .. } = *from;
    let address = match spec.source {
        Source::Any | Source::Pool(_) => return from.find(spec),
        Source::Exact(ip) => owners.with_ip(ip),
        Source::Named(id) => cx.inventory.addresses.get(id),
    };
    let Some(address) = address else { return Ok(None) };
    let ownership = match from.takeover(address) {
        Takeover::Take if names(service, address) => Ownership::Borrowed,
        Takeover::Take => Ownership::Reclaimed,
        Takeover::Wait(cause) => return Err(cause),
        Takeover::Leave(_) => match why_not_borrow(from, frontend, address) {
            None => Ownership::Borrowed,
            Some(refusal) => {
                let message = format!("floating IP {} ({}) {refusal}", address.name, address.ip);
                return Err(Unresolved::problem(Reason::FloatingIPUnavailable, message));
            }
        },
    };
    Ok(Some(Held { address, ownership }))
}

fn why_not_borrow(from: &Inheritance, frontend: &Frontend, address: &Address) -> Option<String> {
    const FREE_IT: &str = "free it there, or ask for another";
    let Inheritance { cx, nodes, owners, service } = *from;
    if let Some(rival) = owners.rival(address, service) {
        return Some(match frontend.held.iter().find(|held| asks_for(rival, held.address)) {
            None => format!("serves Service {}; {FREE_IT}", rival.key),
            Some(own) => format!(
                "serves Service {}, which asks for this Service's {}, so both keep serving as they are; to exchange them, ask by IP with {}, give one Service a third address, wait until the other has its new one, then ask again",
                rival.key,
                own.address.ip,
                annotations::ADDRESS
            ),
        });
    }
    if owners.is_outside(nodes, service, address) {
        return Some(format!("is attached to an instance outside the cluster; {FREE_IT}"));
    }
    let originals =
        owners.clusters.original_of_claim(cx, service).filter(|_| service.claim.borrowed.contains(&address.id));
    if let Some(id) = originals
        .into_iter()
        .chain(address.mark.as_ref().map(|mark| &mark.cluster))
        .find(|id| owners.clusters.copied_from.contains(*id))
    {
        return Some(format!(
            "is cluster {id}'s, and this cluster looks like a copy of that one; if that one is gone, add {id} to previousClusterIDs, or else ask for another"
        ));
    }
    // Any tenant can ask, and this may well be the API server's own address.
    if nodes.holder_of(address).is_some_and(|node| node.known.record.is_control_plane()) && !service.lists(address.ip) {
        return Some(format!("is attached to a control-plane node; {FREE_IT}"));
    }
    let mark = address.mark.as_ref().filter(|mark| !mark.retain && !mark.is_from(&cx.view.cluster_id))?;
    (!owners.clusters.former.contains(&mark.cluster)).then(|| match mark.cluster.as_str() {
        "" => format!("is marked as another cluster's; {FREE_IT}"),
        id => format!(
            "is marked as another cluster's; if that one is gone, add {id} to previousClusterIDs, or else {FREE_IT}"
        ),
    })
}

/// Reports addresses that look like this Service's and are not.
pub fn warn_of_lookalikes(from: &Inheritance, findings: &mut Findings) {
    let Inheritance { cx, nodes, owners, service } = *from;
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
        let cause = match owners.user(address) {
            Some(user) if user.record.uid == service.record.uid => continue,
            Some(user) => format!("belongs to Service {}", user.key),
            None if address.mark.as_ref().is_some_and(|mark| mark.service == service.key) => continue,
            None if owners.is_outside(nodes, service, address) => {
                let instance = address.instance.and_then(|id| cx.inventory.instances.get(id));
                format!(
                    "is attached to instance {}, outside this cluster",
                    instance.map_or("unknown", |known| &known.name)
                )
            }
            None => "is not marked as this Service's".to_owned(),
        };
        let (ip, key) = (address.ip, annotations::ADDRESS);
        let message =
            format!("{ip} {cause}, so this Service needs another address; to keep it, free it and set {key}: {ip}");
        findings.warn(Reason::FloatingIPShared, message);
    }
    if service.request.retain && cx.view.cluster_id.is_empty() {
        findings.warn(Reason::RequestNotHonoured, format!("{}: {}", annotations::RETAIN, Purpose::ClusterId.loss()));
    }
}
