//! What we know of Kubernetes: the records the shim sends, and the view made of them.

pub mod access;
mod records;
mod view;

pub use records::*;
pub use view::{Change, Endpoints, Node, Service, View};
