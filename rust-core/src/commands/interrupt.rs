//! Ctrl-C, which like the signal concerns the whole process.
//!
//! Cancelling the call would lose its report, and leave behind what it had made.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_REQUESTED: AtomicBool = AtomicBool::new(false);

pub fn request() {
    IS_REQUESTED.store(true, Ordering::Relaxed);
}

/// Whether to begin nothing new.
pub fn is_requested() -> bool {
    IS_REQUESTED.load(Ordering::Relaxed)
}
