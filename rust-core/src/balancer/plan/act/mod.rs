//! Which step is next? It decides neither whose an address is, nor what a status says.

mod stage;
mod serve;
mod drains;
mod moves;
mod telling;
mod release;
mod recovery;
mod marks;
mod actions;

pub use actions::{Actions, Outcome};
pub use recovery::owed_restarts;
pub use stage::act;
