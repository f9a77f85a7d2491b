//! kube-rs as most write it: k8s-openapi's types, with `managedFields` dropped.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use trimtab_peers::pods::{Job, MENTIONS, RESTARTS, WORD};
use trimtab_peers::{health, job, pods};

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

fn restarts(pod: &Pod) -> u64 {
    containers(pod).map(|container| container.restart_count as u64).sum()
}

fn last_restart(pod: &Pod) -> Option<(String, String)> {
    let exit = |container: &ContainerStatus| {
        let finished = container.last_state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?;
        Some((finished.0.to_string(), container.name.clone()))
    };
    containers(pod).filter_map(exit).max()
}

fn mentions(pod: &Pod) -> u64 {
    serde_json::to_string(pod).is_ok_and(|text| text.contains(WORD)).into()
}

fn available(deployment: &Deployment) -> Option<[&str; 3]> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let found = conditions.iter().find(|condition| condition.type_ == "Available")?;
    Some([&found.status, found.reason.as_deref()?, found.message.as_deref()?])
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let job = match job().as_str() {
        "pod-restart" => Job { annotation: RESTARTS, count: restarts, last_restart: Some(last_restart) },
        "whole-pods" => Job { annotation: MENTIONS, count: mentions, last_restart: None },
        "health-check" => return health::run(available).await,
        _ => anyhow::bail!("usage: typed pod-restart | whole-pods | health-check"),
    };
    pods::run::<Pod, ReplicaSet, Deployment>(job).await
}
