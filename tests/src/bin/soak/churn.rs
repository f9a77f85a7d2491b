//! The soak itself. No change waits for a host, and the checks share no code with the policies.

use std::thread::sleep;
use std::time::Instant;

use rand::Rng;
use rand::rngs::StdRng;
use trimtab_testbed::api::documents;
use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::{claims, shipped_manifest};
use trimtab_testbed::wait::eventually_ok;

use crate::replicas::Replicas;
use crate::sets::{Sets, Tally};
use crate::workloads::{self, Workloads};

const PACE: Duration = Duration::from_millis(100);
const COUNTS: [Option<u32>; 4] = [None, Some(3), Some(4), Some(12)];

/// The manifest's controllers with this count of shards.
fn split(manifest: &impl ToString, shards: Option<u32>) -> String {
    let mut text = String::new();
    for mut document in documents(&manifest.to_string()) {
        if let Some(shards) = shards {
            document["spec"]["shards"] = shards.into();
        }
        text += &format!("---\n{document}\n");
    }
    text
}

pub fn run(ns: &Namespace, duration: Duration, is_sharded: bool, random: &mut StdRng) {
    let shards = is_sharded.then_some(4);
    let launch = Launch::new(ns)
        .manifest("pod-restart.yaml", split(&shipped_manifest("pod-restart"), shards))
        .manifest("health-check.yaml", split(&shipped_manifest("health-check"), shards))
        .manifest("pvc-retention.yaml", split(&claims::manifest(), shards))
        .manifest("parent.yaml", split(&workloads::parent_controller(0), shards));
    let mut replicas = Replicas::start(&launch, ns, is_sharded);
    let (mut workloads, mut sets) = (Workloads::new(ns), Sets::new(ns));

    let (start, mut changes, mut reloads) = (Instant::now(), 0, 0);
    while start.elapsed() < duration {
        let next = Instant::now() + PACE;
        replicas.tick(start, random);
        changes += u32::from(if random.random_ratio(1, 3) { sets.change(random) } else { workloads.change(random) });
        if random.random_ratio(1, 200) {
            reloads += 1;
            let shards = shards.and_then(|_| COUNTS[random.random_range(0..COUNTS.len())]);
            launch.write_manifest("parent.yaml", split(&workloads::parent_controller(reloads), shards));
        }
        sleep(next.saturating_duration_since(Instant::now()));
    }
    replicas.recover();
    // After so many outages the garbage collector can leave an orphaning delete unfinished, so it starts afresh.
    ns.cluster.restart_controller_manager();
    println!("Made {changes} changes to objects and {reloads} to a manifest in {duration:?}. Checking.");

    let end = Instant::now();
    let check = || Ok::<_, String>((workloads.check(reloads)?, sets.check()?));
    eventually_ok("every object is right", check);
    println!("Every object was right after {:.1?}.", end.elapsed());
    // The cluster's own controllers may still be catching up with a restart of the API server.
    let (owners, tally) = eventually_ok("the hosts stop writing", || {
        let before = replicas.writes();
        sleep(Duration::from_secs(11));
        if replicas.writes() == before { check() } else { Err("they still write".to_owned()) }
    });
    let Tally { kept, collected, doomed_if_seen, kept_in_doubt, lost_by_collector } = tally;
    println!("{owners} owners are right, no child is doubled, and the hosts write nothing more.");
    println!("{kept} claims that had to stay are there, and all {collected} that had to go are gone.");
    println!("Of {doomed_if_seen} more that go only if a host has seen their set's delete, {kept_in_doubt} stayed.");
    println!(
        "The garbage collector lost {lost_by_collector}, each together with a control claim that no host manages."
    );
    replicas.report();
}
