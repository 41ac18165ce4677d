//! The answers behind the framework's `Routes`: a VPC route for each pod CIDR.

mod calls;
mod snapshot;

pub use calls::{Routes, create, delete, list};
pub use snapshot::RouteSnapshot;
