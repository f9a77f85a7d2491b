use trimtab_sdk::serde_json::from_value;

use super::*;

const PROVIDER: Kind = Kind::new("example.com/v1", "Provider");

fn provider() -> Object {
    Object::new(PROVIDER, "infra/aws")
}

fn workload(kind: Kind, name: &str) -> Object {
    Object::new(kind, format!("infra/{name}")).with_owner(OwnerReference::to(&provider()))
}

fn deployment(name: &str, available: impl Into<Option<bool>>, reason: &str) -> Object {
    workload(DEPLOYMENT, name).with_condition(Condition::new("Available", available, reason))
}

fn policy(config: Value) -> HealthCheck {
    from_value(config).unwrap()
}

fn plan(config: Value, owner: &Object, workloads: &[Object]) -> Result<Plan> {
    let kinds = workloads.iter().map(Object::kind).chain([DEPLOYMENT]);
    Context::fake(workloads).with_shown(kinds).reconcile(&policy(config), owner)
}

fn ready(config: Value, workloads: &[Object]) -> Condition {
    plan(config, &provider(), workloads).unwrap().condition(&provider(), "Ready").clone()
}

fn judged(rule: &str, workload: &Object) -> (bool, String) {
    let condition = ready(json!({"rule": rule}), std::slice::from_ref(workload));
    assert!(!condition.message.is_empty());
    (condition.is_true(), condition.reason)
}

#[test]
fn ready_copies_available() {
    for status in [Some(true), Some(false), None] {
        let available = Condition::new("Available", status, "Because").with_message("As it is");
        let copied = ready(json!({}), &[workload(DEPLOYMENT, "a").with_condition(available)]);
        assert_eq!(copied, Condition::new("Ready", status, "Because").with_message("As it is"));
    }
    let bare = ready(json!({}), &[deployment("a", true, "")]);
    assert_eq!(bare, Condition::yes("Ready", "DeploymentAvailable").with_message("Deployment a is available"));
}

#[test]
fn the_first_unhealthy_workload_speaks_else_the_first() {
    let stranger = deployment("0", false, "Stranger").with("metadata.ownerReferences", ());
    let all = [
        stranger,
        deployment("a", true, "A"),
        deployment("b", true, "B"),
        deployment("c", false, "C"),
        deployment("d", None, "D"),
    ];
    assert_eq!(ready(json!({}), &all).reason, "C");
    assert_eq!(ready(json!({}), &all[..3]).reason, "A");
    let none = ready(json!({}), &all[..1]);
    assert_eq!((none.status, none.reason.as_str(), none.message.is_empty()), (Some(false), "NoWorkloads", false));
    assert_eq!(judged("available", &workload(DEPLOYMENT, "a")), (false, "NoAvailableCondition".into()));
}

#[test]
fn it_looks_again_only_while_not_healthy() {
    let outcome = |config, up: bool| plan(config, &provider(), &[deployment("a", up, "R")]).unwrap().outcome().clone();
    assert_eq!(outcome(json!({}), true), Outcome::Done);
    assert_eq!(outcome(json!({}), false), Outcome::RequeueAfter(Duration::from_secs(5)));
    assert_eq!(outcome(json!({"retry": "1m"}), false), Outcome::RequeueAfter(Duration::from_secs(60)));
}

#[test]
fn requires_waits_for_another_condition() {
    let plan = |owner: &Object| {
        plan(json!({"requires": "Installed", "condition": "Up"}), owner, &[deployment("a", true, "R")]).unwrap()
    };
    assert_eq!(plan(&provider()), Plan::new().requeue_after(Duration::from_secs(5)));
    let installed = provider().with_condition(Condition::yes("Installed", "Done"));
    assert!(plan(&installed).condition(&installed, "Up").is_true());
}

#[test]
fn while_requires_does_not_hold_a_true_is_only_taken_back() {
    let at =
        |name, status, generation: Value| json!({"type": name, "status": status, "observedGeneration": generation});
    let written = |installed: Value, ready: Value, is_up: bool| {
        let owner = provider().with("metadata.generation", 2).with("status.conditions", [installed, ready]);
        let plan = plan(json!({"requires": "Installed"}), &owner, &[deployment("a", is_up, "Pods")]).unwrap();
        if plan.is_empty() {
            return "nothing".to_owned();
        }
        format!("{} {}", plan.condition(&owner, "Ready").is_true(), plan.condition(&owner, "Ready").reason)
    };
    let (behind, was_ready) = (|| at("Installed", "True", json!(1)), || at("Ready", "True", json!(1)));
    for generation in [json!(2), json!("2"), json!(0), json!("5d7c"), Value::Null] {
        assert_eq!(written(at("Installed", "True", generation), was_ready(), true), "true Pods");
    }
    assert_eq!(written(behind(), Value::Null, true), "nothing");
    assert_eq!(written(at("Installed", "True", json!("1")), Value::Null, true), "nothing");
    assert_eq!(written(behind(), at("Ready", "False", json!(1)), true), "nothing");
    assert_eq!(written(behind(), was_ready(), true), "nothing");
    assert_eq!(written(behind(), was_ready(), false), "false Pods");
    assert_eq!(written(behind(), at("Ready", "True", json!(2)), true), "false RequirementNotMet");
    assert_eq!(written(at("Installed", "False", json!(2)), was_ready(), true), "false RequirementNotMet");
    assert_eq!(written(Value::Null, was_ready(), true), "false RequirementNotMet");
}

#[test]
fn a_workloads_words_are_made_valid() {
    let failing = Condition::no("Available", "no-space left").with_message("x".repeat(40_000));
    let copied = ready(json!({}), &[workload(DEPLOYMENT, "a").with_condition(failing)]);
    assert_eq!((copied.reason.as_str(), copied.message.len()), ("NoSpaceLeft", 32_768));
    assert!(copied.message.starts_with("no-space left: xxx"));
}

#[test]
fn a_label_value_may_have_a_prefix() {
    let config = json!({"label": "provider", "labelValuePrefix": "addon-"});
    let labelled = |name, value| deployment(name, true, value).with_label("provider", value);
    let (other, ours) = (labelled("a", "aws"), labelled("b", "addon-aws"));
    assert_eq!(ready(config.clone(), &[other.clone(), ours.clone()]).reason, "AddonAws");
    let cx = Context::fake([]).with_primary(PROVIDER);
    assert_eq!(cx.keys(&policy(config), &Event::updated(&other, &ours)).unwrap(), ["infra/aws"]);
}

#[test]
fn a_workload_maps_to_each_owner_or_to_the_object_that_its_label_names() {
    let (gcp, other) = (Object::new(PROVIDER, "infra/gcp"), Object::new(CONFIG_MAP, "infra/other"));
    let before = workload(DEPLOYMENT, "a").with_label("example.com/provider", "old");
    let after =
        before.clone().owned_by(&gcp).with_owner(OwnerReference::to(&other)).with_label("example.com/provider", "aws");
    let keys = |config| {
        Context::fake([]).with_primary(PROVIDER).keys(&policy(config), &Event::updated(&before, &after)).unwrap()
    };
    assert_eq!(keys(json!({})), ["infra/aws", "infra/gcp"]);
    assert_eq!(keys(json!({"label": "example.com/provider"})), ["infra/aws", "infra/old"]);
}

#[test]
fn with_a_label_owner_references_do_not_count() {
    let labelled = deployment("b", true, "Labelled").with("metadata.ownerReferences", ()).with_label("provider", "aws");
    assert_eq!(ready(json!({"label": "provider"}), &[deployment("a", false, "Owned"), labelled]).reason, "Labelled");
    let long = Object::new(PROVIDER, format!("infra/{}", "a".repeat(64)));
    assert_eq!(plan(json!({"label": "provider"}), &long, &[]).unwrap().condition(&long, "Ready").reason, "NoWorkloads");
}

#[test]
fn rolled_out_waits_for_the_whole_rollout_of_this_generation() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "availableReplicas": 3});
    let done = workload(DEPLOYMENT, "a").with("metadata.generation", 2).with("spec.replicas", 3).with("status", status);
    let done = done.with_condition(Condition::yes("Available", "Up"));
    assert_eq!(judged("rolled-out", &done), (true, "Up".into()));
    let stuck = done.clone().with_condition(Condition::no("Progressing", "ProgressDeadlineExceeded"));
    for (rolling, reason) in [
        (done.clone().with("metadata.generation", 3), "GenerationNotObserved"),
        (done.clone().with("status.updatedReplicas", 2), "RolloutInProgress"),
        (done.clone().with("status.replicas", 4), "RolloutInProgress"),
        (done.clone().with("status.availableReplicas", 2), "RolloutInProgress"),
        (stuck, "ProgressDeadlineExceeded"),
    ] {
        assert_eq!(judged("rolled-out", &rolling), (false, reason.into()));
        assert!(judged("available", &rolling).0);
    }
}

#[test]
fn stateful_sets_are_judged_by_their_counts() {
    let status = json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
    let set = workload(STATEFUL_SET, "a").with("spec.replicas", 3).with("status", status);
    assert!(judged("available", &set).0);
    assert_eq!(judged("available", &set.clone().with("status.readyReplicas", 2)), (false, "PodsNotReady".into()));
    assert!(!judged("rolled-out", &set).0);
    assert!(judged("rolled-out", &set.clone().with("spec.updateStrategy.rollingUpdate.partition", 2)).0);
    assert!(judged("rolled-out", &set.with("spec.updateStrategy.type", "OnDelete")).0);
}

#[test]
fn daemon_sets_are_judged_once_their_controller_has_seen_them() {
    assert!(!judged("available", &workload(DAEMON_SET, "a").with("status.desiredNumberScheduled", 0)).0);
    let status = json!({"observedGeneration": 1, "desiredNumberScheduled": 2, "numberAvailable": 2, "updatedNumberScheduled": 1});
    let set = workload(DAEMON_SET, "a").with("status", status);
    assert!(judged("available", &set).0 && !judged("rolled-out", &set).0);
    assert!(!judged("available", &set.clone().with("status.numberAvailable", 1)).0);
    assert!(judged("rolled-out", &set.with("status.updatedNumberScheduled", 2)).0);
}

#[test]
fn a_job_is_healthy_once_complete() {
    let job = |condition| workload(JOB, "a").with_condition(condition);
    assert_eq!(judged("available", &job(Condition::no("Complete", ""))), (false, "JobNotComplete".into()));
    assert_eq!(judged("rolled-out", &job(Condition::yes("Complete", ""))), (true, "JobComplete".into()));
    assert_eq!(
        judged("available", &job(Condition::yes("Failed", "DeadlineExceeded"))),
        (false, "DeadlineExceeded".into())
    );
}

#[test]
fn another_kind_may_state_its_observed_generation_as_text() {
    let rollout = workload(Kind::new("argoproj.io/v1alpha1", "Rollout"), "a").with("metadata.generation", 2);
    let rollout = rollout.with_condition(Condition::yes("Available", "Up"));
    assert!(!judged("rolled-out", &rollout.clone().with("status.observedGeneration", "1")).0);
    assert!(judged("rolled-out", &rollout.with("status.observedGeneration", "2")).0);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (config, named) in [
        (json!({"label": "a b"}), "config.label"),
        (json!({"requires": "Ready"}), "config.requires"),
        (json!({"retry": "0s"}), "config.retry"),
        (json!({"condition": ""}), "config.condition"),
        (json!({"condition": "All good"}), "config.condition"),
        (json!({"labelValuePrefix": "addon-"}), "config.labelValuePrefix"),
        (json!({"label": "provider", "labelValuePrefix": "addon/"}), "config.labelValuePrefix"),
    ] {
        assert!(plan(config, &provider(), &[]).unwrap_err().to_string().starts_with(named));
    }
    assert!(Context::fake([]).reconcile(&HealthCheck::default(), &provider()).is_err());
    assert!(from_value::<HealthCheck>(json!({"conditions": "Ready"})).is_err());
}
