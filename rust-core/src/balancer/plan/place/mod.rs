//! Which node? It answers `act`, makes no step itself, and reads no mark.

mod yielding;
mod outlook;
mod advice;
mod targets;
mod suiting;
mod choice;
mod shortage;
mod search;
mod sleds;
mod eligibility;
mod risks;
mod bookings;
mod ports;
mod exposure;

pub use advice::about_holder;
pub use bookings::Bookings;
pub use eligibility::Requirements;
pub use exposure::{Candidate, SAFE_MODES};
pub use outlook::{probe_holders, probe_others, weaknesses, why_no_failover};
pub use ports::{newly_taken_port, reserved_ports, takeovers};
pub use risks::Risks;
pub use sleds::wait_for_groups;
pub use suiting::suited_members;
pub use targets::{Target, Targets};
pub use yielding::settle_ports;
