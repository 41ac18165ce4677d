//! Managed VPC firewall rules.

mod sync;
mod merge;
mod ownership;
mod desired;
mod coverage;
mod service_rules;

pub use coverage::closed_ports;
pub use desired::{Desired, RuleIntent};
pub use merge::{Merged, merge};
pub use service_rules::ServiceRules;
pub use sync::{Firewall, Report, overflow_message, run};
