//! `rule: current`: True exactly where kstatus says Current, even where that is not healthy.
//!
//! kstatus is a Go library, so its decisions are restated here. What it refuses to read is not Current.
//! <https://github.com/kubernetes-sigs/cli-utils/tree/5895ad6/pkg/kstatus/status>

use trimtab_sdk::Result;

use super::available;
use crate::workload::{Check, Health, Workload};

pub const PARTITION: &str = "spec.updateStrategy.rollingUpdate.partition";

pub const FIELDS: &[&str] = &[
    "metadata.generation",
    "spec.clusterIP",
    "spec.progressDeadlineSeconds",
    "spec.replicas",
    "spec.suspend",
    "spec.type",
    "spec.updateStrategy.type",
    PARTITION,
    "status.availableReplicas",
    "status.conditions",
    "status.currentNumberScheduled",
    "status.currentReplicas",
    "status.currentRevision",
    "status.desiredNumberScheduled",
    "status.fullyLabeledReplicas",
    "status.numberAvailable",
    "status.numberReady",
    "status.observedGeneration",
    "status.phase",
    "status.readyReplicas",
    "status.replicas",
    "status.startTime",
    "status.updateRevision",
    "status.updatedNumberScheduled",
    "status.updatedReplicas",
];

pub fn health(workload: &Workload) -> Health {
    any_kind(workload)?;
    own_kind(workload)?;
    Ok(workload.healthy("Current", "is current"))
}

fn any_kind(workload: &Workload) -> Check {
    if let Some(generation) = workload.object.generation() {
        // Text is an error here, even "2".
        let observed: Option<i64> = workload.object.field("status.observedGeneration")?;
        if observed.is_some_and(|observed| observed != generation) {
            return Err(workload.not_observed());
        }
    }
    let status = workload.value("status")?;
    if !(status.is_object() || status.is_null()) || !workload.conditions.iter().all(|stated| stated.is_all_text()) {
        return Err(workload.unhealthy("UnreadableStatus", "has a status or a condition of the wrong form"));
    }
    is_settled(workload)
}

pub fn is_settled(workload: &Workload) -> Check {
    match workload.holding("Stalled").or(workload.holding("Reconciling")) {
        Some(stated) => Err(workload.blaming(stated)),
        None => Ok(()),
    }
}

pub fn own_kind(workload: &Workload) -> Check {
    match workload.kind() {
        ("apps" | "extensions", "Deployment") => deployment(workload),
        ("apps" | "extensions", "ReplicaSet") => replica_set(workload),
        ("apps" | "extensions", "DaemonSet") => daemon_set(workload),
        ("apps", "StatefulSet") => stateful_set(workload),
        ("batch", "Job") => job(workload),
        ("", "Pod") => pod(workload),
        ("", "PersistentVolumeClaim") if workload.text("status.phase")? != "Bound" => {
            Err(workload.unhealthy("NotBound", "is not bound"))
        }
        ("", "Service") if is_load_balancer(workload)? && workload.text("spec.clusterIP")?.is_empty() => {
            Err(workload.unhealthy("NoAddress", "has no cluster IP"))
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(workload),
        ("", "ConfigMap" | "PersistentVolumeClaim" | "Secret" | "Service")
        | ("batch", "CronJob")
        | ("policy", "PodDisruptionBudget") => Ok(()),
        _ => ready_or_silent(workload),
    }
}

pub fn is_load_balancer(workload: &Workload) -> Result<bool> {
    Ok(workload.text("spec.type")? == "LoadBalancer")
}

pub fn is_on_delete(workload: &Workload) -> Result<bool> {
    Ok(workload.text("spec.updateStrategy.type")? == "OnDelete")
}

fn deployment(workload: &Workload) -> Check {
    within_deadline(workload)?;
    let wanted = workload.replicas()?;
    workload.at_least("status.updatedReplicas", wanted)?;
    workload.at_least("status.replicas", wanted)?;
    workload.no_surplus("status.replicas", wanted)?;
    workload.at_least("status.availableReplicas", workload.count("status.updatedReplicas")?)?;
    workload.at_least("status.readyReplicas", wanted)?;
    has_progressed(workload)?;
    match (workload.holding("Available"), workload.condition("Available")) {
        (Some(_), _) => Ok(()),
        (None, Some(available)) => Err(workload.blaming(available)),
        (None, None) => Err(available::silent(workload)),
    }
}

fn within_deadline(workload: &Workload) -> Check {
    let mut conditions = workload.conditions.iter();
    match conditions.find(|one| one.name() == "Progressing" && one.reason() == "ProgressDeadlineExceeded") {
        Some(stuck) => Err(workload.blaming(stuck)),
        None => Ok(()),
    }
}

/// A Deployment with no deadline gets no `Progressing` condition, and the largest 32-bit number means none.
pub fn has_progressed(workload: &Workload) -> Check {
    let deadline = workload.stated_count("spec.progressDeadlineSeconds")?;
    let is_done = workload.holding("Progressing").is_some_and(|stated| stated.reason() == "NewReplicaSetAvailable");
    if !is_done && deadline.is_some_and(|seconds| seconds != i64::from(i32::MAX)) {
        return Err(workload.unfinished("has not reported its new ReplicaSet as available"));
    }
    Ok(())
}

fn replica_set(workload: &Workload) -> Check {
    if let Some(failure) = workload.holding("ReplicaFailure") {
        return Err(workload.blaming(failure));
    }
    let wanted = workload.replicas()?;
    for path in ["status.readyReplicas", "status.availableReplicas", "status.fullyLabeledReplicas"] {
        workload.at_least(path, wanted)?;
    }
    workload.no_surplus("status.replicas", wanted)
}

fn daemon_set(workload: &Workload) -> Check {
    let generations = workload.object.generation().and(workload.observed_generation()?);
    let Some(wanted) = generations.and(workload.stated_count("status.desiredNumberScheduled")?) else {
        return Err(workload.not_observed());
    };
    workload.at_least("status.currentNumberScheduled", wanted)?;
    workload.at_least("status.updatedNumberScheduled", wanted)?;
    workload.at_least("status.numberAvailable", wanted)?;
    workload.at_least("status.numberReady", wanted)
}

fn stateful_set(workload: &Workload) -> Check {
    if is_on_delete(workload)? {
        return Ok(());
    }
    let wanted = workload.replicas()?;
    workload.at_least("status.replicas", wanted)?;
    workload.pods_ready(workload.count("status.readyReplicas")?, wanted)?;
    workload.no_surplus("status.replicas", wanted)?;
    if let Some(held_back) = workload.stated_count(PARTITION)? {
        return workload.at_least("status.updatedReplicas", wanted.saturating_sub(held_back));
    }
    workload.at_least("status.currentReplicas", wanted)?;
    workload.same_revision("status.currentRevision", "status.updateRevision")
}

fn job(workload: &Workload) -> Check {
    let is_suspended = workload.value("spec.suspend")? == true;
    for stated in workload.conditions.iter().filter(|stated| stated.is_true()) {
        match stated.name() {
            "Complete" => return Ok(()),
            "Suspended" if is_suspended => return Ok(()),
            "Failed" => return Err(workload.blaming(stated)),
            _ => {}
        }
    }
    if workload.text("status.startTime")?.is_empty() {
        return Err(workload.unhealthy("JobNotStarted", "has not started"));
    }
    Ok(())
}

fn pod(workload: &Workload) -> Check {
    match workload.text("status.phase")?.as_str() {
        "Succeeded" | "Failed" => Ok(()),
        "Running" if workload.holding("Ready").is_some() => Ok(()),
        _ => Err(workload.unhealthy("PodsNotReady", "is not ready")),
    }
}

fn definition(workload: &Workload) -> Check {
    for stated in &workload.conditions {
        match stated.name() {
            "Established" if stated.is_true() => return Ok(()),
            "Established" if stated.reason() == "Installing" => {}
            "Established" | "NamesAccepted" if stated.has_status("False") => return Err(workload.blaming(stated)),
            _ => {}
        }
    }
    Err(workload.unhealthy("NotEstablished", "is not established"))
}

fn ready_or_silent(workload: &Workload) -> Check {
    for stated in workload.conditions.iter().filter(|stated| stated.name() == "Ready") {
        if stated.is_true() {
            break;
        }
        if stated.has_status("False") || stated.has_status("Unknown") {
            return Err(workload.blaming(stated));
        }
    }
    Ok(())
}
