//! How long requests take, and so how long a read may go unanswered before it is sent a second time.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// These read one object, and are made regularly.
const SINGLE_READS: [&str; 2] = ["project_view", "instance_view"];
const ANY_SINGLE_READ: &str = "";

/// What the latest two replies to each operation took.
#[derive(Default)]
pub struct Latencies(Mutex<HashMap<&'static str, [Duration; 2]>>);

impl Latencies {
    pub fn record(&self, operation: &'static str, took: Duration) {
        let mut all = self.0.lock();
        for key in std::iter::once(operation).chain(SINGLE_READS.contains(&operation).then_some(ANY_SINGLE_READ)) {
            let latest = all.entry(key).or_default();
            *latest = [latest[1], took];
        }
    }

    /// Zero until there have been two.
    pub fn of_single_read(&self) -> Duration {
        self.usual(ANY_SINGLE_READ)
    }

    fn usual(&self, operation: &str) -> Duration {
        self.0.lock().get(operation).map_or(Duration::ZERO, |&[earlier, later]| earlier.min(later))
    }

    /// Longer for an operation that is always slow, so that a busy rack does not get every read twice.
    pub fn patience(&self, operation: &str) -> Duration {
        LEAST_PATIENCE.max(self.usual(operation) * 3 / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lasting_slowness_lengthens_the_wait() {
        let latencies = Latencies::default();
        let after = |seconds| {
            latencies.record("list", Duration::from_secs(seconds));
            (latencies.patience("list").as_secs(), latencies.patience("view").as_secs())
        };
        assert_eq!([after(4), after(4), after(0)], [(1, 1), (6, 1), (1, 1)]);
    }
}
