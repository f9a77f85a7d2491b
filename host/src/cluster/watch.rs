//! Keeps one informer equal to the API server: list, watch, and list again when the watch cannot go on.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::list::{WatchEvent, page_request, read_event, watch_request};
use super::pace::{End, HEALTHY, Pace};
use super::{Api, Discovery, Finding, Resource, Task, jittered};
use crate::cache::{Informer, PageReader, Scope};
use crate::model::ApiError;
use crate::model::Fields;

/// The server sends a bookmark each minute, so a longer silence calls for a new connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A watch opens first, and only then brings what was missed or says that it cannot.
const PROBATION: Duration = Duration::from_secs(1);
/// Far above any object that etcd will store.
const LONGEST_EVENT: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Health {
    /// What the informer keeps of every object, once it is filled and watched.
    pub synced: Option<Arc<Fields>>,
    pub problem: Option<String>,
    /// When the server last sent anything.
    pub heard: Instant,
}

pub struct Watch {
    pub informer: Arc<Informer>,
    wanted: watch::Sender<Arc<Fields>>,
    health: Arc<Mutex<Health>>,
    _task: Task,
}

impl Watch {
    /// With `optional`, a kind that is not installed counts as empty. `changed` is told when the health changes.
    pub fn start(
        api: Api,
        discovery: Arc<Discovery>,
        scope: Scope,
        optional: bool,
        fields: Fields,
        changed: Arc<Notify>,
    ) -> Self {
        let informer = Informer::new(scope);
        let (wanted, fields) = watch::channel(Arc::new(fields));
        let health = Arc::new(Mutex::new(Health { synced: None, problem: None, heard: Instant::now() }));
        let watcher = Watcher {
            api,
            discovery,
            informer: informer.clone(),
            optional,
            health: health.clone(),
            changed,
            listed: None,
            version: None,
        };
        Self { informer, wanted, health, _task: Task::spawn(watcher.run(fields)) }
    }

    /// Lists again if the informer does not keep these fields yet.
    pub fn require(&self, fields: &Fields) {
        self.wanted
            .send_if_modified(|wanted| (!wanted.covers(fields)).then(|| Arc::make_mut(wanted).add(fields)).is_some());
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

struct Watcher {
    api: Api,
    discovery: Arc<Discovery>,
    informer: Arc<Informer>,
    optional: bool,
    health: Arc<Mutex<Health>>,
    changed: Arc<Notify>,
    /// The fields of the last complete list.
    listed: Option<Arc<Fields>>,
    /// Where the watch goes on; `None` calls for a list.
    version: Option<String>,
}

impl Watcher {
    async fn run(mut self, mut wanted: watch::Receiver<Arc<Fields>>) {
        let mut finding = self.discovery.follow(&self.informer.scope.kind);
        let mut pace = Pace::new(self.api.watch_timeout());
        loop {
            let fields = wanted.borrow_and_update().clone();
            let found = finding.borrow_and_update().clone();
            let work = async {
                match found {
                    Finding::Found(resource) => {
                        let (lasted, end) = self.follow(&resource, &fields).await;
                        // A changed CRD ends its watches.
                        self.discovery.doubt(&self.informer.scope.kind);
                        let (delay, problem) = pace.after(lasted, end);
                        if problem.is_some() {
                            self.report(None, problem);
                        }
                        return tokio::time::sleep(delay).await;
                    }
                    Finding::Missing(_) if self.optional => {
                        let version = self.informer.store().version();
                        self.informer.replace(Vec::new(), version);
                        self.version = None;
                        self.report(Some(&fields), None);
                    }
                    Finding::Missing(why) | Finding::Unknown(why) => {
                        self.version = None;
                        self.report(None, Some(why));
                    }
                }
                std::future::pending().await
            };
            tokio::select! {
                () = work => {}
                Ok(()) = wanted.changed() => {}
                Ok(()) = finding.changed() => {}
            }
        }
    }

    fn report(&self, synced: Option<&Arc<Fields>>, problem: Option<String>) {
        let mut health = self.health.lock();
        let (kind, scope) = (self.informer.scope.kind.to_string(), self.informer.scope.to_string());
        match (&health.problem, &problem) {
            (old, Some(new)) if old.as_ref() != Some(new) => {
                tracing::warn!(kind, scope, cause = new, "watch failed; retrying")
            }
            (Some(_), None) => tracing::info!(kind, scope, "watch recovered"),
            _ => {}
        }
        health.problem = problem;
        health.synced = synced.cloned().or(health.synced.take());
        self.changed.notify_one();
    }

    /// Returns how long the watch was open.
    async fn follow(&mut self, resource: &Resource, fields: &Arc<Fields>) -> (Duration, End) {
        let failed = |verb, error: &ApiError| {
            let advice =
                if error.code() == Some(405) { "; put the kind under `reads` with `cache: false`" } else { "" };
            format!("cannot {verb} {}: {error}{advice}", resource.name)
        };
        // A server that gives no versions cannot tell what happened between two watches.
        let resumes = self.version.as_ref().is_some_and(|at| !at.is_empty()) && self.listed.as_ref() == Some(fields);
        if !resumes && let Err(error) = self.list(resource, fields).await {
            return (Duration::ZERO, End::Failed(failed("list", &error)));
        }
        let timeout = jittered(self.api.watch_timeout()).as_secs().max(1);
        let request =
            watch_request(resource, &self.informer.scope, fields, self.version.as_deref().unwrap_or_default(), timeout);
        let (lasted, result) = match self.api.open(request).await {
            Err(error) => (Duration::ZERO, Err(error)),
            Ok(response) => {
                let opened = Instant::now();
                self.health.lock().heard = opened;
                let deadline = Duration::from_secs(timeout + timeout.min(5));
                let Ok(result) = tokio::time::timeout(deadline, self.stream(response.into_body(), fields)).await else {
                    let silent = ApiError::no_reply("the connection went silent");
                    return (opened.elapsed(), End::Failed(failed("watch", &silent)));
                };
                (opened.elapsed(), result)
            }
        };
        let end = match result {
            Ok(()) => End::Closed,
            Err(error) if is_expired(&error) => {
                self.version = None;
                // Straight after a list, listing again at once could go on for ever.
                if resumes || lasted >= HEALTHY { End::Expired } else { End::Failed(failed("watch", &error)) }
            }
            Err(error) if error.code().is_none() && self.version.is_some() => End::Broken(failed("watch", &error)),
            Err(error) => End::Failed(failed("watch", &error)),
        };
        (lasted, end)
    }

    async fn list(&mut self, resource: &Resource, fields: &Arc<Fields>) -> Result<(), ApiError> {
        let (mut objects, mut next) = (Vec::new(), Some(String::new()));
        let same_fields = self.listed.as_ref() == Some(fields);
        loop {
            let mut reader = PageReader::new(&self.informer.scope.kind, fields, |object| {
                // Sharing what has not changed keeps a second list from doubling the memory.
                let store = self.informer.store();
                let cached = store.get(object.key()).filter(|cached| same_fields && cached.same_version(&object));
                objects.push(cached.cloned().unwrap_or(object));
            });
            let request = page_request(resource, &self.informer.scope, fields, next.as_deref());
            let page = match self.api.pieces(request, |bytes| reader.push(bytes)).await.map(|()| reader.finish()) {
                // The snapshot behind the pages has expired, and the next one might before its last page too.
                Err(error) if error.code() == Some(410) && next.is_some_and(|token| !token.is_empty()) => {
                    (objects, next) = (Vec::new(), None);
                    continue;
                }
                page => page?,
            };
            let page = page.ok_or_else(|| ApiError::no_reply("the reply is not a list of objects"))?;
            if page.next.is_empty() {
                self.informer.replace(objects, page.version.parse().unwrap_or(0));
                (self.listed, self.version) = (Some(fields.clone()), Some(page.version));
                return Ok(());
            }
            next = Some(page.next);
        }
    }

    async fn stream(
        &mut self,
        mut body: impl Body<Data = Bytes, Error = kube::Error> + Unpin,
        fields: &Arc<Fields>,
    ) -> Result<(), ApiError> {
        let (mut partial, mut scratch) = (Vec::new(), String::new());
        let Health { synced, problem, heard: opened } = self.health.lock().clone();
        // A new leader starts as soon as the problem is gone, and must not do so on what an outage left.
        let recovers = synced.is_some() && problem.is_some();
        let probation = if recovers { PROBATION.min(self.api.watch_timeout() / 4) } else { Duration::ZERO };
        let mut trusted_at = Some(opened + probation);
        loop {
            if trusted_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.report(Some(fields), None);
            }
            let until = trusted_at.unwrap_or_else(|| Instant::now() + LONGEST_SILENCE);
            let frame = match tokio::time::timeout_at(until, body.frame()).await {
                Ok(Some(frame)) => frame,
                Err(_) if trusted_at.is_some() => continue,
                Ok(None) | Err(_) => return Ok(()),
            };
            let Ok(data) = frame.map_err(|error| self.api.unreachable(&error))?.into_data() else { continue };
            self.health.lock().heard = Instant::now();
            let mut rest = &data[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                if partial.is_empty() {
                    self.take(&rest[..end], fields, &mut scratch)?;
                } else {
                    partial.extend_from_slice(&rest[..end]);
                    self.take(&partial, fields, &mut scratch)?;
                    partial.clear();
                }
                rest = &rest[end + 1..];
            }
            partial.extend_from_slice(rest);
            if partial.len() > LONGEST_EVENT {
                return Err(self.garbled());
            }
        }
    }

    fn take(&mut self, line: &[u8], fields: &Fields, scratch: &mut String) -> Result<(), ApiError> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let event = simdutf8::basic::from_utf8(line)
            .ok()
            .and_then(|line| read_event(&self.informer.scope.kind, fields, line, scratch));
        match event.ok_or_else(|| self.garbled())? {
            WatchEvent::Put(object) => {
                self.version = Some(object.resource_version().into_owned());
                self.informer.put(object);
            }
            WatchEvent::Deleted(object) => {
                self.version = Some(object.resource_version().into_owned());
                self.informer.remove(&object);
            }
            WatchEvent::Bookmark(version) => {
                self.informer.advance(version.parse().unwrap_or(0));
                self.version = Some(version);
            }
            WatchEvent::Error(error) => {
                // Going on from the same version would most likely meet the same error.
                self.version.take_if(|_| error.code() != Some(429));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Skipping the event would leave the cache wrong, so only a list can mend this.
    fn garbled(&mut self) -> ApiError {
        self.version = None;
        ApiError::no_reply("an event could not be read")
    }
}

/// Whether the server has forgotten the version, or has not reached it, as after a restore from a backup.
fn is_expired(error: &ApiError) -> bool {
    error.code() == Some(410) || error.code() == Some(504) && error.message().contains("Too large resource version")
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};
    use futures::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use serde_json::json;

    use super::*;
    use crate::cluster::{Connection, Options};
    use crate::model::Kind;

    const ADDED: &str = r#"{"type":"ADDED","object":{"metadata":{"name":"é","uid":"u","resourceVersion":"7"}}}"#;

    /// Reads a watch that brings these pieces and then falls silent. No request is sent.
    async fn read(pieces: impl Iterator<Item = &[u8]>) -> (Watcher, Result<(), ApiError>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
        });
        std::fs::write(&file, config.to_string()).unwrap();
        let arguments = ["run", "--kubeconfig", file.path().to_str().unwrap()];
        let matches = Options::augment_args(clap::Command::new("run")).get_matches_from(arguments);
        let options = Options::from_arg_matches(&matches).unwrap();
        let api = Connection::new(&options, Box::new(|_, _, _| {})).await.unwrap().api(None).unwrap();
        let scope =
            Scope { kind: Kind::pod(), namespace: None, labels: <_>::default(), field_selector: <_>::default() };
        let mut watcher = Watcher {
            discovery: Discovery::new(api.clone(), Arc::default()),
            api,
            informer: Informer::new(scope),
            optional: false,
            health: Arc::new(Mutex::new(Health { synced: None, problem: None, heard: Instant::now() })),
            changed: Arc::default(),
            listed: None,
            version: Some("1".into()),
        };
        let frames = stream::iter(pieces.map(|piece| Ok(Frame::data(Bytes::copy_from_slice(piece)))));
        let result = watcher.stream(StreamBody::new(frames.chain(stream::pending())), &Arc::new(Fields::All)).await;
        (watcher, result)
    }

    #[tokio::test(start_paused = true)]
    async fn whole_events_count_however_they_are_split_and_silence_ends_the_watch() {
        let text = format!("{ADDED}\n{}", ADDED.replace('7', "8"));
        for size in [1, 7, text.len()] {
            let started = Instant::now();
            let (watcher, result) = read(text.as_bytes().chunks(size)).await;
            assert_eq!((result, started.elapsed().as_secs()), (Ok(()), 90));
            assert_eq!((watcher.version.as_deref(), watcher.informer.store().objects().len()), (Some("7"), 1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_cannot_be_read_is_never_skipped() {
        for line in ["<html>", r#"{"type":"ADDED","object":{}}"#, r#"{"type":"ERROR","object":{"code":500}}"#] {
            let text = format!("{line}\n{ADDED}\n");
            let (watcher, result) = read([text.as_bytes()].into_iter()).await;
            assert!(result.is_err() && watcher.version.is_none(), "{line} calls for a list");
        }
    }
}
