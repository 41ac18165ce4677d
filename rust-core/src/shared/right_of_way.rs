//! Lets a failover's status writes reach the API server ahead of the writes for Nodes that join.

use std::time::Duration;

use parking_lot::Mutex;

use crate::base::clock::Moment;

/// On a slower rack the first write overlaps the detach, and needs no more.
const LASTS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct RightOfWay(Mutex<Option<Moment>>);

impl RightOfWay {
    pub fn take(&self) {
        *self.0.lock() = Some(Moment::now().plus(LASTS));
    }

    /// A failover that begins meanwhile does not prolong the wait.
    pub async fn give(&self) {
        let until = self.0.lock().filter(|&until| until > Moment::now());
        if let Some(until) = until {
            until.arrive().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_failover_that_has_just_begun_is_waited_for() {
        let way = RightOfWay::default();
        assert!(way.give().now_or_never().is_some());
        way.take();
        let mut waiting = Box::pin(way.give());
        assert!(waiting.as_mut().now_or_never().is_none());
        tokio::time::sleep(LASTS / 2).await;
        way.take();
        tokio::time::sleep(LASTS * 3 / 4).await;
        assert!(waiting.now_or_never().is_some() && way.give().now_or_never().is_none());
        tokio::time::sleep(LASTS).await;
        assert!(way.give().now_or_never().is_some());
    }
}
