//! Telling a Node's owner why the framework gets no answer.

use crate::base::error::Error;
use crate::cluster::NodeRecord;
use crate::cluster::events::{Event, Reason};
use crate::shared::Shared;

/// Tells the Node's owner, and gives the error for the framework.
pub fn refuse(shared: &Shared, node: &NodeRecord, reason: Reason, message: String) -> Error {
    shared.warn_once(Event::new(node.reference(), reason, message.clone()));
    Error::blocked(message)
}

pub fn malformed_id(node: &NodeRecord) -> String {
    format!(
        "provider ID {:?} is not oxide://<instance ID>; correct kubelet's --provider-id and register the Node again",
        node.provider_id
    )
}
