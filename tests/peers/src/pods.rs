//! Writes on each WebApp a sum over the Pods below it: their restarts, or how many mention a word.

use std::sync::{Arc, OnceLock};

use futures::channel::mpsc;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::cache::{Cache, owners};
use crate::{Watched, control, resource};

pub const RESTARTS: &str = "trimtab.dev/restarts";
pub const MENTIONS: &str = "example.com/mentions";
pub const WORD: &str = "OOMKilled";

#[derive(Clone, Debug, Deserialize)]
struct WebApp {
    metadata: ObjectMeta,
}

resource!(WebApp, "example.com", "WebApp", "webapps");

/// When, and in which container, the Pod last restarted.
pub type LastRestart<Pod> = fn(&Pod) -> Option<(String, String)>;

pub struct Job<Pod> {
    pub annotation: &'static str,
    pub count: fn(&Pod) -> u64,
    /// With this, a rise of the sum gets a Warning Event.
    pub last_restart: Option<LastRestart<Pod>>,
}

struct Context<Pod: Watched, ReplicaSet: Watched, Deployment: Watched> {
    job: Job<Pod>,
    client: Client,
    recorder: Recorder,
    pods: Cache<Pod>,
    replica_sets: Cache<ReplicaSet>,
    deployments: Cache<Deployment>,
}

fn owners_differ<K: Watched>(before: Option<&K>, after: Option<&K>) -> bool {
    before.map(K::owner_references) != after.map(K::owner_references)
}

pub async fn run<Pod: Watched, ReplicaSet: Watched, Deployment: Watched>(job: Job<Pod>) -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let (sender, triggers) = mpsc::unbounded();
    let wake = move |app: ObjectRef<WebApp>| _ = sender.unbounded_send(app);

    let apps = Cache::<WebApp>::watch(&client, {
        let wake = wake.clone();
        move |_, after| after.map(ObjectRef::from_obj).into_iter().for_each(&wake)
    });
    // Until all caches are filled nothing else need wake a WebApp, since each is reconciled once anyway.
    let filled = Arc::new(OnceLock::new());
    let wake_above = {
        let filled = filled.clone();
        move |deployment: &Deployment| filled.get().into_iter().flat_map(|()| owners(deployment)).for_each(&wake)
    };
    let deployments = Cache::<Deployment>::watch(&client, {
        let wake_above = wake_above.clone();
        move |before, after| {
            if owners_differ(before, after) {
                before.into_iter().chain(after).for_each(&wake_above);
            }
        }
    });
    let wake_above = {
        let deployments = deployments.clone();
        move |set: &ReplicaSet| deployments.owner_of(set).iter().for_each(|deployment| wake_above(deployment))
    };
    let replica_sets = Cache::<ReplicaSet>::watch(&client, {
        let wake_above = wake_above.clone();
        move |before, after| {
            if owners_differ(before, after) {
                before.into_iter().chain(after).for_each(&wake_above);
            }
        }
    });
    let pods = Cache::<Pod>::watch(&client, {
        let (replica_sets, filled, count) = (replica_sets.clone(), filled.clone(), job.count);
        move |before, after| {
            if filled.get().is_some() && (before.map(count) != after.map(count) || owners_differ(before, after)) {
                let sets = before.into_iter().chain(after).filter_map(|pod| replica_sets.owner_of(pod));
                sets.for_each(|set| wake_above(&set));
            }
        }
    });

    apps.store.wait_until_ready().await?;
    deployments.store.wait_until_ready().await?;
    replica_sets.store.wait_until_ready().await?;
    pods.store.wait_until_ready().await?;
    filled.get_or_init(|| ());
    let recorder = Recorder::new(client.clone(), "example.com/pods".into());
    control(apps.store, triggers, reconcile, Context { job, client, recorder, pods, replica_sets, deployments }).await;
    Ok(())
}

async fn reconcile<Pod: Watched, ReplicaSet: Watched, Deployment: Watched>(
    app: Arc<WebApp>,
    context: Arc<Context<Pod, ReplicaSet, Deployment>>,
) -> kube::Result<Action> {
    let Context { job, client, recorder, pods, replica_sets, deployments } = &*context;
    let sets = deployments.owned_by(&*app).into_iter().flat_map(|deployment| replica_sets.owned_by(&*deployment));
    let pods: Vec<_> = sets.flat_map(|set| pods.owned_by(&*set)).collect();
    let total: u64 = pods.iter().map(|pod| (job.count)(pod)).sum();
    let (stored, wanted) = (app.annotations().get(job.annotation), (total > 0).then(|| total.to_string()));
    if stored == wanted.as_ref() {
        return Ok(Action::await_change());
    }

    let api = Api::<WebApp>::namespaced(client.clone(), &app.namespace().unwrap_or_default());
    let patch = json!({"metadata": {"annotations": {job.annotation: wanted}}});
    api.patch(&app.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;

    let reported = stored.and_then(|text| text.parse().ok()).unwrap_or(0);
    let last_restart = job.last_restart.filter(|_| total > reported);
    let restarts = pods.iter().filter_map(|pod| Some((last_restart?(pod)?, pod.name_any())));
    if let Some(((_, container), pod)) = restarts.max() {
        let note =
            format!("Restarts rose from {reported} to {total}; the latest is in container {container} of Pod {pod}");
        let event = Event {
            type_: EventType::Warning,
            reason: "ContainerRestarted".into(),
            note: Some(note),
            action: "Count".into(),
            secondary: None,
        };
        // Like trimtab's, an Event holds no worker.
        let (recorder, app) = (recorder.clone(), app.object_ref(&()));
        tokio::spawn(async move {
            if let Err(error) = recorder.publish(&event, &app).await {
                eprintln!("no Event: {error}");
            }
        });
    }
    Ok(Action::await_change())
}
