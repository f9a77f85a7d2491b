//! `rule: available`: the workload serves, whichever generation it runs.

use trimtab_sdk::prelude::*;

use super::counts::{self, Counts};
use crate::workload::{Health, Unhealthy, Workload};

pub fn fields(kind: Kind) -> Vec<&'static str> {
    let conditions = vec![
        "status.conditions[].type",
        "status.conditions[].status",
        "status.conditions[].reason",
        "status.conditions[].message",
    ];
    match kind {
        DEPLOYMENT | JOB => conditions,
        STATEFUL_SET => vec!["spec.replicas", "status.readyReplicas"],
        DAEMON_SET => vec!["status.desiredNumberScheduled", "status.numberAvailable", "status.observedGeneration"],
        _ => [conditions, counts::fields()].concat(),
    }
}

pub fn health(workload: &Workload) -> Health {
    match workload.object.kind() {
        STATEFUL_SET => workload.pods_ready(workload.count("status.readyReplicas")?, workload.replicas()?),
        DAEMON_SET => daemon_set(workload),
        JOB => job(workload),
        kind => match workload.condition("Available") {
            Some(available) => workload.mirror(available),
            None if kind == DEPLOYMENT => Err(silent(workload)),
            None => without_available(workload),
        },
    }
}

/// For a workload that states nothing that the rule goes by.
pub fn silent(workload: &Workload) -> Unhealthy {
    workload.unhealthy("NoAvailableCondition", "has no Available condition")
}

fn daemon_set(workload: &Workload) -> Health {
    let wanted = workload.count("status.desiredNumberScheduled")?;
    // Until its controller has seen it, a DaemonSet claims to want no Pods.
    if wanted == 0 && workload.observed_generation()?.is_none() {
        return Err(workload.not_observed());
    }
    workload.pods_ready(workload.count("status.numberAvailable")?, wanted)
}

fn job(workload: &Workload) -> Health {
    match (workload.holding("Failed"), workload.holding("Complete")) {
        (Some(failed), _) => Err(Unhealthy(workload.quoting(failed, Some(false), "JobFailed", "failed"))),
        (_, Some(complete)) => Ok(workload.quoting(complete, Some(true), "JobComplete", "is complete")),
        _ => Err(workload.unhealthy("JobNotComplete", "has not completed")),
    }
}

fn without_available(workload: &Workload) -> Health {
    // A controller that gives up may leave `Ready` and its counts as they last were.
    let mut conditions = workload.conditions.iter();
    if let Some(trouble) = conditions.find(|one| matches!(one.name(), "Stalled" | "NotReady") && one.is_raised()) {
        return Err(workload.blaming(trouble));
    }
    if let Some(ready) = workload.condition("Ready") {
        return workload.mirror(ready);
    }
    for counts in Counts::all(workload)? {
        if let Some(ready) = counts.ready()? {
            return workload.pods_ready(ready, counts.wanted);
        }
    }
    Err(silent(workload))
}
