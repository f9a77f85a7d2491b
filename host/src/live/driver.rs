//! Runs one controller's jobs against the cluster, for one term of leadership.

use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

use crate::cluster::{Api, Discovery, Notifier, Term};
use crate::controller::{Controller, Environment, Ledger, Observer, Wiring};
use crate::decide::{Call, Moment, Seed};
use crate::http::Caller;
use crate::model::Write;
use crate::model::{ApiError, CallHandle, Notice, Written};
use crate::model::{Kind, KindInfo, Object, Progress, Target, Time};
use crate::wasm::Threads;

/// Events are not worth keeping a successor waiting for longer.
const EVENTS_PATIENCE: Duration = Duration::from_secs(2);

/// In a stream of events, waking a thread for each costs more than routing it. A lone event does not wait.
const ROUTING_INTERVAL: Duration = Duration::from_millis(1);

/// What a controller is run with.
pub(super) struct Services {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub term: Term,
    pub ledger: Arc<Ledger>,
    pub observers: Vec<Arc<dyn Observer>>,
    pub allow_loopback_calls: bool,
    pub dry_run: bool,
}

pub(super) struct Driver {
    pub controller: Arc<Controller>,
    pub term: Term,
    stop: Arc<Notify>,
    jobs: JoinHandle<()>,
    events: JoinHandle<()>,
}

impl Driver {
    pub fn start(wiring: Arc<Wiring>, means: Services) -> Self {
        let Services { api, discovery, term, ledger, observers, allow_loopback_calls, dry_run } = means;
        let (notifier, sending) = Notifier::new(api.clone(), term.clone());
        let guard = term.clone();
        let live = Arc::new(Live {
            name: wiring.program.manifest.name.clone(),
            controller: OnceLock::new(),
            started: Instant::now(),
            nudged: Notify::new(),
            api,
            discovery,
            term: term.clone(),
            notifier: Mutex::new(Some(notifier).filter(|_| !dry_run)),
            caller: Caller::new(allow_loopback_calls).guarded_by(Arc::new(move || guard.holds())),
            dry_run,
        });
        let controller = Controller::start(wiring, live.clone(), ledger, observers);
        _ = live.controller.set(Arc::downgrade(&controller));
        let stop = Arc::new(Notify::new());
        let jobs = tokio::spawn(drive(controller.clone(), live, stop.clone()));
        Self { controller, term, stop, jobs, events: tokio::spawn(sending) }
    }

    /// Starts no more jobs from this moment. The future lets the plans under way finish and their Events go out.
    pub fn finish(mut self) -> impl Future<Output = ()> + use<> {
        self.controller.stop();
        self.stop.notify_one();
        async move {
            _ = (&mut self.jobs).await;
            if tokio::time::timeout(EVENTS_PATIENCE, &mut self.events).await.is_err() {
                tracing::warn!(controller = self.controller.name(), "dropped the Events that were still waiting");
            }
            drop(self);
        }
    }
}

/// Abandons whatever is under way.
impl Drop for Driver {
    fn drop(&mut self) {
        self.controller.stop();
        self.jobs.abort();
        self.events.abort();
    }
}

async fn drive(controller: Arc<Controller>, live: Arc<Live>, stop: Arc<Notify>) {
    let (mut jobs, mut route_at) = (JoinSet::new(), Instant::now());
    loop {
        while jobs.try_join_next().is_some() {}
        while let Some(job) = live.term.holds().then(|| controller.next_job()).flatten() {
            let now = Instant::now();
            let start = if job.key().is_some() { now } else { route_at.max(now) };
            if job.key().is_none() {
                route_at = start + ROUTING_INTERVAL;
            }
            jobs.spawn(async move {
                if start > now {
                    tokio::time::sleep_until(start).await;
                }
                job.run().await;
            });
        }
        let due = controller.next_due().filter(|_| live.term.holds());
        tokio::select! {
            () = live.nudged.notified() => {}
            () = tokio::time::sleep_until(live.started + due.unwrap_or_default()), if due.is_some() => {}
            () = stop.notified() => break,
        }
    }
    while jobs.join_next().await.is_some() {}
    live.notifier.lock().take();
}

struct Live {
    name: String,
    controller: OnceLock<Weak<Controller>>,
    started: Instant,
    nudged: Notify,
    api: Api,
    discovery: Arc<Discovery>,
    term: Term,
    notifier: Mutex<Option<Notifier>>,
    caller: Caller,
    dry_run: bool,
}

impl Environment for Live {
    fn now(&self) -> Time {
        self.started.elapsed()
    }

    fn moment(&self) -> Moment {
        Moment { now_ms: jiff::Timestamp::now().as_millisecond() as u64, seed: Seed(rand::random()) }
    }

    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.discovery.kind_info(kind)
    }

    fn nudge(&self) {
        self.nudged.notify_one();
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        static THREADS: LazyLock<Threads> = LazyLock::new(Threads::default);
        THREADS.run(work).boxed()
    }

    fn fetch<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Option<Object>, ApiError>> {
        let wiring = self.controller.get().and_then(Weak::upgrade).map(|controller| controller.wiring());
        let optional =
            wiring.is_some_and(|wiring| wiring.program.manifest.sources_of(&target.kind).all(|source| source.optional));
        self.api.fetch(&self.discovery, target, optional).boxed()
    }

    fn write<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Written, ApiError>> {
        if self.dry_run {
            std::future::ready(Ok(Written::Withheld)).boxed()
        } else {
            self.api.write(&self.discovery, write, &self.term).boxed()
        }
    }

    fn notify(&self, notice: Notice) {
        if let Some(notifier) = &*self.notifier.lock() {
            notifier.notify(notice);
        }
    }

    fn call(&self, call: Call, delay: Duration, done: Box<dyn FnOnce(Progress) + Send>) -> CallHandle {
        // In a dry run a call stays pending for ever.
        if self.dry_run { Box::new(()) } else { self.caller.send(&self.name, call, delay, done) }
    }
}
