//! A secondary controller. Another one manages Database → StatefulSet → Pods; this one has no `for`, and calls each
//! of those Pods once for every generation of a Rebalance. A call may take minutes, and holds no worker meanwhile.

#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

const REBALANCE: Kind = Kind::new("example.com/v1", "Rebalance");
const DATABASE: Kind = Kind::new("example.com/v1", "Database");

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rebalancer {
    /// How long one Pod may take.
    timeout: Interval,
}

impl Default for Rebalancer {
    fn default() -> Self {
        Self { timeout: Interval(Duration::from_secs(3600)) }
    }
}

#[derive(Deserialize)]
struct Spec {
    database: String,
    port: u16,
    path: String,
}

impl Policy for Rebalancer {
    fn needs(&self, _: &Setup) -> Needs {
        Needs::new()
            .whole(REBALANCE)
            .verbs(REBALANCE, [Verb::Status])
            .fields(POD, ["status.podIP", "status.conditions[].type", "status.conditions[].status"])
            .owner_chains()
            .nothing_else()
    }
}

impl Mapper for Rebalancer {
    fn keys(&self, cx: &Context, event: &Event) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for pod in event.objects() {
            for database in cx.ancestors(pod, DATABASE, Follow::All)? {
                let naming_it = cx.find(REBALANCE, Query::beside(pod).field("spec.database", database.name()))?;
                keys.extend(naming_it.iter().map(|rebalance| rebalance.key().clone()));
            }
        }
        Ok(keys)
    }
}

impl KeyReconciler for Rebalancer {
    fn reconcile_key(&self, cx: &Context, key: &Key, _: Option<&Object>) -> Result<Plan> {
        // With no `for`, the host cannot know that these calls belong to the Rebalance.
        let Some(rebalance) = cx.get(REBALANCE, key)?.filter(|rebalance| !rebalance.is_terminating()) else {
            return Ok(Plan::new().forget_all(cx));
        };
        let spec: Spec = rebalance.field("spec").map_err(Error::permanent)?;
        let database = cx.get(DATABASE, key.sibling(&spec.database))?;
        let pods = database.as_ref().map_or(Ok(Vec::new()), |database| cx.descendants(database, POD, Follow::All))?;

        let mut calls = Calls::recorded_in(cx, &rebalance, "pods")?;
        for pod in &pods {
            calls.once_per_pod(pod, Request::post(Peer::pod(pod, spec.port), &spec.path).timeout(self.timeout));
        }

        let reason = match database {
            None => "NoDatabase",
            _ if pods.is_empty() => "NoPods",
            _ if calls.all_done() => "AllDone",
            _ if calls.count(CallState::Failed) > 0 => "Refused",
            _ => "InProgress",
        };
        let progress = format!("{} of {} Pods of {} are done", calls.count(CallState::Done), pods.len(), spec.database);
        let complete = Condition::new("Complete", calls.all_done(), reason).with_message(progress);
        Ok(calls.into_plan().set_condition(&rebalance, complete))
    }
}

export!(Rebalancer: Mapper + KeyReconciler);
