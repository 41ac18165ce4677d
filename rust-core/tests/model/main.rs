//! Drives the real loop, planner and executor through random histories, in virtual time.
//!
//! `MODEL_SEED=n` replays one history, and `MODEL_ACTIONS=a,b` a part of it. `MODEL_HISTORIES=n` runs more of them,
//! from seed `MODEL_FIRST` on.

mod actions;
mod addresses;
mod chance;
mod companions;
mod coverage;
mod faults;
mod history;
mod invariants;
mod kubelets;
mod probes;
mod process;
mod rack;
mod risks;
mod sagas;
mod script;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::{env, thread};

use parking_lot::Mutex;
use strum::IntoEnumIterator;

use coverage::Seen;
use history::play;
use script::Script;

const HISTORIES: u64 = 1_000;
/// Later seeds with coincidences that the first ones lack.
const RARE: &[u64] = &[
    1186, 1201, 1414, 1513, 1721, 1799, 2049, 2123, 2312, 2350, 2391, 2401, 2434, 2629, 2957, 3225, 3234, 3343, 3360,
    3524, 3645, 3732, 3750, 3828, 3889, 4157, 4695, 4776, 4814, 4823, 5122, 5330, 5369, 5501, 5692, 5749, 5915, 5985,
    6020, 6099, 6174, 6198, 6597, 7540, 7834, 7900, 8039, 8221, 8278, 8367, 8371, 8462, 8578, 8768, 8990, 9135, 9198,
    9401, 9574, 9769,
];

#[test]
fn histories_keep_the_invariants_and_converge() {
    let scripts = scripts();
    let missing = Mutex::new(Seen::iter().collect::<BTreeSet<_>>());
    let failures = Mutex::new(BTreeMap::<_, BTreeMap<_, _>>::new());
    in_parallel(scripts.iter().enumerate(), |(index, script)| {
        let history = play(script);
        missing.lock().retain(|event| !history.seen.contains(event));
        for (rule, detail) in history.violations {
            failures.lock().entry(rule).or_default().insert(index, format!("\n    {script}: {detail}"));
        }
    });
    let (failures, missing) = (failures.into_inner(), missing.into_inner());
    in_parallel(failures.iter(), |(rule, cases)| print_shortest(&scripts[*cases.keys().next().unwrap()], rule));
    let summary = |(rule, cases): (_, BTreeMap<_, String>)| {
        format!("{rule}, in {} histories{}", cases.len(), cases.into_values().take(8).collect::<String>())
    };
    let mut report: Vec<_> = failures.into_iter().map(summary).collect();
    // In fewer histories, a rare kind of event may be missing by chance.
    if scripts.len() as u64 >= HISTORIES && !missing.is_empty() {
        report.push(format!("no history contains {missing:?}"));
    }
    assert!(report.is_empty(), "{}", report.join("\n"));
}

#[test]
fn histories_repeat_for_the_same_seed() {
    // In the last ones, several attaches wait for one status write.
    for script in (0..20).chain([3379, 4055, 4540, 6797, 6856]).map(Script::new) {
        let [first, second] = [(); 2].map(|()| play(&script).trace);
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "{script}");
        assert_eq!(first.len(), second.len(), "{script}");
    }
}

fn scripts() -> Vec<Script> {
    let number = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let Some(mut script) = number("MODEL_SEED").map(Script::new) else {
        let first = number("MODEL_FIRST").unwrap_or(0);
        let seeds = first..first + number("MODEL_HISTORIES").unwrap_or(HISTORIES);
        let rare = RARE.iter().copied().filter(|seed| !seeds.contains(seed));
        return seeds.clone().chain(rare).map(Script::new).collect();
    };
    if let Ok(list) = env::var("MODEL_ACTIONS") {
        let kept: Vec<usize> = list.split_terminator(',').map(|n| n.trim().parse().expect("MODEL_ACTIONS")).collect();
        script.actions.retain(|action| kept.contains(&action.number));
    }
    vec![script]
}

fn in_parallel<T>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| std::iter::from_fn(|| items.lock().next()).for_each(&work));
        }
    });
}

/// Traces as few of the script's actions as break the rule, up to where they do.
fn print_shortest(script: &Script, rule: &str) {
    let shortest = script.clone().shrink(|shorter| play(shorter).violations.contains_key(rule));
    let trace = play(&shortest).trace;
    let breach = trace.iter().position(|line| line.contains(&format!("VIOLATION {rule}")));
    let lines = &trace[..breach.map_or(trace.len(), |last| last + 1)];
    eprintln!("\n{shortest} cargo model keep\n{}", lines.join("\n"));
}
