//! The `rebalancer` example as it is shipped, under the rights that `trimtab rbac` prints for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use trimtab_testbed::prelude::*;

use super::peer::{Exchange, Peer};
use super::{LOOPBACK, example, run_pod, wait_for_pending};

const DATABASE: Kind = Kind::new("example.com/v1", "Database");
const REBALANCE: Kind = Kind::new("example.com/v1", "Rebalance");

fn start(label: &str) -> (Namespace, Host) {
    let ns = Namespace::shared(label);
    let controller = example(&ns, "rebalancer");
    assert_eq!((&controller["spec"]["for"], &controller["spec"]["workers"]), (&Value::Null, &json!(1)));
    let host = ns.host(controller).flags([LOOPBACK]).start();
    (ns, host)
}

/// The Pods come from the real StatefulSet controller. The set's name says nothing of its Database.
fn database(ns: &Namespace, name: &str, set: &str, replicas: u8) {
    let owner = ns.create(DATABASE.object(name, json!({})));
    let spec = json!({
        "replicas": replicas, "podManagementPolicy": "Parallel", "serviceName": set,
        "selector": {"matchLabels": {"app": set}}, "template": pod_template(set),
    });
    ns.create(owned_by(&owner, STATEFUL_SET.object(set, json!({"spec": spec}))));
}

fn make_ready(ns: &Namespace, set: &str, ordinals: std::ops::Range<u8>) {
    ordinals.for_each(|ordinal| run_pod(ns, &format!("{set}-{ordinal}"), ordinal + 1, true));
}

fn rebalance(ns: &Namespace, name: &str, database: &str, peer: &Peer) {
    let spec = json!({"database": database, "port": peer.port, "path": format!("/{name}")});
    ns.create(REBALANCE.object(name, json!({"spec": spec})));
}

/// Waits for the state of each Pod, and for `Complete` to speak of the current generation with this reason.
#[track_caller]
fn wait_for_progress(ns: &Namespace, name: &str, reason: &str, states: &[&str]) {
    let complete = if reason == "AllDone" { "True" } else { "False" };
    eventually_eq("the status is right", json!([complete, reason, true, states]), || {
        let object = ns.get(REBALANCE, name);
        let states: Vec<_> = items(&object["status"]["pods"]).iter().map(|pod| &pod["state"]).collect();
        let complete = condition(&object, "Complete");
        let current = complete["observedGeneration"] == object["metadata"]["generation"];
        json!([complete["status"], complete["reason"], current, states])
    });
}

/// The newest of them to each Pod, by ordinal.
fn by_pod(requests: Vec<Arc<Exchange>>) -> BTreeMap<u8, Arc<Exchange>> {
    requests.into_iter().map(|request| (request.host - 1, request)).collect()
}

#[test]
fn each_ready_pod_is_called_once_per_uid_and_generation() {
    let ((ns, host), peer) = (start("rebalance"), Peer::pods(3));
    rebalance(&ns, "spread", "orders", &peer);
    wait_for_progress(&ns, "spread", "NoDatabase", &[]);
    database(&ns, "orders", "set", 0);
    wait_for_progress(&ns, "spread", "NoPods", &[]);
    database(&ns, "other", "bystander", 1);
    make_ready(&ns, "bystander", 0..1);
    ns.merge(STATEFUL_SET, "set", json!({"spec": {"replicas": 3}}));
    make_ready(&ns, "set", 0..2);
    run_pod(&ns, "set-2", 3, false);

    // All at once: both have come before either is answered.
    let calls = by_pod(peer.wait_for_all("POST /spread", 2));
    wait_for_progress(&ns, "spread", "InProgress", &["Running", "Running", "Waiting"]);
    calls[&0].answer(200);
    calls[&1].answer(503);
    let retry = peer.wait_for("POST /spread", 3);
    assert_eq!(retry.host, 2);
    retry.answer(204);
    wait_for_progress(&ns, "spread", "InProgress", &["Done", "Done", "Waiting"]);
    make_ready(&ns, "set", 2..3);
    peer.wait_for("POST /spread", 4).answer(200);
    wait_for_progress(&ns, "spread", "AllDone", &["Done"; 3]);

    run_pod(&ns, "set-0", 1, false);
    ns.merge(REBALANCE, "spread", json!({"metadata": {"labels": {"team": "storage"}}}));
    make_ready(&ns, "set", 0..1);
    ns.delete(POD, "set-1");
    wait_for_progress(&ns, "spread", "InProgress", &["Done", "Waiting", "Done"]);
    make_ready(&ns, "set", 1..2);
    let replaced = peer.wait_for("POST /spread", 5);
    assert_eq!(replaced.host, 2);

    ns.merge(REBALANCE, "spread", json!({"spec": {"path": "/spread?all=1"}}));
    replaced.wait_until_cancelled();
    let calls = by_pod(peer.wait_for_all("POST /spread?all=1", 3));
    wait_for_progress(&ns, "spread", "InProgress", &["Running"; 3]);
    [200, 400, 200].into_iter().zip(calls.values()).for_each(|(status, request)| request.answer(status));
    wait_for_progress(&ns, "spread", "Refused", &["Done", "Failed", "Done"]);
    host.settles();
    assert_eq!(peer.requests().len(), 8);
    assert_eq!(host.count("trimtab_policy_failures_total", &[]) + host.count("trimtab_hot_loops_total", &[]), 0);
    assert!(host.requests(Match::any()).iter().all(|request| request.code != Some(403)));
}

#[test]
fn a_restart_repeats_only_the_calls_that_had_not_finished() {
    let ((ns, host), peer) = (start("rebalance-restart"), Peer::pods(3));
    database(&ns, "orders", "set", 3);
    make_ready(&ns, "set", 0..3);
    rebalance(&ns, "spread", "orders", &peer);
    let calls = by_pod(peer.wait_for_all("POST /spread", 3));
    [0, 2].iter().for_each(|ordinal| calls[ordinal].answer(200));
    wait_for_progress(&ns, "spread", "InProgress", &["Done", "Running", "Done"]);

    host.process.kill();
    let host = host.launch.start();
    let again = peer.wait_for("POST /spread", 4);
    assert_eq!(again.host, 2);
    again.answer(200);
    wait_for_progress(&ns, "spread", "AllDone", &["Done"; 3]);

    host.process.kill();
    let host = host.launch.start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    assert_eq!((host.settles().writes, peer.requests().len()), (0, 4));
}

#[test]
fn with_one_worker_another_rebalance_finishes_while_twenty_calls_hang() {
    let ((ns, host), peer) = (start("rebalance-twenty"), Peer::pods(20));
    database(&ns, "large", "large", 20);
    database(&ns, "small", "small", 1);
    rebalance(&ns, "slow", "large", &peer);
    make_ready(&ns, "large", 0..20);
    make_ready(&ns, "small", 0..1);
    let hanging = by_pod(peer.wait_for_all("POST /slow", 20));

    rebalance(&ns, "quick", "small", &peer);
    peer.wait_for("POST /quick", 1).answer(200);
    wait_for_progress(&ns, "quick", "AllDone", &["Done"]);
    wait_for_progress(&ns, "slow", "InProgress", &["Running"; 20]);
    assert_eq!(hanging.values().filter(|request| !request.is_cancelled()).count(), 20);

    ns.delete(REBALANCE, "slow");
    hanging.values().for_each(|request| request.wait_until_cancelled());
    wait_for_pending(&host, 0);
}
