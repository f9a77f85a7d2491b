//! The guard's steps, one state at a time. The host's simulation runs them against each other.

use super::*;
use crate::guard::FINALIZER;

pub fn guarded(set: &Object, objects: &[Object]) -> Plan {
    plan_with(json!({"guard": true}), set, objects)
}

pub fn held(object: Object) -> Object {
    object.with("metadata.finalizers", [FINALIZER])
}

pub fn marked(claim: Object, owner: &Object) -> Object {
    claim.with(
        "metadata.annotations",
        json!({claim::PENDING_OWNER: owner.uid(), claim::PENDING_FOR: set(CLUSTER, "", "").uid()}),
    )
}

#[test]
fn a_set_is_held_before_a_claim_is_marked_and_marked_before_it_names_the_set() {
    let set = set(CLUSTER, "Delete", "Retain");
    assert_eq!(steps(&guarded(&set, &[claim(0)])), ["hold db"]);
    let set = held(set);
    assert_eq!(steps(&guarded(&set, &[claim(0)])), ["mark data-db-0"]);
    assert_eq!(
        steps(&guarded(&set, &[marked(claim(0), &set)])),
        ["check db", "patch data-db-0", "check db", "confirm data-db-0"]
    );
    assert!(guarded(&set, &[claim(0).owned_by(&set)]).is_empty());
}

#[test]
fn a_pod_is_held_before_a_claim_names_it() {
    let set = set(CLUSTER, "Retain", "Delete");
    assert_eq!(steps(&guarded(&set, &[pod(2), claim(2)])), ["hold db"]);
    let (set, pending) = (held(set), marked(claim(2), &pod(2)));
    assert_eq!(steps(&guarded(&set, &[pod(2), claim(2)])), ["mark data-db-2"]);
    assert_eq!(steps(&guarded(&set, &[pod(2), pending.clone()])), ["hold db-2"]);
    assert_eq!(
        steps(&guarded(&set, &[held(pod(2)), pending])),
        ["check db-2", "check db", "patch data-db-2", "check db-2", "check db", "confirm data-db-2"]
    );
    assert!(guarded(&set, &[held(pod(2)), claim(2).owned_by(&pod(2))]).is_empty());
}

#[test]
fn a_hold_that_may_be_on_its_way_out_is_not_built_on() {
    let set = held(set(CLUSTER, "Retain", "Delete"));
    assert_eq!(steps(&guarded(&set, &[held(pod(2)), claim(2)])), ["release db-2"]);
}

#[test]
fn a_set_is_held_for_as_long_as_a_claim_names_it_and_no_longer() {
    let set = set(CLUSTER, "Retain", "Retain");
    assert!(guarded(&set, &[claim(0)]).is_empty());
    let set = held(set);
    assert_eq!(steps(&guarded(&set, &[claim(0).owned_by(&set)])), ["patch data-db-0", "check db"]);
    assert_eq!(steps(&guarded(&set, &[marked(claim(0), &set)])), ["cancel data-db-0", "check db"]);
    assert_eq!(steps(&guarded(&set, &[claim(0)])), ["check db", "release db"]);
}

#[test]
fn a_terminating_set_keeps_only_the_references_that_were_confirmed() {
    let set = terminating(&held(set(CLUSTER, "Delete", "Retain").with("spec.replicas", 4)));
    let late = marked(claim(1).with_owner(OwnerReference::controlling(&set)), &set);
    let confirmed = claim(0).owned_by(&set);
    let plan = guarded(&set, &[confirmed.clone(), late.clone(), marked(claim(2), &set), claim(3)]);
    assert_eq!(steps(&plan), ["cancel data-db-1", "cancel data-db-2"]);
    assert_eq!(plan.patched(&late).owners(), []);
    assert_eq!(
        steps(&guarded(&set, &[confirmed, claim(1)])),
        ["check data-db-0", "check data-db-1", "check db", "release db"]
    );
}

#[test]
fn a_terminating_pod_is_released_once_its_claim_is_safe_or_surely_surplus() {
    let (set, pod) = (held(set(CLUSTER, "Delete", "Delete")), terminating(&held(pod(2))));
    let named = claim(2).with_owner(OwnerReference::controlling(&pod));
    assert_eq!(steps(&guarded(&set, &[pod.clone(), named.clone()])), ["check data-db-2", "check db", "release db-2"]);
    assert_eq!(steps(&guarded(&set, &[pod.clone(), marked(named.clone(), &pod)])), ["cancel data-db-2", "check db"]);
    assert_eq!(steps(&guarded(&set, &[pod.clone(), claim(2)])), ["check data-db-2", "release db-2"]);

    let regrown = set.with("spec.replicas", 3);
    assert_eq!(steps(&guarded(&regrown, &[pod, named])), ["patch data-db-2", "check db"]);
}

#[test]
fn a_set_outlasts_the_holds_on_its_pods() {
    let set = terminating(&held(set(CLUSTER, "Retain", "Delete")));
    let objects = [terminating(&held(pod(2))), claim(2).owned_by(&pod(2))];
    assert_eq!(steps(&guarded(&set, &objects)), ["check data-db-2", "check db", "release db-2"]);
}

#[test]
fn more_claims_than_a_plan_can_read_are_checked_by_a_write() {
    let set = terminating(&held(set(CLUSTER, "Delete", "Retain")));
    let claims: Vec<_> = (0..2002).map(|ordinal| claim(ordinal).owned_by(&set)).collect();
    let first = guarded(&set, &claims);
    assert!(first.actions().len() == 2000 && steps(&first).iter().all(|step| step.starts_with("stamp")));
    let claims: Vec<_> = claims.iter().map(|claim| first.patched(claim)).collect();
    assert_eq!(steps(&guarded(&set, &claims))[2..], ["check db", "release db"]);
}

#[test]
fn a_set_that_left_the_selector_is_let_go_with_its_references() {
    let set = held(set(CLUSTER, "Delete", "Retain"));
    let released =
        |claim| steps(&reconcile(Context::fake([&claim]).with_release(), json!({"guard": true}), &set).unwrap());
    assert_eq!(released(marked(claim(0), &set)), ["cancel data-db-0"]);
    assert_eq!(released(claim(0).owned_by(&set)), ["check db", "release db"]);
}

#[test]
fn the_pods_of_a_set_that_has_gone_are_released_but_not_a_namesakes() {
    let theirs = held(pod(1).owned_by(&Object::new(STATEFUL_SET, "shop/db")));
    let policy = PvcRetention { guard: true, ..PvcRetention::default() };
    let plan = Context::fake([&held(pod(0)), &theirs]).with_primary(CLUSTER).reconcile_key(&policy, "shop/db");
    assert_eq!(steps(&plan.unwrap()), ["release db-0"]);
}

#[test]
fn with_the_guard_turned_off_a_held_set_names_the_way_out() {
    let plan = plan(&held(set(CLUSTER, "Retain", "Retain")), &[]);
    assert!(plan.notices()[0].message.contains(&format!("trimtab release DIR --finalizer {FINALIZER}")));
}

#[test]
fn the_pod_of_an_exempt_claim_is_held_before_the_built_in_controller_can_name_it() {
    let set = held(set(STATEFUL_SET, "Retain", "Delete"));
    let exempt = claim(1).with("metadata.annotations", json!({claim::RETAIN: "true"}));
    assert_eq!(steps(&guarded(&set, &[pod(1), exempt.clone()])), ["hold db-1"]);
    assert!(guarded(&set, &[held(pod(1)), exempt.clone()]).is_empty());
    assert_eq!(steps(&guarded(&set, &[terminating(&held(pod(1))), exempt])), ["check data-db-1", "release db-1"]);
}

#[test]
fn a_namesake_of_another_kind_leaves_the_marks_alone() {
    let ours = set(CLUSTER, "Delete", "Retain");
    let claims = [marked(claim(0), &ours), marked(claim(1).owned_by(&ours), &ours)];
    assert!(guarded(&set(STATEFUL_SET, "Retain", "Retain"), &claims).is_empty());
}

#[test]
fn releasing_pods_with_many_templates_fits_in_a_plan() {
    let templates = Vec::from_iter((0..50).map(|number| json!({"metadata": {"name": format!("t{number}")}})));
    let set = held(set(CLUSTER, "Retain", "Delete")).with("spec.volumeClaimTemplates", templates);
    let mut objects = Vec::from_iter((2..60).map(|ordinal| terminating(&held(pod(ordinal)))));
    objects.extend((2..60).map(|ordinal| claim(ordinal).with("metadata.name", format!("t0-db-{ordinal}"))));
    let released = steps(&guarded(&set, &objects)).iter().filter(|step| step.starts_with("release")).count();
    assert_eq!(released, 2000 / 52);
}
