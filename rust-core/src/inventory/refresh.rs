//! One read shared by every caller that it is fresh enough for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::base::clock::Moment;
use crate::rack::RackResult;

const FIRST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_millis(800);
/// Patient reads this far apart are no burst.
const CALM: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Now,
    /// During a burst, wait a little so that more callers share the read.
    Patient,
}

pub struct Refresh<T> {
    reading: tokio::sync::Mutex<()>,
    latest: Mutex<Option<(Moment, RackResult<T>)>>,
    /// When the latest patient read began, and the gap to leave after it.
    burst: Mutex<Option<(Moment, Duration)>>,
}

impl<T> Default for Refresh<T> {
    fn default() -> Self {
        Self { reading: Default::default(), latest: Mutex::new(None), burst: Mutex::new(None) }
    }
}

impl<T: Clone> Refresh<T> {
    /// The result of a read that began at or after `since`. `read` gets the time that it begins.
    pub async fn since<F>(&self, since: Moment, pace: Pace, read: impl FnOnce(Moment) -> F) -> RackResult<T>
    where
        F: Future<Output = RackResult<T>>,
    {
        let asked = Moment::now();
        let _reading = loop {
            if let Some(result) = self.answer(since, asked) {
                return result;
            }
            let reading = self.reading.lock().await;
            if let Some(result) = self.answer(since, asked) {
                return result;
            }
            let due = self.burst.lock().map(|(began, gap)| began.plus(gap));
            match due.filter(|&due| pace == Pace::Patient && due > Moment::now()) {
                None => break reading,
                Some(due) => {
                    drop(reading);
                    due.arrive().await;
                }
            }
        };
        let began = Moment::now();
        if pace == Pace::Patient {
            let mut burst = self.burst.lock();
            let ongoing = burst.filter(|(previous, _)| previous.elapsed() < CALM);
            *burst = Some((began, ongoing.map_or(FIRST_GAP, |(_, gap)| (gap * 2).min(LONGEST_GAP))));
        }
        self.run(began, read).await
    }

    /// The result of the read that is under way, or else of a new one. Either is as fresh when it arrives.
    pub async fn current<F>(&self, read: impl FnOnce(Moment) -> F) -> RackResult<T>
    where
        F: Future<Output = RackResult<T>>,
    {
        let ended = self.latest.lock().as_ref().map(|(began, _)| *began);
        let _reading = self.reading.lock().await;
        if let Some((_, result)) = self.latest.lock().as_ref().filter(|(began, _)| Some(*began) > ended) {
            return result.clone();
        }
        self.run(Moment::now(), read).await
    }

    async fn run<F: Future<Output = RackResult<T>>>(
        &self,
        began: Moment,
        read: impl FnOnce(Moment) -> F,
    ) -> RackResult<T> {
        let result = read(began).await;
        *self.latest.lock() = Some((began, result.clone()));
        result
    }

    fn answer(&self, since: Moment, asked: Moment) -> Option<RackResult<T>> {
        let latest = self.latest.lock();
        let (began, result) = latest.as_ref()?;
        // A failure is shared only briefly, so that a recovered rack is noticed.
        let usable = result.is_ok() || began.plus(LONGEST_GAP) > asked;
        (*began >= since && usable).then(|| result.clone())
    }

    /// Waits for the read that is under way, and begins none.
    pub async fn idle(&self) {
        drop(self.reading.lock().await);
    }

    pub fn began_within(&self, span: Duration) -> bool {
        self.burst.lock().is_some_and(|(began, _)| began.elapsed() < span)
    }
}

/// One for each instance that is being read, or was a moment ago.
pub struct RefreshByInstance<T = ()>(Mutex<HashMap<Uuid, Arc<Refresh<T>>>>);

impl<T> Default for RefreshByInstance<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> RefreshByInstance<T> {
    pub fn of(&self, instance: Uuid) -> Arc<Refresh<T>> {
        let is_recent =
            |refresh: &Refresh<T>| refresh.latest.lock().as_ref().is_some_and(|(began, _)| began.elapsed() < CALM);
        let mut all = self.0.lock();
        all.retain(|_, refresh| Arc::strong_count(refresh) > 1 || is_recent(refresh));
        all.entry(instance).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_read_answers_only_callers_that_came_before_it() {
        let refresh = Refresh::default();
        let reads = AtomicU32::new(0);
        let ask = |since| {
            refresh.since(since, Pace::Patient, |_| async {
                tokio::time::sleep(Duration::from_millis(20)).await;
                Ok(reads.fetch_add(1, Ordering::Relaxed) + 1)
            })
        };
        let early = Moment::now();
        let late = async {
            tokio::time::sleep(Duration::from_millis(10)).await;
            let since = Moment::now();
            tokio::join!(ask(since), ask(since))
        };
        assert_eq!(tokio::join!(ask(early), ask(early), late), (Ok(1), Ok(1), (Ok(2), Ok(2))));
    }
}
