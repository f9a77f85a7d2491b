//! Kubernetes Events: sent in the background, with repeats merged and floods combined.
//!
//! kube's `Recorder` merges Events whose messages differ, which loses the later message; it makes a request for every
//! repeat, and forgets all at a restart.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core;
use kube::core::Resource;
use kube::core::params::{GetParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::api::{Api, HttpRequest};
use super::rate::TokenBucket;
use crate::model::Backoff;
use crate::model::{ApiError, Key, Notice, timestamp, truncated};

const MOST_WAITING: usize = 10_000;
const MOST_REMEMBERED: usize = 4096;
/// Repeats within this time only add to the count that a later one sends.
const REPEAT_INTERVAL: Duration = Duration::from_secs(300);
/// For each object.
const BURST: u32 = 100;
const REFILL: Duration = Duration::from_secs(10);
/// About a minute and a half, which outlasts a restart of the API server.
const MOST_TRIES: u32 = 9;

pub struct Notifier(mpsc::Sender<Notice>);

impl Notifier {
    /// The future sends the Events. It ends when the notifier is dropped and all are sent.
    pub fn new(api: Api) -> (Self, impl Future<Output = ()>) {
        let (sender, notices) = mpsc::channel(MOST_WAITING);
        let sink = EventSink { api, sent: HashMap::new(), buckets: HashMap::new(), combined: HashMap::new() };
        (Self(sender), sink.run(notices))
    }

    pub fn notify(&self, notice: Notice) {
        if let Err(error) = self.0.try_send(notice) {
            tracing::warn!(controller = error.into_inner().controller, "dropped an Event: too many are waiting");
        }
    }
}

struct EventSink {
    api: Api,
    sent: HashMap<Key, SentEvent>,
    /// By the object's UID.
    buckets: HashMap<String, TokenBucket>,
    /// By UID and reason: the latest news that found its bucket empty, and how many did.
    combined: HashMap<(String, String), (Notice, u64)>,
}

struct SentEvent {
    at: Instant,
    count: u64,
}

impl EventSink {
    async fn run(mut self, mut notices: mpsc::Receiver<Notice>) {
        let mut refills = tokio::time::interval(REFILL);
        refills.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                notice = notices.recv() => match notice {
                    Some(notice) => self.report(notice).await,
                    None => return self.send_combined(true).await,
                },
                _ = refills.tick(), if !self.combined.is_empty() => self.send_combined(false).await,
            }
        }
    }

    async fn report(&mut self, notice: Notice) {
        let key = event_key(&notice);
        if let Some(sent) = self.sent.get_mut(&key)
            && sent.at.elapsed() < REPEAT_INTERVAL
        {
            sent.count += 1;
        } else if self.take_token(&notice) {
            self.deliver(&notice, key, 1).await;
        } else if notice.is_news && self.combined.len() < MOST_WAITING {
            let group = (notice.uid.clone(), notice.reason.clone());
            let earlier = self.combined.get(&group).map_or(0, |(_, count)| *count);
            self.combined.insert(group, (notice, earlier + 1));
        } else {
            let (controller, object) = (&notice.controller, notice.target.to_string());
            tracing::debug!(controller, object, "dropped an Event: too many for this object");
        }
    }

    /// In the words of client-go's aggregator. At the end there is no later token to wait for.
    async fn send_combined(&mut self, is_end: bool) {
        for (group, (mut notice, count)) in std::mem::take(&mut self.combined) {
            if is_end || self.take_token(&notice) {
                notice.message.insert_str(0, "(combined from similar events): ");
                self.deliver(&notice, event_key(&notice), count).await;
            } else {
                self.combined.insert(group, (notice, count));
            }
        }
    }

    fn take_token(&mut self, notice: &Notice) -> bool {
        if self.buckets.len() == self.buckets.capacity() {
            self.buckets.retain(|_, bucket| !bucket.is_full());
            self.buckets.reserve(self.buckets.len());
        }
        self.buckets.entry(notice.uid.clone()).or_insert_with(|| TokenBucket::new(REFILL, BURST)).take()
    }

    /// Adds `added` to the Event's count.
    async fn deliver(&mut self, notice: &Notice, key: Key, added: u64) {
        let earlier = self.sent.get(&key).map(|sent| sent.count);
        if self.sent.len() >= MOST_REMEMBERED {
            self.sent.clear();
        }
        let mut tries = 1;
        let error = loop {
            match self.send(notice, &key, earlier, added).await {
                Ok(count) => {
                    self.sent.insert(key, SentEvent { at: Instant::now(), count });
                    return;
                }
                Err(error) if error.is_ambiguous() && tries < MOST_TRIES => {}
                Err(error) => break error,
            }
            tokio::time::sleep(Backoff::WATCH.after(tries - 1)).await;
            tries += 1;
        };
        if !error.has_cause("NamespaceTerminating") {
            let (controller, object) = (&notice.controller, notice.target.to_string());
            let (reason, cause) = (&notice.reason, error.to_string());
            tracing::warn!(controller, object, reason, cause, "could not send an Event");
        }
    }

    /// Returns the Event's count. One that an earlier run of the host left is taken as this one.
    async fn send(&self, notice: &Notice, key: &Key, earlier: Option<u64>, added: u64) -> Result<u64, ApiError> {
        let events = kube::core::Request::new(core::v1::Event::url_path(&(), key.namespace()));
        let now = timestamp(jiff::Timestamp::now().as_millisecond() as u64);
        let find = || async { self.count_in(events.get(key.name(), &GetParams::default())?).await };
        let count = earlier.unwrap_or(0) + added;
        if earlier.is_some() {
            let patch = Patch::Merge(json!({"count": count, "lastTimestamp": now}));
            match self.count_in(events.patch(key.name(), &PatchParams::default(), &patch)?).await {
                Err(error) if error.code() == Some(404) => {}
                result => return result,
            }
        } else if !notice.is_news {
            // Looking first keeps a restart from writing, but after a change it would only cost a request.
            match find().await {
                // Without permission to read Events, creating one says as much.
                Err(error) if matches!(error.code(), Some(403 | 404)) => {}
                result => return result,
            }
        }
        let body = event(notice, key, count, &now).to_string();
        match self.api.text(events.create(&PostParams::default(), body.into())?).await {
            Ok(_) => Ok(count),
            Err(error) if error.code() == Some(409) => Ok(find().await.unwrap_or(count)),
            Err(error) => Err(error),
        }
    }

    /// An Event that has no count has happened once.
    async fn count_in(&self, request: HttpRequest) -> Result<u64, ApiError> {
        Ok(self.api.json::<Value>(request).await?["count"].as_u64().unwrap_or(1))
    }
}

/// The name follows from the content, so that a repeat finds its Event after a restart too.
fn event_key(notice: &Notice) -> Key {
    let Notice { controller, target, uid, warning, reason, message, .. } = notice;
    let digest = hex::encode(Sha256::digest(json!([controller, uid, warning, reason, message]).to_string()));
    let plain =
        truncated(target.key.name(), 200).replace(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit(), "-");
    let prefix = Some(plain.trim_matches('-')).filter(|prefix| !prefix.is_empty()).unwrap_or("event");
    Key::new(target.key.namespace().or(Some("default")), &format!("{prefix}.{}", &digest[..16]))
}

fn event(notice: &Notice, key: &Key, count: u64, now: &str) -> Value {
    let Notice { controller, target, uid, warning, reason, message, .. } = notice;
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": key.namespace(), "name": key.name()},
        "involvedObject": {
            "apiVersion": target.kind.api_version,
            "kind": target.kind.kind,
            "namespace": target.key.namespace(),
            "name": target.key.name(),
            "uid": uid,
        },
        "type": if *warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": truncated(message, 1024),
        "source": {"component": controller},
        "reportingComponent": format!("trimtab.dev/{controller}"),
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": count,
    })
}
