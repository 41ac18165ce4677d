//! What Nodes, load balancers, routes and the firewall all work from.

mod connection;
mod scrape;
mod token;
mod state;
mod holding;
mod right_of_way;

pub use connection::Connection;
pub use holding::Holding;
pub use scrape::scrape;
pub use state::Shared;
