//! Whether this replica may still write.

use std::time::Duration;

use parking_lot::Mutex;

use super::clock::Moment;

/// Without leader election it has no end.
#[derive(Default)]
pub struct Lease(Mutex<Option<Moment>>);

impl Lease {
    pub fn hold_for(&self, span: Duration) {
        *self.0.lock() = Some(Moment::now().plus(span));
    }

    pub fn is_held(&self) -> bool {
        self.0.lock().is_none_or(|end| Moment::now() < end)
    }
}
