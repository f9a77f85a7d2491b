//! Each expectation gives the verdicts of `available`, `current` and `rolled-out`, in that order, as `T` or `-`.

use trimtab_sdk::prelude::*;

use super::Rule;

const ENGINE: Kind = Kind::new("example.com/v1", "Engine");

/// At generation 2, and with only the fields that the rule asks the host for.
fn judge(rule: Rule, object: &Object) -> Condition {
    let needs = Needs::new().fields(object.kind(), rule.fields(object.kind()));
    let object = object.clone().with("metadata.generation", 2);
    rule.health(&Context::fake([&object]).with_needs(needs).require(object.kind(), object.key()).unwrap())
}

#[track_caller]
fn expect(object: &Object, verdicts: &str) {
    let all = [Rule::Available, Rule::Current, Rule::RolledOut].map(|rule| judge(rule, object));
    let found: String = all.iter().map(|condition| if condition.is_true() { 'T' } else { '-' }).collect();
    assert_eq!(found, verdicts, "{object:?}\n{all:#?}");
}

#[track_caller]
fn expect_with(object: &Object, changes: &[(&str, Value, &str)]) {
    for (path, value, verdicts) in changes {
        expect(&object.clone().with(path, value), verdicts);
    }
}

fn object(kind: Kind, spec: Value, status: Value) -> Object {
    Object::new(kind, "shop/a").with("spec", spec).with("status", status)
}

/// From words such as `Ready=True`, `Progressing=False/Reason` and `Ready=True@GENERATION`.
fn conditions(words: &str) -> Value {
    let entry = |word: &str| {
        let (word, generation) = word.split_once('@').unwrap_or((word, ""));
        let (word, reason) = word.split_once('/').unwrap_or((word, ""));
        let (name, status) = word.split_once('=').unwrap();
        json!({"type": name, "status": status, "reason": reason, "observedGeneration": generation.parse::<i64>().ok()})
    };
    words.split(' ').map(entry).collect()
}

#[track_caller]
fn expect_conditions(object: &Object, table: &[(&str, &str)]) {
    for (words, verdicts) in table {
        expect(&object.clone().with("status.conditions", conditions(words)), verdicts);
    }
}

/// All of three replicas are updated, ready and available.
fn replicated(kind: Kind) -> Object {
    let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3, "availableReplicas": 3});
    object(kind, json!({"replicas": 3}), status)
}

#[test]
fn a_custom_kinds_conditions() {
    expect_conditions(
        &object(ENGINE, json!({}), json!({})),
        &[
            ("Ready=True", "TTT"),
            ("Ready=False", "---"),
            ("Ready=Unknown", "---"),
            ("Ready=true", "-T-"),
            ("Oiled=True", "-T-"),
            ("Available=False", "-T-"),
            ("Available=True Ready=False", "T--"),
            ("Available=False Ready=True", "-T-"),
            ("Ready=True Reconciling=True", "T--"),
            ("Ready=True Stalled=True", "---"),
            ("Ready=True Stalled=true", "-T-"),
            ("Ready=True Stalled=False Reconciling=False Degraded=Unknown", "TTT"),
            ("Available=True Stalled=True", "T--"),
            ("Available=True Degraded=True", "TT-"),
            ("Available=True UpdateInProgress=True", "TT-"),
            ("Available=True NotDegraded=True", "TTT"),
            ("Ready=True Synced=False", "TT-"),
            ("Ready=True BackupReady=False", "TTT"),
            ("Healthy=True PodsReady=False", "-T-"),
            ("Succeeded=True", "-TT"),
            ("Complete=True/JobFailed", "-T-"),
            ("Available=True Progressing=False/Idle", "TTT"),
            ("Available=True Progressing=True/NewReplicaSetAvailable", "TTT"),
            ("Available=True Progressing=True/ReplicaSetUpdated", "TT-"),
            ("Available=True Progressing=Unknown", "TT-"),
            ("Available=True Progressing=True/NewReplicaSetNotAvailable", "TT-"),
            ("Available=True Progressing=True/RolloutNotYetComplete", "TT-"),
            ("Available=True Progressing=True/ReplicasUnAvailable", "TT-"),
            ("Available=True Progressing=True/WaitingForPodsAvailable", "TT-"),
            ("Available=True Progressing=False/RolloutAborted", "TT-"),
            ("Ready=True@1", "TT-"),
            ("Ready=True@0", "TTT"),
            ("Ready=True@2 Oiled=True@1", "TTT"),
            ("Ready=True@1 Oiled=True@2", "TT-"),
            ("Ready=True Oiled=True@1", "TT-"),
        ],
    );
}

#[test]
fn a_custom_kinds_counts() {
    expect(&replicated(ENGINE), "TTT");
    expect_with(
        &replicated(ENGINE),
        &[
            ("status.readyReplicas", json!(2), "-T-"),
            ("status.availableReplicas", json!(2), "TT-"),
            ("status.updatedReplicas", json!(2), "TT-"),
            ("status.updatedReplicas", Value::Null, "TTT"),
            ("status.updatedReadyReplicas", json!(2), "TT-"),
            ("status.unavailableReplicas", json!(1), "TT-"),
            ("status.replicas", json!(4), "TT-"),
            ("spec.replicas", json!(4), "-T-"),
            ("spec.replicas", Value::Null, "TTT"),
            ("status", json!({"replicas": 3}), "-T-"),
            ("status", json!({"readyReplicas": 3, "currentRevision": "a", "updateRevision": "b"}), "TT-"),
        ],
    );
    let sharded = replicated(Kind::new("monitoring.coreos.com/v1", "Prometheus"));
    expect(&sharded.with("spec", json!({"replicas": 1, "shards": 3})), "TTT");
    expect(&object(ENGINE, json!({"replicas": 0}), json!({"replicas": 0})), "TTT");
    expect(&object(ENGINE, json!({"replicas": 0}), Value::Null), "-T-");
    expect_with(
        &object(ENGINE, json!({}), json!({})),
        &[
            ("status", json!({"replicas": 0, "readyReplicas": 0}), "-T-"),
            ("status", json!({"readyReplicas": 1}), "-T-"),
            ("status", json!({"availableReplicas": 0, "conditions": conditions("Available=True")}), "TT-"),
            ("status", json!({"pods": 3, "readyPods": 3, "currentPods": 3}), "TTT"),
            ("status", json!({"pods": 3, "readyPods": 3, "currentPods": 2}), "TT-"),
            ("status", json!({"pods": 3, "readyPods": 2, "currentPods": 3}), "-T-"),
            ("status", json!({"desiredNumberScheduled": 2, "numberAvailable": 2}), "TTT"),
            ("status", json!({"desiredNumberScheduled": 0, "numberReady": 0}), "-T-"),
        ],
    );
}

#[test]
fn a_custom_kinds_generation_pause_and_phase() {
    expect_with(
        &replicated(ENGINE),
        &[
            ("status.observedGeneration", json!(1), "T--"),
            ("status.observedGeneration", json!(3), "T--"),
            ("status.observedGeneration", json!("1"), "T--"),
            ("status.observedGeneration", json!("2"), "T-T"),
            ("status.observedGeneration", json!("6f7db"), "T-T"),
            ("status.observedGeneration", json!("7654321098"), "T-T"),
            ("status.conditions", json!([{"type": "Ready", "status": "True", "observedGeneration": "1"}]), "TT-"),
            ("spec.paused", json!(true), "TT-"),
            ("spec.updateStrategy.rollingUpdate.paused", json!(true), "TT-"),
            ("status.abort", json!(true), "TT-"),
            ("status.phase", json!("Running"), "TTT"),
            ("status.phase", json!("Installed"), "TTT"),
            ("status.phase", json!("Stalled"), "TT-"),
            ("status.phase", json!("ScalingDown"), "TT-"),
            ("status.state", json!("CONFIG_ERROR"), "TT-"),
            ("status.health.status", json!("Degraded"), "TT-"),
            ("status.ready", json!(false), "TT-"),
            ("status", json!({"phase": "Healthy"}), "-TT"),
            ("status", json!({"phase": "Running"}), "-T-"),
            ("metadata.deletionTimestamp", json!("2026-01-01T00:00:00Z"), "---"),
        ],
    );
}

#[test]
fn a_value_of_the_wrong_type_is_a_verdict_and_no_error() {
    expect_with(
        &replicated(ENGINE),
        &[
            ("status.readyReplicas", json!("3"), "TTT"),
            ("status.readyReplicas", json!("2/3"), "-T-"),
            ("status.updatedReplicas", json!(1.5), "TT-"),
            ("status.pods", json!(["a", "b"]), "TTT"),
            ("spec.replicas", json!({"reader": 2, "writer": 1}), "TTT"),
            ("status.conditions", json!("fine"), "---"),
            ("status.conditions", json!([{"type": "Ready", "status": true}]), "---"),
            ("status.conditions", json!([{"type": "Ready", "status": "True", "reason": 200}]), "T-T"),
            ("status", json!("fine"), "---"),
        ],
    );
    let unreadable = judge(Rule::Available, &replicated(ENGINE).with("status.readyReplicas", "all"));
    assert_eq!((unreadable.status, unreadable.reason.as_str()), (Some(false), "UnreadableStatus"));
    assert!(unreadable.message.contains(r#"status.readyReplicas is "all""#));
}

#[test]
fn deployments_and_replica_sets() {
    let deployment = replicated(DEPLOYMENT).with("status.conditions", conditions("Available=True"));
    expect(&deployment, "TTT");
    expect(&replicated(DEPLOYMENT), "---");
    expect_with(
        &deployment,
        &[
            ("status.availableReplicas", Value::Null, "T--"),
            ("status.readyReplicas", json!(2), "T--"),
            ("status.updatedReplicas", Value::Null, "T--"),
            ("status.replicas", json!(4), "T--"),
            ("status.observedGeneration", Value::Null, "TT-"),
            ("spec.paused", json!(true), "TT-"),
            ("spec.progressDeadlineSeconds", json!(600), "T--"),
            ("spec.progressDeadlineSeconds", json!(i32::MAX), "TTT"),
        ],
    );
    expect_conditions(
        &deployment.with("spec.progressDeadlineSeconds", 600),
        &[
            ("Available=True Progressing=True/NewReplicaSetAvailable", "TTT"),
            ("Available=True Progressing=True/ReplicaSetUpdated", "T--"),
            ("Available=True Progressing=False/ProgressDeadlineExceeded", "T--"),
            ("Available=False Progressing=True/NewReplicaSetAvailable", "---"),
        ],
    );
    expect(&replicated(REPLICA_SET), "T--");
    let replicas = replicated(REPLICA_SET).with("status.fullyLabeledReplicas", 3);
    expect_conditions(&replicas, &[("ReplicaFailure=False", "TTT"), ("ReplicaFailure=True", "T--")]);
}

#[test]
fn stateful_sets_and_daemon_sets() {
    let set = replicated(STATEFUL_SET).with("status.currentReplicas", 3);
    expect(&set, "TTT");
    expect_with(
        &set,
        &[
            ("status.availableReplicas", json!(2), "TT-"),
            ("status.currentReplicas", json!(2), "T--"),
            ("status.updateRevision", json!("b"), "T--"),
        ],
    );
    expect_with(
        &set.clone().with("status.updatedReplicas", 1).with("status.updateRevision", "b"),
        &[
            ("spec.updateStrategy.rollingUpdate.partition", json!(2), "TTT"),
            ("spec.updateStrategy.rollingUpdate.partition", json!(1), "T--"),
        ],
    );
    expect(&set.with("spec.updateStrategy.type", "OnDelete").with("status.readyReplicas", 0), "-T-");

    let status = json!({
        "observedGeneration": 2, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2,
    });
    let daemons = object(DAEMON_SET, json!({"updateStrategy": {"type": "OnDelete"}}), status);
    expect(&daemons, "TTT");
    expect_with(
        &daemons,
        &[
            ("status.observedGeneration", Value::Null, "T--"),
            ("status.desiredNumberScheduled", Value::Null, "T--"),
            ("status.currentNumberScheduled", json!(1), "T--"),
            ("status.updatedNumberScheduled", json!(1), "T--"),
            ("status.numberAvailable", json!(1), "---"),
            ("status.numberReady", json!(1), "T--"),
        ],
    );
}

#[test]
fn jobs_and_pods_can_be_current_without_being_healthy() {
    let job = object(JOB, json!({}), json!({}));
    expect(&job, "---");
    expect(&job.clone().with("status.startTime", "2026-01-01T00:00:00Z"), "-T-");
    expect_conditions(&job, &[("Complete=True", "TTT"), ("Failed=True", "---"), ("Suspended=True", "---")]);
    expect_conditions(&job.with("spec.suspend", true), &[("Suspended=True", "-T-")]);

    let pod = object(POD, json!({}), json!({"phase": "Running", "conditions": conditions("Ready=True")}));
    expect(&pod, "TTT");
    expect_with(
        &pod,
        &[
            ("status.conditions", conditions("Ready=False"), "---"),
            ("status.containerStatuses", json!([{"state": {"waiting": {"reason": "ErrImagePull"}}}]), "TT-"),
            ("spec.restartPolicy", json!("Never"), "TT-"),
            ("status", json!({"phase": "Succeeded"}), "-TT"),
            ("status", json!({"phase": "Failed"}), "-T-"),
            ("status", json!({"phase": "Pending"}), "---"),
        ],
    );
}

#[test]
fn built_in_kinds_that_run_no_pods() {
    let bare = |kind| object(kind, json!({}), json!({}));
    for kind in [CONFIG_MAP, SECRET, SERVICE, CRON_JOB] {
        expect(&bare(kind), "-TT");
    }
    let phases = [("status.phase", json!("Bound"), "-TT"), ("status.phase", json!("Lost"), "---")];
    expect_with(&bare(PERSISTENT_VOLUME_CLAIM), &phases);

    let balancer = bare(SERVICE).with("spec.type", "LoadBalancer");
    expect(&balancer, "---");
    for waiting in [balancer.with("spec.clusterIP", "192.0.2.1"), bare(INGRESS)] {
        expect(&waiting, "-T-");
        expect(&waiting.with("status.loadBalancer.ingress", json!([{"ip": "192.0.2.2"}])), "-TT");
    }
    expect_with(
        &bare(CRON_JOB).with("status.lastScheduleTime", "2026-01-02T00:00:00Z"),
        &[
            ("status.lastSuccessfulTime", json!("2026-01-02T00:00:09Z"), "-TT"),
            ("status.lastSuccessfulTime", json!("2026-01-01T00:00:09Z"), "-T-"),
            ("status.active", json!([{"name": "a-1"}]), "-TT"),
        ],
    );
    expect_with(
        &bare(POD_DISRUPTION_BUDGET).with("status", json!({"observedGeneration": 2, "desiredHealthy": 0})),
        &[
            ("status.conditions", conditions("DisruptionAllowed=False/InsufficientPods"), "-TT"),
            ("status.conditions", conditions("DisruptionAllowed=False/SyncFailed"), "-T-"),
            ("status.desiredHealthy", json!(1), "-T-"),
            ("status", Value::Null, "-T-"),
        ],
    );
    expect_conditions(
        &bare(Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")),
        &[
            ("NamesAccepted=True Established=True", "-TT"),
            ("NamesAccepted=True Established=False/Installing", "---"),
            ("NamesAccepted=False Established=True", "---"),
            ("Established=True NonStructuralSchema=True", "-T-"),
        ],
    );
    expect_conditions(
        &bare(Kind::new("autoscaling/v2", "HorizontalPodAutoscaler")),
        &[
            ("AbleToScale=True ScalingActive=False/ScalingDisabled", "-TT"),
            ("AbleToScale=True ScalingActive=False/InvalidSelector", "-T-"),
            ("ScalingLimited=False", "-T-"),
        ],
    );
}

#[test]
fn an_argo_rollout_is_done_once_promoted() {
    let rollout = replicated(Kind::new("argoproj.io/v1alpha1", "Rollout")).with("status.currentPodHash", "new");
    expect_with(
        &rollout,
        &[
            ("status.stableRS", json!("new"), "TTT"),
            ("status.stableRS", json!("old"), "TT-"),
            ("status.blueGreen.activeSelector", json!("old"), "TT-"),
            ("status.updatedReplicas", Value::Null, "TT-"),
            ("status.pauseConditions", json!([{"reason": "Step"}]), "TT-"),
        ],
    );
    expect_with(
        &rollout.with_annotation("rollout.argoproj.io/workload-generation", "5"),
        &[
            ("status.workloadObservedGeneration", json!("5"), "TTT"),
            ("status.workloadObservedGeneration", json!("4"), "TT-"),
        ],
    );
}

#[test]
fn elasticsearch_needs_every_node() {
    let spec = json!({"nodeSets": [{"count": 1}, {"count": 2}]});
    let kind = Kind::new("elasticsearch.k8s.elastic.co/v1", "Elasticsearch");
    expect_with(
        &object(kind, spec, json!({"phase": "Ready", "availableNodes": 3})),
        &[
            ("status.health", json!("green"), "-TT"),
            ("status.health", json!("yellow"), "-T-"),
            ("status.availableNodes", json!(2), "-T-"),
        ],
    );
}
