//! Whether a Node's instance is gone, or shut down. "Gone" deletes the Node, so it takes proof.

use std::sync::Arc;

use uuid::Uuid;

use super::{FRESHNESS, Match, find, fresh_enough, malformed_id, ready_nodes_are_hidden, refuse};
use crate::clock::Moment;
use crate::cluster::{Identity, NodeRecord, Readiness};
use crate::controller::Controller;
use crate::error::Result;
use crate::events::Reason;
use crate::inventory::{InstanceState, Inventory, Pace, Site};
use crate::rack::found;

/// How long a new Node without a provider ID is kept although no instance matches it.
const GRACE_SECONDS: i64 = 60;

pub fn is_down(state: InstanceState) -> bool {
    matches!(state, InstanceState::Stopped | InstanceState::Failed)
}

/// The state of the Node's instance, if the inventory can say at once.
pub fn known_state(controller: &Controller, node: &NodeRecord) -> Option<InstanceState> {
    let Identity::Instance(id) = node.identity() else { return None };
    let site = controller.site().ok()?;
    let instances = &site.inventory.lock().instances;
    instances.get(id).filter(|_| instances.listed_after(Moment::ago(FRESHNESS))).map(|instance| instance.state)
}

fn is_new(node: &NodeRecord) -> bool {
    chrono::Utc::now().timestamp() - node.created < GRACE_SECONDS
}

async fn listed_site(controller: &Controller, node: &NodeRecord) -> Result<Arc<Site>> {
    controller.synced().await;
    let since = fresh_enough(&controller.view.lock(), node);
    let site = controller.site()?;
    site.list_instances(since, Pace::Patient).await?;
    Ok(site)
}

pub async fn is_shut_down(controller: &Controller, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        _ => return Ok(false),
    };
    let site = listed_site(controller, &node).await?;
    let inventory = site.inventory.lock();
    let instance = match id {
        Some(id) => inventory.instances.get(id),
        None => match find(&inventory, &node.name) {
            Match::One(instance) => Some(instance),
            _ => None,
        },
    };
    Ok(instance.is_some_and(|instance| is_down(instance.state)))
}

pub async fn exists(controller: &Controller, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        Identity::Malformed => return Err(malformed_id(controller, &node)),
        _ => return Ok(true),
    };
    let site = listed_site(controller, &node).await?;
    if !is_missing(controller, &site, &node, id)? {
        return Ok(true);
    }
    // A look-up by ID also finds an instance in another project.
    if let Some(id) = id
        && found(site.rack.instance(id).await)?.is_some()
    {
        return Ok(true);
    }
    // Lost access gives the same 404. A list that succeeds afterwards rules that out.
    site.list_instances(Moment::now(), Pace::Now).await?;
    if !is_missing(controller, &site, &node, id)? {
        return Ok(true);
    }
    // The framework deletes by name, so the name must still belong to the Node that we judged.
    let view = controller.view.lock();
    let is_same = view.node(&node.name).is_some_and(|now| {
        now.record.uid == node.uid && now.record.identity() == node.identity() && now.record.ready != Readiness::True
    });
    Ok(!is_same)
}

/// Whether the latest list lacks the instance. An error if that list may be of the wrong project.
fn is_missing(controller: &Controller, site: &Site, node: &NodeRecord, id: Option<Uuid>) -> Result<bool> {
    let (view, mut inventory) = (controller.view.lock(), site.inventory.lock());
    inventory.confirm(&view);
    let has_match = |inventory: &Inventory, name: &str| !matches!(find(inventory, name), Match::None);
    if id.map_or_else(|| has_match(&inventory, &node.name), |id| inventory.instances.get(id).is_some()) {
        return Ok(false);
    }
    // Before any Node has a provider ID, their names are all the evidence there is.
    let names_match = || {
        id.is_none()
            && view
                .nodes()
                .any(|other| other.record.identity() == Identity::Unknown && has_match(&inventory, &other.record.name))
    };
    if ready_nodes_are_hidden(&view, &inventory) || !(inventory.confirmed || names_match()) {
        return Err(refuse(controller, node, Reason::ProjectMismatch, inventory.mismatch_message()));
    }
    Ok(true)
}
