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

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::health::{Demand, WatchError, WatchHealth};
use super::list::{list, number, probe};
use super::retry::{HEALTHY, WatchEnd, WatchRetry};
use super::wire::{WatchEvent, read_event, watch_request};
use crate::cache::{Informer, Scope};
use crate::cluster::api::Api;
use crate::cluster::discovery::{Discovery, DiscoveryError, ServedResource};
use crate::cluster::paging::PAGE_SIZE;
use crate::cluster::rate::jittered;
use crate::model::{ApiError, Fields};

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
/// A watch that the server ends this long before its time was cut short.
const EARLY: Duration = Duration::from_millis(500);
/// After this many lists that the server could not make, as when one object cannot be converted, a namespace is given up.
const MOST_BROKEN_LISTS: u32 = 3;

/// Who ended a watch that met no error.
#[derive(Debug, PartialEq, Eq)]
enum ClosedBy {
    Server,
    Host,
}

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
    /// How many lists in a row were answered with 500.
    broken_lists: u32,
}

impl Reflector {
    pub fn new(api: Api, discovery: Arc<Discovery>, scope: Scope, optional: bool, changed: Arc<Notify>) -> Self {
        let (informer, health) = (Informer::new(scope), Arc::new(Mutex::new(WatchHealth::unsynced())));
        let retry = WatchRetry::new(api.watch_timeout());
        Self {
            informer,
            health,
            api,
            discovery,
            optional,
            changed,
            retry,
            listed: None,
            version: None,
            broken_lists: 0,
        }
    }

    pub async fn run(mut self, mut demands: watch::Receiver<Demand>) {
        let mut discovered = self.discovery.follow_for(&self.informer);
        loop {
            let demand = demands.borrow_and_update().clone();
            let resource = discovered.borrow_and_update().clone();
            tokio::select! {
                // What was decided from the store's state must not be overtaken by one more event.
                biased;
                Ok(()) = demands.changed() => {}
                Ok(()) = discovered.changed() => {}
                () = self.step(resource, &demand) => {}
            }
        }
    }

    /// Returns when it is time for another try, and never for a kind that is not served.
    async fn step(&mut self, resource: Result<Arc<ServedResource>, DiscoveryError>, demand: &Demand) {
        let error = match resource {
            Ok(resource) => {
                self.informer.reinstall();
                let (lasted, end) = self.list_and_watch(&resource, demand).await;
                // A changed CRD ends its watches.
                self.discovery.invalidate(&self.informer.scope.kind);
                let (delay, problem) = self.retry.after(lasted, end);
                if let Some(problem) = problem {
                    self.note_failure(&problem);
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

    fn note_failure(&mut self, problem: &WatchError) {
        let (WatchError::List { error, .. } | WatchError::Watch { error, .. }) = problem else { return };
        // A server that was away may come back with etcd restored from a backup. It takes a watch from a version that
        // it has not reached, and silently skips all that happens until then.
        if self.discovery.is_down(&self.informer.scope.kind) || error.code() == Some(404) {
            self.version = None;
        }
        let is_broken = error.code() == Some(500) && matches!(problem, WatchError::List { .. });
        self.broken_lists = if is_broken { self.broken_lists.saturating_add(1) } else { 0 };
        let is_refused = error.code() == Some(403) || self.broken_lists >= MOST_BROKEN_LISTS;
        if is_refused && self.informer.scope.namespace.is_some() {
            self.informer.begin_outage(problem.to_string());
        }
    }

    fn has_outage(&self) -> bool {
        self.informer.store().outage().is_some()
    }

    /// Discovery polls, so the kind may have come since. A look-up does for it what a list does for a served kind.
    async fn show_as_empty(&mut self, demand: &Demand) {
        self.informer.uninstall();
        while !self.is_fresh(demand.fresh_as_of) {
            let (kind, asked) = (&self.informer.scope.kind, Instant::now());
            match self.api.look_up(kind).await {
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
        if is_large && !self.has_outage() && self.can_resume(fields) && !self.is_fresh(demand.fresh_as_of) {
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
        let due = Instant::now() + Duration::from_secs(seconds);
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
            Ok(closed_by) => {
                // The server ends a CRD's watches when its schema changes, and no event brings the new defaults.
                if resource.is_custom && closed_by == ClosedBy::Server && Instant::now() + EARLY < due {
                    self.version = None;
                }
                WatchEnd::Closed
            }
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
        let asked = Instant::now();
        let version = probe(&self.api, resource, &self.informer).await?;
        self.health.lock().freshness.probed(asked, version, &self.informer.store());
        if self.is_fresh(demand.fresh_as_of) {
            return Ok(());
        }
        let watch = async {
            let body = self.open(resource, &demand.fields, SHORT_WATCH.as_secs()).await?;
            self.stream(body, &demand.fields, Some(demand.fresh_as_of)).await.map(drop)
        };
        timeout(SHORT_WATCH, watch).await.unwrap_or(Ok(()))
    }

    async fn list(&mut self, resource: &ServedResource, fields: &Arc<Fields>) -> Result<(), ApiError> {
        let (asked, had_outage) = (Instant::now(), self.has_outage());
        let kept = self.listed.as_ref().unwrap_or(fields);
        let version = list(&self.api, resource, &self.informer, kept, fields).await?;
        self.health.lock().freshness.listed(asked);
        (self.listed, self.version, self.broken_lists) = (Some(fields.clone()), Some(version), 0);
        // Or the namespace's problem would pass for the whole controller's until the watch is open.
        if had_outage && matches!(self.health.lock().problem, Some(WatchError::List { .. })) {
            self.clear_problem();
        }
        Ok(())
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
    ) -> Result<ClosedBy, ApiError> {
        let (mut partial, mut scratch) = (Vec::new(), String::new());
        let WatchHealth { synced, problem, heard: opened, .. } = self.health.lock().clone();
        // The host is ready as soon as the problem is gone, and must not be so on what an outage left.
        let recovers = synced.is_some() && problem.is_some();
        let probation = if recovers { PROBATION.min(self.api.watch_timeout() / 4) } else { Duration::ZERO };
        let (mut trusted_at, mut heard) = (Some(opened + probation), opened);
        // One timer for all frames, since to set one for each costs a few percent of reading it.
        let mut timer = pin!(sleep_until(opened + probation));
        while !until_fresh.is_some_and(|moment| self.is_fresh(moment)) {
            if trusted_at.is_some_and(|at| at <= Instant::now()) {
                (trusted_at, heard) = (None, Instant::now());
                timer.as_mut().reset(heard + LONGEST_SILENCE);
                self.report_synced(fields);
            }
            let frame = tokio::select! {
                biased;
                frame = body.frame() => frame,
                () = &mut timer => {
                    if trusted_at.is_none() && heard + LONGEST_SILENCE <= Instant::now() {
                        break;
                    }
                    timer.as_mut().reset(trusted_at.unwrap_or(heard + LONGEST_SILENCE));
                    continue;
                }
            };
            let Some(frame) = frame else { return Ok(ClosedBy::Server) };
            let frame = frame.map_err(|error| self.api.unreachable(&error))?;
            heard = Instant::now();
            let Ok(data) = frame.into_data() else { continue };
            self.health.lock().heard = heard;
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
        Ok(ClosedBy::Host)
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
                self.informer.advance(number(&version));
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
        self.clear_problem();
        self.informer.end_outage();
        self.health.lock().synced = Some(fields.clone());
        self.changed.notify_one();
    }

    fn clear_problem(&self) {
        let scope = &self.informer.scope;
        if self.health.lock().problem.take().is_some() {
            tracing::info!(kind = scope.kind.to_string(), scope = scope.to_string(), "watch recovered");
        }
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
