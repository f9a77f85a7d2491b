//! `pvc-retention` when a set is deleted in the middle of a scale-down, or behind the garbage collector's back.

use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{FINALIZER, Retention, Set, manifest};

use super::claims::{converged, let_the_collector_work};

const SCALED_ONLY: Retention = Retention { delete_with_set: false, delete_when_scaled: true };

/// A set of two Pods that now wants only `replicas`. The surplus Pods own their claims.
fn shrinking<'a>(ns: &'a Namespace, prefix: &str, retention: Retention, replicas: u32) -> Set<'a> {
    let set = Set::create(ns, STATEFUL_WIDGET, &format!("{prefix}-{}-to{replicas}", retention.name()), retention);
    set.scale(2);
    set.scale(replicas);
    set.wait_for_claims(0..replicas, Some(set.kept_owner()));
    set.wait_for_claims(replicas..2, Some("pod"));
    set
}

/// Only in the last does a claim name the set.
fn shrinking_sets<'a>(ns: &'a Namespace, prefix: &str) -> [Set<'a>; 4] {
    [(SCALED_ONLY, 0), (SCALED_ONLY, 1), (Retention::DELETE, 0), (Retention::DELETE, 1)]
        .map(|(retention, replicas)| shrinking(ns, prefix, retention, replicas))
}

/// While no host acts. The garbage collector is done once only the guard holds the set.
fn orphan_unattended(ns: &Namespace, sets: &[Set]) {
    for set in sets {
        ns.delete_with(STATEFUL_WIDGET, set.name(), Propagation::Orphan);
        ns.wait_for_field(STATEFUL_WIDGET, set.name(), "/metadata/finalizers", json!([FINALIZER]));
    }
}

fn wait_until_gone(ns: &Namespace, sets: &[Set]) {
    sets.iter().for_each(|set| ns.wait_until_gone(STATEFUL_WIDGET, set.name()));
}

#[track_caller]
fn assert_all_kept<'a>(ns: &Namespace, sets: impl IntoIterator<Item = &'a Set<'a>>) {
    let_the_collector_work(ns);
    let mut wrong = Vec::new();
    for set in sets {
        let owned = (0..2).filter(|ordinal| set.owners(*ordinal).as_deref() != Some(""));
        wrong.extend(owned.map(|ordinal| (set.claim_name(ordinal), set.owners(ordinal))));
    }
    assert_eq!(wrong, [], "these claims are gone, or have an owner");
}

fn private_cluster() -> Cluster {
    Cluster::start(Options { controllers: false, ..Options::default() })
}

#[test]
fn an_orphaning_delete_loses_no_claim_through_a_pod_that_the_collector_has_not_heard_of() {
    let cluster = private_cluster();
    let (collector, ns) = (cluster.start_controllers_via_proxy(), cluster.namespace("shop"));
    let proxy = ns.proxy();
    let launch = ns.host(manifest()).via(&proxy);
    let host = launch.start();
    let lag = collector.on(Match::watches().of("pods"), Fault::Hold);
    let [seen, listed, unseen] = ["seen", "listed", "unseen"].map(|prefix| shrinking_sets(&ns, prefix));
    host.settles();

    seen.iter().for_each(|set| ns.delete_with(STATEFUL_WIDGET, set.name(), Propagation::Orphan));
    wait_until_gone(&ns, &seen);

    // A new list shows the set terminating, and nothing of the `orphan` finalizer that came and went.
    let stalled = proxy.on(Match::watches().of("statefulwidgets"), Fault::Stall);
    orphan_unattended(&ns, &listed);
    stalled.lift();
    let _expired = proxy.on_first(1, Match::watches().of("statefulwidgets"), Fault::Gone);
    wait_until_gone(&ns, &listed);

    host.process.kill();
    orphan_unattended(&ns, &unseen);
    let _host = launch.start();
    wait_until_gone(&ns, &unseen);

    lag.lift();
    eventually_eq("the collector deletes the Pods that it should have orphaned", 0, || ns.list(POD).len());
    assert_all_kept(&ns, [&seen, &listed, &unseen].into_iter().flatten());
}

#[test]
fn a_late_host_learns_of_an_orphaning_delete_from_the_sets_events() {
    let cluster = private_cluster();
    let (collector, ns) = (cluster.start_controllers_via_proxy(), cluster.namespace("shop"));
    let host = ns.host(manifest()).start();
    let lag =
        ["pods", "persistentvolumeclaims"].map(|resource| collector.on(Match::watches().of(resource), Fault::Hold));
    let sets = [converged(&ns, "whole", 2), shrinking(&ns, "shrinking", Retention::DELETE, 1)];
    host.settles();

    host.process.signal(Signal::STOP);
    orphan_unattended(&ns, &sets);
    assert_eq!(sets[0].owners(0).as_deref(), Some("set"), "the collector has missed it");
    host.process.signal(Signal::CONT);
    wait_until_gone(&ns, &sets);

    drop(lag);
    eventually_eq("the collector deletes the Pods that it should have orphaned", 0, || ns.list(POD).len());
    assert_all_kept(&ns, &sets);
}

#[test]
fn a_cascading_delete_takes_the_claims_of_surplus_pods_unless_nothing_shows_that_it_is_one() {
    let ns = Namespace::shared("claims-cascade");
    let launch = ns.host(manifest());
    let host = launch.start();
    let [seen, unseen] = ["seen", "unseen"].map(|prefix| shrinking_sets(&ns, prefix));
    host.settles();

    for set in &seen {
        ns.delete(STATEFUL_WIDGET, set.name());
        set.wait_for_claims(1..2, None);
    }
    for set in [&seen[0], &seen[2], &seen[3]] {
        set.wait_for_claims(0..1, None);
    }
    seen[1].wait_for_claims(0..1, Some(""));

    host.process.kill();
    unseen.iter().for_each(|set| ns.delete(STATEFUL_WIDGET, set.name()));
    let _host = launch.start();
    wait_until_gone(&ns, &unseen);
    unseen[3].wait_for_claims(0..2, None);
    eventually_eq("the Pods are collected", 0, || ns.list(POD).len());
    assert_all_kept(&ns, &unseen[..3]);
    ns.wait_for_event("KeptClaim", unseen[0].name());
}
