//! `pvc-retention` on a custom kind against the built-in controller on a StatefulSet, from the same references.
//! No garbage collector runs here, since it would remove a stale reference before either controller saw it.

use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{Retention, Set, manifest};

/// A claim's references at first, and then under Delete/Delete while it is in range and once it is not.
/// `?` marks one that is no controller, and `-` a controller that does not block deletion.
const CASES: [[&str; 3]; 12] = [
    ["", "set", "pod"],
    ["set?", "set", "pod"],
    ["set-", "set-", "pod"],
    ["pod", "set", "pod"],
    ["pod?", "set", "pod"],
    ["set? pod?", "set", "pod"],
    ["other?", "other? set", "other? pod"],
    ["set? other?", "other? set", "other? pod"],
    ["other", "other", "other"],
    ["set? other", "other", "other"],
    ["stale-set", "stale-set", "stale-set"],
    ["stale-pod? set?", "stale-pod? set?", "stale-pod? set?"],
];
const REPLICAS: u32 = CASES.len() as u32;

/// A set, and its Pods as they were created.
struct Subject<'a> {
    ns: &'a Namespace,
    set: Set<'a>,
    pods: Vec<Value>,
}

impl<'a> Subject<'a> {
    fn create(ns: &'a Namespace, kind: Kind, retention: Retention) -> Self {
        let set = Set::create(ns, kind, &retention.name(), retention);
        set.scale(REPLICAS);
        let pods = (0..REPLICAS).map(|ordinal| ns.get(POD, &set.pod_name(ordinal))).collect();
        Self { ns, set, pods }
    }

    fn reference(&self, ordinal: u32, word: &str) -> Value {
        let who = word.trim_end_matches(['?', '-']);
        let mut reference = match who.trim_start_matches("stale-") {
            "set" => owner_reference(&self.set.object),
            "pod" => owner_reference(&self.pods[ordinal as usize]),
            _ => owner_reference(&CONFIG_MAP.object("other", json!({"metadata": {"uid": "other"}}))),
        };
        if who.starts_with("stale-") {
            reference["uid"] = "stale".into();
        }
        let dropped = [("controller", word.ends_with('?')), ("blockOwnerDeletion", who != word)];
        reference.as_object_mut().unwrap().retain(|field, _| !dropped.contains(&(field, true)));
        reference
    }

    fn give_first_references(&self) {
        for (ordinal, [first, ..]) in (0..).zip(CASES) {
            self.set.set_owners(ordinal, first.split_whitespace().map(|word| self.reference(ordinal, word)).collect());
        }
    }

    /// Each claim's references in the words of [`CASES`], or as JSON where there is no word for one.
    fn references(&self) -> Vec<String> {
        let claims = self.ns.select(CLAIM, &format!("app={}", self.set.name()));
        let owners = ["set", "pod", "other", "stale-set", "stale-pod"];
        let words = owners.map(|who| ["", "?", "-"].map(|form| format!("{who}{form}"))).concat();
        let describe = |ordinal| {
            let claim = claims.iter().find(|claim| name_of(claim) == self.set.claim_name(ordinal)).expect("a claim");
            let word = |reference: &Value| {
                let known = words.iter().find(|word| self.reference(ordinal, word) == *reference);
                known.cloned().unwrap_or_else(|| reference.to_string())
            };
            Vec::from_iter(items(&claim["metadata"]["ownerReferences"]).iter().map(word)).join(" ")
        };
        (0..REPLICAS).map(describe).collect()
    }

    /// The built-in controller does not watch claims, so it looks at them only when the set changes.
    fn references_after_a_sync(&self) -> Vec<String> {
        self.ns.merge(STATEFUL_SET, self.set.name(), json!({"metadata": {"annotations": {"sync": unique("at")}}}));
        self.references()
    }
}

#[test]
fn a_custom_kind_ends_with_the_built_in_controllers_references_and_a_stale_one_freezes_its_claim() {
    let cluster = Cluster::start(Options { controllers: false, ..Options::default() });
    cluster.run_only_controllers("statefulset");
    let (native_ns, custom_ns) = (cluster.namespace("native"), cluster.namespace("custom"));
    let native = Retention::ALL.map(|retention| Subject::create(&native_ns, STATEFUL_SET, retention));
    let custom = Retention::ALL.map(|retention| Subject::create(&custom_ns, STATEFUL_WIDGET, retention));
    native.iter().for_each(|one| one.set.wait_for_claims(0..REPLICAS, Some(one.set.kept_owner())));
    native.iter().chain(&custom).for_each(Subject::give_first_references);
    let deleting = &custom[3];

    let host = custom_ns.host(manifest()).start();
    eventually_eq("claims in range follow the table", CASES.map(|case| case[1]), || deleting.references());
    host.settles();
    for (native, custom) in native.iter().zip(&custom) {
        let what = format!("both agree on the claims in range under {}", custom.set.name());
        eventually_eq(&what, custom.references(), || native.references_after_a_sync());
    }

    native.iter().chain(&custom).for_each(|one| one.set.scale(0));
    eventually_eq("claims out of range follow the table", CASES.map(|case| case[2]), || deleting.references());
    eventually("the built-in controller deletes its Pods", || native_ns.names(POD).is_empty());
    host.settles();
    for (native, custom) in native.iter().zip(&custom) {
        assert_eq!(custom.references(), native.references(), "out of range under {}", custom.set.name());
        for stale in [10, 11] {
            assert!(host.requests(Match::writes().named(&custom.set.claim_name(stale))).is_empty());
        }
    }

    let in_conflict = custom[1..].iter().flat_map(|one| (8..REPLICAS).map(|ordinal| one.set.claim_name(ordinal)));
    let mut in_conflict: Vec<_> = in_conflict.collect();
    in_conflict.sort();
    eventually_eq("each conflict is reported once, but none under Retain/Retain", in_conflict, || {
        let claim_in = |event: &Value| {
            let mut words = event["message"].as_str()?.split([' ', ':']);
            words.find(|word| word.starts_with("data-")).map(str::to_owned)
        };
        let mut reported: Vec<_> = custom_ns.events("ConflictingController").iter().filter_map(claim_in).collect();
        reported.sort();
        reported
    });
}
