//! The benchmark's own watches on the real API server.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use bytes::Bytes;
use futures::{AsyncBufReadExt, Stream, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::task::JoinHandle;
use trimtab_testbed::prelude::*;
use trimtab_testbed::runtime;
use trimtab_testbed::wait::patience;

fn admin(cluster: &Cluster) -> impl Future<Output = anyhow::Result<kube::Client>> {
    let file = Kubeconfig::read_from(cluster.admin_kubeconfig());
    async { Ok(kube::Config::from_custom_kubeconfig(file?, &KubeConfigOptions::default()).await?.try_into()?) }
}

/// Events exactly as the server sends them, starting with whatever state it has cached.
pub fn watch(ns: &Namespace, kind: Kind) -> impl Stream<Item = String> + Unpin + use<> {
    let path = &format!("{}?watch=true&resourceVersion=0", ns.collection(kind));
    let open = async {
        let (client, request) = (admin(&ns.cluster).await?, http::Request::get(path).body(Vec::new())?);
        anyhow::Ok(client.request_stream(request).await?.lines().map(Result::unwrap_or_default).boxed())
    };
    runtime().block_on(open).unwrap_or_else(|error| panic!("GET {path}: {error:#}"))
}

/// The body exactly as the server sends it in that form.
pub fn get(cluster: &Cluster, path: &str, accept: &str) -> Bytes {
    let exchange = async {
        let request = http::Request::get(path).header("accept", accept).body(Vec::new().into())?;
        let (head, body) = admin(cluster).await?.send(request).await?.into_parts();
        anyhow::ensure!(head.status.is_success(), head.status);
        Ok(body.collect_bytes().await?)
    };
    runtime().block_on(exchange).unwrap_or_else(|error| panic!("GET {path}: {error:#}"))
}

/// For each object, the result that a contestant wrote on it, and when that was first seen.
type Seen = HashMap<String, (String, Instant)>;

pub struct Observer {
    seen: Arc<(Mutex<Seen>, Condvar)>,
    task: JoinHandle<()>,
}

impl Observer {
    pub fn start(ns: &Namespace, kind: Kind, result: impl Fn(&Value) -> String + Send + 'static) -> Self {
        let mut events = watch(ns, kind);
        let seen = Arc::<(Mutex<Seen>, Condvar)>::default();
        let shared = seen.clone();
        let task = runtime().spawn(async move {
            while let Some(line) = events.next().await {
                let now = Instant::now();
                let event: Value = serde_json::from_str(&line).expect("a watch event");
                let (name, result) = (name_of(&event["object"]), result(&event["object"]));
                let mut seen = shared.0.lock().unwrap();
                if seen.get(name).is_none_or(|(known, _)| *known != result) {
                    seen.insert(name.to_owned(), (result, now));
                    shared.1.notify_all();
                }
            }
        });
        Self { seen, task }
    }

    pub fn result(&self, name: &str) -> Option<String> {
        self.seen.0.lock().unwrap().get(name).map(|(result, _)| result.clone())
    }

    /// When the object got this result.
    pub fn wait_for(&self, name: &str, wanted: &str) -> Instant {
        let lacks = |seen: &mut Seen| seen.get(name).is_none_or(|(result, _)| result != wanted);
        let (seen, wait) = self.seen.1.wait_timeout_while(self.seen.0.lock().unwrap(), patience(), lacks).unwrap();
        assert!(!wait.timed_out(), "{name} should have {wanted:?}, and has {:?}", seen.get(name));
        seen[name].1
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
