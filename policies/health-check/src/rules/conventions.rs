//! The forms that custom kinds commonly give their status, as `rolled-out` reads them.
//!
//! One sign of trouble outweighs every sign of health, and a workload that shows neither is not healthy. So a word
//! that means trouble is matched loosely, and one that means health exactly.

use trimtab_sdk::prelude::*;

use super::available;
use super::counts::{self, Counts};
use crate::workload::{Check, Health, Stated, Unhealthy, Workload};

/// Conditions that speak for the whole workload, best first. Each that is stated must be True.
const SUMMARIES: &[&str] = &["Available", "Ready", "Healthy", "Succeeded", "Successful", "Complete", "Completed"];

/// Conditions that must be True if they are stated, and do not show health alone.
const STEPS: &[&str] = &["Accepted", "Installed", "Programmed", "Reconciled", "Synced", "UpToDate", "Valid"];

/// How the type of a condition ends if True is bad news.
const TROUBLES: &[&str] = &[
    "Degraded",
    "Deleting",
    "Disrupting",
    "Error",
    "Failed",
    "Failure",
    "Fallback",
    "InProgress",
    "Invalid",
    "InvalidSpec",
    "NotReady",
    "Paused",
    "Reconciling",
    "RollingOut",
    "RollingUpdate",
    "Stalled",
    "Suspended",
    "Unhealthy",
    "Updating",
    "Upgrading",
    "hibernation",
];

const PAUSES: &[&str] = &[
    "spec.paused",
    "spec.suspend",
    "spec.updateStrategy.paused",
    "spec.updateStrategy.rollingUpdate.paused",
    "status.paused",
];

/// Fields that sum up the workload in a word, or as a boolean.
const PHASES: &[&str] = &[
    "status.phase",
    "status.state",
    "status.status",
    "status.health",
    "status.health.status",
    "status.modelStatus.transitionStatus",
    "status.ready",
    "status.healthy",
    "status.readyToUse",
];

/// Not `Running`, which means unfinished in a kind that runs to completion.
const GOOD_PHASES: &[&str] = &["available", "healthy", "installed", "ready", "succeeded", "success", "successful"];

/// Parts of a word, in lower case.
const BAD_PHASES: &[&str] = &[
    "abort",
    "applying",
    "creating",
    "degraded",
    "deleting",
    "deploying",
    "error",
    "fail",
    "initializing",
    "installing",
    "invalid",
    "migrating",
    "notready",
    "paus",
    "pending",
    "progress",
    "provisioning",
    "reconciling",
    "restarting",
    "scaling",
    "stop",
    "suspend",
    "terminating",
    "unavailable",
    "unhealthy",
    "unknown",
    "updating",
    "upgrading",
];

pub fn fields() -> Vec<&'static str> {
    [PAUSES, PHASES, &counts::fields(), &["status.abort"]].concat()
}

pub fn health(workload: &Workload) -> Health {
    conditions_are_current(workload)?;
    no_trouble(workload)?;
    let summary = summary(workload)?;
    let phase = phase(workload)?;
    let mut counted = None;
    for counts in Counts::all(workload)? {
        counts.rolled_out()?;
        if let Some(ready) = counts.ready()? {
            counted = Some(workload.pods_ready(ready, counts.wanted)?);
        }
    }
    not_progressing(workload)?;
    // With `updatedReplicas` at zero and so left out, only the revisions show that no Pod is updated.
    if workload.stated_count("status.updatedReplicas")?.is_none() && workload.replicas()? > 0 {
        is_at_its_revision(workload)?;
    }
    summary.or(counted).or(phase).ok_or_else(|| available::silent(workload))
}

fn is_decisive(stated: &Stated) -> bool {
    SUMMARIES.contains(&stated.name()) || STEPS.contains(&stated.name())
}

/// Other conditions may be set once and never again, so it is enough that one of them is current.
fn conditions_are_current(workload: &Workload) -> Check {
    let is_behind = |stated: &Stated| stated.is_behind(workload.object);
    let newest = workload.conditions.iter().max_by_key(|stated| stated.generation());
    if workload.conditions.iter().any(|stated| is_decisive(stated) && is_behind(stated))
        || workload.observed_generation()?.is_none() && newest.is_some_and(is_behind)
    {
        return Err(workload.not_observed());
    }
    Ok(())
}

/// It is not paused or aborted, and raises no alarm.
pub fn no_trouble(workload: &Workload) -> Check {
    if let Some(trouble) = workload.conditions.iter().find(|stated| is_trouble(stated)) {
        return Err(workload.blaming(trouble));
    }
    if workload.value("status.abort")? == true {
        return Err(workload.unhealthy("RolloutAborted", "was aborted"));
    }
    for path in PAUSES {
        if workload.value(path)? == true {
            return Err(workload.unhealthy("Paused", &format!("is paused by {path}")));
        }
    }
    Ok(())
}

fn is_trouble(stated: &Stated) -> bool {
    let name = stated.name();
    if name == "Progressing" {
        return ["Aborted", "DeadlineExceeded", "Error", "Failed"].iter().any(|end| stated.reason().ends_with(end));
    }
    let denies = |subject: &str| subject.ends_with("No") || subject.ends_with("Not");
    stated.is_raised() && TROUBLES.iter().any(|end| name.strip_suffix(end).is_some_and(|subject| !denies(subject)))
}

/// Some kinds end a rollout with `Progressing` as False. Others keep it True, as a Deployment does, and the reason tells.
fn not_progressing(workload: &Workload) -> Check {
    for stated in workload.conditions.iter().filter(|stated| stated.name() == "Progressing") {
        let denies = |subject: &str| {
            ["Not", "No", "Un", "In", "Yet", "Partially"].iter().any(|end| subject.ends_with(end))
                || ["Waiting", "Awaiting", "Not"].iter().any(|start| subject.starts_with(start))
        };
        let ends = ["Available", "Complete", "Completed", "Succeeded"];
        let is_done = ends.iter().any(|end| stated.reason().strip_suffix(end).is_some_and(|subject| !denies(subject)));
        if !stated.has_status("False") && !is_done {
            return Err(workload.unfinished("is still progressing"));
        }
    }
    Ok(())
}

fn is_at_its_revision(workload: &Workload) -> Check {
    if workload.text("status.updateRevision")?.is_empty() {
        return Ok(());
    }
    workload.same_revision("status.currentRevision", "status.updateRevision")
}

fn summary(workload: &Workload) -> Result<Option<Condition>, Unhealthy> {
    let best = SUMMARIES.iter().find_map(|name| workload.condition(name));
    let summary = best.map(|stated| workload.mirror(stated)).transpose()?;
    // Where nothing sums them up, each part speaks for itself, as `PodsHealthy` does.
    let has_total = best.is_some_and(|stated| matches!(stated.name(), "Available" | "Ready"));
    let is_part = |name: &str| SUMMARIES.iter().any(|end| name.ends_with(end)) && !name.ends_with("NotReady");
    for stated in &workload.conditions {
        let counts = is_decisive(stated) || !has_total && is_part(stated.name());
        if counts && (!stated.is_true() || stated.reason().ends_with("Failed")) {
            return Err(workload.blaming(stated));
        }
    }
    Ok(summary)
}

fn phase(workload: &Workload) -> Result<Option<Condition>, Unhealthy> {
    let mut good = None;
    for path in PHASES {
        let value = workload.value(path)?;
        let word = value.as_str().unwrap_or("").to_ascii_lowercase().replace([' ', '-', '_'], "");
        let what = format!("has {path} as {value}");
        if value == false
            || matches!(word.as_str(), "false" | "stalled" | "red" | "yellow")
            || BAD_PHASES.iter().any(|part| word.contains(part))
        {
            return Err(workload.unhealthy("ReportedUnhealthy", &what));
        }
        if value == true || GOOD_PHASES.contains(&word.as_str()) {
            good = Some(workload.healthy("ReportedHealthy", &what));
        }
    }
    Ok(good)
}
