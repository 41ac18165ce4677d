//! Load balancers: observe, plan, apply.

#[cfg(test)]
mod scenarios;
mod runner;
mod calls;
mod apply;
mod state;
pub mod plan;
mod memory;
mod step;

pub use calls::{drain, ensure, exists, release};
pub use memory::Memory;
pub use runner::{load, run};
pub use state::Balancer;
pub use step::{Allocator, PlannedStep, Step};
