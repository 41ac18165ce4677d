//! The `check` subcommand.

mod run;
mod host_ports;
mod objects;
mod pools;
mod lines;

pub use run::run;
