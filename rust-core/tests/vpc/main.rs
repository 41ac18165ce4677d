//! Properties of the firewall rules and routes, through the SDK against the simulator.
//!
//! Each case prints its seed, which shows when it fails. `VPC_SEED=n` runs that one alone.

mod changes;
mod cluster;
mod coverage;
mod foreign_rules;
mod lease;
mod omissions;
mod ownership;
mod source_ranges;
mod two_clusters;
mod vpc;

use rand::SeedableRng;
use rand::rngs::StdRng;

fn cases(count: u64) -> impl Iterator<Item = StdRng> {
    let chosen = std::env::var("VPC_SEED").ok().map(|seed| seed.parse().expect("VPC_SEED is a number"));
    chosen.map_or(0..count, |seed| seed..seed + 1).map(|seed| {
        println!("VPC_SEED={seed}");
        StdRng::seed_from_u64(seed)
    })
}

fn typed<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}
