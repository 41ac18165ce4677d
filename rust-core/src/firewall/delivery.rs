//! Whether the rules that Oxide has stored have reached the sleds.
//!
//! Oxide stores a write and then pushes it to each sled, once. A read shows only what is stored.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::clock::{Moment, backoff};
use crate::rack::{Fault, RackError};

/// A write that takes longer than this is taken to hang.
pub const USUAL_WRITE: Duration = Duration::from_millis(500);
/// Oxide waits 60 s for a sled, and goes on when we have left.
const LONGEST_WRITE: Duration = Duration::from_secs(65);
/// Repeats are slow, since every write clears connection state in the whole VPC.
const FIRST_REPEAT: Duration = Duration::from_secs(5);
const SLOWEST_REPEAT: Duration = Duration::from_secs(300);
/// How often to read the rules while a write that got no reply may still be stored.
const LATE_WRITE_LOOK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Write {
    began: Moment,
    /// An older write may reach a sled after this one.
    overlaps: bool,
}

/// One VPC's. Each `Moment` of a write is when it began.
#[derive(Default)]
pub struct Delivery {
    under_way: usize,
    last_end: Option<Moment>,
    /// By UID, the latest write of each Service whose rules no good write has carried yet.
    changed: BTreeMap<String, Moment>,
    succeeded: Option<Moment>,
    /// The latest write that failed since then and may be stored.
    failed: Option<(Moment, RackError)>,
    /// The latest write that overlapped, until a later one succeeds alone.
    overlapped: Option<Moment>,
    repeats: u32,
    /// Until when a write that we left hanging may reach a sled.
    may_push_until: Option<Moment>,
    /// Until when a write that got no reply may be stored.
    may_store_until: Option<Moment>,
}

impl Delivery {
    /// A write that changes no Service's rules is a repeat.
    pub fn begin(&mut self, uids: Vec<String>) -> Write {
        let began = Moment::now();
        let overlaps = self.under_way > 0 || self.may_push_until > Some(began);
        self.under_way += 1;
        self.repeats += u32::from(uids.is_empty());
        self.changed.extend(uids.into_iter().map(|uid| (uid, began)));
        if overlaps {
            self.overlapped = Some(began);
        }
        Write { began, overlaps }
    }

    pub fn succeed(&mut self, write: Write) {
        self.end();
        self.repeats = 0;
        self.succeeded = self.succeeded.max(Some(write.began));
        self.changed.retain(|_, changed| *changed > write.began);
        self.failed.take_if(|(failed, _)| *failed < write.began);
        self.overlapped.take_if(|overlapped| !write.overlaps && *overlapped < write.began);
    }

    pub fn fail(&mut self, write: Write, error: RackError, may_be_stored: bool) {
        self.end();
        let is_unanswered = error.fault == Fault::NoReply;
        if is_unanswered {
            let over = Some(write.began.plus(LONGEST_WRITE));
            self.may_store_until = self.may_store_until.max(over);
            self.may_push_until = self.may_push_until.max(over.filter(|_| write.began.elapsed() >= USUAL_WRITE));
        }
        if (may_be_stored || is_unanswered) && self.succeeded < Some(write.began) {
            let (earlier, earlier_error) = self.failed.take().unzip();
            self.failed = Some((write.began.max(earlier.unwrap_or(write.began)), error.or_earlier(earlier_error)));
        } else if self.failed.is_none() {
            self.changed.retain(|_, changed| *changed != write.began || self.under_way > 0);
        }
    }

    fn end(&mut self) {
        self.under_way -= 1;
        self.last_end = Some(Moment::now());
    }

    /// The UIDs of the Services whose rules a sled may lack, and why.
    pub fn undelivered(&self) -> impl Iterator<Item = (String, RackError)> {
        let failed = self.failed.iter();
        failed.flat_map(|(_, error)| self.changed.keys().map(|uid| (uid.clone(), error.clone())))
    }

    /// When to write the rules again although they are stored.
    pub fn repeat_at(&self) -> Option<Moment> {
        let last_end = self.last_end.filter(|_| self.under_way == 0)?;
        let rested = Some(last_end.plus(backoff(self.repeats + 1, FIRST_REPEAT, SLOWEST_REPEAT)));
        match self.failed {
            Some(_) => rested,
            None => self.overlapped.and(rested.max(self.may_push_until)),
        }
    }

    /// When to read the rules again, whatever else happens.
    pub fn look_at(&self) -> Option<Moment> {
        let now = Moment::now();
        let for_late_write = (self.may_store_until > Some(now)).then(|| now.plus(LATE_WRITE_LOOK));
        for_late_write.into_iter().chain(self.repeat_at()).min()
    }

    pub fn is_done(&self) -> bool {
        self.under_way == 0 && self.look_at().is_none()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, advance};

    use super::*;

    fn change(delivery: &mut Delivery, uid: &str) -> Write {
        delivery.begin(vec![uid.to_owned()])
    }

    fn error(fault: Fault) -> RackError {
        RackError::new(fault, "failed")
    }

    fn warned(delivery: &Delivery) -> Vec<String> {
        delivery.undelivered().map(|(uid, _)| uid).collect()
    }

    /// Waits for the next repeat and begins it. Also returns the seconds waited.
    async fn repeat(delivery: &mut Delivery) -> (Write, u64) {
        let began = Instant::now();
        delivery.repeat_at().unwrap().arrive().await;
        (delivery.begin(Vec::new()), began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_stored_failure_is_repeated_ever_more_slowly_until_one_succeeds() {
        let mut delivery = Delivery::default();
        let mut write = change(&mut delivery, "a");
        for expected in [5, 10, 20, 40, 80, 160, 300, 300] {
            delivery.fail(write, error(Fault::Internal), true);
            let (next, waited) = repeat(&mut delivery).await;
            assert_eq!((waited, warned(&delivery)), (expected, vec!["a".to_owned()]));
            write = next;
        }
        delivery.succeed(write);
        assert!(delivery.is_done() && warned(&delivery).is_empty());
    }

    #[test]
    fn a_refused_write_needs_no_repeat() {
        let mut delivery = Delivery::default();
        let write = change(&mut delivery, "a");
        delivery.fail(write, error(Fault::Forbidden), false);
        assert!(delivery.is_done() && warned(&delivery).is_empty());
    }

    #[test]
    fn an_older_success_does_not_answer_for_a_newer_failure() {
        let mut delivery = Delivery::default();
        let [older, newer] = ["a", "b"].map(|uid| change(&mut delivery, uid));
        delivery.fail(newer, error(Fault::Internal), true);
        assert_eq!(delivery.repeat_at(), None);
        delivery.succeed(older);
        assert_eq!(warned(&delivery), ["b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_overlapped_are_followed_by_one_alone() {
        let mut delivery = Delivery::default();
        let [older, newer] = ["a", "b"].map(|uid| change(&mut delivery, uid));
        delivery.succeed(newer);
        delivery.fail(older, error(Fault::Internal), true);
        assert!(warned(&delivery).is_empty());
        let (last, _) = repeat(&mut delivery).await;
        delivery.succeed(last);
        assert!(delivery.is_done());
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_we_left_hanging_is_outlasted() {
        let mut delivery = Delivery::default();
        let left = change(&mut delivery, "a");
        advance(Duration::from_secs(15)).await;
        delivery.fail(left, error(Fault::NoReply), false);
        let (early, _) = repeat(&mut delivery).await;
        delivery.succeed(early);
        assert!(warned(&delivery).is_empty() && delivery.look_at() < delivery.repeat_at());

        let (last, waited) = repeat(&mut delivery).await;
        assert_eq!(waited, 65 - 15 - 5);
        delivery.succeed(last);
        assert!(delivery.is_done());
    }
}
