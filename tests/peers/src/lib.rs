//! The benchmark's jobs as kube-rs controllers. The two binaries differ in the types that they parse and hold.

mod cache;
pub mod health;
pub mod pods;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use serde::de::DeserializeOwned;

/// As many as trimtab has by default.
const WORKERS: u16 = 8;

pub trait Watched:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Watched for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Implements `Resource` for a struct with a `metadata` field.
#[macro_export]
macro_rules! resource {
    ($type:ty, $group:literal, $kind:literal, $plural:literal $(, metadata_only: $only:literal)?) => {
        impl kube::Resource for $type {
            type DynamicType = ();
            type Scope = k8s_openapi::NamespaceResourceScope;

            fn kind(_: &()) -> std::borrow::Cow<'_, str> {
                $kind.into()
            }
            fn group(_: &()) -> std::borrow::Cow<'_, str> {
                $group.into()
            }
            fn version(_: &()) -> std::borrow::Cow<'_, str> {
                "v1".into()
            }
            fn plural(_: &()) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }
            fn meta(&self) -> &kube::api::ObjectMeta {
                &self.metadata
            }
            fn meta_mut(&mut self) -> &mut kube::api::ObjectMeta {
                &mut self.metadata
            }
            $(fn metadata_api() -> bool {
                $only
            })?
        }
    };
}

/// The job named on the command line.
pub fn job() -> String {
    std::env::args().nth(1).unwrap_or_default()
}

/// Says that the caches are filled, and then reconciles for ever.
async fn control<K: Watched, Context, Done>(
    owners: Store<K>,
    triggers: impl Stream<Item = ObjectRef<K>> + Send + 'static,
    reconcile: impl FnMut(Arc<K>, Arc<Context>) -> Done,
    context: Context,
) where
    Done: Future<Output = kube::Result<Action>> + Send + 'static,
{
    println!("ready");
    let retry = |_, error: &kube::Error, _| {
        eprintln!("reconcile failed: {error}");
        Action::requeue(Duration::from_millis(100))
    };
    Controller::for_stream(futures::stream::pending::<watcher::Result<K>>(), owners)
        .with_config(Config::default().concurrency(WORKERS))
        .reconcile_on(triggers)
        .run(reconcile, retry, Arc::new(context))
        .for_each(async |_| {})
        .await;
}
