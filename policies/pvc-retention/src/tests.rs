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
    Context::fake(objects).reconcile(&from_value::<PvcRetention>(config).unwrap(), set).unwrap()
}

fn plan(set: &Object, objects: &[Object]) -> Plan {
    plan_with(json!({}), set, objects)
}

/// The plan in words.
fn steps(plan: &Plan) -> Vec<String> {
    let describe = |action: &Action| match action {
        Action::RequireUnchanged(target) => format!("check {}", target.key.name()),
        Action::Patch(patch) if patch.if_unchanged => format!("patch {}", patch.target.key.name()),
        Action::Notify(notice) => notice.reason.clone(),
        other => panic!("{other:?}"),
    };
    plan.actions().iter().map(describe).collect()
}

#[test]
fn every_case_of_the_table_holds() {
    let cases: Vec<Value> = from_str(include_str!("../fixtures/pvc-cases.json")).unwrap();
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
    assert_eq!(steps(&plan), ["check db", "patch data-db-0", "patch data-db-1"]);
    assert!(plan.keeps_going());
}

#[test]
fn an_owner_is_removed_only_after_a_live_check_of_the_set() {
    let plan = plan(&set(STATEFUL_SET, "Retain", "Delete"), &[pod(1), claim(1).owned_by(&pod(1))]);
    assert_eq!(steps(&plan), ["check db", "patch data-db-1"]);
}

#[test]
fn nothing_happens_once_the_set_is_terminating_or_released() {
    let set = set(CLUSTER, "Delete", "Delete");
    assert!(plan(&set.clone().with("metadata.deletionTimestamp", "2026-01-01T00:00:00Z"), &[claim(0)]).is_empty());
    assert!(Context::fake([&claim(0)]).with_release().reconcile(&PvcRetention::default(), &set).unwrap().is_empty());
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
    let misspelt =
        Context::fake([]).reconcile(&PvcRetention::default(), &set(CLUSTER, "delete", "Retain")).unwrap_err();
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
        let set = Set::read(&object, Retention::default()).unwrap();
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
