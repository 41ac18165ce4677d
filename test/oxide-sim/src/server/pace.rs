//! How long a saga lasts in real time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Sim;
use crate::{Rack, Saga};

/// Tests change the rack through a plain lock, so a saga that waits has to look again.
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub saga_time: Duration,
    pub hang_time: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { saga_time: Duration::ZERO, hang_time: Duration::from_secs(60) }
    }
}

impl Sim {
    /// How long a saga of this age has still to run, as things stand.
    pub(super) fn time_left<T>(&self, rack: &Rack, saga: &Saga<T>, age: Duration) -> Duration {
        let pace = self.conditions().pace;
        if rack.is_blocked(saga) { pace.hang_time } else { pace.saga_time }.saturating_sub(age)
    }

    pub(super) async fn wait_for<T>(&self, saga: &Saga<T>) {
        let began = Instant::now();
        loop {
            let left = self.time_left(&self.rack(), saga, began.elapsed());
            if left.is_zero() {
                return;
            }
            sleep(left.min(POLL)).await;
        }
    }
}
