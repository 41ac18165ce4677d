//! The C ABI, and the JSON that it carries.

pub mod exports;
mod handles;
pub mod requests;

/// Every plan and every list frees many small blocks among those that stay, and glibc's heap would grow around them.
/// Its settings are in `.cargo/config.toml`.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
