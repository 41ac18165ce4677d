//! Managed VPC firewall rules.

mod coverage;
mod merge;
mod opening;
mod sync;

pub use coverage::closed_ports;
pub use merge::{Desired, Merged, Wish, merge};
pub use opening::Opening;
pub use sync::{Firewall, Report, overflow_message, run};
