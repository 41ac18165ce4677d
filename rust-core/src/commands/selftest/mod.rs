//! `selftest`: tries on a rack what the controller and its simulator assume of Oxide.

mod run;
mod trial;
mod allocation;
mod access;
mod temporary;
mod report;

pub use run::run;
