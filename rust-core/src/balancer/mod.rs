//! Load balancers: observe, plan, apply.

#[cfg(test)]
mod scenarios;
mod runner;
mod calls;
mod apply;
mod saga;
mod state;
mod plan;
mod model;

pub use calls::{drain, ensure, exists, release};
pub use model::memory::Memory;
pub use model::output::{AddressRow, Plan, Read, Verdict};
pub use model::step::{Allocator, PlannedStep, Step};
pub use plan::{Input, plan};
pub use runner::{read, run};
pub use state::Balancer;
