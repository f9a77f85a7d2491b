//! Measures reloads and handovers, and fails if one is past what the manual promises.

use std::thread::{self, sleep};
use std::time::Instant;

use rand::Rng;
use rand::rngs::StdRng;
use trimtab_testbed::prelude::*;
use trimtab_testbed::{paths, puppet};

use crate::memory::{Memory, median};

const WIDGETS: u32 = 50;
const RELOADS: u32 = 200;

fn controller(version: u32) -> Value {
    let steps = json!([{"status": {"size": "$object/spec/size", "version": version}}]);
    let mut controller = puppet::controller("sizer", steps, json!({}));
    controller["spec"]["policies"]["status-loop"] = json!({"module": "filter.wasm"});
    controller
}

/// A new manifest, and a predicate that must be compiled anew: a custom section named after the version sees to that.
fn publish(launch: &Launch, version: u32) {
    let module = std::fs::read(paths::repository("host/builtin/status-loop.wasm")).expect("a default policy");
    launch.write_file("filter.wasm", [module, format!("\0\x05\x04{version:04}").into_bytes()].concat());
    launch.write_manifest("sizer.yaml", controller(version));
}

fn resize(ns: &Namespace, number: u32, size: u32) {
    ns.apply(puppet::widget(&format!("w{number}"), json!({"size": size})));
}

/// Seconds from a random moment, at which it calls `act`, until that field of the first Widget's status is `wanted`.
fn time(ns: &Namespace, random: &mut StdRng, field: &str, wanted: u32, act: impl FnOnce()) -> f64 {
    sleep(Duration::from_millis(random.random_range(0..2_000)));
    let start = Instant::now();
    act();
    while ns.get(WIDGET, "w0")["status"][field] != wanted {
        assert!(start.elapsed().as_secs() < 120, "status.{field} never became {wanted}");
        sleep(Duration::from_millis(20));
    }
    start.elapsed().as_secs_f64()
}

fn report(what: &str, seconds: &[f64], limit: f64) {
    let (tries, longest) = (seconds.len(), seconds.iter().copied().fold(0.0, f64::max));
    println!("{what}: median {:.1} s, at most {longest:.1} s in {tries} tries.", median(seconds));
    assert!(longest <= limit, "that is more than {limit} s");
}

pub fn reloads(ns: &Namespace, random: &mut StdRng) {
    let launch = Launch::new(ns).flags(["--no-cache"]);
    publish(&launch, 0);
    resize(ns, 0, 0);
    let host = launch.start();
    let times = (1..=10).map(|version| time(ns, random, "version", version, || publish(&launch, version)));
    report("From a new manifest and module to their first write", &Vec::from_iter(times), 5.0);
    drop(host);

    let host = launch.clone().flags(["--reload-interval", "20ms"]).start();
    let mut memory = Memory::default();
    let edits = thread::scope(|scope| {
        let reloading = scope.spawn(|| {
            for count in 1..=RELOADS {
                publish(&launch, 10 + count);
                ns.wait_for_field(WIDGET, "w0", "/status/version", 10 + count);
                memory.sample(&host);
            }
        });
        let mut edits = 0;
        while !reloading.is_finished() {
            edits += 1;
            resize(ns, edits % WIDGETS, edits);
            sleep(Duration::from_millis(50));
        }
        edits
    });
    for widget in ns.list(WIDGET) {
        let wanted = json!({"size": widget["spec"]["size"], "version": 10 + RELOADS});
        ns.wait_for_field(WIDGET, name_of(&widget), "/status", wanted);
    }
    assert_eq!(host.requests(Match::lists()).len(), 1);
    println!("{RELOADS} reloads during {edits} edits of {WIDGETS} objects: each object is right, after one list.");
    memory.assert_flat();
}

pub fn handover(ns: &Namespace, random: &mut StdRng) {
    let launch = Launch::new(ns).flags(["--leader-elect"]);
    publish(&launch, 0);
    let (mut leader, mut size) = (launch.start(), 0);
    resize(ns, 0, size);
    ns.wait_for_field(WIDGET, "w0", "/status/size", size);
    for (name, signal, tries, limit) in [("SIGTERM", Signal::TERM, 10, 3.0), ("SIGKILL", Signal::KILL, 3, 18.0)] {
        let times = (0..tries).map(|_| {
            let old = std::mem::replace(&mut leader, launch.start());
            size += 1;
            time(ns, random, "size", size, || {
                old.process.signal(signal);
                old.process.wait_for_exit();
                resize(ns, 0, size);
            })
        });
        report(&format!("From {name} to the standby's first write"), &Vec::from_iter(times), limit);
    }
}
