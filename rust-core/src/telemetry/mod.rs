//! Logs and metrics, which the shim pulls.

pub mod logs;
pub mod metrics;
