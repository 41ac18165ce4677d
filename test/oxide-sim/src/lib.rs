//! A stateful stand-in for the parts of the Oxide API that the controller uses.
//!
//! [`Rack`] is the model: synchronous, deterministic and cloneable. Its own
//! methods are an operator's console, and [`Rack::api`] is the Oxide API as the
//! holder of a token sees it. [`start`] serves a rack over HTTP, and adds what
//! only a network has: latency, faults and counters.

mod error;
mod rack;
mod server;

pub use error::{ApiError, ApiResult};
pub use rack::*;
pub use server::*;
