//! kube-rs as an expert writes it: structs with only the fields in use, metadata-only watches, one thread and mimalloc.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use trimtab_peers::pods::{Job, MENTIONS, RESTARTS, WORD};
use trimtab_peers::{health, job, pods, resource};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The part of `ObjectMeta` that is parsed. `Text` is the type of labels and annotations.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<Text> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    owner_references: Option<Box<[OwnerReference]>>,
    labels: Option<Text>,
    annotations: Option<Text>,
}

impl<Text> Metadata<Text> {
    fn identity(self) -> ObjectMeta {
        let Self { name, namespace, uid, resource_version, owner_references, .. } = self;
        let owner_references = owner_references.map(Vec::from);
        ObjectMeta { name, namespace, uid, resource_version, owner_references, ..ObjectMeta::default() }
    }
}

fn identity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    Metadata::<serde::de::IgnoredAny>::deserialize(deserializer).map(Metadata::identity)
}

fn identity_and_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let mut parsed = Metadata::<BTreeMap<String, String>>::deserialize(deserializer)?;
    Ok(ObjectMeta { labels: parsed.labels.take(), annotations: parsed.annotations.take(), ..parsed.identity() })
}

#[derive(Clone, Debug, Deserialize)]
struct ReplicaSetIdentity {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
}

#[derive(Clone, Debug, Deserialize)]
struct DeploymentIdentity {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
}

#[derive(Clone, Debug, Deserialize)]
struct Pod {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    init_container_statuses: Box<[Container]>,
    container_statuses: Box<[Container]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Box<str>,
    restart_count: u32,
    last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct State {
    terminated: Option<Exit>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exit {
    finished_at: Option<Box<str>>,
}

#[derive(Clone, Debug, Deserialize)]
struct WholePod {
    #[serde(deserialize_with = "identity_and_text")]
    metadata: ObjectMeta,
    spec: Box<RawValue>,
    status: Box<RawValue>,
}

#[derive(Clone, Debug, Deserialize)]
struct Deployment {
    #[serde(deserialize_with = "identity")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: DeploymentStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DeploymentStatus {
    conditions: Box<[Condition]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Box<str>,
    status: Box<str>,
    reason: Box<str>,
    message: Box<str>,
}

resource!(ReplicaSetIdentity, "apps", "ReplicaSet", "replicasets", metadata_only: true);
resource!(DeploymentIdentity, "apps", "Deployment", "deployments", metadata_only: true);
resource!(Deployment, "apps", "Deployment", "deployments");
resource!(Pod, "", "Pod", "pods");
resource!(WholePod, "", "Pod", "pods");

fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses)
}

fn restarts(pod: &Pod) -> u64 {
    containers(pod).map(|container| u64::from(container.restart_count)).sum()
}

fn last_restart(pod: &Pod) -> Option<(String, String)> {
    let exit = |container: &Container| {
        Some((container.last_state.terminated.as_ref()?.finished_at.as_deref()?.into(), container.name.to_string()))
    };
    containers(pod).filter_map(exit).max()
}

fn mentions(pod: &WholePod) -> u64 {
    static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(WORD));
    let maps = pod.metadata.labels.iter().chain(&pod.metadata.annotations).flatten();
    let texts = maps.flat_map(|(key, value)| [key.as_str(), value]);
    let mut texts = texts.chain(pod.metadata.name.as_deref()).chain([pod.spec.get(), pod.status.get()]);
    texts.any(|text| FINDER.find(text.as_bytes()).is_some()).into()
}

fn available(deployment: &Deployment) -> Option<[&str; 3]> {
    let found = deployment.status.conditions.iter().find(|condition| &*condition.r#type == "Available")?;
    Some([&found.status, &found.reason, &found.message])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match job().as_str() {
        "pod-restart" => {
            let job = Job { annotation: RESTARTS, count: restarts, last_restart: Some(last_restart) };
            pods::run::<Pod, ReplicaSetIdentity, DeploymentIdentity>(job).await
        }
        "whole-pods" => {
            let job = Job { annotation: MENTIONS, count: mentions, last_restart: None };
            pods::run::<WholePod, ReplicaSetIdentity, DeploymentIdentity>(job).await
        }
        "health-check" => health::run(available).await,
        _ => anyhow::bail!("usage: tuned pod-restart | whole-pods | health-check"),
    }
}
