//! Whether this replica may still write.

use std::time::Duration;

use parking_lot::Mutex;

use super::clock::Moment;

/// Why a write was not made.
pub const LAPSED: &str = "not sent, because this replica does not hold the lease";

/// Without leader election it has no end.
pub struct Lease {
    end: Mutex<Option<Moment>>,
    /// The zero of `clock`.
    origin: Moment,
}

impl Default for Lease {
    fn default() -> Self {
        Self { end: Mutex::default(), origin: Moment::now() }
    }
}

impl Lease {
    pub fn hold_for(&self, span: Duration) {
        *self.end.lock() = Some(Moment::now().plus(span));
    }

    /// The shim names the end on this clock, so that a message that is delayed cannot move it.
    pub fn clock(&self) -> Duration {
        self.origin.elapsed()
    }

    /// Returns whether the lease had lapsed.
    pub fn hold_until(&self, end: Duration) -> bool {
        let earlier = self.end.lock().replace(self.origin.plus(end));
        earlier.is_some_and(|earlier| earlier <= Moment::now())
    }

    pub fn is_held(&self) -> bool {
        self.end.lock().is_none_or(|end| Moment::now() < end)
    }
}
