//! What we know of Kubernetes, and what we ask the shim to write there.

pub mod outbox;
mod view;
mod service;
pub mod annotations;
mod conditions;
mod records;
pub mod events;
pub mod access;

pub use conditions::{CLAIM, Claim, Published, SERVED};
pub use records::*;
pub use service::Service;
pub use view::{Change, Endpoints, Node, View};
