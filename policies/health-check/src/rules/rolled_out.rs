//! `rule: rolled-out`: the current generation runs in full, and nothing in the status says otherwise.
//!
//! Where kstatus and Argo CD differ on a kind, the stricter of the two holds.
//! <https://github.com/argoproj/gitops-engine/tree/5baed56/pkg/health>

use trimtab_sdk::prelude::*;

use super::{available, conventions, current};
use crate::workload::{Check, Health, Workload, number};

const TEMPLATE_GENERATION: &str = r#"metadata.annotations."rollout.argoproj.io/workload-generation""#;

/// Beyond those of `current` and of the conventions.
pub const FIELDS: &[&str] = &[
    TEMPLATE_GENERATION,
    "spec.nodeSets[].count",
    "spec.restartPolicy",
    "status.active[].name",
    "status.availableNodes",
    "status.blueGreen.activeSelector",
    "status.canary.stableRS",
    "status.containerStatuses[].state.waiting.reason",
    "status.currentHealthy",
    "status.currentPodHash",
    "status.desiredHealthy",
    "status.lastScheduleTime",
    "status.lastSuccessfulTime",
    "status.loadBalancer.ingress",
    "status.pauseConditions",
    "status.stableRS",
    "status.workloadObservedGeneration",
];

pub fn health(workload: &Workload) -> Health {
    is_observed(workload)?;
    match workload.kind() {
        ("apps", "Deployment") => deployment(workload),
        ("apps", "StatefulSet") => stateful_set(workload),
        ("apps", "DaemonSet") => daemon_set(workload),
        ("batch", "Job") => current::is_settled(workload).and_then(|()| available::health(workload)),
        ("argoproj.io", "Rollout") => argo_rollout(workload),
        ("elasticsearch.k8s.elastic.co", "Elasticsearch") => elasticsearch(workload),
        ("", "Pod") => current_and(workload, pod),
        ("", "Service") if current::is_load_balancer(workload)? => current_and(workload, has_address),
        ("networking.k8s.io" | "extensions", "Ingress") => current_and(workload, has_address),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => current_and(workload, definition),
        ("autoscaling", "HorizontalPodAutoscaler") => current_and(workload, autoscaler),
        ("batch", "CronJob") => current_and(workload, cron_job),
        ("policy", "PodDisruptionBudget") => current_and(workload, budget),
        ("", "ConfigMap" | "PersistentVolumeClaim" | "Secret" | "Service") | ("apps", "ReplicaSet") => {
            current_and(workload, |_| Ok(()))
        }
        _ => conventions::health(workload),
    }
}

fn is_observed(workload: &Workload) -> Check {
    let Some(generation) = workload.object.generation() else { return Ok(()) };
    let stated = workload.value("status.observedGeneration")?;
    let is_current = match number(&stated) {
        // Old Argo Rollouts wrote a hash as text, and some hashes are all digits.
        Some(observed) => observed == generation || observed > generation && stated.is_string(),
        // These kinds always state it once they have been seen. Others may never do so.
        None => workload.kind().0 != "apps",
    };
    if is_current { Ok(()) } else { Err(workload.not_observed()) }
}

fn current_and(workload: &Workload, more: fn(&Workload) -> Check) -> Health {
    conventions::no_trouble(workload)?;
    current::own_kind(workload)?;
    more(workload)?;
    Ok(workload.healthy("RolledOut", "is rolled out"))
}

fn deployment(workload: &Workload) -> Health {
    conventions::no_trouble(workload)?;
    all_replicas_are_new(workload)?;
    workload.at_least_if_stated("status.readyReplicas", workload.replicas()?)?;
    let available = available::health(workload)?;
    current::has_progressed(workload)?;
    Ok(available)
}

fn all_replicas_are_new(workload: &Workload) -> Check {
    let wanted = workload.replicas()?;
    workload.at_least("status.updatedReplicas", wanted)?;
    workload.at_least_if_stated("status.replicas", wanted)?;
    workload.no_surplus("status.replicas", wanted)?;
    workload.at_least("status.availableReplicas", wanted)
}

fn stateful_set(workload: &Workload) -> Health {
    conventions::no_trouble(workload)?;
    let wanted = workload.replicas()?;
    if !current::is_on_delete(workload)? {
        stateful_set_is_updated(workload, wanted)?;
    }
    workload.no_surplus("status.replicas", wanted)?;
    let ready = available::health(workload)?;
    workload.at_least_if_stated("status.replicas", wanted)?;
    workload.at_least_if_stated("status.availableReplicas", wanted)?;
    Ok(ready)
}

fn stateful_set_is_updated(workload: &Workload, wanted: i64) -> Check {
    if let Some(held_back) = workload.stated_count(current::PARTITION)? {
        return workload.at_least("status.updatedReplicas", wanted.saturating_sub(held_back));
    }
    workload.same_revision("status.currentRevision", "status.updateRevision")?;
    // With one revision, either count is of the updated Pods.
    let has_updated = workload.stated_count("status.updatedReplicas")?.is_some();
    workload.at_least(if has_updated { "status.updatedReplicas" } else { "status.currentReplicas" }, wanted)?;
    workload.at_least_if_stated("status.currentReplicas", wanted)
}

/// kstatus waits for a DaemonSet's Pods to be updated even under `OnDelete`.
fn daemon_set(workload: &Workload) -> Health {
    conventions::no_trouble(workload)?;
    let wanted = workload.stated_count("status.desiredNumberScheduled")?.ok_or_else(|| workload.not_observed())?;
    workload.at_least("status.updatedNumberScheduled", wanted)?;
    let available = available::health(workload)?;
    workload.at_least_if_stated("status.currentNumberScheduled", wanted)?;
    workload.at_least_if_stated("status.numberReady", wanted)?;
    Ok(available)
}

/// Until it is promoted, a Rollout can have every Pod updated and available while none gets the traffic.
fn argo_rollout(workload: &Workload) -> Health {
    let template = workload.value("status.workloadObservedGeneration")?;
    let wanted_template = workload.value(TEMPLATE_GENERATION)?;
    if !wanted_template.is_null() && number(&template) != number(&wanted_template) {
        return Err(workload.not_observed());
    }
    if workload.value("status.pauseConditions")?.as_array().is_some_and(|causes| !causes.is_empty()) {
        return Err(workload.unhealthy("Paused", "is paused, and waits to be promoted"));
    }
    let healthy = conventions::health(workload)?;
    if !workload.text("status.currentPodHash")?.is_empty() {
        all_replicas_are_new(workload)?;
    }
    for path in ["status.stableRS", "status.canary.stableRS", "status.blueGreen.activeSelector"] {
        if !workload.text(path)?.is_empty() {
            workload.same_revision(path, "status.currentPodHash")?;
        }
    }
    Ok(healthy)
}

/// Its phase is `Ready` while nodes are still to join.
fn elasticsearch(workload: &Workload) -> Health {
    let sets: Vec<Value> = workload.object.field_or_default("spec.nodeSets")?;
    let wanted = sets.iter().filter_map(|set| number(&set["count"])).fold(0, i64::saturating_add);
    workload.at_least("status.availableNodes", wanted)?;
    conventions::health(workload)
}

fn pod(workload: &Workload) -> Check {
    let containers: Vec<Value> = workload.object.field_or_default("status.containerStatuses")?;
    let runs_to_completion = matches!(workload.text("spec.restartPolicy")?.as_str(), "Never" | "OnFailure");
    match workload.text("status.phase")?.as_str() {
        "Succeeded" => Ok(()),
        "Failed" => Err(workload.unhealthy("PodFailed", "failed")),
        _ if runs_to_completion => Err(workload.unhealthy("PodNotComplete", "has not completed")),
        _ if containers.iter().any(|container| container["state"]["waiting"].is_object()) => {
            Err(workload.unhealthy("PodsNotReady", "has a container that waits"))
        }
        _ => Ok(()),
    }
}

fn has_address(workload: &Workload) -> Check {
    if workload.value("status.loadBalancer.ingress")?.as_array().is_none_or(Vec::is_empty) {
        return Err(workload.unhealthy("NoAddress", "has no address from its load balancer"));
    }
    Ok(())
}

fn definition(workload: &Workload) -> Check {
    let conflict = workload.condition("NamesAccepted").filter(|stated| !stated.is_true());
    match conflict.or(workload.holding("NonStructuralSchema")).or(workload.holding("Terminating")) {
        Some(stated) => Err(workload.blaming(stated)),
        None => Ok(()),
    }
}

fn autoscaler(workload: &Workload) -> Check {
    for stated in &workload.conditions {
        // A target that was scaled to zero by hand turns its autoscaler off, which is no fault.
        let must_hold =
            matches!(stated.name(), "AbleToScale" | "ScalingActive") && stated.reason() != "ScalingDisabled";
        if must_hold && (!stated.is_true() || stated.reason().starts_with("Failed")) {
            return Err(workload.blaming(stated));
        }
    }
    if workload.condition("AbleToScale").is_none() {
        return Err(workload.unhealthy("NotAbleToScale", "has no AbleToScale condition"));
    }
    Ok(())
}

fn cron_job(workload: &Workload) -> Check {
    let scheduled: Option<Timestamp> = workload.object.field("status.lastScheduleTime")?;
    let succeeded: Option<Timestamp> = workload.object.field("status.lastSuccessfulTime")?;
    if succeeded < scheduled && workload.value("status.active")?.as_array().is_none_or(Vec::is_empty) {
        return Err(workload.unhealthy("JobFailed", "did not complete its last run"));
    }
    Ok(())
}

fn budget(workload: &Workload) -> Check {
    workload.observed_generation()?.ok_or_else(|| workload.not_observed())?;
    // A budget that is met exactly allows no disruption, and gives this reason.
    let allowed = workload.condition("DisruptionAllowed");
    if let Some(broken) = allowed.filter(|stated| !stated.is_true() && stated.reason() != "InsufficientPods") {
        return Err(workload.blaming(broken));
    }
    workload.at_least("status.currentHealthy", workload.count("status.desiredHealthy")?)
}
