//! Whether a Node's instance is gone, or shut down. "Gone" deletes the Node, so it takes proof.

use std::sync::Arc;

use uuid::Uuid;

use super::evidence::{FRESHNESS, fresh_enough, ready_nodes_are_hidden};
use super::lookup::{Match, find};
use super::refusal::{malformed_id, refuse};
use crate::base::clock::Moment;
use crate::base::error::Result;
use crate::cluster::events::Reason;
use crate::cluster::{Identity, NodeRecord, Readiness};
use crate::inventory::{InstanceState, Inventory, Pace, Session};
use crate::rack::found;
use crate::shared::Shared;

/// How long a new Node without a provider ID is kept although no instance matches it.
const GRACE_SECONDS: i64 = 60;

pub fn is_down(state: InstanceState) -> bool {
    matches!(state, InstanceState::Stopped | InstanceState::Failed)
}

/// The state of the Node's instance, if the inventory can say at once.
pub fn known_state(shared: &Shared, node: &NodeRecord) -> Option<InstanceState> {
    let Identity::Instance(id) = node.identity() else { return None };
    let session = shared.session().ok()?;
    let instances = &session.inventory.lock().instances;
    instances.get(id).filter(|_| instances.listed_after(Moment::ago(FRESHNESS))).map(|instance| instance.state)
}

fn is_new(node: &NodeRecord) -> bool {
    chrono::Utc::now().timestamp() - node.created < GRACE_SECONDS
}

async fn listed_session(shared: &Shared, node: &NodeRecord) -> Result<Arc<Session>> {
    shared.synced().await;
    let since = fresh_enough(&shared.view.lock(), node);
    let session = shared.session()?;
    session.list_instances(since, Pace::Patient).await?;
    Ok(session)
}

pub async fn is_shut_down(shared: &Shared, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        _ => return Ok(false),
    };
    let session = listed_session(shared, &node).await?;
    let inventory = session.inventory.lock();
    let instance = match id {
        Some(id) => inventory.instances.get(id),
        None => match find(&inventory, &node.name) {
            Match::One(instance) => Some(instance),
            _ => None,
        },
    };
    Ok(instance.is_some_and(|instance| is_down(instance.state)))
}

pub async fn exists(shared: &Shared, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        Identity::Malformed => return Err(malformed_id(shared, &node)),
        _ => return Ok(true),
    };
    let session = listed_session(shared, &node).await?;
    if !is_missing(shared, &session, &node, id)? {
        return Ok(true);
    }
    // A look-up by ID also finds an instance in another project.
    if let Some(id) = id
        && found(session.rack.instance(id).await)?.is_some()
    {
        return Ok(true);
    }
    // Lost access gives the same 404. A list that succeeds afterwards rules that out.
    session.list_instances(Moment::now(), Pace::Now).await?;
    if !is_missing(shared, &session, &node, id)? {
        return Ok(true);
    }
    // The framework deletes by name, so the name must still belong to the Node that we judged.
    let view = shared.view.lock();
    let is_same = view.node(&node.name).is_some_and(|now| {
        now.record.uid == node.uid && now.record.identity() == node.identity() && now.record.ready != Readiness::True
    });
    Ok(!is_same)
}

/// Whether the latest list lacks the instance. An error if that list may be of the wrong project.
fn is_missing(shared: &Shared, session: &Session, node: &NodeRecord, id: Option<Uuid>) -> Result<bool> {
    let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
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
        return Err(refuse(shared, node, Reason::ProjectMismatch, inventory.mismatch_message()));
    }
    Ok(true)
}
