//! The answers behind the framework's `InstancesV2`.

mod existence;
mod lookup;
mod metadata;

use std::time::Duration;

use crate::clock::Moment;
use crate::cluster::{NodeRecord, Readiness, View};
use crate::controller::Controller;
use crate::error::Error;
use crate::events::{Event, Reason};
use crate::inventory::Inventory;
pub use existence::{exists, is_down, is_shut_down, known_state};
pub use lookup::{Match, find};
pub use metadata::metadata;

/// How old a list may be and still answer for a Node that we already knew.
const FRESHNESS: Duration = Duration::from_secs(5);

/// A list answers for a Node only if it began after we first saw the Node.
/// An older one could give it the ID of a deleted instance with the same name.
fn fresh_enough(view: &View, node: &NodeRecord) -> Moment {
    let known = view.node(&node.name).filter(|known| known.record.uid == node.uid);
    known.map_or_else(Moment::now, |known| known.first_seen.max(Moment::ago(FRESHNESS)))
}

/// Ready Nodes have live instances. If none of them can be seen, we are looking in the wrong place.
pub fn ready_nodes_are_hidden(view: &View, inventory: &Inventory) -> bool {
    let mut ready =
        view.nodes().filter(|node| node.record.ready == Readiness::True).filter_map(|node| node.instance).peekable();
    ready.peek().is_some() && ready.all(|id| inventory.instances.get(id).is_none())
}

/// Tells the Node's owner, and gives the error for the framework.
fn refuse(controller: &Controller, node: &NodeRecord, reason: Reason, message: String) -> Error {
    controller.warn_once(Event::new(node.reference(), reason, message.clone()));
    Error::blocked(message)
}

fn malformed_id(controller: &Controller, node: &NodeRecord) -> Error {
    let message = format!(
        "provider ID {:?} is not oxide://<instance ID>; correct kubelet's --provider-id and register the Node again",
        node.provider_id
    );
    refuse(controller, node, Reason::InvalidProviderID, message)
}
