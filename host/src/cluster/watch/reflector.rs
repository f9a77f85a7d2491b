//! Keeps one informer equal to the API server: list, watch, and list again when the watch cannot go on.
//!
//! The invariant: while `version` is set, the store is what the server held at that version, so a watch may go on
//! from there. Whatever could have skipped a change clears it, and only a complete list sets it again. The store and
//! the version change with no `await` between them, so any step may be cancelled, as it is when the demand or the
//! kind changes.
//!
//! kube's `watcher` does not serve here. It hides bookmarks, by which a store catches up; it skips an event that it
//! cannot parse, which leaves the cache wrong; it retries a forbidden list every second; and it parses each object
//! into a tree.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::health::{Demand, WatchError, WatchHealth};
use super::retry::{HEALTHY, WatchEnd, WatchRetry};
use super::wire::{WatchEvent, read_event, watch_request};
use crate::cache::{Informer, Page, PageReader, Scope};
use crate::cluster::api::{Api, HttpRequest};
use crate::cluster::discovery::{Discovery, DiscoveryError, ServedResource};
use crate::cluster::paging::{PAGE_SIZE, Pager};
use crate::cluster::rate::jittered;
use crate::model::{ApiError, Fields, Object};

/// The server sends a bookmark each minute, so a longer silence calls for a new connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A watch opens first, and only then brings what was missed or says that it cannot.
const PROBATION: Duration = Duration::from_secs(1);
/// Far above any object that etcd will store.
const LONGEST_EVENT: usize = 64 << 20;
/// The shortest watch that gets a bookmark, which is due two seconds before the end. See `nextBookmarkTime` in
/// <https://github.com/kubernetes/apiserver/blob/master/pkg/storage/cacher/cache_watcher.go>.
const SHORT_WATCH: Duration = Duration::from_secs(3);
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Reflector {
    pub informer: Arc<Informer>,
    pub health: Arc<Mutex<WatchHealth>>,
    api: Api,
    discovery: Arc<Discovery>,
    optional: bool,
    changed: Arc<Notify>,
    retry: WatchRetry,
    /// The fields of the last complete list.
    listed: Option<Arc<Fields>>,
    /// Where the watch goes on; `None` calls for a list.
    version: Option<String>,
}

impl Reflector {
    pub fn new(api: Api, discovery: Arc<Discovery>, scope: Scope, optional: bool, changed: Arc<Notify>) -> Self {
        let (informer, health) = (Informer::new(scope), Arc::new(Mutex::new(WatchHealth::unsynced())));
        let retry = WatchRetry::new(api.watch_timeout());
        Self { informer, health, api, discovery, optional, changed, retry, listed: None, version: None }
    }

    pub async fn run(mut self, mut demands: watch::Receiver<Demand>) {
        let mut discovered = self.discovery.follow(&self.informer.scope.kind);
        loop {
            let demand = demands.borrow_and_update().clone();
            let resource = discovered.borrow_and_update().clone();
            tokio::select! {
                () = self.step(resource, &demand) => {}
                Ok(()) = demands.changed() => {}
                Ok(()) = discovered.changed() => {}
            }
        }
    }

    /// Returns when it is time for another try, and never for a kind that is not served.
    async fn step(&mut self, resource: Result<Arc<ServedResource>, DiscoveryError>, demand: &Demand) {
        let error = match resource {
            Ok(resource) => {
                let (lasted, end) = self.list_and_watch(&resource, demand).await;
                // A changed CRD ends its watches.
                self.discovery.invalidate(&self.informer.scope.kind);
                let (delay, problem) = self.retry.after(lasted, end);
                if let Some(problem) = problem {
                    self.report_problem(problem);
                }
                return sleep(delay).await;
            }
            Err(error) => error,
        };
        self.version = None;
        if self.optional && error.is_not_served() {
            self.show_as_empty(demand).await;
        } else {
            self.report_problem(error.into());
        }
        std::future::pending().await
    }

    /// Discovery polls, so the kind may have come since. A look-up does for it what a list does for a served kind.
    async fn show_as_empty(&mut self, demand: &Demand) {
        let version = self.informer.store().version();
        self.informer.replace(Vec::new(), version);
        while !self.is_fresh(demand.fresh_as_of) {
            let (kind, asked) = (&self.informer.scope.kind, Instant::now());
            match self.api.look_up_when_ready(kind).await {
                Err(error) if error.is_not_served() => {
                    self.health.lock().freshness.listed(asked);
                    break;
                }
                Err(error) => self.report_problem(error.into()),
                // Discovery's next poll finds it too, which ends this step.
                Ok(_) => {}
            }
            sleep(LOOK_UP_INTERVAL).await;
        }
        self.report_synced(&demand.fields);
    }

    /// Returns how long the watch was open.
    async fn list_and_watch(&mut self, resource: &ServedResource, demand: &Demand) -> (Duration, WatchEnd) {
        let fields = &demand.fields;
        // Listing a store that fits in one page costs no more than a probe.
        let is_large = self.informer.store().objects().len() > PAGE_SIZE as usize;
        if is_large && self.can_resume(fields) && !self.is_fresh(demand.fresh_as_of) {
            // Whatever stands in its way, the list below either gets past or reports.
            _ = self.catch_up(resource, demand).await;
        }
        let resumes = self.can_resume(fields) && self.is_fresh(demand.fresh_as_of);
        if !resumes && let Err(error) = self.list(resource, fields).await {
            let resource = resource.name().to_owned();
            return (Duration::ZERO, WatchEnd::Failed(WatchError::List { resource, error }));
        }
        self.changed.notify_one();

        let problem = |error| WatchError::Watch { resource: resource.name().to_owned(), error };
        let seconds = jittered(self.api.watch_timeout()).as_secs().max(1);
        let (lasted, result) = match self.open(resource, fields, seconds).await {
            Ok(body) => {
                let (opened, limit) = (Instant::now(), Duration::from_secs(seconds + seconds.min(5)));
                let Ok(result) = timeout(limit, self.stream(body, fields, None)).await else {
                    return (limit, WatchEnd::Failed(problem(ApiError::no_reply("the connection went silent"))));
                };
                (opened.elapsed(), result)
            }
            Err(error) => (Duration::ZERO, Err(error)),
        };
        let end = match result {
            Ok(()) => WatchEnd::Closed,
            Err(error) if is_expired(&error) => {
                self.version = None;
                // Straight after a list, listing again at once could go on for ever.
                if resumes || lasted >= HEALTHY { WatchEnd::Expired } else { WatchEnd::Failed(problem(error)) }
            }
            Err(error) if error.code().is_none() && self.version.is_some() => WatchEnd::Broken(problem(error)),
            Err(error) => WatchEnd::Failed(problem(error)),
        };
        (lasted, end)
    }

    /// A server that gives no versions cannot tell what happened between two watches.
    fn can_resume(&self, fields: &Arc<Fields>) -> bool {
        self.version.as_ref().is_some_and(|version| !version.is_empty()) && self.listed.as_ref() == Some(fields)
    }

    fn is_fresh(&self, moment: Instant) -> bool {
        self.health.lock().freshness.covers(moment, &self.informer.store())
    }

    /// Tries to spare a large store its list: probes the server's version, and watches briefly to get past it.
    ///
    /// The watch has a new connection, since the last may be stalled. Any event does, and else the bookmark, which
    /// has the version of the server's own cache. The probe brings that up to date, except on an etcd that takes no
    /// requests for progress (before 3.4.31 and 3.5.13), where it moves only when an object of the kind does.
    async fn catch_up(&mut self, resource: &ServedResource, demand: &Demand) -> Result<(), ApiError> {
        let (asked, identity) = (Instant::now(), Fields::bookkeeping());
        let probe = Pager::with_limit(1).request(resource, &self.informer.scope, true)?;
        let version = self.read_page(probe, &identity, drop).await?.version.parse().unwrap_or(0);
        self.health.lock().freshness.probed(asked, version, &self.informer.store());
        if self.is_fresh(demand.fresh_as_of) {
            return Ok(());
        }
        let watch = async {
            let body = self.open(resource, &demand.fields, SHORT_WATCH.as_secs()).await?;
            self.stream(body, &demand.fields, Some(demand.fresh_as_of)).await
        };
        timeout(SHORT_WATCH, watch).await.unwrap_or(Ok(()))
    }

    async fn list(&mut self, resource: &ServedResource, fields: &Arc<Fields>) -> Result<(), ApiError> {
        let (asked, mut pager, mut objects) = (Instant::now(), Pager::with_limit(PAGE_SIZE), Vec::new());
        let same_fields = self.listed.as_ref() == Some(fields);
        loop {
            let keep = |object: Object| {
                // Sharing what has not changed keeps a second list from doubling the memory.
                let store = self.informer.store();
                let cached = store.get(object.key()).filter(|cached| same_fields && cached.same_version(&object));
                objects.push(cached.cloned().unwrap_or(object));
            };
            let request = pager.request(resource, &self.informer.scope, fields.only_metadata())?;
            match self.read_page(request, fields, keep).await {
                Ok(page) if page.next.is_empty() => {
                    self.informer.replace(objects, page.version.parse().unwrap_or(0));
                    self.health.lock().freshness.listed(asked);
                    (self.listed, self.version) = (Some(fields.clone()), Some(page.version));
                    return Ok(());
                }
                Ok(page) => pager.turn(page.next),
                Err(error) => {
                    pager.start_over(error)?;
                    objects.clear();
                }
            }
        }
    }

    async fn read_page(
        &self,
        request: HttpRequest,
        fields: &Fields,
        each: impl FnMut(Object),
    ) -> Result<Page, ApiError> {
        let mut reader = PageReader::new(&self.informer.scope.kind, fields, each);
        self.api.chunks(request, |bytes| reader.push(bytes)).await?;
        reader.finish().ok_or_else(|| ApiError::no_reply("the reply is not a list of objects"))
    }

    async fn open(
        &self,
        resource: &ServedResource,
        fields: &Fields,
        seconds: u64,
    ) -> Result<kube::client::Body, ApiError> {
        let version = self.version.as_deref().unwrap_or_default();
        let request = watch_request(resource, &self.informer.scope, fields, version, seconds)?;
        let body = self.api.open(request).await?.into_body();
        self.health.lock().heard = Instant::now();
        Ok(body)
    }

    /// Brings a watch's events to the informer, until the watch ends or the store is fresh as of `until_fresh`.
    async fn stream(
        &mut self,
        mut body: impl Body<Data = Bytes, Error = kube::Error> + Unpin,
        fields: &Arc<Fields>,
        until_fresh: Option<Instant>,
    ) -> Result<(), ApiError> {
        let (mut partial, mut scratch) = (Vec::new(), String::new());
        let WatchHealth { synced, problem, heard: opened, .. } = self.health.lock().clone();
        // The host is ready as soon as the problem is gone, and must not be so on what an outage left.
        let recovers = synced.is_some() && problem.is_some();
        let probation = if recovers { PROBATION.min(self.api.watch_timeout() / 4) } else { Duration::ZERO };
        let mut trusted_at = Some(opened + probation);
        while !until_fresh.is_some_and(|moment| self.is_fresh(moment)) {
            if trusted_at.is_some_and(|at| at <= Instant::now()) {
                trusted_at = None;
                self.report_synced(fields);
            }
            let until = trusted_at.unwrap_or_else(|| Instant::now() + LONGEST_SILENCE);
            let frame = match timeout_at(until, body.frame()).await {
                Ok(Some(frame)) => frame.map_err(|error| self.api.unreachable(&error))?,
                Err(_) if trusted_at.is_some() => continue,
                Ok(None) | Err(_) => break,
            };
            let Ok(data) = frame.into_data() else { continue };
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
        Ok(())
    }

    fn take(&mut self, line: &[u8], fields: &Fields, scratch: &mut String) -> Result<(), ApiError> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let line = simdutf8::basic::from_utf8(line).map_err(|_| self.garbled())?;
        match read_event(&self.informer.scope.kind, fields, line, scratch).ok_or_else(|| self.garbled())? {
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
                if error.code() != Some(429) {
                    self.version = None;
                }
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

    fn report_synced(&self, fields: &Arc<Fields>) {
        let (mut health, scope) = (self.health.lock(), &self.informer.scope);
        if health.problem.take().is_some() {
            tracing::info!(kind = scope.kind.to_string(), scope = scope.to_string(), "watch recovered");
        }
        health.synced = Some(fields.clone());
        self.changed.notify_one();
    }

    fn report_problem(&self, problem: WatchError) {
        let (mut health, scope) = (self.health.lock(), &self.informer.scope);
        if health.problem.as_ref() != Some(&problem) {
            let (kind, cause) = (scope.kind.to_string(), problem.to_string());
            tracing::warn!(kind, scope = scope.to_string(), cause, "watch failed; retrying");
        }
        health.problem = Some(problem);
        self.changed.notify_one();
    }
}

/// Whether the server has forgotten the version, or has not reached it, as after a restore from a backup.
fn is_expired(error: &ApiError) -> bool {
    error.code() == Some(410) || error.has_cause("ResourceVersionTooLarge")
}
