mod batches;
mod deletion;
mod guard;

use trimtab_sdk::serde_json::{from_str, from_value};

use super::*;

const CLUSTER: Kind = Kind::new("example.com/v1", "Cluster");
const POLICY: &str = "spec.persistentVolumeClaimRetentionPolicy";

/// Two replicas of `db`, with the template `data`.
fn set(kind: Kind, when_deleted: &str, when_scaled: &str) -> Object {
    Object::new(kind, "shop/db")
        .with("spec.replicas", 2)
        .with("spec.selector.matchLabels.app", "db")
        .with("spec.volumeClaimTemplates", json!([{"metadata": {"name": "data"}}]))
        .with(POLICY, json!({"whenDeleted": when_deleted, "whenScaled": when_scaled}))
}

fn pod(ordinal: u64) -> Object {
    Object::new(POD, format!("shop/db-{ordinal}"))
}

fn claim(suffix: impl std::fmt::Display) -> Object {
    Object::new(PERSISTENT_VOLUME_CLAIM, format!("shop/data-db-{suffix}")).with_label("app", "db")
}

fn plan_with(config: Value, set: &Object, objects: &[Object]) -> Plan {
    reconcile(Context::fake(objects), config, set).unwrap()
}

fn reconcile(cx: Context, config: Value, set: &Object) -> Result<Plan> {
    let policy: PvcRetention = from_value(config).unwrap();
    cx.with_primary(set.kind()).with_object(set).reconcile_key(&policy, set.key())
}

fn terminating(object: &Object) -> Object {
    object.clone().with("metadata.deletionTimestamp", "2026-01-01T00:00:00Z")
}

fn plan(set: &Object, objects: &[Object]) -> Plan {
    plan_with(json!({}), set, objects)
}

/// The plan in words.
fn steps(plan: &Plan) -> Vec<String> {
    let describe = |action: &Action| match action {
        Action::RequireUnchanged(target) => format!("check {}", target.key.name()),
        Action::Patch(patch) if patch.if_unchanged => {
            let metadata = &patch.body["metadata"];
            let verb = match metadata["annotations"].get(claim::PENDING_OWNER) {
                _ if patch.body.is_array() => "confirm",
                Some(Value::Null) => "cancel",
                Some(_) => "mark",
                None if metadata.get("annotations").is_some() => "stamp",
                None => "patch",
            };
            format!("{verb} {}", patch.target.key.name())
        }
        Action::AddFinalizer(target, _) => format!("hold {}", target.key.name()),
        Action::RemoveFinalizer(target, _) => format!("release {}", target.key.name()),
        Action::Notify(notice) => notice.reason.clone(),
        other => panic!("{other:?}"),
    };
    plan.actions().iter().map(describe).collect()
}

#[test]
fn every_case_of_the_table_holds() {
    let cases: Vec<Value> = from_str(include_str!("../../fixtures/pvc-cases.json")).unwrap();
    assert_eq!(cases.len(), 48);
    for case in cases {
        let set = set(CLUSTER, case["whenDeleted"].as_str().unwrap(), case["whenScaled"].as_str().unwrap())
            .with("spec.replicas", &case["replicas"])
            .with("spec.ordinals.start", &case["ordinalStart"]);
        let ordinal = case["ordinal"].as_u64().unwrap();
        let references = |list: &str| -> Vec<OwnerReference> {
            let mut others = (0..).map(|number| Object::new(CONFIG_MAP, format!("shop/other-{number}")));
            let reference = |entry: &Value| {
                let mut reference = OwnerReference::to(&match entry["to"].as_str().unwrap() {
                    "set" => set.clone(),
                    "pod" => pod(ordinal),
                    "stale-set" => set.clone().with("metadata.uid", "old-set"),
                    "stale-pod" => pod(ordinal).with("metadata.uid", "old-pod"),
                    _ => others.next().unwrap(),
                });
                reference.controller = entry["controller"].as_bool();
                reference
            };
            case[list].as_array().unwrap().iter().map(reference).collect()
        };
        let claim = claim(ordinal).with("metadata.ownerReferences", references("claimOwners"));

        let plan = plan(&set, &[pod(ordinal), claim.clone()]);

        let (name, after) = (&case["name"], plan.patched(&claim));
        let brief =
            |list: &[OwnerReference]| -> Vec<_> { list.iter().map(|one| (one.uid.clone(), one.controller)).collect() };
        assert_eq!(brief(after.owners()), brief(&references("expectOwners")), "{name}");
        assert_eq!(steps(&plan).iter().any(|step| step.starts_with("patch")), case["expectChanged"], "{name}");
        let conflict = plan.notices().into_iter().find(|notice| notice.reason == "ConflictingController");
        assert_eq!(conflict.is_some(), case["expectConflictEvent"], "{name}");
        assert!(conflict.is_none_or(|notice| notice.warning && notice.message.contains(claim.name())), "{name}");
        let again = self::plan(&set, &[pod(ordinal), after]);
        assert!(!steps(&again).iter().any(|step| step.starts_with("patch")), "{name} does not settle");
    }
}

#[test]
fn an_owner_is_added_only_between_live_checks() {
    let (set, condemned) = (set(CLUSTER, "Delete", "Delete"), claim(2));
    let plan = plan(&set, &[claim(0), pod(2), condemned.clone()]);
    assert_eq!(steps(&plan), ["check db", "patch data-db-0", "check db-2", "check db", "patch data-db-2", "check db"]);
    assert_eq!(plan.patched(&condemned).owners(), [OwnerReference::controlling(&pod(2))]);
}

#[test]
fn a_refused_write_holds_back_no_other_claim() {
    let set = set(CLUSTER, "Retain", "Retain");
    let plan = plan(&set, &[claim(0).owned_by(&set), claim(1).owned_by(&set)]);
    assert_eq!(steps(&plan), ["patch data-db-0", "patch data-db-1", "check db"]);
    assert!(plan.keeps_going());
}

#[test]
fn what_may_be_the_built_in_controllers_scale_down_is_undone_only_after_a_live_check_of_the_set() {
    let plan = plan(&set(STATEFUL_SET, "Retain", "Delete"), &[pod(1), claim(1).owned_by(&pod(1))]);
    assert_eq!(steps(&plan), ["check db", "patch data-db-1"]);
}

#[test]
fn no_owner_is_added_once_the_set_is_terminating_or_released() {
    let set = set(CLUSTER, "Delete", "Delete");
    assert!(plan(&terminating(&set), &[claim(0)]).is_empty());
    assert!(reconcile(Context::fake([&claim(0)]).with_release(), json!({}), &set).unwrap().is_empty());
}

#[test]
fn the_built_in_controller_alone_hands_a_claim_to_its_pod() {
    let set = set(STATEFUL_SET, "Delete", "Delete");
    assert_eq!(
        steps(&plan(&set, &[claim(1), pod(2), claim(2).owned_by(&set)])),
        ["check db", "patch data-db-1", "check db"]
    );
}

#[test]
fn a_leftover_claim_is_reported_and_never_gains_an_owner() {
    for (when_scaled, report) in
        [("Retain", &["check db", "LeftoverClaim"][..]), ("Delete", &["check db", "check data-db-2", "LeftoverClaim"])]
    {
        let (deleting, retaining) = (set(CLUSTER, "Delete", when_scaled), set(CLUSTER, "Retain", when_scaled));
        let owned = [claim(2).owned_by(&deleting)];
        assert_eq!(steps(&plan(&deleting, &[claim(2)])), report);
        assert_eq!(steps(&plan(&deleting, &owned)), report);
        assert!(plan(&retaining, &owned).patched(&owned[0]).owners().is_empty());
    }
}

#[test]
fn a_claim_whose_pod_has_just_gone_is_left_to_the_garbage_collector() {
    assert!(plan(&set(CLUSTER, "Delete", "Delete"), &[claim(2).owned_by(&pod(2))]).is_empty());
}

#[test]
fn a_pod_that_something_else_controls_never_becomes_an_owner() {
    let foreign = pod(2).owned_by(&Object::new(JOB, "shop/db"));
    assert_eq!(
        steps(&plan(&set(CLUSTER, "Retain", "Delete"), &[foreign, claim(2)])),
        ["check db", "check data-db-2", "LeftoverClaim"]
    );
}

#[test]
fn a_claim_belongs_by_its_exact_name_and_labels() {
    let elsewhere = claim(0).with("metadata.namespace", "blog");
    let strangers =
        [claim("internal-0"), claim("00"), claim("+1"), claim(""), claim(1).with_label("app", "web"), elsewhere];
    assert!(plan(&set(CLUSTER, "Delete", "Delete"), &strangers).is_empty());
}

#[test]
fn settings_serve_only_a_set_that_states_no_policy() {
    let config = || json!({"whenDeleted": "Delete"});
    let stating = |policy: Value| set(CLUSTER, "", "").with(POLICY, policy);
    assert_eq!(
        steps(&plan_with(config(), &stating(Value::Null), &[claim(0)])),
        ["check db", "patch data-db-0", "check db"]
    );
    assert!(plan_with(config(), &stating(json!({"whenScaled": "Retain"})), &[claim(0)]).is_empty());
    let misspelt = reconcile(Context::fake([]), json!({}), &set(CLUSTER, "delete", "Retain")).unwrap_err();
    assert!(misspelt.is_permanent() && misspelt.to_string().contains("whenDeleted"));
}

#[test]
fn open_kruise_sets_are_only_audited_unless_told_otherwise() {
    let set = set(Kind::new("apps.kruise.io/v1beta1", "StatefulSet"), "Delete", "Retain");
    let claims = [claim(0), claim(1).with_owner(OwnerReference::to(&set))];
    assert_eq!(steps(&plan(&set, &claims)), ["check db", "RetentionMismatch"]);
    assert_eq!(
        steps(&plan_with(json!({"audit": false}), &set, &claims[..1])),
        ["check db", "patch data-db-0", "check db"]
    );
}

#[test]
fn reserved_ordinals_are_skipped() {
    for (start, reserved, kept) in [
        (0, json!([]), [0, 1, 2]),
        (5, json!([1]), [5, 6, 7]),
        (0, json!([1]), [0, 2, 3]),
        (1, json!(["3-5", "0-1", 4, "5-6", 9]), [2, 7, 8]),
    ] {
        let object = set(CLUSTER, "Retain", "Retain").with("spec.replicas", 3).with("spec.ordinals.start", start);
        let object = object.with("spec.reserveOrdinals", reserved);
        let set = Set::read(&object, Phase::Live, Retention::default()).unwrap();
        assert_eq!((0..20).filter(|ordinal| set.keeps(*ordinal)).collect::<Vec<_>>(), kept);
    }
}

#[test]
fn a_reference_from_an_earlier_api_version_is_the_sets_own() {
    let owners_under = |when_deleted| {
        let set = set(CLUSTER, when_deleted, "Retain");
        let mut earlier = OwnerReference::controlling(&set);
        earlier.api_version = "example.com/v1beta1".into();
        let claim = claim(0).with_owner(earlier);
        let after = plan(&set, &[pod(0), claim.clone()]).patched(&claim);
        Vec::from_iter(after.owners().iter().map(|owner| owner.api_version.clone()))
    };
    assert_eq!(owners_under("Retain"), [""; 0]);
    assert_eq!(owners_under("Delete"), ["example.com/v1"]);
}

#[test]
fn a_removal_waits_for_no_check_and_no_addition() {
    let set = set(CLUSTER, "Delete", "Delete");
    let plan = plan(&set, &[claim(0), pod(1), claim(1).owned_by(&pod(1))]);
    assert_eq!(steps(&plan)[0], "patch data-db-1");
    let Action::Patch(first) = &plan.actions()[0] else { unreachable!() };
    assert_eq!(first.body, json!({"metadata": {"ownerReferences": null}}));
}

#[test]
fn a_terminating_sets_claims_are_still_rescued() {
    for kind in [CLUSTER, STATEFUL_SET] {
        let retaining = terminating(&set(kind, "Retain", "Delete"));
        let objects =
            [claim(0).owned_by(&retaining), pod(1), claim(1).owned_by(&pod(1)), claim(5).owned_by(&retaining)];
        assert_eq!(steps(&plan(&retaining, &objects)), ["patch data-db-0", "patch data-db-1", "patch data-db-5"]);

        let deleting = terminating(&set(kind, "Delete", "Retain"));
        assert!(plan(&deleting, &objects[..1]).is_empty());
    }
}

#[test]
fn a_rescue_leaves_no_stale_reference_that_would_have_the_claim_collected() {
    let set = terminating(&set(CLUSTER, "Retain", "Retain"));
    let claim = claim(0).owned_by(&set).with_owner(OwnerReference::to(&pod(0).with("metadata.uid", "old")));
    assert_eq!(plan(&set, &[pod(0), claim.clone()]).patched(&claim).owners(), []);
}

#[test]
fn a_set_that_cannot_be_read_retains_its_claims_and_says_why() {
    let set = set(CLUSTER, "retain", "Retain");
    let plan = plan(&set, &[claim(0).owned_by(&set)]);
    assert_eq!(steps(&plan), ["patch data-db-0", "check db"]);
    assert!(matches!(plan.outcome(), Outcome::GiveUp(why) if why.contains("whenDeleted")));
}

#[test]
fn an_exempt_claim_loses_its_references_to_set_and_pod_and_gains_none() {
    let backup = OwnerReference::to(&Object::new(CONFIG_MAP, "shop/backup"));
    for kind in [CLUSTER, STATEFUL_SET] {
        let set = set(kind, "Delete", "Delete");
        let exempt = |claim: Object, value| claim.with("metadata.annotations", json!({claim::RETAIN: value}));
        for value in ["true", "True", "yes"] {
            let claims = [claim(0).owned_by(&set), claim(1), claim(2).owned_by(&pod(2)), claim(3).owned_by(&pod(3))]
                .map(|claim| exempt(claim.with_owner(backup.clone()), value));
            let plan = plan(&set, &[&claims[..], &[pod(2)]].concat());
            assert_eq!(steps(&plan), ["patch data-db-0", "patch data-db-2", "patch data-db-3", "check db"]);
            assert!(claims.iter().all(|claim| plan.patched(claim).owners() == std::slice::from_ref(&backup)));
        }
        assert!(plan(&set, &[exempt(claim(0).owned_by(&set), "false")]).is_empty());
    }
}

#[test]
fn the_whole_selector_counts_and_a_pods_claim_that_it_leaves_out_is_named() {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["db", "replica"]}]});
    let set = set(CLUSTER, "Delete", "Retain").with("spec.selector", selector);
    let plan =
        plan(&set, &[claim(0).with_label("app", "replica"), pod(1), claim(1).with("metadata.labels", json!({}))]);
    assert_eq!(steps(&plan), ["check db", "UnselectedClaim", "check db", "patch data-db-0", "check db"]);
    assert!(plan.notices()[0].warning && plan.notices()[0].message.contains("data-db-1"));
}

#[test]
fn a_claim_that_lost_its_labels_is_still_rescued() {
    let set = set(CLUSTER, "Retain", "Retain");
    assert_eq!(
        steps(&plan(&set, &[claim(0).owned_by(&set).with_label("app", "web")])),
        ["patch data-db-0", "check db"]
    );
}

#[test]
fn a_random_suffix_is_not_taken_for_an_ordinal() {
    let config = || json!({"audit": false});
    let clone_set = Kind::new("apps.kruise.io/v1alpha1", "CloneSet");
    for (kind, suffix) in [(clone_set, 58246), (clone_set, 7), (CLUSTER, 58246)] {
        let (set, pod) = (set(kind, "Retain", "Delete"), pod(suffix));
        let plan = plan_with(config(), &set, &[pod.clone(), claim(suffix)]);
        assert_eq!(steps(&plan), ["check db", "NoOrdinal"], "{suffix}");
        assert!(plan.notices()[0].message.contains(pod.name()));

        let owned = claim(suffix).owned_by(&pod);
        assert_eq!(plan_with(config(), &set, &[pod, owned.clone()]).patched(&owned).owners(), [], "{suffix}");
    }
    let (set, last) = (set(CLUSTER, "Retain", "Delete"), claim(58246));
    let plan = plan(&set, &[pod(58246), last.clone(), claim(58245)]);
    assert_eq!(plan.patched(&last).owners(), [OwnerReference::controlling(&pod(58246))]);
    assert!(self::plan(&set, &[pod(2999), claim(2999).owned_by(&pod(2999))]).is_empty());
}

#[test]
fn a_custom_kind_with_no_templates_is_told_so() {
    let without = |kind| set(kind, "Delete", "Delete").with("spec.volumeClaimTemplates", Value::Null);
    assert_eq!(steps(&plan(&without(CLUSTER), &[claim(0)])), ["NoClaimTemplates"]);
    assert!(plan(&without(STATEFUL_SET), &[claim(0)]).is_empty());
}

#[test]
fn claims_between_many_reserved_ordinals_are_told_apart() {
    let reserved: Vec<_> = (0..40).map(|run| 2 * run + 1).collect();
    let set = set(CLUSTER, "Delete", "Delete").with("spec.replicas", 40).with("spec.reserveOrdinals", reserved);
    let objects: Vec<_> = (0..90).flat_map(|ordinal| [pod(ordinal), claim(ordinal)]).collect();
    let plan = plan(&set, &objects);
    for ordinal in 0..90 {
        let owner = if ordinal < 80 && ordinal % 2 == 0 { set.clone() } else { pod(ordinal) };
        assert_eq!(plan.patched(&claim(ordinal)).owners(), [OwnerReference::controlling(&owner)], "{ordinal}");
    }
}
