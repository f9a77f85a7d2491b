//! Kubernetes Events: sent in the background, with repeats merged and floods dropped.

use std::collections::HashMap;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::api::Request;
use super::rate::Bucket;
use super::{Api, Resource, Term};
use crate::model::Backoff;
use crate::model::{ApiError, Notice};
use crate::model::{Key, timestamp, truncated};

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
    pub fn new(api: Api, term: Term) -> (Self, impl Future<Output = ()>) {
        let (sender, mut notices) = mpsc::channel(MOST_WAITING);
        let mut reporter = Reporter { api, term, sent: HashMap::new(), buckets: HashMap::new() };
        (Self(sender), async move {
            while let Some(notice) = notices.recv().await {
                reporter.report(&notice).await;
            }
        })
    }

    pub fn notify(&self, notice: Notice) {
        if let Err(error) = self.0.try_send(notice) {
            tracing::warn!(controller = error.into_inner().controller, "dropped an Event: too many are waiting");
        }
    }
}

struct Reporter {
    api: Api,
    term: Term,
    sent: HashMap<Key, Sent>,
    buckets: HashMap<String, Bucket>,
}

struct Sent {
    at: Instant,
    count: u64,
}

impl Reporter {
    async fn report(&mut self, notice: &Notice) {
        let key = event_key(notice);
        let repeat = match self.sent.get_mut(&key) {
            Some(sent) => {
                sent.count += 1;
                if sent.at.elapsed() < REPEAT_INTERVAL {
                    return;
                }
                Some(sent.count)
            }
            None => None,
        };
        self.forget_old();
        if !self.buckets.entry(notice.uid.clone()).or_insert_with(|| Bucket::new(REFILL, BURST)).take() {
            return tracing::debug!(
                controller = notice.controller,
                object = notice.target.to_string(),
                "dropped an Event: too many for this object"
            );
        }
        for tried in 0..MOST_TRIES {
            match self.send(notice, &key, repeat).await {
                Ok(count) => {
                    self.sent.insert(key, Sent { at: Instant::now(), count });
                    return;
                }
                Err(error) if error.is_ambiguous() && self.term.holds() && tried + 1 < MOST_TRIES => {
                    tokio::time::sleep(Backoff::WATCH.after(tried)).await;
                }
                Err(error) if error.code() == Some(403) && error.message().contains("being terminated") => return,
                Err(error) => {
                    let (object, cause) = (notice.target.to_string(), error.to_string());
                    return tracing::warn!(
                        controller = notice.controller,
                        object,
                        reason = notice.reason,
                        cause,
                        "could not send an Event"
                    );
                }
            }
        }
    }

    fn forget_old(&mut self) {
        if self.sent.len() >= MOST_REMEMBERED {
            self.sent.clear();
        }
        if self.buckets.len() == self.buckets.capacity() {
            self.buckets.retain(|_, bucket| !bucket.is_full());
            self.buckets.reserve(self.buckets.len());
        }
    }

    /// Returns the Event's count. One that an earlier run of the host left is taken as this one.
    async fn send(&self, notice: &Notice, key: &Key, repeat: Option<u64>) -> Result<u64, ApiError> {
        let events = Resource::builtin("v1", "events");
        let now = timestamp(jiff::Timestamp::now().as_millisecond() as u64);
        let find = || self.api.json(Request::get(events.object(key)));
        let count_in = |event: Value| event["count"].as_u64().unwrap_or(1);
        let stored = match repeat {
            Some(count) => {
                let body = json!({"count": count, "lastTimestamp": now});
                let request = Request::with_body(Method::PATCH, events.object(key), &body, Some(&self.term));
                Some(self.api.json(Request { content_type: "application/merge-patch+json", ..request }).await)
            }
            // Looking first keeps a restart from writing, but after a change it would only cost a request.
            None if notice.is_news => None,
            None => Some(find().await),
        };
        match stored {
            Some(Ok(event)) => return Ok(count_in(event)),
            // Without permission to read Events, creating one says as much.
            Some(Err(error)) if error.code() != Some(404) && (error.code() != Some(403) || repeat.is_some()) => {
                return Err(error);
            }
            _ => {}
        }
        let count = repeat.unwrap_or(1);
        let body = event(notice, key, count, &now);
        let request = Request::with_body(Method::POST, events.collection(key.namespace()), &body, Some(&self.term));
        match self.api.text(request).await {
            Ok(_) => Ok(count),
            Err(error) if error.code() == Some(409) => Ok(find().await.map_or(count, count_in)),
            Err(error) => Err(error),
        }
    }
}

/// The name follows from the content, so that a repeat finds its Event after a restart too.
fn event_key(notice: &Notice) -> Key {
    let Notice { controller, target, uid, warning, reason, message, .. } = notice;
    let digest = format!("{:x}", Sha256::digest(json!([controller, uid, warning, reason, message]).to_string()));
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
