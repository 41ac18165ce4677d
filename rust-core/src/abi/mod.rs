//! The C ABI, and the JSON that it carries.

pub mod exports;
mod handles;
pub mod requests;
