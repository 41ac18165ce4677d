//! Runs of events that single random changes would hardly ever line up.

use std::time::Duration;

use oxide::types::{FloatingIp, InstanceState};
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{nodes, services};
use crate::coverage::Seen;
use crate::faults::{Aimed, Trouble};
use crate::invariants;
use crate::world::{BORROWABLE, SharedWorld, World};

/// A history has only some of these, so that one kind of trouble does not hide the rest.
#[derive(Clone, Copy, Debug, strum::EnumIter)]
pub enum Scenario {
    OneAddressRefused,
    OneAddressHangs,
    ReplacementHangs,
    CallsHang,
    BorrowFromFailedNode,
    Vanish,
}

impl Scenario {
    pub async fn play(self, world: &SharedWorld) {
        world.lock().log(format!("{self:?}"));
        match self {
            Self::OneAddressRefused => trouble_a_move(world, [Trouble::DetachRefused, Trouble::AttachRefused]).await,
            Self::OneAddressHangs => trouble_a_move(world, [Trouble::Hang, Trouble::WritesHang]).await,
            Self::ReplacementHangs => hang_a_replacement(world).await,
            Self::CallsHang => toggle_hangs(&mut world.lock()),
            Self::BorrowFromFailedNode => borrow_from_failed_node(&mut world.lock()),
            Self::Vanish => vanish(&mut world.lock()),
        };
    }
}

/// An address that a status lists and a node holds, with its Service's name and its holder.
fn serving(world: &mut World) -> Option<(String, Uuid, Uuid)> {
    let listed = world.live().flat_map(|service| world.listed(&service.record).map(move |address| (service, address)));
    let held = listed.filter_map(|(service, address)| {
        Some((service.record.name.clone(), address.id, world.holder(address)?.instance))
    });
    held.collect::<Vec<_>>().choose(&mut world.rng).cloned()
}

fn aim(world: &mut World, address: Uuid, trouble: Trouble) {
    let span = Duration::from_secs(world.rng.random_range(5..40));
    // Random faults would excuse the delays that this is meant to show.
    (world.faults.rate, world.faults.hang_rate) = (0.0, 0.0);
    world.faults.aimed = Some(Aimed { address, trouble, until: Instant::now() + span });
    world.log(format!("{trouble:?} for {:?}, for {span:?}", world.address(address).map(|address| address.ip)));
}

async fn pause(world: &SharedWorld, longest_ms: u64) {
    let span = world.lock().rng.random_range(0..longest_ms);
    sleep(Duration::from_millis(span)).await;
}

/// Leaves the controller alone until it has missed any deadline that it is going to.
async fn await_deadlines(world: &SharedWorld) {
    let span = invariants::deadline(&world.lock()) + Duration::from_secs(3);
    sleep(span).await;
}

fn unseat_a_holder(world: &mut World) {
    if let Some((_, _, holder)) = serving(world) {
        nodes::unseat(world, holder);
    }
}

async fn trouble_a_move(shared: &SharedWorld, troubles: [Trouble; 2]) {
    {
        let world = &mut *shared.lock();
        let Some((_, address, holder)) = serving(world) else { return };
        let trouble = *troubles.choose(&mut world.rng).unwrap();
        aim(world, address, trouble);
        nodes::join(world);
        nodes::unseat(world, holder);
    }
    pause(shared, 1_000).await;
    if shared.lock().rng.random() {
        unseat_a_holder(&mut shared.lock());
    }
    await_deadlines(shared).await;
}

fn unused_borrowable(world: &mut World) -> Option<FloatingIp> {
    let is_unused =
        |address: &&FloatingIp| BORROWABLE.contains(&address.name.as_str()) && address.instance_id.is_none();
    world.rack.all_floating_ips().filter(is_unused).choose(&mut world.rng).cloned()
}

async fn hang_a_replacement(shared: &SharedWorld) {
    let holder = {
        let world = &mut *shared.lock();
        let (Some((name, _, holder)), Some(replacement)) = (serving(world), unused_borrowable(world)) else { return };
        aim(world, replacement.id, Trouble::Hang);
        services::borrow(world, &name, &replacement.name);
        holder
    };
    pause(shared, 1_000).await;
    nodes::unseat(&mut shared.lock(), holder);
    await_deadlines(shared).await;
}

fn toggle_hangs(world: &mut World) {
    world.faults.hang_rate =
        if world.faults.hang_rate > 0.0 { 0.0 } else { *[0.05, 0.3].choose(&mut world.rng).unwrap() };
    world.log(format!("{:?}", world.faults));
}

fn borrow_from_failed_node(world: &mut World) {
    let (Some((name, ..)), Some(address)) = (serving(world), unused_borrowable(world)) else { return };
    let node = world.nodes.keys().choose(&mut world.rng).unwrap().clone();
    if world.rack.attach_floating_ip(&address.name, &node).is_err() {
        return;
    }
    world.rack.set_state(&node, InstanceState::Failed).unwrap();
    world.stopped.remove(&world.nodes[&node].instance);
    world.allowances.moved_by_others(world.config.settings.resync_period);
    world.log(format!("{} is on {node}, which fails", address.ip));
    world.saw(Seen::BorrowedFromFailedNode);
    services::borrow(world, &name, &address.name);
}

fn vanish(world: &mut World) {
    if let Some((name, ..)) = serving(world) {
        services::vanish(world, &name);
        world.saw(Seen::ServiceVanished);
    }
}
