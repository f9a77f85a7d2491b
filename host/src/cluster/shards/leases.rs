//! The Leases of replicas and of shards: their names, their contents, and the requests for them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::Resource;
use kube::core::params::{DeleteParams, ListParams, Preconditions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::api::Api;
use crate::cluster::lease::{LeaseLock, micro_time};
use crate::model::{ApiError, Key, truncated};

/// The labels, whose values are the leader's Lease and a `Role`.
const ELECTION: &str = "trimtab.dev/election";
const ROLE: &str = "trimtab.dev/lease";
/// The annotation with a `ShardId` or a `ReplicaNote`.
const NOTE: &str = "trimtab.dev/note";

#[derive(Clone, Copy)]
pub enum Role {
    Replica,
    Shard,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Shard => "shard",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ShardId {
    pub controller: String,
    pub count: usize,
    pub index: usize,
}

/// How well a replica runs a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fitness {
    Fit,
    /// Something is wrong, which may pass, or may be just as wrong on the others. No shard moves for it.
    Ailing,
    /// It has lasted, so its shards go to a replica that is fit, if there is one.
    Unfit,
}

/// With the generation that it runs, if the controller is a resource and nothing is wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer(pub Fitness, pub Option<i64>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaNote {
    pub identity: String,
    pub pod: Option<Key>,
    pub address: Option<SocketAddr>,
    /// By controller.
    pub offers: BTreeMap<String, Offer>,
}

/// As much of a Lease as is needed, since a list may have thousands.
#[derive(Deserialize)]
pub struct Stored {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    holder_identity: Option<String>,
    pub lease_duration_seconds: Option<u32>,
}

impl Stored {
    pub fn holder(&self) -> Option<&str> {
        self.spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    pub fn note<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.metadata.annotations.get(NOTE)?).ok()
    }
}

pub trait LeaseStore: LeaseLock {
    /// It must reflect every write that had finished when it was asked for.
    fn list<'a>(&'a self, namespace: Option<&'a str>, labels: &'a str) -> BoxFuture<'a, Result<Vec<Stored>, ApiError>>;
    /// Fails with 409 unless the Lease has this version.
    fn delete<'a>(&'a self, key: &'a Key, version: &'a str) -> BoxFuture<'a, Result<(), ApiError>>;
}

impl LeaseStore for Api {
    fn list<'a>(&'a self, namespace: Option<&'a str>, labels: &'a str) -> BoxFuture<'a, Result<Vec<Stored>, ApiError>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Stored>,
        }
        let request =
            kube::core::Request::new(Lease::url_path(&(), namespace)).list(&ListParams::default().labels(labels));
        async { Ok(self.json::<List>(request?).await?.items) }.boxed()
    }

    fn delete<'a>(&'a self, key: &'a Key, version: &'a str) -> BoxFuture<'a, Result<(), ApiError>> {
        let preconditions = Preconditions { resource_version: Some(version.to_owned()), uid: None };
        let params = DeleteParams::default().preconditions(preconditions);
        let request = kube::core::Request::new(Lease::url_path(&(), key.namespace())).delete(key.name(), &params);
        async { self.text(request?).await.map(drop) }.boxed()
    }
}

/// The names of one installation's Leases. Replicas of different releases must agree on them.
pub struct Names {
    pub leader: Key,
    /// The name of the leader's Lease, cut to fit in a label.
    stem: String,
}

fn plain(text: &str) -> String {
    text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn fingerprint(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\n"))[..6])
}

impl Names {
    pub fn new(leader: Key) -> Self {
        let name = leader.name();
        let cut = || format!("{}-{}", plain(truncated(name, 50)), fingerprint(&[name]));
        Self { stem: if name.len() <= 63 { name.to_owned() } else { cut() }, leader }
    }

    pub fn selector(&self, role: Role) -> String {
        format!("{ELECTION}={},{ROLE}={}", self.stem, role.name())
    }

    pub fn replica(&self, identity: &str) -> Key {
        Key::new(self.leader.namespace(), &format!("{}-replica-{}", self.stem, fingerprint(&[identity])))
    }

    pub fn shard(&self, ShardId { controller, count, index }: &ShardId) -> Key {
        let unique = fingerprint(&[self.leader.name(), controller]);
        Key::new(self.leader.namespace(), &format!("{}-{}-{unique}-{index}-of-{count}", self.stem, plain(controller)))
    }

    /// The Lease's whole content. With no `version` it is a new one, and with no `holder` a released one.
    pub fn body(
        &self,
        (key, role): (&Key, Role),
        version: Option<&str>,
        holder: Option<(&str, u32)>,
        note: &impl Serialize,
    ) -> Value {
        let (labels, note) = (json!({ELECTION: self.stem, ROLE: role.name()}), json!(note).to_string());
        let mut metadata = json!({"name": key.name(), "labels": labels, "annotations": {NOTE: note}});
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        // The time gives each write a new version.
        let (holder, seconds) = holder.unwrap_or(("", 1));
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": micro_time()});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    }
}
