//! What becomes of the claims in each kind of delete, and where the kind is not known.

use super::guard::{guarded, held, marked};
use super::*;
use crate::guard::FINALIZER;

const RELEASE: [&str; 4] = ["check data-db-0", "check data-db-2", "check db", "release db-2"];

fn surplus() -> Vec<Object> {
    vec![held(pod(2)), claim(2).owned_by(&pod(2))]
}

/// The set in these states, one after the other. It is reconciled in the last.
fn after(states: &[&Object], objects: &[Object]) -> Plan {
    let events = states.windows(2).map(|pair| Event::updated(pair[0], pair[1]));
    reconcile(Context::fake(objects).with_changes(events), json!({"guard": true}), states[states.len() - 1]).unwrap()
}

fn unseen(set: &Object, objects: &[Object], seconds_later: u64) -> Plan {
    let now = set.deleted_at().unwrap() + Duration::from_secs(seconds_later);
    reconcile(Context::fake(objects).with_now(now), json!({"guard": true}), set).unwrap()
}

fn orphaning(set: &Object) -> Object {
    terminating(set).with("metadata.finalizers", [FINALIZER, "orphan"])
}

#[test]
fn an_orphaning_delete_is_not_left_to_a_garbage_collector_that_may_be_behind() {
    let set = held(set(CLUSTER, "Delete", "Delete"));
    // Pod 3 is not held, and Pod 4 was on its way out already.
    let mut objects = vec![claim(0).owned_by(&set), claim(2).owned_by(&pod(2)), pod(2), pod(3)];
    objects.extend([claim(3).owned_by(&pod(3)), terminating(&pod(4)), claim(4).owned_by(&pod(4))]);
    let rescues = ["patch data-db-0", "patch data-db-2", "patch data-db-3"];
    assert_eq!(steps(&guarded(&orphaning(&set), &objects)), rescues);
    assert_eq!(steps(&after(&[&set, &orphaning(&set), &terminating(&set)], &objects)), rescues);
}

#[test]
fn the_events_of_an_orphaning_delete_are_kept_until_the_last_claim_is_rescued() {
    let set = held(set(CLUSTER, "Delete", "Retain"));
    let states = [&set, &orphaning(&set), &terminating(&set)];
    let claims = Vec::from_iter((0..2001).map(|ordinal| claim(ordinal).owned_by(&set)));
    assert!(matches!(after(&states, &claims).outcome(), Outcome::Retry(_)));
    assert!(matches!(after(&states, &claims[1..]).outcome(), Outcome::RequeueAfter(_)));
    assert!(matches!(after(&states[..2], &claims).outcome(), Outcome::RequeueAfter(_)));
}

#[test]
fn the_finalizer_of_a_live_set_or_of_a_namesake_orphans_nothing() {
    let set = held(set(CLUSTER, "Delete", "Retain"));
    let claims = [claim(0).owned_by(&set)];
    let (prepared, namesake) =
        (set.clone().with("metadata.finalizers", ["orphan"]), orphaning(&set).with("metadata.uid", "earlier"));
    for before in [prepared, namesake] {
        assert_eq!(
            steps(&after(&[&before, &terminating(&set)], &claims)),
            ["check data-db-0", "check db", "release db"]
        );
    }
}

#[test]
fn a_delete_that_was_seen_to_cascade_is_noted_on_a_claim_for_later_plans() {
    let set = held(set(CLUSTER, "Retain", "Delete"));
    let foreground = terminating(&set).with("metadata.finalizers", [FINALIZER, "foregroundDeletion"]);
    assert_eq!(steps(&guarded(&foreground, &surplus())), ["stamp data-db-2"]);
    let first = after(&[&set, &terminating(&set)], &surplus());
    assert_eq!(steps(&first), ["stamp data-db-2"]);

    let objects = [first.patched(&surplus()[1]), pod(2), held(pod(3)), claim(3).owned_by(&pod(3))];
    let later = unseen(&terminating(&set), &objects, 60);
    assert_eq!(steps(&later), ["check data-db-2", "check data-db-3", "check db", "release db-3"]);
}

#[test]
fn only_a_confirmed_reference_to_the_set_shows_that_an_unseen_delete_cascades() {
    let set = terminating(&held(set(CLUSTER, "Delete", "Delete")));
    let with = |claim: Object| steps(&unseen(&set, &[surplus(), vec![claim]].concat(), 60));
    assert_eq!(with(claim(0).owned_by(&set)), RELEASE);
    assert_eq!(with(claim(0)), ["patch data-db-2", "KeptClaim"]);
    assert_eq!(with(marked(claim(0).owned_by(&set), &set)), ["cancel data-db-0", "patch data-db-2", "KeptClaim"]);
}

#[test]
fn a_surplus_claim_stays_once_it_is_clear_that_no_event_will_tell_of_the_delete() {
    let set = terminating(&held(set(CLUSTER, "Retain", "Delete")));
    let early = unseen(&set, &surplus(), 4);
    assert!(early.is_empty() && matches!(early.outcome(), Outcome::RequeueAfter(_)));

    let backup = OwnerReference::to(&Object::new(JOB, "shop/backup"));
    let shared = claim(2).owned_by(&pod(2)).with_owner(backup.clone());
    let late = unseen(&set, &[held(pod(2)), shared.clone()], 5);
    assert_eq!(late.patched(&shared).owners(), [backup]);
    assert!(late.notices()[0].message.starts_with("Claim data-db-2 stays although Pod db-2 is surplus"));
}
