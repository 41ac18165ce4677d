//! Whether the cluster's service proxy cuts off a node whose IP is in a Service's status.

#[cfg(test)]
mod tests;
mod hazards;
mod objects;

pub use hazards::{hazard, shows_proxy};
pub use objects::{Container, Content, Kind, Object, Outcome, Reading, objects, refused};
