//! Keeps a fixed number of Pods with generated names. It needs no expectations or other bookkeeping to avoid one too
//! many, because a reconciler always sees its controller's own finished writes.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use trimtab_sdk::prelude::*;

const POD_SET: Kind = Kind::new("example.com/v1", "PodSet");
/// Each new Pod wakes the set again, so a large one grows in steps and lets other sets have their turn.
const MOST_CREATED_AT_ONCE: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PodSets {}

impl Policy for PodSets {
    fn needs(&self, _: &Setup) -> Needs {
        let of_pods =
            ["metadata.creationTimestamp", "status.phase", "status.conditions[].type", "status.conditions[].status"];
        Needs::new().whole(POD_SET).fields(POD, of_pods).owner_chains()
    }
}

impl Reconciler for PodSets {
    fn reconcile(&self, cx: &Context, set: &Object) -> Result<Plan> {
        if cx.is_leaving(set) {
            return Ok(Plan::new());
        }
        let wanted = set.field::<Option<usize>>("spec.replicas").map_err(Error::permanent)?.unwrap_or(1);
        let pods = cx.children(set, POD)?;

        let has_ended = |pod: &&Object| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let (ended, mut live): (Vec<_>, Vec<_>) = pods.iter().filter(|pod| !pod.is_terminating()).partition(has_ended);
        live.sort_by_key(|pod| (Reverse(pod.is("Ready")), pod.created_at()));
        let surplus = live.split_off(wanted.min(live.len()));
        let mut plan = ended.into_iter().chain(surplus).fold(Plan::new(), Plan::delete);

        // A Pod that is on its way out holds its place until it has gone.
        for _ in 0..wanted.saturating_sub(pods.len()).min(MOST_CREATED_AT_ONCE) {
            plan = plan.create(pod(set));
        }

        let ready = live.iter().filter(|pod| pod.is("Ready")).count();
        let reason = if ready == wanted { "PodsReady" } else { "PodsNotReady" };
        let condition = Condition::new("Ready", ready == wanted, reason)
            .with_message(format!("{ready} of {wanted} Pods are ready"));
        let status = json!({"replicas": live.len(), "readyReplicas": ready});
        Ok(plan.set_status(set, status).set_condition_or_refusal(cx, set, condition))
    }
}

fn pod(set: &Object) -> Object {
    let template = &set["spec"]["template"];
    Object::generated(POD, &format!("{}-", set.name()))
        .with("metadata.labels", &template["metadata"]["labels"])
        .with("metadata.annotations", &template["metadata"]["annotations"])
        .with("spec", &template["spec"])
        .owned_by(set)
}

export!(PodSets: Reconciler);
