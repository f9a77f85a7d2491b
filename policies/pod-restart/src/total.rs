//! The total of the Pods that exist, kept on their owner. The host adds it up, so no call holds more than 50 Pods.

use std::cmp::Reverse;

use trimtab_sdk::prelude::*;

use crate::announce::Restart;
use crate::containers::{Containers, FINISHED_AT, RESTART_COUNT};

pub const ANNOTATION: &str = "trimtab.dev/restarts";
/// Keeps the object small whatever the number of Pods.
const MOST_CONTAINERS_IN_STATUS: usize = 50;

pub struct Total<'a> {
    pub restarts: u64,
    pods: Search<'a>,
}

impl<'a> Total<'a> {
    pub fn below(cx: &'a Context, owner: &Object, follow: Follow) -> Result<Self> {
        let pods = cx.search(POD, Query::all()).below(owner, follow);
        let restarts = pods.sum(RESTART_COUNT)? as u64;
        Ok(Self { restarts, pods })
    }

    /// The container that exited last, to stand for restarts that the host did not see happen.
    pub fn latest(&self, times: u64) -> Result<Option<Restart>> {
        let has_restarted = Filter::any(RESTART_COUNT.map(|path| Filter::greater(path, 0)));
        let Some(pod) = self.pods.clone().filter(has_restarted).ascending(FINISHED_AT).objects()?.last() else {
            return Ok(None);
        };
        let restarted = Containers::of(&pod)?.all().filter(|container| container.restart_count > 0);
        let latest = restarted.max_by(|a, b| a.finished_at().cmp(&b.finished_at()));
        Ok(latest.map(|container| Restart { pod, container, times }))
    }

    /// The total that was last reported, and the write that reports this one.
    pub fn in_annotation(&self, owner: &Object) -> (u64, Plan) {
        let (stored, wanted) = (owner.annotation(ANNOTATION), (self.restarts > 0).then(|| self.restarts.to_string()));
        let plan =
            if stored == wanted { Plan::new() } else { Plan::new().annotate(owner, ANNOTATION, wanted.as_deref()) };
        (stored.and_then(|text| text.parse().ok()).unwrap_or(0), plan)
    }

    pub fn in_status(&self, owner: &Object) -> Result<(u64, Plan)> {
        let wanted = match self.restarts {
            0 => Value::Null,
            total => json!({"total": total, "containers": self.worst_containers()?}),
        };
        let stored = &owner["status"]["restarts"];
        let plan =
            if *stored == wanted { Plan::new() } else { Plan::new().set_status(owner, json!({"restarts": wanted})) };
        Ok((stored["total"].as_u64().unwrap_or(0), plan))
    }

    /// Each Pod ranks by its worst container, so the worst containers are all in as many of the worst Pods.
    fn worst_containers(&self) -> Result<Value> {
        let mut worst = Vec::new();
        for pod in self.pods.clone().descending(RESTART_COUNT).objects()?.take(MOST_CONTAINERS_IN_STATUS) {
            let restarted = Containers::of(&pod)?.all().filter(|container| container.restart_count > 0);
            worst.extend(restarted.map(|container| (pod.key().clone(), container)));
        }
        worst.sort_by_key(|(pod, container)| (Reverse(container.restart_count), pod.clone()));
        let entries = worst.into_iter().take(MOST_CONTAINERS_IN_STATUS).map(|(pod, container)| {
            let mut entry =
                json!({"pod": pod.name(), "container": container.name, "restarts": container.restart_count});
            let Some(exit) = container.last_exit() else { return entry };
            let details = [
                ("reason", json!(exit.reason)),
                ("exitCode", json!(exit.exit_code)),
                ("finishedAt", json!(exit.finished_at)),
            ];
            for (name, value) in details {
                if !value.is_null() {
                    entry[name] = value;
                }
            }
            entry
        });
        Ok(entries.collect())
    }
}
