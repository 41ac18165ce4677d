//! The C ABI, and the JSON that it carries.

mod allocator;
pub mod exports;
mod handles;
pub mod requests;
