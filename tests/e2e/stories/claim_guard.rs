//! `pvc-retention` against a host that is late, paused or dead when an owner is deleted.

use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{FINALIZER, Retention, Set, manifest, unguarded};
use trimtab_testbed::stories::shipped_manifest;

use super::claims::{converged, let_the_collector_work};

const PENDING_OWNER: &str = "/metadata/annotations/trimtab.dev~1pending-owner";

fn hold(ns: &Namespace, kind: Kind, name: &str) {
    ns.merge(kind, name, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
}

#[track_caller]
fn assert_kept(ns: &Namespace, set: &Set, ordinals: std::ops::Range<u32>) {
    ns.wait_until_gone(set.kind(), set.name());
    let_the_collector_work(ns);
    for ordinal in ordinals {
        assert_eq!(set.owners(ordinal).as_deref(), Some(""), "{}", set.claim_name(ordinal));
    }
}

#[test]
fn with_no_guard_a_terminating_sets_claims_are_rescued_even_if_the_set_cannot_be_read() {
    let ns = Namespace::shared("claims-rescue");
    let proxy = ns.proxy();
    let host = ns.host(unguarded(&manifest())).via(&proxy).start();
    let set = converged(&ns, "db", 5);
    hold(&ns, STATEFUL_WIDGET, "db");

    let _unreadable = proxy.on(Match::verbs(&["get"]).named("db"), Fault::Refuse(403));
    host.process.signal(Signal::STOP);
    set.set_retention(Retention::RETAIN);
    ns.delete(STATEFUL_WIDGET, "db");
    host.process.signal(Signal::CONT);

    set.wait_for_claims(0..5, Some(""));
    ns.merge(STATEFUL_WIDGET, "db", json!({"metadata": {"finalizers": null}}));
    assert_kept(&ns, &set, 0..5);
}

#[test]
fn a_change_to_retain_counts_although_no_host_ran_until_after_the_delete() {
    let ns = Namespace::shared("claims-dead-host");
    let launch = ns.host(manifest()).manifest("built-in.yaml", shipped_manifest("pvc-retention"));
    let host = launch.start();
    let built_in = Set::create(&ns, STATEFUL_SET, "built-in", Retention::DELETE);
    built_in.scale(3);
    built_in.wait_for_claims(0..3, Some("set"));
    let sets = [converged(&ns, "custom", 3), built_in];
    let doomed = converged(&ns, "doomed", 3);
    host.settles();

    host.process.kill();
    for set in &sets {
        set.set_retention(Retention::RETAIN);
        ns.delete(set.kind(), set.name());
        assert!(set.is_held());
    }
    ns.delete(STATEFUL_WIDGET, "doomed");
    let _host = launch.start();

    for set in &sets {
        assert_kept(&ns, set, 0..3);
    }
    doomed.wait_for_claims(0..3, None);
}

#[test]
fn a_pod_that_is_wanted_again_takes_no_claim_with_it_although_no_host_ran() {
    let ns = Namespace::shared("claims-regrown");
    let launch = ns.host(manifest());
    let host = launch.start();
    let set = converged(&ns, "db", 4);
    set.scale(2);
    set.wait_for_claims(2..4, Some("pod"));
    host.settles();

    host.process.kill();
    set.scale(3);
    ns.delete(POD, "db-2");
    ns.delete(POD, "db-3");
    let _host = launch.start();

    ns.wait_until_gone(POD, "db-2");
    set.wait_for_claims(3..4, None);
    set.wait_for_claims(0..3, Some("set"));
}

#[test]
fn a_reference_that_lands_after_an_orphaning_delete_is_taken_back() {
    let ns = Namespace::shared("claims-late-write");
    let proxy = ns.proxy();
    let launch = ns.host(manifest());
    // The first write to a claim marks it, and the second is the reference.
    for (name, is_killed) in [("waits", false), ("dies", true)] {
        let host = launch.clone().via(&proxy).start();
        let set = Set::create(&ns, STATEFUL_WIDGET, name, Retention::RETAIN);
        set.scale(1);
        let writes = || Match::writes().named(&set.claim_name(0));
        let marking = proxy.on_first(1, writes(), Fault::HoldReply);
        set.set_retention(Retention::DELETE);
        ns.wait_for_field(CLAIM, &set.claim_name(0), PENDING_OWNER, set.object["metadata"]["uid"].clone());
        let naming = proxy.on(writes(), Fault::Hold);
        marking.lift();
        naming.wait_for_hits(1);

        ns.delete_with(STATEFUL_WIDGET, name, Propagation::Orphan);
        ns.wait_for_field(STATEFUL_WIDGET, name, "/metadata/finalizers", json!([FINALIZER]));
        if is_killed {
            host.process.kill();
            let _successor = launch.start();
            ns.wait_until_gone(STATEFUL_WIDGET, name);
        }
        naming.lift();

        eventually("the write has been answered", || host.requests(writes()).len() >= 2);
        assert_kept(&ns, &set, 0..1);
        assert_eq!(ns.get(CLAIM, &set.claim_name(0)).pointer(PENDING_OWNER), None);
    }
}

#[test]
fn a_claim_that_is_exempted_just_before_the_delete_stays_although_its_watch_is_late() {
    let ns = Namespace::shared("claims-exempt");
    let proxy = ns.proxy();
    let host = ns.host(manifest()).via(&proxy).start();
    let set = converged(&ns, "db", 3);
    host.settles();

    let _late = proxy.on(Match::watches().of("persistentvolumeclaims"), Fault::Hold);
    ns.merge(CLAIM, "data-db-1", json!({"metadata": {"annotations": {"trimtab.dev/retain": "true"}}}));
    ns.delete(STATEFUL_WIDGET, "db");

    assert_kept(&ns, &set, 1..2);
    set.wait_for_claims(0..1, None);
    set.wait_for_claims(2..3, None);
}

#[test]
fn nothing_stays_held_once_no_claim_names_it() {
    let ns = Namespace::shared("claims-let-go");
    let _host = ns.host(manifest()).start();
    let set = converged(&ns, "db", 2);
    set.scale(1);
    set.wait_for_claims(1..2, Some("pod"));
    assert!(set.is_held());
    assert_eq!(ns.get(POD, "db-1")["metadata"]["finalizers"], json!([FINALIZER]));
    assert!(ns.get(POD, "db-0")["metadata"]["finalizers"].is_null());

    set.set_retention(Retention::RETAIN);
    ns.wait_for_field(STATEFUL_WIDGET, "db", "/metadata/finalizers", Value::Null);
    assert!(ns.get(POD, "db-1")["metadata"]["finalizers"].is_null());
    set.wait_for_claims(0..2, Some(""));
}

#[test]
fn a_set_of_many_batches_converges_around_a_claim_that_is_always_refused() {
    let ns = Namespace::shared("claims-batches");
    let proxy = ns.proxy();
    let set = Set::create(&ns, STATEFUL_WIDGET, "db", Retention::DELETE);
    ns.merge(STATEFUL_WIDGET, "db", json!({"spec": {"replicas": 300}}));
    for ordinal in 0..300 {
        set.create_claim(ordinal, json!([]));
    }
    let _refused = proxy.on(Match::writes().named("data-db-0"), Fault::Refuse(403));
    let host = ns.host(manifest()).via(&proxy).start();

    let owned = || ns.list(CLAIM).iter().filter(|claim| claim["metadata"]["ownerReferences"].is_array()).count();
    set.wait_for_claims(99..100, Some("set"));
    eventually_eq("all the other claims have their owner", 299, owned);
    set.set_retention(Retention::RETAIN);
    ns.wait_for_field(STATEFUL_WIDGET, "db", "/metadata/finalizers", Value::Null);
    assert_eq!(owned(), 0);
    assert_eq!(host.count("trimtab_hot_loops_total", &[]), 0);
}

#[test]
fn a_claim_wakes_only_its_own_set_and_leftovers_cost_few_reads() {
    let ns = Namespace::shared("claims-cost");
    let sets = ["db", "db-1", "db-internal"].map(|name| Set::create(&ns, STATEFUL_WIDGET, name, Retention::DELETE));
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "Exists"}]});
    for set in &sets {
        ns.merge(STATEFUL_WIDGET, set.name(), json!({"spec": {"selector": selector}}));
        set.scale(1);
    }
    for ordinal in 1..60 {
        sets[0].create_claim(ordinal, json!([]));
    }
    let host = ns.host(manifest()).start();
    sets.iter().for_each(|set| set.wait_for_claims(0..1, Some("set")));
    let reads = || host.requests(Match::verbs(&["get"]).of("persistentvolumeclaims")).len();
    let (before, read_before) = (host.settles().reconciles, reads());

    let mut unrelated = ns.get(CLAIM, "data-db-1");
    unrelated["metadata"] = json!({"name": "unrelated-1", "labels": {"app": "db"}});
    ns.create(unrelated);
    sets[1].create_claim(1, json!([]));
    ns.wait_for_event("LeftoverClaim", "db-1");
    assert_eq!(host.settles().reconciles, before + 1);

    ns.delete(POD, "db-0");
    host.settles();
    assert!(reads() - read_before <= 8, "{} live reads", reads() - read_before);
}
