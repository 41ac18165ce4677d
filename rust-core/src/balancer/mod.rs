//! Load balancers: observe, plan, apply.

#[cfg(test)]
mod scenarios;
mod runner;
mod probes;
mod calls;
mod apply;
mod saga;
mod state;
mod prober;
mod plan;
mod model;

pub use calls::{drain, ensure, exists, release};
pub use model::health::Answer;
pub use model::memory::Memory;
pub use model::output::{AddressRow, Plan, Read, Verdict};
pub use model::step::{PlannedStep, Step};
pub use plan::{Input, plan};
pub use prober::{NetworkProber, Prober};
pub use runner::{read, run};
pub use state::Balancer;
