//! The rest after a plan. Each plan covers every Service, so the changes that come meanwhile share the next.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// A plan earns a rest this many times as long as it took.
const FACTOR: u32 = 19;
/// So much of that may be put off, which lets a few plans follow each other quickly however many Services there are.
const CREDIT: Duration = Duration::from_secs(5);
/// Within the credit, and when a change may call for a failover.
const SHORT: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_millis(500);
/// A timer takes this long at least, which a small cluster need not wait.
const TICK: Duration = Duration::from_millis(1);

pub struct Rest {
    /// When all that has been earned would be over.
    owed_until: Instant,
}

impl Rest {
    pub fn new() -> Self {
        Self { owed_until: Instant::now() }
    }

    /// `is_moving` says that an address is between two nodes.
    pub async fn after_plan(&mut self, took: Duration, is_moving: bool, urgent_news: impl Future<Output = ()>) {
        let (now, earned) = (Instant::now(), took * FACTOR);
        self.owed_until = (self.owed_until.max(now) + earned).min(now + CREDIT + LONGEST);
        if earned < TICK || (is_moving && took < TICK) {
            return tokio::task::yield_now().await;
        }
        // A plan holds the locks that steps need, so they get as much time as it took.
        let longest = SHORT.max(took).max(self.owed_until - (now + CREDIT));
        let least = sleep(if is_moving { took } else { SHORT });
        let _ = timeout(earned.min(longest), async { tokio::join!(least, urgent_news) }).await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    const PLAN: Duration = Duration::from_millis(20);

    async fn plan_and_rest(rest: &mut Rest, is_moving: bool, news: impl Future<Output = ()>) -> Duration {
        sleep(PLAN).await;
        let began = Instant::now();
        rest.after_plan(PLAN, is_moving, news).await;
        began.elapsed()
    }

    async fn exhausted() -> Rest {
        let mut rest = Rest::new();
        for _ in 0..100 {
            plan_and_rest(&mut rest, false, ready(())).await;
        }
        rest
    }

    #[tokio::test(start_paused = true)]
    async fn plans_without_a_pause_take_a_twentieth_of_the_time() {
        let (mut rest, began) = (Rest::new(), Instant::now());
        for _ in 0..1000 {
            plan_and_rest(&mut rest, false, pending()).await;
        }
        let share = (PLAN * 1000).div_duration_f64(began.elapsed());
        assert!((0.05..0.06).contains(&share), "{share}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_service_after_a_pause_waits_for_no_long_rest() {
        let mut rest = exhausted().await;
        assert_eq!(plan_and_rest(&mut rest, false, pending()).await, PLAN * FACTOR);
        sleep(CREDIT + LONGEST).await;
        for _ in 0..10 {
            assert_eq!(plan_and_rest(&mut rest, false, pending()).await, SHORT);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_news_waits_for_no_long_rest() {
        let mut rest = exhausted().await;
        assert_eq!(plan_and_rest(&mut rest, false, ready(())).await, SHORT);
        assert_eq!(plan_and_rest(&mut rest, true, ready(())).await, PLAN);
    }
}
