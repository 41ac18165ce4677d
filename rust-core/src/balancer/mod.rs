//! Load balancers: observe, plan, apply.

#[cfg(test)]
mod scenarios;
mod runner;
mod rest;
mod standby;
mod reads;
mod probes;
mod calls;
mod apply;
mod saga;
mod telling;
mod state;
mod prober;
mod handshake;
mod plan;
mod model;

pub use calls::{drain, ensure, exists, release};
pub use model::{AddressRow, Answer, Memory, Plan, PlannedStep, Read, Reports, Step, Verdict};
pub use plan::{Input, plan};
pub use prober::{NetworkProber, ProbeConnection, Prober};
pub use reads::{read, watch};
pub use runner::run;
pub use standby::Standby;
pub use state::Balancer;
