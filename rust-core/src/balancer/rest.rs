//! The rest after a plan. Each plan covers every Service, so the changes that come meanwhile share the next.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// A plan earns a rest this many times as long as it took.
const FACTOR: u32 = 19;
/// Up to this much earned rest is deferred, so that a few plans follow each other quickly however many Services there are.
const CREDIT: Duration = Duration::from_secs(5);
/// Within the credit, and whenever traffic may be waiting.
const SHORT: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_millis(500);
/// A timer takes this long at least, which a small cluster need not wait.
const TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    None,
    /// A published address is down, or soon may be.
    Outage,
    /// An address is between two nodes.
    Moving,
}

pub struct Rest {
    /// When all that has been earned would be over.
    owed_until: Instant,
}

impl Rest {
    pub fn new() -> Self {
        Self { owed_until: Instant::now() }
    }

    pub async fn after_plan(&mut self, took: Duration, haste: Haste, urgent_news: impl Future<Output = ()>) {
        let (now, earned, is_moving) = (Instant::now(), took * FACTOR, haste == Haste::Moving);
        self.owed_until = (self.owed_until.max(now) + earned).min(now + CREDIT + LONGEST);
        if earned < TICK || (is_moving && took < TICK) {
            return tokio::task::yield_now().await;
        }
        let overdrawn = if haste == Haste::None { self.owed_until - (now + CREDIT) } else { Duration::ZERO };
        // A plan holds the locks that steps need, so they get as much time as it took.
        let longest = SHORT.max(took).max(overdrawn);
        let least = sleep(if is_moving { took } else { SHORT });
        let _ = timeout(earned.min(longest), async { tokio::join!(least, urgent_news) }).await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    async fn rest_after(rest: &mut Rest, took: Duration, haste: Haste, news: impl Future<Output = ()>) -> Duration {
        sleep(took).await;
        let began = Instant::now();
        rest.after_plan(took, haste, news).await;
        began.elapsed()
    }

    async fn overdrawn() -> Rest {
        let mut rest = Rest::new();
        for _ in 0..100 {
            rest_after(&mut rest, ms(20), Haste::None, ready(())).await;
        }
        rest
    }

    #[tokio::test(start_paused = true)]
    async fn plans_without_a_pause_take_a_twentieth_of_the_time() {
        let (mut rest, began) = (Rest::new(), Instant::now());
        for _ in 0..1000 {
            rest_after(&mut rest, ms(20), Haste::None, pending()).await;
        }
        let share = ms(20_000).div_duration_f64(began.elapsed());
        assert!((0.05..0.06).contains(&share), "{share}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_service_after_a_pause_waits_for_no_long_rest() {
        let mut rest = overdrawn().await;
        sleep(ms(5500)).await;
        for _ in 0..5 {
            assert_eq!(rest_after(&mut rest, ms(50), Haste::None, pending()).await, ms(50));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_routine_work_waits_for_a_long_rest() {
        for (took, haste, is_urgent, expected) in [
            (20, Haste::None, false, 380),
            (100, Haste::None, false, 500),
            (20, Haste::None, true, 25),
            (20, Haste::Outage, false, 25),
            (100, Haste::Outage, false, 100),
            (10, Haste::Moving, false, 25),
            (10, Haste::Moving, true, 10),
            (0, Haste::None, false, 0),
        ] {
            let news = async { if is_urgent { ready(()).await } else { pending().await } };
            let rested = rest_after(&mut overdrawn().await, ms(took), haste, news).await;
            assert_eq!(rested, ms(expected), "after {took} ms, urgent: {is_urgent}");
        }
    }
}
