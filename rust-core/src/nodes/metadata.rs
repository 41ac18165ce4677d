//! A Node's provider ID, instance type and addresses.

use std::net::IpAddr;
use std::time::Duration;

use oxide::types::ExternalIp;
use serde::Serialize;
use uuid::Uuid;

use super::evidence::{fresh_enough, ready_nodes_are_hidden};
use super::lookup::{Match, find};
use super::refusal::{malformed_id, refuse};
use crate::base::clock::Moment;
use crate::base::error::Error;
use crate::base::mark;
use crate::base::text;
use crate::cluster::events::Reason;
use crate::cluster::{Identity, NodeAddress, NodeRecord, View};
use crate::inventory::{Instance, Nic, Pace, Session};
use crate::rack::found;
use crate::shared::Shared;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    #[serde(rename = "providerID")]
    provider_id: String,
    instance_type: String,
    /// Empty when the Node's are to stay as they are.
    addresses: Vec<NodeAddress>,
    zone: String,
    region: String,
}

enum Failure {
    /// Something that the Node's owner has to change.
    Refused(Reason, String),
    Unavailable(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into())
    }
}

pub async fn metadata(shared: &Shared, node: NodeRecord) -> Result<Metadata, Error> {
    let found = look_up(shared, &node).await;
    shared.right_of_way.give().await;
    found.map_err(|failure| match failure {
        Failure::Refused(reason, message) => refuse(shared, &node, reason, message),
        Failure::Unavailable(error) if node.is_uninitialized() => {
            refuse(shared, &node, Reason::OxideUnavailable, error.message)
        }
        // An initialised Node works without us, so a rack that is away is no news to its owner.
        Failure::Unavailable(error) => error,
    })
}

async fn look_up(shared: &Shared, node: &NodeRecord) -> Result<Metadata, Failure> {
    let id = match node.identity() {
        Identity::Foreign if node.is_uninitialized() => {
            let message = format!(
                "provider ID {:?} is another provider's, so this controller does not initialise the Node",
                node.provider_id
            );
            return Err(Failure::Refused(Reason::InvalidProviderID, message));
        }
        Identity::Foreign => return Ok(Metadata::default()),
        Identity::Malformed => return Err(Failure::Refused(Reason::InvalidProviderID, malformed_id(node))),
        Identity::Instance(id) => Some(id),
        Identity::Unknown => None,
    };
    shared.synced().await;
    let since = fresh_enough(&shared.view.lock(), node);
    let session = shared.session()?;
    let (listed, ()) = tokio::join!(session.list_instances(since, Pace::Patient), session.list_nics_if_crowded(since));
    listed?;
    let instance = match id {
        Some(id) => by_id(shared, &session, id).await?,
        None => by_name_or_ip(shared, &session, node, since).await?,
    };

    let (mut nics, external) =
        tokio::try_join!(session.nics(instance.id, since), session.rack.external_ips(instance.id))?;
    let ephemeral = external.iter().filter(|ip| matches!(ip, ExternalIp::Ephemeral { .. })).count();
    session.inventory.lock().ephemeral_ips.insert(instance.id, ephemeral);
    let external = node_external_ips(&shared.view.lock(), external);
    let mut addresses = node_addresses(node, &instance, &nics, &external);
    if narrowed(node, &addresses).is_none() {
        // The list by subnet misses a NIC on a subnet that was made a moment ago.
        nics = session.read_nics(instance.id).await?;
        addresses = node_addresses(node, &instance, &nics, &external);
    }
    let Some(narrowed) = narrowed(node, &addresses) else {
        let valid = text::join(addresses.iter().skip(1).map(|address| &address.address), ", ");
        let message = format!(
            "kubelet's --node-ip {:?} is not an address of instance {}; use one of: {valid}",
            node.node_ip, instance.name
        );
        return Err(Failure::Refused(Reason::InvalidNodeIP, message));
    };
    // The framework would patch a Node with two addresses of one type at every refresh.
    // To initialise one it needs the addresses, to check --node-ip against.
    if !node.is_uninitialized() && narrowed == node.addresses {
        addresses.clear();
    }
    let settings = &shared.config.settings;
    Ok(Metadata {
        provider_id: format!("oxide://{}", instance.id),
        instance_type: format!("{}-{}", instance.cpus, instance.memory_bytes >> 30),
        addresses,
        zone: settings.zone.clone(),
        region: settings.region.clone(),
    })
}

async fn by_id(shared: &Shared, session: &Session, id: Uuid) -> Result<Instance, Failure> {
    let listed = {
        let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
        inventory.confirm(&view);
        inventory.instances.get(id).cloned()
    };
    if let Some(instance) = listed {
        return Ok(instance);
    }
    found(session.rack.instance(id).await)?.map(Instance::from).ok_or_else(|| {
        let message = format!("instance {id} does not exist, or the token cannot read it");
        Failure::Refused(Reason::InstanceNotFound, message)
    })
}

async fn by_name_or_ip(
    shared: &Shared,
    session: &Session,
    node: &NodeRecord,
    since: Moment,
) -> Result<Instance, Failure> {
    let look = async |since| {
        {
            let (view, inventory) = (shared.view.lock(), session.inventory.lock());
            // A provider ID is for good, and another project may have an instance of the same name or IP.
            if ready_nodes_are_hidden(&view, &inventory) {
                return Err(Failure::Refused(Reason::ProjectMismatch, inventory.mismatch_message()));
            }
        }
        let found = find(shared, session, node, since).await?;
        let reason = match found {
            Match::One(instance) => return Ok(instance),
            Match::Several(..) | Match::Contested { .. } => Reason::AmbiguousInstance,
            Match::Unconfirmed { .. } => Reason::ProjectMismatch,
            Match::Taken { .. } | Match::None => Reason::InstanceNotFound,
        };
        Err(Failure::Refused(reason, found.problem(session.rack.project_name())))
    };
    if let Ok(instance) = look(since).await {
        return Ok(instance);
    }
    let since = since.max(Moment::ago(Duration::from_secs(1)));
    session.list_instances(since, Pace::Patient).await?;
    look(since).await
}

/// Leaves out SNAT addresses, which are shared, and floating IPs that serve a Service, which move.
fn node_external_ips(view: &View, external: Vec<ExternalIp>) -> Vec<IpAddr> {
    let own = external.into_iter().filter_map(|external| match external {
        ExternalIp::Snat { .. } => None,
        ExternalIp::Ephemeral { ip, .. } => Some((ip.is_ipv6(), false, ip)),
        ExternalIp::Floating { id, ip, description, .. } => {
            let serves = description.starts_with(mark::UPSTREAM)
                || view.services().any(|service| service.claim.borrowed.contains(&id) || service.listed.contains(&ip));
            (!serves).then_some((ip.is_ipv6(), true, ip))
        }
    });
    let mut own: Vec<_> = own.collect();
    own.sort_unstable();
    own.into_iter().map(|(_, _, ip)| ip).collect()
}

fn node_addresses(node: &NodeRecord, instance: &Instance, nics: &[Nic], external: &[IpAddr]) -> Vec<NodeAddress> {
    let mut internal: Vec<_> = nics.iter().flat_map(|nic| nic.ips.iter().copied()).collect();
    // The cluster reaches a node at its first InternalIP, and upstream may have picked another.
    if let Some(first) = node.internal_ips().next().filter(|_| !node.is_uninitialized()) {
        internal.sort_by_key(|&ip| ip != first);
    }
    let entry = |kind: &str, address: String| NodeAddress { kind: kind.to_owned(), address };
    std::iter::once(entry("Hostname", instance.hostname.to_ascii_lowercase()))
        .chain(internal.iter().map(|ip| entry("InternalIP", ip.to_string())))
        .chain(external.iter().map(|ip| entry("ExternalIP", ip.to_string())))
        .collect()
}

/// What the framework makes of the addresses, given `--node-ip`. `None` if that is not among them.
fn narrowed(node: &NodeRecord, addresses: &[NodeAddress]) -> Option<Vec<NodeAddress>> {
    let chosen = |text: &str| {
        let ip = text::parse_ip(text).ok()?.to_string();
        addresses.iter().find(|address| address.address == ip).cloned()
    };
    let chosen: Vec<_> = text::items(&node.node_ip).map(chosen).collect::<Option<_>>()?;
    let others = addresses.iter().filter(|address| chosen.iter().all(|chosen| chosen.kind != address.kind));
    Some(chosen.iter().chain(others).cloned().collect())
}
