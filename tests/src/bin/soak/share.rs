//! The processor time of each of three replicas, against that of one host that does the same work alone.

use std::fs;
use std::thread::sleep;
use std::time::Instant;

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

const WIDGETS: usize = 600;
const ROUNDS: u32 = 3;
const SHARDS: u64 = 12;
/// What each reconcile counts to, which takes some tens of milliseconds.
const BURN: u64 = 30_000_000;
const TARGET: f64 = 0.4;
const PAUSE: Duration = Duration::from_millis(500);

/// User and system time, which `/proc` counts in hundredths of a second.
fn cpu(host: &Host) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", host.process.id())).expect("the host runs on Linux");
    let fields = stat.rsplit_once(')').expect("a command's name").1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("a number of ticks")).sum::<f64>() / 100.0
}

fn resize_all(ns: &Namespace, size: u32) {
    (0..WIDGETS).for_each(|number| drop(ns.apply(puppet::widget(&format!("team-{number}"), json!({"size": size})))));
    eventually("every Widget has its size", || {
        sleep(PAUSE);
        ns.list(WIDGET).iter().all(|widget| widget["status"]["size"] == size)
    });
}

/// Each host's seconds and reconciles for the same edits, once it has settled.
fn measure(ns: &Namespace, hosts: &[Host], first_size: u32) -> Vec<(f64, u64)> {
    hosts.iter().for_each(|host| _ = host.settles());
    let before = Vec::from_iter(hosts.iter().map(|host| (host.reconciles(), cpu(host))));
    (first_size..first_size + ROUNDS).for_each(|size| resize_all(ns, size));
    hosts.iter().zip(before).map(|(host, (count, time))| (cpu(host) - time, host.reconciles() - count)).collect()
}

pub fn run(ns: &Namespace) {
    let steps = json!([{"burn": BURN}, puppet::copy_size()]);
    let launch = |shards: Option<u64>| {
        ns.host(puppet::controller("heavy", steps.clone(), json!({"shards": shards}))).flags(["--leader-elect"])
    };
    let alone = [launch(None).start()];
    resize_all(ns, 0);
    let (whole, reconciles) = measure(ns, &alone, 1)[0];
    let each = 1000.0 * whole / reconciles as f64;
    println!(
        "One host alone: {whole:.2} s of CPU for {reconciles} reconciles of {WIDGETS} objects, {each:.1} ms each."
    );
    assert!(alone[0].stop().success());

    let launch = launch(Some(SHARDS));
    let (replicas, started) = ([(); 3].map(|()| launch.start()), Instant::now());
    eventually("the shares are even", || {
        replicas.iter().all(|host| host.count("trimtab_shard_held", &[]) == SHARDS / 3)
    });
    println!("{SHARDS} shards were shared evenly {:.1?} after the third replica was ready.", started.elapsed());
    let shares = measure(ns, &replicas, 1 + ROUNDS);
    for (number, (time, reconciles)) in (1..).zip(&shares) {
        println!("Replica {number}: {time:.2} s for {reconciles} reconciles, {:.2} of one alone.", time / whole);
    }
    assert!(shares.iter().all(|(time, _)| time / whole <= TARGET), "that is more than {TARGET}");
}
