//! The requests that store one Event.

use k8s_openapi::api::core;
use kube::core::Resource;
use kube::core::params::{GetParams, Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::api::{Api, HttpRequest};
use crate::model::{ApiError, Key, Kind, Notice, timestamp, truncated};

pub(super) struct Delivery {
    pub notice: Notice,
    pub key: Key,
    /// The Event's count, if this host has sent it before.
    pub earlier: Option<u64>,
    pub added: u64,
}

impl Delivery {
    /// Returns the Event's count. One that an earlier run of the host left is taken as this one.
    pub async fn send(&self, api: &Api) -> Result<u64, ApiError> {
        let Self { notice, key, earlier, added } = self;
        let events = kube::core::Request::new(core::v1::Event::url_path(&(), key.namespace()));
        let now = timestamp(jiff::Timestamp::now().as_millisecond() as u64);
        // Without permission to read Events, creating one says as much.
        let find = || async {
            match count_in(api, events.get(key.name(), &GetParams::default())?).await {
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                result => result.map(Some),
            }
        };
        let count = earlier.map_or(*added, |earlier| earlier + added);
        if earlier.is_some() {
            let patch = Patch::Merge(json!({"count": count, "lastTimestamp": now}));
            match count_in(api, events.patch(key.name(), &PatchParams::default(), &patch)?).await {
                Err(error) if error.code() == Some(404) => {}
                result => return result,
            }
        } else if !notice.is_news {
            // Looking first keeps a restart from writing, but after a change it would only cost a request.
            if let Some(count) = find().await? {
                return Ok(count);
            }
        }
        let body = event(notice, key, count, &now);
        match api.text(events.create(&PostParams::default(), body)?).await {
            Ok(_) => Ok(count),
            Err(error) if error.code() == Some(409) => Ok(find().await?.unwrap_or(count)),
            Err(error) => Err(error),
        }
    }
}

/// An Event that has no count has happened once.
async fn count_in(api: &Api, request: HttpRequest) -> Result<u64, ApiError> {
    Ok(api.json::<Value>(request).await?["count"].as_u64().unwrap_or(1))
}

/// The name follows from the content, so that a repeat finds its Event after a restart too.
pub(super) fn event_key(notice: &Notice) -> Key {
    let Notice { controller, target, uid, warning, reason, message, .. } = notice;
    let digest = hex::encode(Sha256::digest(to_json(&(controller, uid, warning, reason, message))));
    let plain =
        truncated(target.key.name(), 200).replace(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit(), "-");
    let prefix = Some(plain.trim_matches('-')).filter(|prefix| !prefix.is_empty()).unwrap_or("event");
    Key::new(target.key.namespace().or(Some("default")), &format!("{prefix}.{}", &digest[..16]))
}

/// A struct, since a policy may ask for an Event with every change, and a tree costs ten times as much.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Metadata<'a>,
    involved_object: Reference<'a>,
    r#type: &'a str,
    reason: &'a str,
    message: &'a str,
    source: Source<'a>,
    reporting_component: String,
    first_timestamp: &'a str,
    last_timestamp: &'a str,
    count: u64,
}

#[derive(Serialize)]
struct Metadata<'a> {
    namespace: Option<&'a str>,
    name: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    uid: &'a str,
}

#[derive(Serialize)]
struct Source<'a> {
    component: &'a str,
}

fn event(notice: &Notice, key: &Key, count: u64, now: &str) -> Vec<u8> {
    let Notice { controller, target, uid, warning, reason, message, .. } = notice;
    let (Kind { api_version, kind }, namespace, name) = (&target.kind, target.key.namespace(), target.key.name());
    to_json(&Event {
        api_version: "v1",
        kind: "Event",
        metadata: Metadata { namespace: key.namespace(), name: key.name() },
        involved_object: Reference { api_version, kind, namespace, name, uid },
        r#type: if *warning { "Warning" } else { "Normal" },
        reason,
        message: truncated(message, 1024),
        source: Source { component: controller },
        reporting_component: format!("trimtab.dev/{controller}"),
        first_timestamp: now,
        last_timestamp: now,
        count,
    })
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("text and numbers can be written");
    json
}
