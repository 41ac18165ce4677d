//! The core of the Oxide cloud controller manager: every decision and every
//! Oxide call. The Go shim reaches it through [`ffi`].

pub mod balancer;
mod boundary;
pub mod clock;
pub mod cluster;
pub mod config;
mod connection;
pub mod controller;
pub mod error;
pub mod events;
mod explain;
pub mod ffi;
pub mod firewall;
pub mod inventory;
mod logs;
pub mod mark;
pub mod metrics;
mod naming;
pub mod net;
mod nodes;
pub mod outbox;
pub mod protocol;
pub mod rack;
mod routes;
mod selector;
mod text;
