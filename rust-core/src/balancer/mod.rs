//! Load balancers: observe, plan, apply.

mod apply;
mod calls;
mod claim;
mod memory;
pub mod plan;
pub mod request;
mod runner;
#[cfg(test)]
mod scenarios;
mod step;

pub use calls::{drain, ensure, exists, release};
pub use claim::Claim;
pub use memory::Memory;
pub use request::Request;
pub use runner::{Balancer, load, run};
pub use step::{Allocator, Order, Step};
