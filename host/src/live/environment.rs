//! The world as a running controller has it: the cluster, the real clock, threads for policies, and HTTP.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::aside::Aside;
use super::candidates::run_in_turn;
use super::strays::SweepRequests;
use crate::cache::Scope;
use crate::cluster::{Api, Discovery, Notifier, Term};
use crate::controller::{Controller, Environment};
use crate::decide::{Call, Moment, Seed};
use crate::http::Caller;
use crate::manifest::parse_bytes;
use crate::model::{
    ApiError, CallHandle, Finalized, Kind, KindInfo, Notice, Object, Progress, Target, Time, Write, Written,
};
use crate::scheduler::Runner;

/// What the flags allow every controller.
#[derive(Clone, Copy)]
pub(super) struct Permissions {
    /// Nothing leaves the host but reads.
    pub dry_run: bool,
    pub loopback_calls: bool,
}

/// Reads `--call-memory`. A bare number is bytes, so a small one is most likely a mistake.
pub(super) fn call_memory(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_bytes(text.trim_end_matches('B')).filter(|bytes| (1 << 20..=1 << 40).contains(bytes));
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size from 1Mi to 1024Gi, such as 256Mi")
}

pub(super) struct ClusterEnvironment {
    pub controller: OnceLock<Weak<Controller>>,
    pub term: Term,
    pub started: Instant,
    pub nudged: Notify,
    pub sweeps: SweepRequests,
    pub dry_run: bool,
    pub candidates_nudged: Notify,
    name: String,
    runner: Runner,
    aside: Aside,
    api: Api,
    discovery: Arc<Discovery>,
    notifier: Mutex<Option<Notifier>>,
    caller: Caller,
}

impl ClusterEnvironment {
    /// No write or call leaves it after the term. The future sends its Events, and ends after `close_events`.
    pub fn new(
        name: &str,
        api: &Api,
        discovery: Arc<Discovery>,
        term: &Term,
        Permissions { dry_run, loopback_calls }: Permissions,
        runner: Runner,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let (api, guard) = (api.during(term), term.clone());
        let (notifier, sending) = Notifier::new(api.clone());
        let caller = Caller::new(loopback_calls).with_api(api.clone());
        let environment = Self {
            controller: OnceLock::new(),
            term: term.clone(),
            started: Instant::now(),
            nudged: Notify::new(),
            candidates_nudged: Notify::new(),
            name: name.to_owned(),
            runner,
            aside: Aside::default(),
            sweeps: SweepRequests::default(),
            api,
            discovery,
            notifier: Mutex::new(if dry_run { None } else { Some(notifier) }),
            caller: caller.guarded_by(Arc::new(move || guard.holds())),
            dry_run,
        };
        (Arc::new(environment), sending)
    }

    pub fn close_events(&self) {
        *self.notifier.lock() = None;
    }
}

impl Environment for ClusterEnvironment {
    fn now(&self) -> Time {
        self.started.elapsed()
    }

    fn moment(&self) -> Moment {
        let mut seed = Seed([0; 32]);
        rand::fill(&mut seed.0);
        Moment { now_ms: jiff::Timestamp::now().as_millisecond() as u64, seed }
    }

    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.discovery.kind_info(kind)
    }

    fn nudge(&self) {
        self.nudged.notify_one();
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        self.runner.run(work).boxed()
    }

    fn aside<'a>(&'a self, work: BoxFuture<'a, ()>) -> BoxFuture<'a, ()> {
        self.aside.run(work).boxed()
    }

    fn yield_now(&self) -> BoxFuture<'_, ()> {
        tokio::task::yield_now().boxed()
    }

    fn nudge_candidates(&self) {
        self.candidates_nudged.notify_one();
    }

    fn background(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        run_in_turn(work).boxed()
    }

    fn fetch<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Option<Object>, ApiError>> {
        let wiring = self.controller.get().and_then(Weak::upgrade).map(|controller| controller.wiring());
        let optional =
            wiring.is_some_and(|wiring| wiring.program.manifest.sources_of(&target.kind).all(|source| source.optional));
        self.api.fetch(&self.discovery, target, optional).boxed()
    }

    fn managed_fields<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Vec<serde_json::Value>, ApiError>> {
        self.api.managed_fields(&self.discovery, target).boxed()
    }

    fn finalized<'a>(
        &'a self,
        scope: &'a Scope,
        each: &'a mut (dyn FnMut(Finalized) + Send),
    ) -> BoxFuture<'a, Result<(), ApiError>> {
        self.api.finalized(&self.discovery, scope, each).boxed()
    }

    fn request_sweep(&self, near: Option<Target>) {
        self.sweeps.add(near);
    }

    fn write<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Written, ApiError>> {
        if self.dry_run {
            std::future::ready(Ok(Written::Withheld)).boxed()
        } else {
            self.api.write(&self.discovery, write).boxed()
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
