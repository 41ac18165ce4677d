//! The `check` subcommand.

mod run;
mod objects;
mod lines;

pub use run::run;
