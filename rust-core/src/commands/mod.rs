//! The subcommands. They read Oxide and the view, and write to neither.

mod answer;
mod check;
mod plan;
mod addresses;
mod dry_run;
mod question;
mod output;

pub use answer::answer;
pub use question::{Cluster, Command, HostPort, Question};
