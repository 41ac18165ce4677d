//! What Nodes, load balancers, routes and the firewall all work from.

mod connection;
mod state;

pub use connection::Connection;
pub use state::Shared;
