//! Writes that go on in the rack, whatever becomes of the request and the controller.

use std::time::Duration;

use oxide_sim::{ApiResult, Saga};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::coverage::Seen;
use crate::rack::Write;
use crate::world::{SharedWorld, World};

/// How long Oxide waits for a sled.
const HANG: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_secs(1);

pub async fn run<T: Send + 'static>(shared: &SharedWorld, write: &Write, saga: Saga<T>) -> ApiResult<T> {
    let saga_time = {
        let world = &mut *shared.lock();
        if world.saga_time.is_zero() && !world.rack.is_blocked(&saga) {
            return world.rack.finish(saga);
        }
        world.saga_time
    };
    let instance = instance_of(&shared.lock(), write);
    let (shared, write) = (shared.clone(), write.clone());
    let task = tokio::spawn(async move {
        let began = Instant::now();
        sleep(saga_time).await;
        while began.elapsed() < HANG && shared.lock().rack.is_blocked(&saga) {
            note_wait(&mut shared.lock(), &write, instance, began);
            sleep(POLL).await;
        }
        let world = &mut *shared.lock();
        world.note_truth();
        let result = world.rack.finish(saga);
        let outcome = result.as_ref().map(drop).map_err(|error| error.status);
        world.log(format!("  the saga to {} ends: {outcome:?}", write.describe(world)));
        result
    });
    task.await.unwrap()
}

fn instance_of(world: &World, write: &Write) -> Option<Uuid> {
    world.address(write.address()?)?.instance_id
}

fn note_wait(world: &mut World, write: &Write, instance: Option<Uuid>, began: Instant) {
    match write {
        Write::Attach(..) => world.saw(Seen::AttachOnDeadSled),
        Write::Detach(_) => world.saw(Seen::DetachOnDeadSled),
        Write::Firewall => world.saw(Seen::FirewallOnDeadSled),
        _ => {}
    }
    if let Some(instance) = instance {
        world.allowances.oxide_failed(write.address(), Some(write), Some(POLL));
        world.allowances.sled_was_silent(instance, began.elapsed() + POLL * 2);
    }
}
