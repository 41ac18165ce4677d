//! What we know of Kubernetes, and what we ask the shim to write there.

pub mod outbox;
mod view;
pub mod annotations;
mod conditions;
mod records;
pub mod events;
pub mod access;

pub use conditions::{CLAIM, Claim, SERVED};
pub use records::*;
pub use view::{Change, Endpoints, Node, Service, View};
