//! Keeps a Provider's `Ready` equal to the `Available` of the Deployments that it owns.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::cache::{Cache, owners};
use crate::{Watched, control, resource};

const RETRY: Duration = Duration::from_secs(5);

/// The status, reason and message of a Deployment's `Available`.
pub type Available<Deployment> = fn(&Deployment) -> Option<[&str; 3]>;

#[derive(Clone, Debug, Deserialize)]
struct Provider {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    #[serde(default)]
    conditions: Vec<Condition>,
}

resource!(Provider, "example.com", "Provider", "providers");

pub async fn run<Deployment: Watched>(available: Available<Deployment>) -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let (sender, triggers) = mpsc::unbounded();
    let wake = move |provider: ObjectRef<Provider>| _ = sender.unbounded_send(provider);
    let providers = Cache::<Provider>::watch(&client, {
        let wake = wake.clone();
        move |_, after| after.map(ObjectRef::from_obj).into_iter().for_each(&wake)
    });
    let deployments = Cache::<Deployment>::watch(&client, move |before, after| {
        before.into_iter().chain(after).flat_map(owners).for_each(&wake);
    });
    providers.store.wait_until_ready().await?;
    deployments.store.wait_until_ready().await?;
    control(providers.store, triggers, reconcile, (client, deployments, available)).await;
    Ok(())
}

async fn reconcile<Deployment: Watched>(
    provider: Arc<Provider>,
    context: Arc<(Client, Cache<Deployment>, Available<Deployment>)>,
) -> kube::Result<Action> {
    let (client, deployments, available) = &*context;
    let deployments = deployments.owned_by(&*provider);
    let silent = ["False", "NoAvailableCondition", "A Deployment has no Available condition"];
    let judged = deployments.iter().map(|deployment| available(deployment).unwrap_or(silent));
    let worst = judged.min_by_key(|[status, ..]| *status == "True");
    let [status, reason, message] = worst.unwrap_or(["False", "NoWorkloads", "It owns no Deployment"]);
    let action = if status == "True" { Action::await_change() } else { Action::requeue(RETRY) };

    let stored = provider.status.conditions.iter().find(|condition| condition.type_ == "Ready");
    let since = stored.filter(|stored| stored.status == status).map(|stored| stored.last_transition_time.clone());
    let ready = Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: provider.metadata.generation,
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
    };
    if stored != Some(&ready) {
        let others = provider.status.conditions.iter().filter(|condition| condition.type_ != "Ready");
        let conditions: Vec<_> = others.chain([&ready]).collect();
        // The version keeps this from erasing a condition that someone else has just written.
        let patch =
            json!({"metadata": {"resourceVersion": provider.resource_version()}, "status": {"conditions": conditions}});
        let api = Api::<Provider>::namespaced(client.clone(), &provider.namespace().unwrap_or_default());
        api.patch_status(&provider.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(action)
}
