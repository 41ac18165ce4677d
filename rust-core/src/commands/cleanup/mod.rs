//! `cleanup`: lists and removes what bears one cluster's mark.

mod run;
mod addresses;
mod rules;
mod routes;
mod scope;

pub use run::run;
