//! `pvc-retention`, with the real garbage collector deciding what survives.

use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{self, Retention, Set, play, play_guarded, unguarded};
use trimtab_testbed::stories::shipped_manifest;

use super::tell;

/// For the custom kind, with no guard.
fn manifest() -> String {
    unguarded(&claims::manifest())
}

/// For StatefulSets, with no guard.
fn built_in() -> String {
    unguarded(&shipped_manifest("pvc-retention"))
}

/// For StatefulSets and for the custom kind.
fn both(ns: &Namespace) -> Launch {
    ns.host(manifest()).manifest("built-in.yaml", built_in())
}

fn claim_writes(host: &Host) -> usize {
    host.settles();
    host.requests(Match::writes().of("persistentvolumeclaims")).len()
}

/// A custom set that deletes its claims in both cases, once they are its own.
pub(super) fn converged<'a>(ns: &'a Namespace, name: &str, replicas: u32) -> Set<'a> {
    let set = Set::create(ns, STATEFUL_WIDGET, name, Retention::DELETE);
    set.scale(replicas);
    set.wait_for_claims(0..replicas, Some("set"));
    set
}

/// Returns once the garbage collector has dealt with the deletions so far.
pub(super) fn let_the_collector_work(ns: &Namespace) {
    let owner = ns.create(pod("collected-owner"));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(owned_by(&owner, CLAIM.object("collected", json!({"spec": spec}))));
    ns.delete(POD, "collected-owner");
    ns.wait_until_gone(CLAIM, "collected");
}

#[test]
fn claims_follow_all_four_policies_through_scaling_and_deletion() {
    let ns = Namespace::shared("claims");
    play(&ns, &both(&ns).start(), &tell);
}

#[test]
fn claims_follow_all_four_policies_under_the_guard_too() {
    let ns = Namespace::shared("claims-guarded");
    let host = ns.host(claims::manifest()).manifest("built-in.yaml", shipped_manifest("pvc-retention")).start();
    play_guarded(&ns, &host, &tell);
}

#[test]
fn scaling_up_before_the_pod_has_gone_takes_its_claim_back() {
    let ns = Namespace::shared("claims-back");
    let _host = ns.host(manifest()).start();
    let sets = Retention::ALL.map(|retention| Set::create(&ns, STATEFUL_WIDGET, &retention.name(), retention));

    for set in &sets {
        set.scale(2);
        set.scale(1);
        set.wait_for_claims(1..2, Some(set.condemned_owner()));
        set.scale(2);
        set.wait_for_claims(0..2, Some(set.kept_owner()));
        ns.delete(POD, &set.pod_name(1));
    }

    let_the_collector_work(&ns);
    for set in &sets {
        assert_eq!(set.owners(1).as_deref(), Some(set.kept_owner()), "{}", set.name());
    }
}

#[test]
fn a_legacy_reference_is_upgraded_and_a_foreign_controllers_claim_is_reported_and_untouched() {
    let ns = Namespace::shared("claims-foreign");
    let backup = ns.create(CONFIG_MAP.object("backup", json!({})));
    let set = Set::create(&ns, STATEFUL_WIDGET, "db", Retention::DELETE);
    let mut legacy = owner_reference(&set.object);
    (legacy["controller"], legacy["blockOwnerDeletion"]) = (Value::Null, Value::Null);
    set.create_claim(0, json!([legacy]));
    set.create_claim(1, json!([owner_reference(&backup)]));
    set.scale(3);

    let host = ns.host(manifest()).start();
    set.wait_for_claims(0..1, Some("set"));
    assert_eq!(ns.get(CLAIM, "data-db-0")["metadata"]["ownerReferences"], json!([owner_reference(&set.object)]));
    let event = ns.wait_for_event("ConflictingController", "db");
    assert_eq!(event["type"], "Warning");
    assert!(event["message"].as_str().unwrap().contains("data-db-1"), "{event}");

    set.scale(1);
    set.wait_for_claims(2..3, Some("pod"));
    (1..3).for_each(|ordinal| ns.delete(POD, &set.pod_name(ordinal)));
    set.wait_for_claims(2..3, None);
    host.settles();
    assert_eq!(set.owners(1).as_deref(), Some("backup"));
    assert!(host.requests(Match::writes().named("data-db-1")).is_empty());
    assert_eq!(ns.events("ConflictingController").len(), 1);
    assert!(host.requests(Match::any()).iter().all(|request| request.code != Some(403)));
}

#[test]
fn beside_the_built_in_controller_it_makes_no_writes_once_converged() {
    let ns = Namespace::shared("claims-beside");
    let launch = ns.host(shipped_manifest("pvc-retention"));
    let first = launch.start();
    let sets = Retention::ALL.map(|retention| Set::create(&ns, STATEFUL_SET, &retention.name(), retention));
    for set in &sets {
        set.scale(3);
        set.wait_for_claims(0..3, Some(set.kept_owner()));
    }
    first.settles();
    let converged = ns.list(CLAIM);
    assert!(first.stop().success());

    // A new host remembers nothing, and each change of a set or a Pod makes the built-in controller look again.
    let host = launch.start();
    for set in &sets {
        ns.merge(STATEFUL_SET, set.name(), json!({"metadata": {"annotations": {"touched": "yes"}}}));
        ns.kubelet().run(&set.pod_name(0), true);
        ns.wait_for_field(STATEFUL_SET, set.name(), "/status/readyReplicas", 1);
    }
    host.wait_for_count("controller_runtime_reconcile_total", &[], 4);
    assert_eq!(host.settles().writes, 0);
    assert_eq!(ns.list(CLAIM), converged);

    for set in &sets {
        set.scale(1);
        (1..3).for_each(|ordinal| ns.wait_until_gone(POD, &set.pod_name(ordinal)));
        set.wait_for_claims(1..3, (!set.retention.delete_when_scaled).then_some(set.kept_owner()));
    }
    assert_eq!(claim_writes(&host), 0, "a scale-down is the built-in controller's business");
    sets.iter().for_each(|set| set.wait_for_claims(0..1, Some(set.kept_owner())));
}

#[test]
fn a_lagging_view_of_a_set_neither_undoes_the_built_in_controllers_work_nor_reports_it() {
    let ns = Namespace::shared("claims-lag");
    let proxy = ns.proxy();
    let scaled_only = Retention { delete_with_set: false, delete_when_scaled: true };
    let set = Set::create(&ns, STATEFUL_SET, "db", scaled_only);
    set.scale(1);
    let host = ns.host(built_in()).via(&proxy).start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    let _stalled = proxy.on(Match::watches().of("statefulsets"), Fault::Stall);
    let wait_for_dropped_plans = |count| host.wait_for_count("trimtab_writes_total", &[("result", "stale")], count);

    // The host sees a claim out of range with no Pod.
    let late_pods = proxy.on(Match::watches().of("pods"), Fault::Hold);
    set.scale(2);
    wait_for_dropped_plans(1);
    late_pods.lift();
    host.wait_for_count("trimtab_cache_objects", &[("kind", "Pod")], 2);

    // Now it sees a claim in range that its Pod owns. The finalizer stands in for a slow shutdown.
    ns.merge(POD, "db-1", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    set.scale(1);
    wait_for_dropped_plans(2);
    ns.merge(POD, "db-1", json!({"metadata": {"finalizers": null}}));

    set.wait_for_claims(1..2, None);
    assert_eq!(host.settles().writes, 0);
}

#[test]
fn an_orphaning_delete_loses_no_claim_even_while_the_sets_watch_lags() {
    let ns = Namespace::shared("claims-orphan");
    let proxy = ns.proxy();
    let host = both(&ns).via(&proxy).start();
    let kinds = [STATEFUL_SET, STATEFUL_WIDGET].repeat(5).into_iter().enumerate();
    let sets: Vec<_> =
        kinds.map(|(index, kind)| Set::create(&ns, kind, &format!("db{index}"), Retention::DELETE)).collect();
    sets.iter().for_each(|set| set.scale(3));
    sets.iter().for_each(|set| set.wait_for_claims(0..3, Some("set")));
    let writes = claim_writes(&host);
    let orphan = |sets: &[Set]| {
        sets.iter().for_each(|set| ns.delete_with(set.kind(), set.name(), Propagation::Orphan));
        sets.iter().for_each(|set| ns.wait_until_gone(set.kind(), set.name()));
    };

    orphan(&sets[..6]);
    // Now the host sees claims lose their owner while their sets seem to live.
    let lagging = ["statefulsets", "statefulwidgets"].map(|sets| proxy.on(Match::watches().of(sets), Fault::Hold));
    let stale = || host.count("trimtab_writes_total", &[("result", "stale")]);
    let before = stale();
    orphan(&sets[6..]);
    eventually("the host drops a plan for each of those sets", || stale() >= before + 4);
    drop(lagging);

    assert_eq!(claim_writes(&host), writes);
    let_the_collector_work(&ns);
    for set in &sets {
        assert_eq!(
            [0, 1, 2].map(|ordinal| set.owners(ordinal)),
            [(); 3].map(|()| Some(String::new())),
            "{}",
            set.name()
        );
    }
}

#[test]
fn a_claim_is_never_matched_by_prefix_and_ordinals_may_start_anywhere() {
    let ns = Namespace::shared("claims-prefix");
    let scaled_only = Retention { delete_with_set: false, delete_when_scaled: true };
    let [db, internal] = ["db", "db-internal"].map(|name| Set::create(&ns, STATEFUL_WIDGET, name, scaled_only));
    ns.merge(STATEFUL_WIDGET, "db", json!({"spec": {"replicas": 3, "ordinals": {"start": 5}}}));
    for ordinal in 5..8 {
        db.create_claim(ordinal, json!([]));
        ns.create(owned_by(&db.object, pod(&db.pod_name(ordinal))));
    }
    internal.scale(2);
    // With both sets' labels, only the name tells them apart.
    ns.merge(STATEFUL_WIDGET, "db-internal", json!({"spec": {"selector": {"matchLabels": {"app": "db"}}}}));
    for ordinal in 0..2 {
        ns.merge(CLAIM, &internal.claim_name(ordinal), json!({"metadata": {"labels": {"app": "db"}}}));
    }
    let host = ns.host(manifest()).start();

    ns.merge(STATEFUL_WIDGET, "db", json!({"spec": {"replicas": 2}}));
    db.wait_for_claims(7..8, Some("pod"));
    assert_eq!(claim_writes(&host), 1);
    ns.names(POD).iter().for_each(|pod| ns.delete(POD, pod));

    db.wait_for_claims(7..8, None);
    let_the_collector_work(&ns);
    assert_eq!(ns.names(CLAIM), ["data-db-5", "data-db-6", "data-db-internal-0", "data-db-internal-1"]);
}

#[test]
fn a_stale_view_of_a_set_loses_no_claim() {
    let ns = Namespace::shared("claims-stale-view");
    let proxy = ns.proxy();
    let host = ns.host(manifest()).via(&proxy).start();
    let [regrown, replaced] = ["regrown", "replaced"].map(|name| converged(&ns, name, 3));
    host.settles();

    // The host sees each shrink, and is held up before it acts.
    let checks = ["regrown", "replaced"].map(|set| proxy.on(Match::verbs(&["get"]).named(set), Fault::Hold));
    [&regrown, &replaced].iter().for_each(|set| set.scale(1));
    checks.iter().for_each(|rule| rule.wait_for_hits(1));
    let _stalled = proxy.on(Match::watches().of("statefulwidgets"), Fault::Stall);
    regrown.scale(3);
    ns.delete_with(STATEFUL_WIDGET, "replaced", Propagation::Orphan);
    ns.wait_until_gone(STATEFUL_WIDGET, "replaced");
    let mut namesake = STATEFUL_WIDGET.object("replaced", json!({"spec": replaced.object["spec"]}));
    namesake["spec"]["replicas"] = 3.into();
    ns.create(namesake);
    drop(checks);

    host.wait_for_count("trimtab_writes_total", &[("result", "stale")], 2);
    host.settles();
    ns.names(POD).iter().for_each(|pod| ns.delete(POD, pod));
    let_the_collector_work(&ns);
    for set in [&regrown, &replaced] {
        for ordinal in 0..3 {
            let owners = set.owners(ordinal);
            assert!(owners.as_ref().is_some_and(|owners| owners != "pod"), "{}: {owners:?}", set.claim_name(ordinal));
        }
    }
}

#[test]
fn a_set_that_changes_during_its_last_write_has_that_write_taken_back() {
    let ns = Namespace::shared("claims-last-write");
    let proxy = ns.proxy();
    let host = ns.host(manifest()).via(&proxy).start();
    let set = converged(&ns, "db", 2);
    let writes = claim_writes(&host);

    let held = proxy.on(Match::writes().named("data-db-1"), Fault::Hold);
    set.scale(1);
    held.wait_for_hits(1);
    let _stalled = proxy.on(Match::watches().of("statefulwidgets"), Fault::Stall);
    set.scale(2);
    held.lift();

    eventually_eq("the Pod gains the claim and loses it, and the set gains it", writes + 3, || claim_writes(&host));
    assert_eq!(set.owners(1).as_deref(), Some("set"));
}

#[test]
fn a_claim_whose_write_is_always_refused_does_not_keep_the_others_in_danger() {
    let ns = Namespace::shared("claims-refused");
    let proxy = ns.proxy();
    let _host = ns.host(manifest()).via(&proxy).start();
    let set = converged(&ns, "db", 3);

    let refused = proxy.on(Match::writes().named("data-db-0"), Fault::Refuse(403));
    let retain = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    ns.merge(STATEFUL_WIDGET, "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": retain}}));
    set.wait_for_claims(1..3, Some(""));
    assert_eq!(set.owners(0).as_deref(), Some("set"));

    refused.lift();
    set.wait_for_claims(0..1, Some(""));
}

#[test]
fn a_check_that_cannot_be_made_gives_no_claim_an_owner() {
    let ns = Namespace::shared("claims-unchecked");
    let proxy = ns.proxy();
    let host = ns.host(manifest()).via(&proxy).start();
    let set = converged(&ns, "db", 3);
    let writes = claim_writes(&host);

    let refused = proxy.on(Match::verbs(&["get"]).named("db"), Fault::Refuse(403));
    set.scale(1);
    refused.wait_for_hits(3);
    assert_eq!(host.requests(Match::writes().of("persistentvolumeclaims")).len(), writes);

    refused.lift();
    set.wait_for_claims(1..3, Some("pod"));
}

#[test]
fn an_audit_needs_no_grant_and_only_reports() {
    let ns = Namespace::shared("claims-audit");
    let mut controller: Value = manifest().parse().unwrap();
    controller["spec"]["policies"] = json!({"pvc-retention": {"config": {"audit": true, "whenDeleted": "Delete"}}});
    controller["spec"]["writes"] = json!([]);
    let set = Set::create(&ns, STATEFUL_WIDGET, "db", Retention::DELETE);
    ns.merge(STATEFUL_WIDGET, "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": null}}));
    set.scale(1);
    set.create_claim(4, json!([]));

    let _host = ns.host(controller).start();

    for (reason, claim) in [("RetentionMismatch", "data-db-0"), ("LeftoverClaim", "data-db-4")] {
        let event = ns.wait_for_event(reason, "db");
        assert!(event["message"].as_str().unwrap().contains(claim), "{event}");
    }
    assert_eq!([set.owners(0), set.owners(4)], [Some(String::new()), Some(String::new())]);
}
