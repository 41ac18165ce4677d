//! What the planner, the loop and the executor pass to each other.

pub mod memory;
pub mod history;
pub mod silence;
pub mod output;
pub mod watch;
pub mod read;
pub mod health;
pub mod cut_offs;
pub mod step;
pub mod retry;
pub mod node_problem;
