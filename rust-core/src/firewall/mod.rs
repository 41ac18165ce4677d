//! Managed VPC firewall rules.

mod sync;
mod merge;
mod coverage;
mod service_rules;

pub use coverage::closed_ports;
pub use merge::{Desired, Merged, RuleIntent, merge};
pub use service_rules::ServiceRules;
pub use sync::{Firewall, Report, overflow_message, run};
