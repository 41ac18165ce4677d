//! The core of the Oxide cloud controller manager: every decision and every
//! Oxide call. The Go shim reaches it through [`abi`].
//!
//! Here and in each `mod.rs`, a module may import only those declared after it. `make lint` checks that.

pub mod abi;
pub mod app;
pub mod commands;
pub mod balancer;
mod nodes;
mod routes;
pub mod firewall;
pub mod shared;
pub mod inventory;
pub mod rack;
pub mod cluster;
pub mod config;
pub mod telemetry;
pub mod base;
