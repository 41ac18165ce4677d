//! The client for the Oxide API.

mod http;
mod pages;
mod transport;
mod connections;
mod rules;
mod decode;
mod request;
mod latency;
mod proxy;
mod gate;
mod api;
mod error;

pub use api::{Rack, SAGA_PATIENCE, checked, floating_only, found};
pub use error::{Fault, RackError, RackResult};
pub use gate::Gate;
pub use http::HttpRack;
