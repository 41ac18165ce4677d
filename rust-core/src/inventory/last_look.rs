//! The last look before a move, at the address and at the node that is to get it.

use std::time::Duration;

use futures::future::join;
use uuid::Uuid;

use super::objects::{Address, Instance};
use super::refresh::Pace;
use super::session::Session;
use crate::base::clock::Moment;
use crate::rack::RackResult;

const RUNNING_LASTS: Duration = Duration::from_secs(3);
const INSTANCE_PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    /// The address as it is now, and whether the instance `to` still runs.
    pub async fn look_before_move(&self, known: &Address, to: Uuid) -> RackResult<(Option<Address>, bool)> {
        let address = tokio::select! {
            biased;
            true = async { self.await_fresh_list(known).await && self.was_read_lately(to) } => {
                self.inventory.lock().addresses.get(known.id).cloned()
            }
            (address, ()) = join(self.read_address(known), self.look_at_instance(to)) => address?,
        };
        Ok((address, self.inventory.lock().instances.get(to).is_some_and(Instance::is_up)))
    }

    /// Waits only for a list that is under way already.
    async fn await_fresh_list(&self, known: &Address) -> bool {
        if !self.has_just_been_listed(known) {
            self.addresses[known.kind as usize].idle().await;
        }
        self.has_just_been_listed(known)
    }

    /// A read of one address is a round trip old when it arrives. A list that is no older, give or take a tenth, does as well.
    fn has_just_been_listed(&self, known: &Address) -> bool {
        let table = &self.inventory.lock().addresses[known.kind];
        let Some((began, ended)) = table.listed.zip(table.tried).filter(|_| table.error.is_none()) else {
            return false;
        };
        // The rack may have become quicker since the last single read, which the list itself then shows.
        let round_trip = self.rack.round_trip().min(began.elapsed().saturating_sub(ended.elapsed()));
        began.elapsed() < round_trip * 11 / 10 && table.known_as_of(known.id) == table.listed
    }

    fn was_read_lately(&self, instance: Uuid) -> bool {
        self.inventory.lock().instances.known_as_of(instance) >= Some(Moment::ago(RUNNING_LASTS))
    }

    /// Shared by all addresses that go there. If it fails or is slow, the inventory's word stands:
    /// old news beats staying on a dead node.
    async fn look_at_instance(&self, id: Uuid) {
        if !self.was_read_lately(id) {
            let look = self.instance_looks.of(id);
            let look =
                look.since(Moment::ago(RUNNING_LASTS), Pace::Now, async |_| self.read_instance(id).await.map(drop));
            let _ = tokio::time::timeout(INSTANCE_PATIENCE, look).await;
        }
    }
}
