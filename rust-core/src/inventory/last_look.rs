//! The last look before a move, at the address and at the node that is to get it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use tokio::time::timeout;
use uuid::Uuid;

use super::objects::{Address, Attachment, Instance};
use super::refresh::Pace;
use super::session::Session;
use crate::base::clock::Moment;
use crate::rack::RackResult;

const RUNNING_LASTS: Duration = Duration::from_secs(3);
/// For a read that the move can do without.
const PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    /// The address as it is now, and whether the instance `to` still runs.
    pub async fn look_before_move(&self, known: &Address, to: Uuid) -> RackResult<(Option<Address>, bool)> {
        let stored = || self.inventory.lock().addresses.get(known.id).cloned();
        let read = tokio::select! {
            biased;
            true = self.await_fresh_lists(known, to) => stored(),
            (address, ()) = join(self.look_at_address(known), self.look_at_instance(to)) => address?,
        };
        // A list may have overtaken the read, or a repeated read the list. Whichever shows a change counts.
        let address = read.and_then(|read| if read.is_as_planned(known) { stored() } else { Some(read) });
        Ok((address, self.inventory.lock().instances.get(to).is_some_and(Instance::is_up)))
    }

    async fn look_at_address(&self, known: &Address) -> RackResult<Option<Address>> {
        let mut shared = pin!(self.look_at_holder(known));
        match timeout(PATIENCE + self.rack.round_trip(), &mut shared).await {
            Ok(Some(address)) => Ok(Some(address)),
            Ok(None) => self.read_address(known).await,
            Err(_) => tokio::select! {
                biased;
                Some(address) = shared => Ok(Some(address)),
                alone = self.read_address(known) => alone,
            },
        }
    }

    /// One read serves all the addresses that leave a holder. It shows only those that are completely attached.
    async fn look_at_holder(&self, known: &Address) -> Option<Address> {
        let holder = known.instance.filter(|_| known.attachment.0 == Attachment::Finished)?;
        let is_neighbour = |other: &Address| other.instance == Some(holder) && other.id != known.id;
        if !self.inventory.lock().addresses[known.kind].values().any(is_neighbour) {
            return None;
        }
        let read = async |began| Ok((began, Arc::new(self.api(known.kind).attached(holder).await?)));
        let look = self.holder_looks[known.kind as usize].of(holder);
        let (began, attached) = look.current(read).await.ok()?;
        let address = attached.iter().find(|address| address.id == known.id)?;
        self.inventory.lock().addresses.put(address.clone(), began);
        Some(address.clone())
    }

    /// Waits only for lists that are under way already.
    async fn await_fresh_lists(&self, known: &Address, to: Uuid) -> bool {
        if !self.has_just_been_listed(known) {
            self.addresses[known.kind as usize].idle().await;
        }
        if !self.was_read_lately(to) {
            self.instances.idle().await;
        }
        self.has_just_been_listed(known) && self.was_read_lately(to)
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
            let _ = timeout(PATIENCE, look).await;
        }
    }
}
