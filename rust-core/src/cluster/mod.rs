//! What we know of Kubernetes, and what we ask the shim to write there.

pub mod outbox;
mod publication;
mod view;
mod service;
pub mod other_annotations;
pub mod annotations;
mod conditions;
mod ranges;
mod usual_ports;
mod records;
mod lineage;
pub mod events;
pub mod access;
pub mod data_plane;

pub use conditions::{CLAIM, Claim, HEALTHY, Published, SERVED, served_by};
pub use lineage::{Host, LeaderLease};
pub use publication::{Holders, Publication};
pub use ranges::{Limit, source_ranges};
pub use records::*;
pub use service::Service;
pub use usual_ports::usual_owner;
pub use view::{Change, Endpoints, Node, View};
