//! Sees an attach or a detach to its end, and releases an address, for the subcommands that write.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::inventory::{Address, AddressApi, Session};
use crate::rack::{Fault, RackError, RackResult, found};

/// Oxide gives up on a sled after 60 s.
const LONGEST_SAGA: Duration = Duration::from_secs(70);
/// How long a request that has left no trace may still begin.
const LATE_START: Duration = Duration::from_secs(3);
const LOOK_GAP: Duration = Duration::from_millis(100);
const TRIES: u32 = 6;
const RETRY_GAP: Duration = Duration::from_millis(500);

/// Follows an attach, or with no `goal` a detach, whose request ended in `error`. Its saga may have gone on.
pub async fn follow(api: AddressApi<'_>, id: Uuid, goal: Option<Uuid>, error: RackError) -> RackResult<()> {
    if !error.fault.is_ambiguous() {
        return Err(error);
    }
    let began = Instant::now();
    loop {
        let holder = api.read(id).await?.instance;
        let is_settled = match holder {
            Some(instance) => api.attached_ids(instance).await?.contains(&id),
            None => true,
        };
        if is_settled && holder == goal {
            return Ok(());
        }
        if began.elapsed() > if is_settled { LATE_START } else { LONGEST_SAGA } {
            let message = format!("{}, and Oxide did not finish it; the instance's sled may be down", error.message);
            return Err(RackError { message, ..error });
        }
        sleep(LOOK_GAP.max(began.elapsed() / 20)).await;
    }
}

/// Detaches and deletes an address. Each write follows a read, and stops at what `objection` says of that read.
pub async fn release(session: &Session, known: &Address, objection: &impl Objection) -> RackResult<Result<(), String>> {
    let api = session.api(known.kind);
    let mut tries = 0;
    loop {
        let Some(address) = session.read_address(known).await? else { return Ok(Ok(())) };
        if let Some(objection) = objection.to(&address).await? {
            return Ok(Err(objection));
        }
        let written = match address.instance {
            Some(instance) => detach(api, address.id, instance).await,
            None => match found(api.delete(address.id).await) {
                Ok(_) => return Ok(Ok(())),
                Err(error) => Err(error),
            },
        };
        tries += 1;
        match written {
            Ok(()) if tries < TRIES => {}
            Ok(()) => return Ok(Err("something keeps attaching it; stop that first".to_owned())),
            // A detach that was followed to no end is not repeated: on a dead sled each gets in the way of a restart.
            Err(error) if address.instance.is_some() && error.fault.is_ambiguous() => return Err(error),
            Err(error) if error.fault.is_transient() && tries < TRIES => sleep(RETRY_GAP).await,
            Err(error) => return Err(error),
        }
    }
}

/// Why an address, as it was just read, must stay.
pub trait Objection {
    fn to(&self, address: &Address) -> impl Future<Output = RackResult<Option<String>>> + Send;
}

async fn detach(api: AddressApi<'_>, id: Uuid, instance: Uuid) -> RackResult<()> {
    let Err(error) = api.detach(id).await else { return Ok(()) };
    // Oxide refuses a detach during an attach, and only a second attach ends one whose Nexus has died.
    if error.fault == Fault::Unavailable
        && !api.attached_ids(instance).await?.contains(&id)
        && api.read(id).await?.instance == Some(instance)
    {
        let _ = api.attach(id, instance).await;
    }
    follow(api, id, None, error).await
}
