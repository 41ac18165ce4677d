//! Instances for which Oxide has not finished an attach or a detach, as when their sled is down.

use std::collections::HashMap;
use std::time::Duration;

use uuid::Uuid;

use super::retry::Retry;
use crate::base::clock::Moment;

/// A start fails while an address is in transition, so the rest outlasts the saga by this much.
const REST_MARGIN: Duration = Duration::from_secs(5);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Silence {
    /// When the call was sent that shows it.
    pub sent: Moment,
    /// Until then the instance gets no attach or detach, and afterwards one at a time.
    pub rest_until: Moment,
    /// Calls in a row that left no trace in Oxide, and when the last one ended.
    unanswered: u32,
    noted: Moment,
}

#[derive(Default)]
pub struct Silences(HashMap<Uuid, Silence>);

impl Silences {
    pub fn get(&self, instance: Uuid) -> Option<Silence> {
        self.0.get(&instance).copied()
    }

    /// The saga that was asked for at `sent` is still under way.
    pub fn note_waiting(&mut self, instance: Uuid, sent: Moment) {
        self.note(instance, sent, 0, sent.elapsed() + REST_MARGIN);
    }

    pub fn note_unanswered(&mut self, instance: Uuid, sent: Moment) {
        // Calls that were sent together count once.
        let count = self.get(instance).map_or(1, |known| known.unanswered + u32::from(known.noted < sent));
        self.note(instance, sent, count, Retry::Unanswered.rest(count, Duration::ZERO));
    }

    fn note(&mut self, instance: Uuid, sent: Moment, unanswered: u32, rest: Duration) {
        let (noted, known) = (Moment::now(), self.get(instance));
        let sent = known.map_or(sent, |known| known.sent.max(sent));
        let rest_until = known.map_or(noted, |known| known.rest_until).max(noted.plus(rest));
        self.0.insert(instance, Silence { sent, rest_until, unanswered, noted });
    }

    pub fn end(&mut self, instance: Uuid) {
        self.0.remove(&instance);
    }

    pub fn forget_old(&mut self, now: Moment) {
        self.0.retain(|_, silence| silence.rest_until.plus(REMEMBERED_FOR) > now);
    }
}
