use trimtab_testbed::prelude::*;

use super::{QUOTA, assert_never_forbidden, forbid, prepare, sample};

const POD_SET: Kind = Kind::new("example.com/v1", "PodSet");

fn scale(ns: &Namespace, replicas: u32) {
    ns.merge(POD_SET, "web/scale", json!({"spec": {"replicas": replicas}}));
}

fn pods_created(host: &Host) -> usize {
    host.requests(Match::verbs(&["create"]).of("pods")).iter().filter(|one| one.code == Some(201)).count()
}

#[test]
fn it_scales_both_ways_and_replaces_a_failed_pod() {
    let (ns, launch) = prepare("podset");
    let host = launch.start();
    ns.create(sample("podset"));
    let pods = ns.kubelet().wait_for_pods("app=web", 3);
    ns.kubelet().run(&pods[2], true);
    ns.wait_for_field(POD_SET, "web", "/status/readyReplicas", 1);

    ns.kubelet().update(&pods[0], |pod| pod["status"]["phase"] = "Failed".into());
    ns.wait_until_gone(POD, &pods[0]);
    ns.kubelet().wait_for_pods("app=web", 3);

    scale(&ns, 1);
    assert_eq!(ns.kubelet().wait_for_pods("app=web", 1), pods[2..]);
    ns.wait_for_field(POD_SET, "web", "/status/conditions/0/status", "True");
    host.settles();
    assert_eq!(pods_created(&host), 4);
    assert_never_forbidden(&host);
}

#[test]
fn a_stalled_watch_and_a_lost_reply_make_no_pod_too_many() {
    let (ns, launch) = prepare("podset");
    let proxy = ns.proxy();
    let host = launch.via(&proxy).start();
    eventually("it watches Pods", || !proxy.requests(Match::watches().of("pods")).is_empty());
    let _stall = proxy.on(Match::watches().of("pods"), Fault::Stall);
    let lost = proxy.on_first(1, Match::verbs(&["create"]).of("pods"), Fault::LoseReply);

    ns.create(sample("podset"));
    lost.wait_for_hits(1);
    for replicas in [5, 8] {
        scale(&ns, replicas);
        ns.kubelet().wait_for_pods("app=web", replicas as usize);
    }
    // It has heard of no Pod, and must count all eight.
    let changed = ns.merge(POD_SET, "web", json!({"spec": {"template": {"metadata": {"labels": {"tier": "a"}}}}}));
    let generation = changed["metadata"]["generation"].clone();
    ns.wait_for_field(POD_SET, "web", "/status/conditions/0/observedGeneration", generation);

    host.settles();
    assert_eq!((ns.list(POD).len(), pods_created(&host)), (8, 8));
    assert_eq!(ns.get(POD_SET, "web")["status"]["replicas"], 8);
}

#[test]
fn a_refused_pod_is_reported_once_and_made_later() {
    let (ns, launch) = prepare("podset");
    forbid(&ns, "pods");
    let host = launch.start();
    ns.create(sample("podset"));
    ns.wait_for_field(POD_SET, "web", "/status/conditions/0/reason", "WriteRefused");
    eventually("it has tried five times", || host.requests(Match::verbs(&["create"]).of("pods")).len() >= 5);
    assert_eq!(host.requests(Match::writes().of("podsets")).len(), 1);

    ns.delete(QUOTA, "pods");
    ns.wait_for_field(POD_SET, "web", "/status/conditions/0/reason", "PodsNotReady");
    assert_eq!(ns.list(POD).len(), 3);
}

/// The leader makes 20 Pods, of which the standby's watch brings none, and is then ended by `end`.
fn takeover_with_a_lagging_watch(lag: Fault, end: impl FnOnce(&Namespace, &Host)) {
    let (ns, launch) = prepare("podset");
    let timings = "--leader-elect-lease-duration 2h --leader-elect-renew-deadline 1h --leader-elect-retry-period 250ms";
    let launch = launch.flags(["--leader-elect"]).flags(timings.split(' '));
    let leader = launch.start();
    ns.wait_for(LEASE, "trimtab");
    let proxy = ns.proxy();
    let standby = launch.via(&proxy).start();
    let lagging = proxy.on(Match::watches().of("pods"), lag);
    let mut set = sample("podset");
    set["spec"]["replicas"] = 20.into();
    ns.create(set);
    ns.kubelet().wait_for_pods("app=web", 20);
    eventually_eq("the standby knows the set", 1, || standby.count("trimtab_cache_objects", &[("kind", "PodSet")]));
    leader.settles();
    assert_eq!(standby.count("trimtab_cache_objects", &[("kind", "Pod")]), 0);

    end(&ns, &leader);
    standby.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    standby.settles();
    assert_eq!((ns.list(POD).len(), pods_created(&standby)), (20, 0));

    lagging.lift();
    scale(&ns, 21);
    ns.kubelet().wait_for_pods("app=web", 21);
    standby.settles();
    assert_eq!((ns.list(POD).len(), pods_created(&standby)), (21, 1));
}

#[test]
fn a_clean_handover_to_a_standby_whose_watch_is_slow_makes_no_pod_too_many() {
    takeover_with_a_lagging_watch(Fault::Hold, |_, leader| assert!(leader.stop().success()));
}

#[test]
fn a_killed_leader_and_a_standby_whose_watch_is_stalled_make_no_pod_too_many() {
    takeover_with_a_lagging_watch(Fault::Stall, |ns, leader| {
        leader.process.kill();
        ns.merge(LEASE, "trimtab", json!({"spec": {"leaseDurationSeconds": 1}}));
    });
}
