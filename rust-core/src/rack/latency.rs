//! How long requests take, and so how long a read may go unanswered before it is sent a second time.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// These read one object, and are made regularly.
const SINGLE_READS: [&str; 2] = ["project_view", "instance_view"];

/// What the latest two replies took.
#[derive(Clone, Copy, Default)]
struct Latest([Duration; 2]);

impl Latest {
    fn record(&mut self, took: Duration) {
        self.0 = [self.0[1], took];
    }

    /// Zero until there have been two.
    fn usual(self) -> Duration {
        self.0[0].min(self.0[1])
    }
}

#[derive(Default)]
pub struct Latencies {
    by_operation: Mutex<HashMap<&'static str, Latest>>,
    single_reads: Mutex<Latest>,
}

impl Latencies {
    pub fn record(&self, operation: &'static str, took: Duration) {
        self.by_operation.lock().entry(operation).or_default().record(took);
        if SINGLE_READS.contains(&operation) {
            self.single_reads.lock().record(took);
        }
    }

    /// Zero until there have been two.
    pub fn of_single_read(&self) -> Duration {
        self.single_reads.lock().usual()
    }

    /// Longer for an operation that is always slow, so that a busy rack does not get every read twice.
    pub fn patience(&self, operation: &str) -> Duration {
        let latest = self.by_operation.lock().get(operation).copied().unwrap_or_default();
        LEAST_PATIENCE.max(latest.usual() * 3 / 2)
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
