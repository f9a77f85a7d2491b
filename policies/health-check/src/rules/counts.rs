//! The Pod counts of a kind that has no rule of its own.
//!
//! Most kinds leave out a count of zero, and no kind has every count. So an absent count is never held against a
//! workload, and never speaks for it.

use trimtab_sdk::prelude::*;

use crate::workload::{Check, Workload, number};

/// One way to name the counts. Where the first that is stated is used, the order matters.
struct Names {
    wanted: &'static [&'static str],
    existing: &'static str,
    ready: &'static [&'static str],
    updated: &'static [&'static str],
    unavailable: &'static [&'static str],
}

const NAMES: &[Names] = &[
    Names {
        wanted: &["spec.replicas", "status.desiredReplicas"],
        existing: "status.replicas",
        ready: &[
            "status.readyReplicas",
            "status.availableReplicas",
            "status.updatedReadyReplicas",
            "status.updatedAvailableReplicas",
        ],
        updated: &["status.updatedReplicas", "status.upToDateReplicas"],
        unavailable: &["status.unavailableReplicas"],
    },
    Names {
        wanted: &["status.desiredNumberScheduled"],
        existing: "status.currentNumberScheduled",
        ready: &["status.numberAvailable", "status.numberReady"],
        updated: &["status.updatedNumberScheduled"],
        unavailable: &["status.numberUnavailable"],
    },
    // StrimziPodSet.
    Names {
        wanted: &["status.pods"],
        existing: "status.pods",
        ready: &["status.readyPods"],
        updated: &["status.currentPods"],
        unavailable: &[],
    },
    // CloudNativePG's Cluster.
    Names {
        wanted: &["spec.instances"],
        existing: "status.instances",
        ready: &["status.readyInstances"],
        updated: &[],
        unavailable: &[],
    },
];

pub fn fields() -> Vec<&'static str> {
    let mut fields = vec!["spec.shards", "status.observedGeneration"];
    for names in NAMES {
        fields.extend([names.wanted, &[names.existing], names.ready, names.updated, names.unavailable].concat());
    }
    fields
}

pub struct Counts<'a> {
    workload: &'a Workload<'a>,
    names: &'static Names,
    pub wanted: i64,
    /// Whether reaching `wanted` shows health.
    is_known: bool,
}

impl<'a> Counts<'a> {
    /// One for each way of naming, whether or not the workload uses it.
    pub fn all(workload: &'a Workload<'a>) -> Result<Vec<Self>> {
        NAMES.iter().map(|names| Self::read(workload, names)).collect()
    }

    fn read(workload: &'a Workload<'a>, names: &'static Names) -> Result<Self> {
        let size = |path: &str| workload.value(path).map(|value| number(&value).filter(|size| *size >= 0));
        let existing = size(names.existing)?;
        for path in names.wanted {
            let Some(wanted) = size(path)? else { continue };
            // A zero in the status may only mean that the controller has not counted yet.
            if !path.starts_with("spec.") {
                return Ok(Self { workload, names, wanted, is_known: wanted > 0 });
            }
            // The Prometheus operator's `spec.replicas` is for each shard.
            let shards = if workload.kind().0 == "monitoring.coreos.com" { size("spec.shards")? } else { None };
            let wanted = wanted.saturating_mul(shards.unwrap_or(1));
            let is_seen = existing.is_some() || workload.observed_generation()?.is_some();
            return Ok(Self { workload, names, wanted, is_known: wanted > 0 || is_seen });
        }
        // An autoscaler decides, or a default of 1 as in the built-in kinds.
        let existing = existing.filter(|existing| *existing > 0);
        Ok(Self { workload, names, wanted: existing.unwrap_or(1), is_known: existing.is_some() })
    }

    /// How many Pods are ready, if these counts can tell whether that is enough.
    pub fn ready(&self) -> Result<Option<i64>> {
        if !self.is_known {
            return Ok(None);
        }
        for path in self.names.ready {
            if let Some(ready) = self.workload.stated_count(path)? {
                return Ok(Some(ready));
            }
        }
        Ok((self.wanted == 0).then_some(0))
    }

    /// Every count that is stated shows a finished rollout.
    pub fn rolled_out(&self) -> Check {
        let (workload, names) = (self.workload, self.names);
        for path in names.updated.iter().chain(names.ready) {
            workload.at_least_if_stated(path, self.wanted)?;
        }
        for path in names.unavailable {
            if let unavailable @ 1.. = workload.count(path)? {
                return Err(workload.unfinished(&format!("has {unavailable} Pods in {path}")));
            }
        }
        if self.is_known {
            workload.at_least_if_stated(names.existing, self.wanted)?;
            workload.no_surplus(names.existing, self.wanted)?;
        }
        Ok(())
    }
}
