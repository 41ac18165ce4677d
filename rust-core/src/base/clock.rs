//! Points in time that never compare equal.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::Instant;

/// A point in time. Safety rests on "this read began after that write", so two
/// readings of the clock are ordered even when the clock has not advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    at: Instant,
    order: u64,
}

/// One reading of both clocks, so that a step of the wall clock moves no deadline of this process's.
static ANCHOR: LazyLock<(Instant, i64)> = LazyLock::new(|| (Instant::now(), Utc::now().timestamp_millis()));

impl Moment {
    pub fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { at: Instant::now(), order: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn ago(span: Duration) -> Self {
        Self::now().minus(span)
    }

    /// For a time by another's clock. One that is still to come is taken to be now.
    pub fn of(time: DateTime<Utc>) -> Self {
        Self::ago((Utc::now() - time).to_std().unwrap_or_default())
    }

    /// In Unix milliseconds, for what the next leader must know.
    pub fn stored(self) -> i64 {
        let (at, unix) = *ANCHOR;
        let nanos = (self.at - at).as_nanos() as i128 - (at - self.at).as_nanos() as i128;
        unix + nanos.div_euclid(1_000_000) as i64
    }

    /// How long ago a stored time is.
    pub fn since_stored(self, time: i64) -> Duration {
        Duration::from_millis(self.stored().saturating_sub(time).try_into().unwrap_or(0))
    }

    pub fn minus(self, span: Duration) -> Self {
        Self { at: self.at.checked_sub(span).unwrap_or(self.at), order: 0 }
    }

    pub fn plus(self, span: Duration) -> Self {
        Self { at: self.at + span, order: 0 }
    }

    pub fn elapsed(self) -> Duration {
        self.at.elapsed()
    }

    pub async fn arrive(self) {
        tokio::time::sleep_until(self.at).await;
    }
}

/// `first`, doubled for each failure after the first, up to `limit`.
pub fn backoff(failures: u32, first: Duration, limit: Duration) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(limit)
}
