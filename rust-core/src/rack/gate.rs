//! Bounds the requests in flight, and lets failover go ahead of bulk work.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// How long a bulk slot stays unused after the rack struggled with its request.
const REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Urgent,
    Bulk,
}

pub struct Gate {
    slots: Arc<Semaphore>,
    /// Fewer than `slots`, so that stuck bulk requests cannot take them all.
    bulk_slots: Arc<Semaphore>,
    /// Only one bulk request at a time queues for a slot, so urgent ones overtake the rest.
    bulk_turn: Mutex<()>,
}

pub struct Pass {
    _slot: OwnedSemaphorePermit,
    bulk_slot: Option<OwnedSemaphorePermit>,
}

impl Gate {
    pub fn new(limit: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(limit)),
            bulk_slots: Arc::new(Semaphore::new(limit - limit / 4)),
            bulk_turn: Mutex::new(()),
        }
    }

    pub(super) async fn enter(&self, priority: Priority) -> Pass {
        let take = async |slots: &Arc<Semaphore>| slots.clone().acquire_owned().await.expect("never closed");
        if priority == Priority::Urgent {
            return Pass { _slot: take(&self.slots).await, bulk_slot: None };
        }
        let bulk_slot = Some(take(&self.bulk_slots).await);
        let _turn = self.bulk_turn.lock().await;
        Pass { _slot: take(&self.slots).await, bulk_slot }
    }
}

impl Pass {
    /// Leaves after a sign of overload. The more requests fail, the fewer bulk requests are sent.
    pub fn back_off(self) {
        if let Some(slot) = self.bulk_slot {
            tokio::spawn(async move {
                tokio::time::sleep(REST).await;
                drop(slot);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn bulk_work_leaves_room_for_urgent_work() {
        let gate = Gate::new(4);
        let mut held = futures::future::join_all([Priority::Bulk; 3].map(|p| gate.enter(p))).await;
        assert!(gate.enter(Priority::Bulk).now_or_never().is_none());
        held.push(gate.enter(Priority::Urgent).await);
        assert!(gate.enter(Priority::Urgent).now_or_never().is_none());
    }

    #[tokio::test]
    async fn urgent_work_overtakes_queued_bulk_work() {
        let gate = Gate::new(2);
        let held = (gate.enter(Priority::Urgent).await, gate.enter(Priority::Urgent).await);
        let mut queue = [Priority::Bulk, Priority::Bulk, Priority::Urgent].map(|p| Box::pin(gate.enter(p)));
        for waiter in &mut queue {
            assert!(poll!(waiter).is_pending());
        }
        drop(held);
        let _first = poll!(&mut queue[0]);
        assert!(poll!(&mut queue[1]).is_pending());
        assert!(poll!(&mut queue[2]).is_ready());
    }

    #[tokio::test(start_paused = true)]
    async fn a_struggling_rack_slows_bulk_work_only() {
        let gate = Gate::new(1);
        gate.enter(Priority::Bulk).await.back_off();
        assert!(gate.enter(Priority::Bulk).now_or_never().is_none());
        assert!(gate.enter(Priority::Urgent).now_or_never().is_some());
        gate.enter(Priority::Bulk).await;
    }
}
