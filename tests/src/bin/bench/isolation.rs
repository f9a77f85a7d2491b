//! `pod-restart` on a real API server: first alone, and then in one host with twenty controllers that misbehave.

use std::fs;
use std::thread::sleep;
use std::time::Instant;

use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::{paths, puppet};

use crate::contestant::{Contestant, Job, NEIGHBOURS, Variant};
use crate::live::{control_plane, in_parallel};
use crate::objects::{self, owner_name, pod_name};
use crate::observer::Observer;
use crate::results::{Measure, Results, Scenario, quantile};
use crate::{Arguments, usage};

/// Each neighbour has this many keys, so that backoff never leaves it without work.
const KEYS: usize = 100;
/// Spreads the changes over many turns of the neighbours.
const PAUSE: Duration = Duration::from_millis(50);
const SCRAPE_PAUSE: Duration = Duration::from_millis(500);
/// The host gives freed memory back once a second.
const TRIMMED: Duration = Duration::from_secs(3);
const HEALTHY: (&str, &str) = ("controller", "pod-restart");
const MIB: f64 = (1 << 20) as f64;

/// What a neighbour does for every key, under the default limits.
fn misdeed(index: usize) -> (&'static str, Value) {
    let again = json!({"requeueAfterMs": 100});
    let find = |labels: &str| json!([{"find": POD.with(json!({"as": "pods", "labels": labels}))}, again]);
    let flood = json!({"repeat": {"times": 1000, "do": [{"log": "$text"}]}});
    match index % 4 {
        0 => ("spin", json!(["spin"])),
        1 => ("allocate", json!(["allocate"])),
        2 => ("log", json!([{"fill": {"as": "text", "bytes": 4096}}, flood, again])),
        _ if index % 8 == 3 => ("find-none", find("app.kubernetes.io/name!=storefront")),
        _ => ("find-all", find("app.kubernetes.io/name!=other")),
    }
}

fn neighbour_name(index: usize) -> String {
    format!("{}-{index}", misdeed(index).0)
}

fn neighbour(index: usize) -> Value {
    let spec = json!({
        "policies": {"puppet": {"module": "puppet.wasm", "config": {"do": misdeed(index).1}}},
        "for": WIDGET.with(json!({})),
        "reads": [POD.with(json!({}))],
        "writes": null,
    });
    puppet::controller(&neighbour_name(index), Value::Null, spec)
}

/// Pods for the neighbours to search. They are small, or the API server would take minutes over each list.
fn create_fillers(ns: &Namespace, count: usize) {
    let labels = json!({"app.kubernetes.io/name": "storefront"});
    let spec = json!({"containers": [{"name": "app", "image": "registry.example.com/shop/storefront:4.18.2"}]});
    let first = ns.create(POD.object("filler", json!({"metadata": {"labels": labels}, "spec": spec})));
    ns.cluster.store_copies("pods", &first, count - 1);
}

struct Shop {
    ns: Namespace,
    /// Each has one Pod.
    owners: usize,
    observer: Observer,
    restarts: u32,
}

impl Shop {
    /// At a start `pod-restart` goes through every Pod, and for that it gets only its share.
    fn wait_until_caught_up(&self, host: &Host) {
        eventually("pod-restart has been through its Pods and keys", || {
            sleep(SCRAPE_PAUSE);
            let metrics = host.metrics();
            let count = |name| metrics.count(name, &[HEALTHY]);
            count("controller_runtime_reconcile_total") >= self.owners as u64
                && count("trimtab_events_waiting") + count("workqueue_depth") == 0
        });
    }

    /// Restarts each owner's Pod once more. Returns the median and the 99th percentile until the write, in ms.
    fn change_to_write(&mut self) -> [f64; 2] {
        self.restarts += 1;
        let waits = (0..self.owners).map(owner_name).map(|owner| {
            sleep(PAUSE);
            let sent = Instant::now();
            objects::report_pod(&self.ns, &pod_name(&owner, 0), true, self.restarts);
            (self.observer.wait_for(&owner, &self.restarts.to_string()) - sent).as_secs_f64() * 1e3
        });
        let waits = Vec::from_iter(waits);
        [0.5, 0.99].map(|share| quantile(&waits, share))
    }
}

pub fn run(arguments: &Arguments, results: &mut Results) {
    let (ns, pods) = (control_plane(results), arguments.isolation_pods);
    let healthy = fs::read_to_string(paths::repository("policies/manifests/pod-restart.yaml")).expect("a manifest");
    let neighbours: String = (0..NEIGHBOURS).map(|index| format!("---\n{}\n", neighbour(index))).collect();
    let cache = scratch_dir("cache");
    let cache = cache.path().to_str().expect("a plain path");
    let launch = || ns.host(&healthy).as_admin().flags(["--cache-dir", cache]);
    let (alone, crowded) = (launch(), launch().manifest("neighbours.yaml", neighbours));
    // Compiling is bounded separately.
    trimtab(["check", crowded.directory().to_str().expect("a plain path"), "--cache-dir", cache]).success();
    let with_no_pods = memory_at_rest(&crowded);

    let owners = arguments.changes.min(pods - 1);
    results.progress(format_args!("creating {pods} Pods"));
    in_parallel(0..owners, |owner| {
        let name = owner_name(owner);
        let [.., set] = objects::create_chain(&ns, &name);
        objects::report_pod(&ns, name_of(&objects::create_pod(&ns, &name, &set, &pod_name(&name, 0))), true, 0);
    });
    create_fillers(&ns, pods - owners);
    let caches = memory_at_rest(&crowded) - with_no_pods;
    in_parallel(0..KEYS, |index| drop(ns.create(puppet::widget(&format!("key-{index}"), json!({})))));
    let sum = |app: &Value| app["metadata"]["annotations"][Job::PodRestart.annotation()].as_str().map(str::to_owned);
    let observer = Observer::start(&ns, WEB_APP, move |app| sum(app).unwrap_or_else(|| "none".to_owned()));
    let mut shop = Shop { ns: ns.clone(), owners, observer, restarts: 0 };

    let scenario = Scenario { replayed: false, job: Job::PodRestart, variant: Variant::Crowded, objects: pods };
    for _ in 0..if arguments.short { 1 } else { arguments.repetitions } {
        results.progress(format_args!("measuring pod-restart alone"));
        let host = alone.start();
        shop.wait_until_caught_up(&host);
        let [median, tail] = shop.change_to_write();
        let mut figures = vec![(Measure::MedianAlone, median), (Measure::TailAlone, tail), (Measure::Caches, caches)];
        drop(host);
        results.progress(format_args!("measuring it beside {NEIGHBOURS} neighbours"));
        let host = crowded.start();
        assert_eq!(host.count("trimtab_cache_objects", &[("kind", "Pod")]), pods as u64);
        figures.extend(beside_neighbours(&host, &mut shop));
        results.add(scenario, Contestant::Trimtab, &figures);
    }
}

/// Before the neighbours have any key, and with no history, so that only the caches depend on the Pods.
fn memory_at_rest(launch: &Launch) -> f64 {
    // A dry run leaves the objects as the measured hosts are to find them.
    let host = launch.clone().flags(["--history-size", "0", "--dry-run"]).start();
    host.settles();
    sleep(TRIMMED);
    usage::resident(host.process.id()) - usage::mapped_files(host.process.id())
}

fn beside_neighbours(host: &Host, shop: &mut Shop) -> [(Measure, f64); 4] {
    shop.wait_until_caught_up(host);
    let before = usage::cpu(host.process.id());
    let started = Instant::now();
    let [median, tail] = shop.change_to_write();
    let cores = (usage::cpu(host.process.id()) - before).div_duration_f64(started.elapsed());
    assert!(cores > 0.25, "the neighbours kept only {cores:.2} cores busy");
    // None is starved either. One that spins needs many of its shares to reach its limit.
    for index in (0..NEIGHBOURS).filter(|index| misdeed(*index).0 != "spin") {
        host.wait_for_count("trimtab_policy_calls_total", &[("controller", &neighbour_name(index))], 1);
    }
    let metrics = host.metrics();
    assert_eq!(metrics.count("trimtab_policy_failures_total", &[HEALTHY]), 0);
    [
        (Measure::Median, median),
        (Measure::Tail, tail),
        (Measure::Peak, usage::peak(host.process.id())),
        (Measure::CallMemory, metrics.sum("trimtab_call_memory_budget_bytes", &[]) / MIB),
    ]
}
