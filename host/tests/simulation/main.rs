//! The real cache, routing, queue and plan code, on a virtual clock, in an order that a seed decides.
//!
//! `TRIMTAB_SEEDS=7` replays one seed and prints its history; `TRIMTAB_SEEDS=0..100000` runs a range.

mod audit;
mod guard;
mod host;
mod oracle;
mod outages;
mod policies;
mod run;
mod shards;
mod stream;
mod trials;
mod users;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use world::World;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEEDS: Range<u64> = 0..400;
/// Each of these has several hosts.
const SHARD_SEEDS: Range<u64> = 0..150;
const MOST_FAILURES: usize = 3;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TRIMTAB_SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("TRIMTAB_SEEDS is a number, or a range such as 0..1000");
    let seeds = match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    };
    assert!(!seeds.is_empty(), "TRIMTAB_SEEDS selects no seed");
    seeds
}

#[test]
fn the_guarantees_hold_in_any_order_of_events() {
    try_seeds(SEEDS, run::run, &run::MUST_OCCUR);
}

#[test]
fn replicas_that_share_shards_lose_no_event_and_double_no_child() {
    try_seeds(SHARD_SEEDS, shards::run, &shards::MUST_OCCUR);
}

#[test]
fn the_guard_loses_no_claim_in_any_order_of_events() {
    let program = guard::program();
    try_seeds(SEEDS, |world| guard::run(world, &program), &guard::MUST_OCCUR);
}

fn try_seeds(usual: Range<u64>, run: impl Fn(&Arc<World>), must_occur: &[&str]) {
    let seeds = seeds(usual.clone());
    let mut totals = BTreeMap::<&str, u64>::new();
    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let world = World::new(seed, seeds.end - seeds.start == 1);
        let result = catch_unwind(AssertUnwindSafe(|| run(&world)));
        let world = world.lock();
        world.history.iter().flatten().for_each(|line| println!("{line}"));
        if result.is_err() {
            eprintln!(
                "seed {seed} failed; for its history: TRIMTAB_SEEDS={seed} cargo test --workspace --test simulation"
            );
            failed.push(seed);
        }
        if failed.len() == MOST_FAILURES {
            break;
        }
        world.counts.iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("seeds {seeds:?}: {totals:#?}");
    if seeds == usual {
        for what in must_occur {
            assert!(totals.contains_key(what), "no seed came to: {what}");
        }
    }
}

#[test]
fn a_seed_has_one_history() {
    let history = |seed| {
        let world = World::new(seed, true);
        run::run(&world);
        world.lock().history.take()
    };
    for seed in 0..3 {
        assert_eq!(history(seed), history(seed));
    }
    assert_ne!(history(0), history(1));
}
