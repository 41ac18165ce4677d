//! Sees an attach or a detach through. Oxide runs each as a saga, which outlives its request and may be rolled back.

use std::time::Duration;

use uuid::Uuid;

use super::state::Balancer;
use crate::base::clock::{Moment, backoff};
use crate::base::net::AddressKind;
use crate::inventory::{Address, AddressApi, Progress, Session};
use crate::rack::{Fault, RackError, RackResult, SAGA_PATIENCE};
use crate::shared::Shared;

/// A saga that has run for this long is waiting for a sled.
const SILENT_AFTER: Duration = Duration::from_secs(4);
/// Oxide gives up on a sled after 60 s, so a saga older than this has lost its Nexus.
const ABANDONED_AFTER: Duration = Duration::from_secs(70);
/// By this long after its request was given up, a saga that waited for a dead sled has been undone.
const UNDONE_AFTER: Duration = Duration::from_secs(61);
const FIRST_LOOK_GAP: Duration = Duration::from_millis(100);
const LONGEST_LOOK_GAP: Duration = Duration::from_millis(500);

pub struct Saga<'a> {
    pub shared: &'a Shared,
    pub balancer: &'a Balancer,
    pub session: &'a Session,
    pub address: &'a Address,
    pub instance: Uuid,
    /// `Attached` or `Detached`.
    pub goal: Progress,
}

/// What the requests of one step may have left running in Oxide.
#[derive(Default)]
struct Leftovers {
    /// When the last request with no reply was given up.
    unanswered: Option<Moment>,
    was_under_way: bool,
}

impl Saga<'_> {
    /// Succeeds only once the saga is known to have finished.
    pub async fn run(&self) -> RackResult<()> {
        let mut leftovers = Leftovers::default();
        let result = self.see_through(&mut leftovers).await;
        // The undo of a subnet's attach deletes its entry in the switch, whoever holds it by then, and the API
        // shows only the first undo of two. So the step keeps the address from any other until both have come.
        let may_undo_next = self.address.kind == AddressKind::ExternalSubnet
            && self.goal == Progress::Attached
            && leftovers.was_under_way;
        if let Some(given_up) = leftovers.unanswered.filter(|_| may_undo_next && result.is_err()) {
            tokio::time::sleep(UNDONE_AFTER.saturating_sub(given_up.elapsed())).await;
        }
        result
    }

    async fn see_through(&self, leftovers: &mut Leftovers) -> RackResult<()> {
        let began = Moment::now();
        let Some(error) = self.send(leftovers).await? else { return Ok(()) };
        let was_cut_off = began.elapsed() < SAGA_PATIENCE;
        let mut progress = self.look(Moment::now(), true, began).await?;
        leftovers.was_under_way = progress == Progress::UnderWay;
        // A second request stands in for one that never arrived, and finishes a saga whose Nexus has died.
        // A detach that merely takes long gets none: on a dead sled each would get in the way of the auto-restart.
        let is_worth_repeating = progress != Progress::UnderWay || was_cut_off || self.goal == Progress::Attached;
        if progress != self.goal && is_worth_repeating && error.fault == Fault::NoReply {
            match self.send(leftovers).await {
                Ok(None) => return Ok(()),
                Err(refusal) if !(leftovers.was_under_way && refusal.fault.is_transient()) => return Err(refusal),
                // The first may still finish.
                _ => {}
            }
            progress = self.look(Moment::now(), true, began).await?;
            leftovers.was_under_way |= progress == Progress::UnderWay;
        }
        if progress != self.goal && progress != Progress::UnderWay {
            if error.fault == Fault::NoReply {
                self.balancer.memory.lock().history.silences.note_unanswered(self.instance, began);
            }
            return Err(error);
        }
        self.follow(progress, began).await
    }

    /// `Ok(Some(_))` is an error that leaves open whether the request took effect.
    async fn send(&self, leftovers: &mut Leftovers) -> RackResult<Option<RackError>> {
        let (api, id) =
            (AddressApi { rack: self.shared.writer(self.session)?, kind: self.address.kind }, self.address.id);
        let holder = (self.goal == Progress::Attached).then_some(self.instance);
        let reply = match holder {
            Some(instance) => api.attach(id, instance).await,
            None => api.detach(id).await,
        };
        match reply {
            Ok(()) => {
                self.session.inventory.lock().addresses.finish_attachment(self.address, holder);
                self.balancer.memory.lock().history.silences.end(self.instance);
                Ok(None)
            }
            Err(error) if error.fault.is_ambiguous() => {
                self.session.inventory.lock().addresses.doubt_attachment(self.address);
                if error.fault == Fault::NoReply {
                    leftovers.unanswered = Some(Moment::now());
                }
                Ok(Some(error))
            }
            Err(error) => Err(error),
        }
    }

    async fn follow(&self, mut progress: Progress, began: Moment) -> RackResult<()> {
        for looks in 1.. {
            if progress != Progress::UnderWay || began.elapsed() > ABANDONED_AFTER {
                break;
            }
            if began.elapsed() > SILENT_AFTER {
                self.balancer.memory.lock().history.silences.note_waiting(self.instance, began);
                self.shared.note_change();
            }
            let since = Moment::now();
            tokio::time::sleep(backoff(looks, FIRST_LOOK_GAP, LONGEST_LOOK_GAP)).await;
            progress = self.look(since, false, began).await?;
        }
        if progress == self.goal || progress == Progress::UnderWay {
            self.balancer.memory.lock().history.silences.end(self.instance);
        }
        let outcome = match progress {
            _ if progress == self.goal => return Ok(()),
            Progress::UnderWay => "did not finish",
            _ => "gave up on",
        };
        let what = if self.goal == Progress::Attached { "attaching" } else { "detaching" };
        Err(RackError::new(Fault::NoReply, format!("Oxide {outcome} {what} {}", self.address.ip)))
    }

    /// Tries until Oxide answers, since no other step for the address is safe before that.
    async fn look(&self, since: Moment, by_id: bool, began: Moment) -> RackResult<Progress> {
        let mut result = self.session.progress(self.address, self.instance, since, by_id).await;
        while result.as_ref().is_err_and(|error| error.fault.is_transient()) && began.elapsed() < ABANDONED_AFTER {
            tokio::time::sleep(LONGEST_LOOK_GAP).await;
            result = self.session.progress(self.address, self.instance, since, false).await;
        }
        result
    }
}
