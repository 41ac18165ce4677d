//! Whether a Node's instance is gone, or shut down. "Gone" deletes the Node, so it takes proof.

use std::sync::Arc;

use uuid::Uuid;

use super::evidence::{FRESHNESS, fresh_enough, ready_nodes_are_hidden};
use super::lookup::{Match, any_name_matches, find, node_ips};
use super::refusal::{malformed_id, refuse};
use crate::base::clock::Moment;
use crate::base::error::Result;
use crate::cluster::events::Reason;
use crate::cluster::{Identity, NodeRecord, Readiness};
use crate::inventory::{InstanceState, Pace, Session};
use crate::rack::found;
use crate::shared::Shared;

/// How long a new Node without a provider ID is kept although no instance matches it.
const GRACE_SECONDS: i64 = 60;

pub fn is_down(state: InstanceState) -> bool {
    matches!(state, InstanceState::Stopped | InstanceState::Failed)
}

/// The state of the Node's instance, if the inventory can say at once.
/// It does not wait for a plan's lock, since each of the framework's workers would hold a thread meanwhile.
pub fn known_state(shared: &Shared, node: &NodeRecord) -> Option<InstanceState> {
    let Identity::Instance(id) = node.identity() else { return None };
    let session = shared.session().ok()?;
    let instances = &session.inventory.try_lock()?.instances;
    instances.get(id).filter(|_| instances.listed_after(Moment::ago(FRESHNESS))).map(|instance| instance.state)
}

fn is_new(node: &NodeRecord) -> bool {
    chrono::Utc::now().timestamp() - node.created < GRACE_SECONDS
}

/// Also returns how new a read must be to answer for this Node.
async fn listed_session(shared: &Shared, node: &NodeRecord) -> Result<(Arc<Session>, Moment)> {
    shared.synced().await;
    let since = fresh_enough(&shared.view.lock(), node);
    let session = shared.session()?;
    session.list_instances(since, Pace::Patient).await?;
    Ok((session, since))
}

/// These calls carry only the Node's identity, so its IPs, system UUID and readiness come from the view.
fn with_status(shared: &Shared, node: NodeRecord) -> NodeRecord {
    let view = shared.view.lock();
    let Some(known) = view.node(&node.name).filter(|known| known.record.uid == node.uid) else { return node };
    let NodeRecord { node_ip, addresses, system_uuid, ready, .. } = known.record.clone();
    NodeRecord { node_ip, addresses, system_uuid, ready, ..node }
}

pub async fn is_shut_down(shared: &Shared, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        _ => return Ok(false),
    };
    let (session, since) = listed_session(shared, &node).await?;
    let state = match id {
        Some(id) => session.inventory.lock().instances.get(id).map(|instance| instance.state),
        None => match find(shared, &session, &with_status(shared, node), since).await? {
            Match::One(instance) => Some(instance.state),
            _ => None,
        },
    };
    Ok(state.is_some_and(is_down))
}

pub async fn exists(shared: &Shared, node: NodeRecord) -> Result<bool> {
    let id = match node.identity() {
        Identity::Instance(id) => Some(id),
        Identity::Unknown if !is_new(&node) => None,
        Identity::Malformed => return Err(refuse(shared, &node, Reason::InvalidProviderID, malformed_id(&node))),
        _ => return Ok(true),
    };
    let (session, since) = listed_session(shared, &node).await?;
    let node = with_status(shared, node);
    if !is_missing(shared, &session, &node, id, since).await? {
        return Ok(true);
    }
    // A look-up by ID also finds an instance in another project.
    if let Some(id) = id
        && found(session.rack.instance(id).await)?.is_some()
    {
        return Ok(true);
    }
    // Lost access gives the same 404. A list that succeeds afterwards rules that out.
    let since = Moment::now();
    session.list_instances(since, Pace::Now).await?;
    if !is_missing(shared, &session, &node, id, since).await? {
        return Ok(true);
    }
    // The framework deletes by name, so the name must still belong to the Node that we judged.
    let view = shared.view.lock();
    let clues = |node: &NodeRecord| (node_ips(node), node.system_uuid.clone(), node.ready);
    let is_same = view.node(&node.name).is_some_and(|now| {
        now.record.uid == node.uid
            && now.record.identity() == node.identity()
            && now.record.ready != Readiness::True
            && (id.is_some() || clues(&now.record) == clues(&node))
    });
    Ok(!is_same)
}

/// Whether the latest list lacks the instance. An error if that list may be of the wrong project.
async fn is_missing(
    shared: &Shared,
    session: &Session,
    node: &NodeRecord,
    id: Option<Uuid>,
    since: Moment,
) -> Result<bool> {
    let is_found = id.is_none()
        && match find(shared, session, node, since).await? {
            Match::None => false,
            // While its kubelet reports, it may be the other Node that is stale.
            Match::Taken { .. } => node.ready != Readiness::Unknown,
            Match::One(_) | Match::Several(..) | Match::Contested { .. } | Match::Unconfirmed { .. } => true,
        };
    let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
    inventory.confirm(&view);
    if is_found || id.is_some_and(|id| inventory.instances.get(id).is_some()) {
        return Ok(false);
    }
    let names_match = || id.is_none() && any_name_matches(&view, &inventory);
    if ready_nodes_are_hidden(&view, &inventory) || !(inventory.confirmed || names_match()) {
        return Err(refuse(shared, node, Reason::ProjectMismatch, inventory.mismatch_message()));
    }
    Ok(true)
}
