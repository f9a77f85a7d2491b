//! Sets with more claims than one plan holds.

use super::*;

fn count(plan: &Plan, verb: &str) -> usize {
    steps(plan).iter().filter(|step| step.starts_with(verb)).count()
}

#[test]
fn additions_come_in_batches_behind_every_removal() {
    let set = set(CLUSTER, "Delete", "Delete").with("spec.replicas", 1000);
    let mut objects: Vec<_> = (0..999).map(claim).collect();
    objects.extend([pod(999), claim(999).owned_by(&pod(999))]);
    let plan = plan(&set, &objects);
    assert_eq!(steps(&plan)[0], "patch data-db-999");
    assert_eq!(count(&plan, "patch"), 1 + 1 + 250, "the removal, that claim's new owner, and a batch of others");
    assert!(matches!(plan.outcome(), Outcome::RequeueAfter(_)));
}

#[test]
fn removals_come_in_batches_with_no_addition() {
    let set = set(CLUSTER, "Retain", "Delete").with("spec.replicas", 2100);
    let mut objects: Vec<_> = (0..2100).map(|ordinal| claim(ordinal).owned_by(&set)).collect();
    objects.extend([pod(2100), claim(2100)]);
    let plan = plan(&set, &objects);
    assert_eq!((count(&plan, "patch"), count(&plan, "check")), (2000, 1));
}

#[test]
fn a_refused_claim_waits_while_there_is_other_work_so_that_its_backoff_slows_no_other() {
    let set = set(CLUSTER, "Retain", "Retain");
    let claims = [claim(0).owned_by(&set), claim(1).owned_by(&set)];
    let after_refusal = |code, claims: &[Object]| {
        let cx = Context::fake(claims).with_refusal(Refusal::new(&claims[0], code, "Refused", "no"));
        steps(&reconcile(cx, json!({}), &set).unwrap())
    };
    assert_eq!(after_refusal(403, &claims), ["patch data-db-1", "check db"]);
    assert_eq!(after_refusal(403, &claims[..1]), ["patch data-db-0", "check db"]);
    assert_eq!(after_refusal(409, &claims), ["patch data-db-0", "patch data-db-1", "check db"]);
}

#[test]
fn many_leftover_claims_cost_few_live_reads_and_few_events() {
    let plan = plan(&set(CLUSTER, "Retain", "Delete"), &Vec::from_iter((2..199).map(claim)));
    assert_eq!((count(&plan, "check"), count(&plan, "LeftoverClaim")), (4, 4));
    let last = &plan.notices()[3].message;
    assert!(last.starts_with("The same goes for data-db-") && last.ends_with(" and more") && last.len() < 1024);
}

#[test]
fn batches_of_claims_that_are_always_refused_do_not_starve_the_rest() {
    let set = set(CLUSTER, "Delete", "Retain").with("spec.replicas", 900);
    let claims = Vec::from_iter((100..900).map(claim));
    let reaches_the_last = |seed| {
        let refusals = claims[..250].iter().map(|claim| Refusal::new(claim, 403, "Forbidden", "no"));
        let cx = refusals.fold(Context::fake(&claims).with_seed(seed), Context::with_refusal);
        steps(&reconcile(cx, json!({}), &set).unwrap()).contains(&"patch data-db-899".to_owned())
    };
    assert!((0..10).any(reaches_the_last));
}

#[test]
fn thousands_of_another_controllers_claims_hide_no_claim_that_needs_an_owner() {
    let (set, backup) = (set(CLUSTER, "Delete", "Retain").with("spec.replicas", 3000), Object::new(JOB, "shop/backup"));
    let mut claims = Vec::from_iter((1000..2200).map(|ordinal| claim(ordinal).owned_by(&backup)));
    claims.push(claim(2999));
    let plan = plan(&set, &claims);
    assert_eq!((count(&plan, "ConflictingController"), count(&plan, "patch data-db-2999")), (21, 1));
}
