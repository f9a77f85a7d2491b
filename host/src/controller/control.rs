//! A controller as its driver sees it: start, reload, stop, and the next job.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::environment::Environment;
use super::handler::Handler;
use super::queue::{Cause, Ending, QueueStats, Turn, Waits};
use super::reconcile::reconcile;
use super::report::Observer;
use super::routing::route_events;
use super::shadow::hear_some;
use super::shared::Shared;
use super::state::{Ledger, Work};
use super::strays::{self, Sweep};
use super::trouble::{Complaint, Trouble};
use super::wiring::Wiring;
use crate::cache::{Scope, Subscription};
use crate::manifest::Section;
use crate::model::{ApiError, Change, Key, Kind, Object, Sample, Shards, Target, Time};

pub struct Controller {
    shared: Arc<Shared>,
    /// For each source.
    subscriptions: Mutex<Vec<Vec<Subscription>>>,
    /// What the latest sweeps found stranded. Whoever runs them keeps it current, for the status page.
    pub stranded: Mutex<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub queue: QueueStats,
    /// Events that wait for predicates and mappers.
    pub inbox: usize,
    pub pending_calls: usize,
}

impl Controller {
    /// Listens to the wiring's informers, which must be filled, and enqueues every key.
    pub fn start(
        wiring: Arc<Wiring>,
        environment: Arc<dyn Environment>,
        ledger: Arc<Ledger>,
        observers: Vec<Arc<dyn Observer>>,
    ) -> Arc<Self> {
        Self::on(Shared::new(wiring, environment, ledger, observers))
    }

    /// The same, but it has no key until it is given shards to `hold`.
    pub fn start_sharded(
        wiring: Arc<Wiring>,
        environment: Arc<dyn Environment>,
        ledger: Arc<Ledger>,
        observers: Vec<Arc<dyn Observer>>,
    ) -> Arc<Self> {
        let shared = Shared::new(wiring, environment, ledger, observers);
        shared.state().schedule.portion.set(Shards::default());
        Self::on(shared)
    }

    fn on(shared: Arc<Shared>) -> Arc<Self> {
        let wiring = shared.state().wiring().clone();
        let controller = Arc::new(Self { shared, subscriptions: Mutex::default(), stranded: Mutex::default() });
        controller.rewire(wiring);
        controller
    }

    /// Switches to another program or other informers without losing an event, and enqueues every key. The queue,
    /// the controller's own writes and its HTTP calls carry over. The `for` kind must stay the same.
    pub fn rewire(&self, wiring: Arc<Wiring>) {
        let shared = &self.shared;
        for observer in &shared.observers {
            observer.wired(&wiring.program, &|kind| shared.environment.kind_info(kind));
        }
        let mut subscriptions = self.subscriptions.lock();
        let mut last_heard = Vec::new();
        for of_source in subscriptions.drain(..) {
            last_heard.push(of_source.into_iter().flat_map(Subscription::end).collect());
        }
        if let Some(primary) = wiring.program.manifest.primary() {
            let info = shared.environment.kind_info(&primary.kind);
            shared.state().primary_info = info;
        }
        let earlier = shared.state().switch(wiring.clone(), shared.now());
        let mut listed = Vec::new();
        for (source, informers) in wiring.informers.iter().enumerate() {
            let handler = Handler::new(shared, source);
            let (of_source, objects): (Vec<_>, Vec<_>) =
                informers.iter().map(|informer| informer.subscribe(handler.clone())).unzip();
            subscriptions.push(of_source);
            listed.push(objects.into_iter().flatten().collect());
        }
        self.start_candidates(&wiring, &listed);
        // Jobs go on meanwhile, so keys are woken only now that no change can slip by unheard.
        shared.state().resume(&earlier, &last_heard, listed, shared.now());
        shared.environment.nudge();
        shared.environment.request_sweep(None);
    }

    /// They expect a decision about each key that is held.
    fn start_candidates(&self, wiring: &Wiring, listed: &[Vec<Object>]) {
        let Some(intake) = wiring.intake(&*self.shared.environment) else { return };
        let held = self.shared.state().schedule.portion.held().cloned();
        let is_held = |object: &&Object| held.as_ref().is_none_or(|held| held.has_key(object.key()));
        intake.started(&[listed.iter().take(1).flatten().filter(is_held).cloned().collect()]);
    }

    /// Works on these shards from now on, and enqueues every key of those that are new. The caches must hold all that
    /// their last holder wrote. A shard that is left out is in use until `has_parted`, and must not come back before.
    pub fn hold(&self, shards: &Shards) {
        let (mut state, now) = (self.shared.state(), self.now());
        let before = state.schedule.portion.held().cloned().unwrap_or_default();
        let (gained, lost) = (shards.without(&before), before.without(shards));
        state.schedule.portion.set(shards.clone());
        if !lost.is_empty() {
            state.leave_shards(&lost, now);
        }
        if !gained.is_empty() {
            // Its last holder may have died, or have given up on a write.
            state.late_writes.expect_anywhere(now);
        }
        drop(state);
        self.start_shards(&gained);
        if !gained.is_empty() || shards.is_empty() {
            self.shared.environment.request_sweep(None);
        }
    }

    fn start_shards(&self, shards: &Shards) {
        let (wiring, mut shards) = (self.wiring(), shards.clone());
        // A candidate's figures are about the keys that are held, so they start afresh.
        if !wiring.contenders().is_empty() {
            let listed = self.shared.state().listed();
            self.start_candidates(&wiring, &listed);
            shards = self.shared.state().schedule.portion.held().cloned().unwrap_or_default();
        }
        if !shards.is_empty() {
            let mut state = self.shared.state();
            let listed = state.listed();
            state.start_shards(&shards, listed, self.now());
        }
        self.shared.environment.nudge();
    }

    /// Whether no key runs, or will, that is outside the shards it holds.
    pub fn has_parted(&self) -> bool {
        let mut state = self.shared.state();
        let (was_parting, has_parted) = (!state.schedule.portion.parting.is_empty(), state.has_parted(self.now()));
        drop(state);
        if was_parting && has_parted {
            self.start_shards(&Shards::default());
        }
        has_parted
    }

    /// The keys that a cached object leads to with no mapper.
    pub fn plain_keys(&self, kind: &Kind, key: &Key) -> Vec<Key> {
        let state = self.shared.state();
        let Some(change) = state.get(kind, key).map(Change::Created) else { return Vec::new() };
        let sources = state.wiring().program.manifest.sources_of(kind).filter(|it| it.section != Section::Reads);
        sources.filter_map(|source| state.plain_keys(source, &change)).flatten().collect()
    }

    /// Where an object may keep the controller's finalizer outside its selectors.
    pub fn scopes_to_sweep(&self) -> BTreeSet<Scope> {
        strays::scopes(&self.shared)
    }

    /// Lists one of those scopes live, and warns of such objects. With `releases`, it releases those that it may.
    pub async fn sweep(&self, scope: &Scope, releases: bool) -> Result<Sweep, ApiError> {
        strays::sweep(&self.shared, scope, releases).await
    }

    /// Says that the last leader did not finish its plans, so its writes may still be on their way.
    pub fn expect_late_writes(&self) {
        self.shared.state().late_writes.expect_anywhere(self.now());
    }

    /// Hands out no more jobs, and cancels every HTTP call. Plans under way may finish.
    pub fn stop(&self) {
        self.subscriptions.lock().clear();
        self.shared.state().stop();
    }

    /// The next thing to do now: one routing job at a time, and as many reconciles as there are workers.
    pub fn next_job(&self) -> Option<Job> {
        let (turn, may_pause) = match self.shared.state().next_work(self.now())? {
            Work::Route { may_pause } => (None, may_pause),
            Work::Reconcile(turn) => (Some(turn), false),
        };
        Some(Job { shared: self.shared.clone(), turn, may_pause, concluded: false })
    }

    /// Lets its candidates decide some of what waits for them, and says whether anything did. It is no job: nothing
    /// waits for it, and it may be dropped at any time. Only one may run at once.
    pub async fn compare(&self) -> bool {
        hear_some(&self.shared).await
    }

    /// When `next_job` may next have something, if nothing happens before.
    pub fn next_due(&self) -> Option<Time> {
        self.shared.state().next_due()
    }

    /// Runs the key as if something outside had changed.
    pub fn enqueue(&self, key: &Key) {
        self.shared.state().schedule.wake(key, Cause::Resync, self.now());
        self.shared.environment.nudge();
    }

    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The clock that `Waits::due` is on.
    pub fn now(&self) -> Time {
        self.shared.now()
    }

    pub fn wiring(&self) -> Arc<Wiring> {
        self.shared.state().wiring().clone()
    }

    /// The object as the controller's policies would be shown it, before projection.
    pub fn cached(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.shared.state().get(kind, key)
    }

    pub fn waits(&self, key: &Key) -> Waits {
        self.shared.state().schedule.queue().waits(key)
    }

    /// Keys that fail, have given up or are slowed.
    pub fn troubled(&self) -> Vec<(Key, Waits)> {
        let state = self.shared.state();
        let all = state.troubles.all().map(|(key, trouble)| (key, trouble, state.schedule.queue().waits(key)));
        all.filter(|(_, trouble, waits)| trouble.lasts(waits)).map(|(key, _, waits)| (key.clone(), waits)).collect()
    }

    pub fn trouble(&self, key: &Key) -> Option<Trouble> {
        let state = self.shared.state();
        state.troubles.get(key).filter(|trouble| trouble.lasts(&state.schedule.queue().waits(key))).cloned()
    }

    /// A live read, with the controller's rights.
    pub async fn fetch(&self, target: &Target) -> Result<Option<Object>, ApiError> {
        self.shared.environment.fetch(target).await
    }

    /// The reconciler's own metrics, and how often one of their series found no room.
    pub fn samples(&self) -> (Vec<Sample>, u64) {
        let state = self.shared.state();
        (state.series.samples(), state.series.dropped)
    }

    pub fn stats(&self) -> Stats {
        let state = self.shared.state();
        Stats {
            queue: state.schedule.queue().stats(self.now()),
            inbox: state.schedule.inbox().depth(),
            pending_calls: state.calls.pending(),
        }
    }
}

pub struct Job {
    shared: Arc<Shared>,
    /// `None` routes events.
    turn: Option<Turn>,
    /// It routes a stream of events, and would find more of them a moment later.
    pub may_pause: bool,
    concluded: bool,
}

impl Job {
    /// The key that it reconciles.
    pub fn key(&self) -> Option<&Key> {
        self.turn.as_ref().map(|turn| &turn.key)
    }

    pub async fn run(mut self) {
        match &self.turn {
            Some(turn) => reconcile(&self.shared, turn, &mut self.concluded).await,
            None => route_events(&self.shared).await,
        }
    }
}

/// Even a job that panics or is abandoned gives its key back.
impl Drop for Job {
    fn drop(&mut self) {
        match &self.turn {
            Some(_) if self.concluded => {}
            Some(turn) => {
                let (mut state, now) = (self.shared.state(), self.shared.now());
                state.schedule.finish(&turn.key, Ending::Unplanned, now);
                state.troubles.note(&turn.key, &Complaint::of_panic(), now);
            }
            None => self.shared.state().schedule.finish_routing(),
        }
        self.shared.environment.nudge();
    }
}
