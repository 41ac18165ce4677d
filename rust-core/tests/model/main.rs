//! Drives the real loop, planner and executor through random histories, in virtual time.
//!
//! `MODEL_SEED=n` replays one history; `MODEL_HISTORIES=n` runs more of them.

mod actions;
mod invariants;
mod process;
mod rack;
mod world;

use std::time::Duration;

use rand::Rng;
use tokio::time::sleep;

use world::{SharedWorld, World};

const HISTORIES: u64 = 1_000;
const ACTIONS: usize = 24;
/// Longer than any wait that an unserved Service has to sit out.
const QUIET: Duration = Duration::from_secs(35);
/// Long enough to start, and to do whatever starting does.
const RESTART: Duration = Duration::from_secs(5);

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
    let mut failures = Vec::new();
    let mut detaches = 0;
    for seed in seeds.clone().filter(|seed| seed % 2 == parity) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let world = runtime.block_on(history(seed));
        let world = world.lock();
        detaches += world.detaches;
        if let Some(violation) = &world.violation {
            if failures.is_empty() {
                eprintln!("{}", world.trace.join("\n"));
            }
            failures.push(format!("MODEL_SEED={seed}: {violation}"));
        }
    }
    assert!(
        failures.is_empty(),
        "{} histories failed; the first is traced above\n{}",
        failures.len(),
        failures.join("\n")
    );
    assert!(seeds.count() < 100 || detaches > 50, "the histories hardly move anything, so they test little");
}

async fn history(seed: u64) -> SharedWorld {
    let world = World::new(seed);
    tokio::spawn(process::supervise(world.clone()));
    for _ in 0..ACTIONS {
        let pause = {
            let mut world = world.lock();
            actions::act(&mut world);
            // Mostly so short that the next change lands in the middle of a step.
            let longest = [20, 20, 150, 150, 3_000, 20_000][world.rng.random_range(0..6)];
            world.rng.random_range(0..longest)
        };
        sleep(Duration::from_millis(pause)).await;
    }

    actions::calm(&mut world.lock());
    converge(&world, QUIET).await;
    invariants::at_rest(&mut world.lock());

    // A restart forgets which nodes refused an address, so it may try a cordoned holder's move again.
    world.lock().crash();
    converge(&world, RESTART).await;
    let writes = world.lock().writes;
    world.lock().crash();
    sleep(RESTART).await;
    if world.lock().writes != writes {
        world.lock().violate("7: a converged cluster was written to".to_owned());
    }
    world
}

async fn converge(world: &SharedWorld, quiet: Duration) {
    for _ in 0..12 {
        let writes = world.lock().writes;
        sleep(quiet).await;
        if world.lock().writes == writes {
            return;
        }
    }
    world.lock().violate("it never converges".to_owned());
}
