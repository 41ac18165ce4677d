//! The core's allocator. Its settings are in `.cargo/config.toml`.

/// Every plan and every list frees many small blocks among those that stay, and glibc's heap would grow around them.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
