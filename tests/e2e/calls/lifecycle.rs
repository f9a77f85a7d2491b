//! What a pending call costs, what ends it, and what does not.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

use super::certificates::Authority;
use super::peer::Peer;
use super::{LOOPBACK, caller, calling, run_pod, wait_for_failure, wait_for_pending, wait_for_state};

#[test]
fn guarantee_9_slow_outside_work_blocks_nothing() {
    a_thousand_calls_hang(&Peer::http(), json!({}));
}

#[test]
fn guarantee_9_holds_with_tls_and_a_client_certificate() {
    let authority = Authority::new();
    let peer = Peer::https(authority.server("127.0.0.1", Some(&authority)));
    a_thousand_calls_hang(&peer, json!({"tls": {"ca": authority.pem(), "identity": authority.issue("client")}}));
}

/// Prints what they cost.
fn a_thousand_calls_hang(peer: &Peer, mut call: Value) {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    call.as_object_mut().unwrap().extend(peer.call("hang").as_object().unwrap().clone());
    call["id"] = "${index}".into();
    let send = json!({"repeat": {"times": "$object/spec/calls", "do": [{"call": call}]}});
    let steps = json!([puppet::copy_size(), {"if": {"value": "$callIds", "else": [send]}}]);
    let spec = json!({"workers": 1, "calls": [{"origin": peer.origin(), "maxConcurrent": 1000}]});
    let ns = Namespace::shared("thousand");
    let host = ns.host(puppet::controller("thousand", steps, spec)).flags([LOOPBACK]).start();
    let resident = || host.metrics().sum("process_resident_memory_bytes", &[]) / f64::from(1 << 20);
    ns.create(puppet::widget("quick", json!({"calls": 0, "size": 1})));
    ns.wait_for_field(WIDGET, "quick", "/status/size", 1);
    let idle = resident();

    (0..10).for_each(|index| drop(ns.create(puppet::widget(&format!("slow-{index}"), json!({"calls": 100})))));
    let hanging = peer.wait_for_all("GET /hang", 1000);
    let cost = resident() - idle;
    println!("1,000 calls to {} take {cost:.1} MiB, on top of {idle:.1} MiB", peer.origin());
    assert!(idle > 0.0 && cost < 50.0);

    for name in ["quick", "slow-0"] {
        ns.merge(WIDGET, name, json!({"spec": {"size": 2}}));
        ns.wait_for_field(WIDGET, name, "/status/size", 2);
    }
    eventually_eq("the one worker is free", 0, || host.count("controller_runtime_active_workers", &[]));
    wait_for_pending(&host, 1000);
    assert!(!hanging.iter().any(|request| request.is_cancelled()));
    hanging.iter().for_each(|request| request.answer(200));
    wait_for_pending(&host, 0);
}

#[test]
fn calls_past_max_concurrent_wait_their_turn() {
    let (ns, peer) = (Namespace::shared("turns"), Peer::http());
    let host = ns.host(caller(json!([{"origin": peer.origin(), "maxConcurrent": 2}]))).flags([LOOPBACK]).start();
    for name in ["a", "b", "c"] {
        ns.create(calling(name, json!([peer.call("turn")])));
    }
    wait_for_pending(&host, 3);
    peer.wait_for("GET /turn", 2);
    host.settles();
    peer.wait_for("GET /turn", 2).answer(200);
    peer.wait_for("GET /turn", 3);
}

#[test]
fn a_call_ends_with_its_object_or_when_it_is_forgotten() {
    let (ns, peer) = (Namespace::shared("owner-gone"), Peer::http());
    let host = ns.host(caller(peer.grant())).flags([LOOPBACK]).start();
    let widget = calling("a", json!([peer.call("slow"), peer.call("quick")]));
    ns.create(widget.clone());
    peer.wait_for("GET /quick", 1).answer(200);
    wait_for_state(&ns, "a", "quick", "answered");
    let first = peer.wait_for("GET /slow", 1);

    ns.delete(WIDGET, "a");
    ns.create(widget);
    first.wait_until_cancelled();
    let (slow, quick) = (peer.wait_for("GET /slow", 2), peer.wait_for("GET /quick", 2));

    ns.merge(WIDGET, "a", json!({"spec": {"calls": null, "do": [{"forget": "quick"}]}}));
    quick.wait_until_cancelled();
    assert!(!slow.is_cancelled());
    ns.delete(WIDGET, "a");
    slow.wait_until_cancelled();
    wait_for_pending(&host, 0);
}

#[test]
fn a_call_ends_when_its_pod_goes_moves_or_ends() {
    let (ns, peer) = (Namespace::shared("pod-gone"), Peer::pods(2));
    // With no tracking, only the end of a call wakes the key.
    let mut controller = caller(json!([{"pod": {"port": peer.port, "labels": "app"}}]));
    controller["spec"]["reads"][0]["track"] = false.into();
    let pods = ["deleted", "moved", "succeeded", "failed", "relabelled"];
    for name in pods {
        ns.create(pod(name));
        run_pod(&ns, name, 1, true);
    }
    let _host = ns.host(controller).flags([LOOPBACK]).start();
    let mut calls = Vec::from(pods.map(|name| peer.call_pod(name, name)));
    calls.push(peer.call_pod("finished", "succeeded"));
    ns.create(calling("a", json!(calls)));
    let [deleted, moved, succeeded, failed, relabelled] = pods.map(|name| peer.wait_for(&format!("GET /{name}"), 1));
    peer.wait_for("GET /finished", 1).answer(200);
    wait_for_state(&ns, "a", "finished", "answered");

    ns.merge(POD, "relabelled", json!({"metadata": {"labels": null}}));
    run_pod(&ns, "relabelled", 1, false);
    run_pod(&ns, "moved", 2, true);
    ns.merge_status(POD, "succeeded", json!({"phase": "Succeeded"}));
    ns.merge_status(POD, "failed", json!({"phase": "Failed"}));
    for (id, request) in [("moved", moved), ("succeeded", succeeded), ("failed", failed)] {
        request.wait_until_cancelled();
        wait_for_failure(&ns, "a", id, "the Pod has ended, or has another address");
    }
    ns.delete(POD, "deleted");
    deleted.wait_until_cancelled();
    wait_for_state(&ns, "a", "deleted", "unsent");

    assert_eq!(ns.get(WIDGET, "a")["status"]["calls"]["finished"]["state"], "answered");
    relabelled.answer(200);
    wait_for_state(&ns, "a", "relabelled", "answered");
}

#[test]
fn a_call_survives_a_reload_unless_that_takes_its_grant() {
    let (ns, kept, dropped) = (Namespace::shared("reload-calls"), Peer::http(), Peer::http());
    let both = json!([{"origin": kept.origin()}, {"origin": dropped.origin()}]);
    let host = ns.host(caller(both)).flags([LOOPBACK, "--reload-interval=100ms"]).start();
    ns.create(calling("a", json!([kept.call("slow"), kept.call("quick"), dropped.call("revoked")])));
    kept.wait_for("GET /quick", 1).answer(200);
    wait_for_state(&ns, "a", "quick", "answered");
    let (slow, revoked) = (kept.wait_for("GET /slow", 1), dropped.wait_for("GET /revoked", 1));

    let mut second = caller(kept.grant());
    second["spec"]["policies"]["puppet"]["config"]["do"]
        .as_array_mut()
        .unwrap()
        .push(json!({"status": {"version": 2}}));
    host.launch.write_manifest("controllers.yaml", second);
    ns.wait_for_field(WIDGET, "a", "/status/version", 2);

    revoked.wait_until_cancelled();
    wait_for_failure(&ns, "a", "revoked", "the manifest no longer grants it");
    slow.answer(202);
    assert_eq!(wait_for_state(&ns, "a", "slow", "answered")["status"], 202);
    assert_eq!(kept.requests().len(), 2);

    ns.create(calling("b", json!([kept.call("last")])));
    let last = kept.wait_for("GET /last", 1);
    let mut other = caller(kept.grant());
    other["metadata"]["name"] = "another".into();
    other["spec"]["policies"]["puppet"]["config"] = json!({});
    host.launch.write_manifest("controllers.yaml", other);
    last.wait_until_cancelled();
}

#[test]
fn a_call_ends_with_the_lease_and_the_next_leader_sends_it_again() {
    let (ns, peer) = (Namespace::shared("lease-calls"), Peer::http());
    // Long enough that only the test ends the term.
    let timing =
        ["--leader-elect-lease-duration=20m", "--leader-elect-renew-deadline=10m", "--leader-elect-retry-period=200ms"];
    let host = ns.host(caller(peer.grant())).flags([LOOPBACK, "--leader-elect"]).flags(timing).start();
    ns.create(calling("a", json!([peer.call("slow")])));
    let first = peer.wait_for("GET /slow", 1);

    ns.merge(LEASE, "trimtab", json!({"spec": {"holderIdentity": "another"}}));
    first.wait_until_cancelled();
    assert_eq!(host.process.exit_status(), None);

    ns.merge(LEASE, "trimtab", json!({"spec": {"holderIdentity": ""}}));
    let second = peer.wait_for("GET /slow", 2);
    assert!(host.stop().success(), "a pending call holds up no shutdown");
    second.wait_until_cancelled();
}

#[test]
fn a_plan_that_a_reload_overtakes_sends_no_call() {
    let (ns, peer) = (Namespace::shared("overtaken"), Peer::http());
    let proxy = ns.proxy();
    let steps = json!([puppet::copy_size(), {"call": peer.call("late")}]);
    let granted = puppet::controller("caller", steps, json!({"calls": peer.grant()}));
    let host = Launch::new(&ns).manifest("a.yaml", granted).via(&proxy).flags([LOOPBACK]).start();
    let held = proxy.on(Match::writes().of("widgets"), Fault::HoldReply);
    ns.create(puppet::widget("a", json!({"size": 1})));
    held.wait_for_hits(1);

    host.launch.write_manifest("a.yaml", puppet::controller("caller", json!([]), json!({})));
    host.wait_for_log(&["reloaded"]);
    held.lift();

    host.wait_for_log(&["may no longer grant the call"]);
    assert_eq!(host.count("trimtab_http_calls_pending", &[]), 0);
}
