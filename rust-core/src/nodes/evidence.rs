//! When a list of instances may answer for a Node.

use std::time::Duration;

use crate::base::clock::Moment;
use crate::cluster::{NodeRecord, Readiness, View};
use crate::inventory::Inventory;

/// How old a list may be and still answer for a Node that we already knew.
pub const FRESHNESS: Duration = Duration::from_secs(5);

/// A list answers for a Node only if it began after we first saw the Node.
/// An older one could give it the ID of a deleted instance with the same name.
pub fn fresh_enough(view: &View, node: &NodeRecord) -> Moment {
    let known = view.node(&node.name).filter(|known| known.record.uid == node.uid);
    known.map_or_else(Moment::now, |known| known.first_seen.max(Moment::ago(FRESHNESS)))
}

/// Ready Nodes have live instances. If none of them can be seen, we are looking in the wrong place.
pub fn ready_nodes_are_hidden(view: &View, inventory: &Inventory) -> bool {
    let mut ready =
        view.nodes().filter(|node| node.record.ready == Readiness::True).filter_map(|node| node.instance).peekable();
    ready.peek().is_some() && ready.all(|id| inventory.instances.get(id).is_none())
}
