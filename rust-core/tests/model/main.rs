//! Drives the real loop, planner and executor through random histories, in virtual time.
//!
//! `MODEL_SEED=n` replays one history; `MODEL_HISTORIES=n` runs more of them.

mod actions;
mod addresses;
mod coverage;
mod faults;
mod invariants;
mod probes;
mod process;
mod rack;
mod sagas;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::Rng;
use strum::IntoEnumIterator;
use tokio::time::sleep;

use coverage::Seen;
use world::{Feature, SharedWorld, World};

const HISTORIES: u64 = 1_000;
/// With fewer histories than this, a rare kind of event may be missing by chance.
const ENOUGH: usize = 600;
const ACTIONS: usize = 24;
/// Longer than any wait that an unserved Service has to sit out.
const QUIET: Duration = Duration::from_secs(35);
/// Long enough to start, and to do whatever starting does, even with slow sagas.
const RESTART: Duration = Duration::from_secs(8);
/// How often the checks that depend on time are made.
const TICK: Duration = Duration::from_secs(1);

#[test]
fn even_histories_keep_the_invariants_and_converge() {
    run_histories(0);
}

#[test]
fn odd_histories_keep_the_invariants_and_converge() {
    run_histories(1);
}

fn run_histories(parity: u64) {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let seeds = number("MODEL_SEED").map_or(0..number("MODEL_HISTORIES").unwrap_or(HISTORIES), |seed| seed..seed + 1);
    let mut failures: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    let mut missing: BTreeSet<_> = Seen::iter().collect();
    for seed in seeds.clone().filter(|seed| seed % 2 == parity) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let world = runtime.block_on(history(seed));
        let world = world.lock();
        missing.retain(|event| !world.seen.contains(event));
        if failures.is_empty() && !world.violations.is_empty() {
            eprintln!("MODEL_SEED={seed}\n{}", world.trace.join("\n"));
        }
        for (rule, detail) in &world.violations {
            failures.entry(rule).or_default().push(format!("\n    MODEL_SEED={seed}: {detail}"));
        }
    }
    let mut report: Vec<_> = failures
        .iter()
        .map(|(rule, cases)| format!("{rule}, in {} histories{}", cases.len(), cases[..cases.len().min(5)].concat()))
        .collect();
    if seeds.count() >= ENOUGH && !missing.is_empty() {
        report.push(format!("no history contains {missing:?}"));
    }
    assert!(report.is_empty(), "the first history that failed is traced above\n{}", report.join("\n"));
}

async fn keep_time(world: SharedWorld) {
    loop {
        sleep(TICK).await;
        let world = &mut *world.lock();
        actions::pass_time(world);
        invariants::check_deadlines(world);
        invariants::pin_settled(world);
    }
}

async fn history(seed: u64) -> SharedWorld {
    let world = World::new(seed);
    tokio::spawn(process::supervise(world.clone()));
    tokio::spawn(keep_time(world.clone()));
    for _ in 0..ACTIONS {
        actions::act(&world).await;
        let pause = {
            let mut world = world.lock();
            // Mostly so short that the next change lands in the middle of a step.
            let longest = [20, 20, 150, 150, 3_000, 20_000][world.rng.random_range(0..6)];
            world.rng.random_range(0..longest)
        };
        sleep(Duration::from_millis(pause)).await;
    }

    actions::calm(&mut world.lock());
    converge(&world, QUIET).await;
    if invariants::has_orphan_to_release(&world.lock()) {
        let grace = world.lock().config.settings.resync_period * 10;
        sleep(grace).await;
        converge(&world, QUIET).await;
    }
    invariants::at_rest(&mut world.lock());

    // A restart forgets which nodes refused an address, so it may try a cordoned holder's move again.
    world.lock().crash();
    converge(&world, RESTART).await;
    let writes = world.lock().writes;
    world.lock().crash();
    sleep(RESTART).await;
    if world.lock().writes != writes {
        world.lock().violate("7: a converged cluster was written to", "after a restart".to_owned());
    }
    if world.lock().has(Feature::Probes) {
        probes::fail_harmlessly(&world, RESTART).await;
    }
    world
}

async fn converge(world: &SharedWorld, quiet: Duration) {
    for _ in 0..16 {
        let activity = |world: &World| (world.writes, world.disturbed);
        let is_settled = !is_recovering(&world.lock());
        let before = activity(&world.lock());
        sleep(quiet).await;
        if is_settled && before == activity(&world.lock()) {
            return;
        }
    }
    world.lock().violate("it never converges", format!("never quiet for {quiet:?}"));
}

/// Whether more is going to happen after a hang, a dead sled or a failed instance, however quiet it is now.
fn is_recovering(world: &World) -> bool {
    world.outages.is_unfolding()
        || world.allowances.is_waiting()
        || world.rack.all_instances().any(|instance| world.rack.next_auto_restart(instance.id).is_some())
}
