//! One controller at work. It owns no task, thread or clock: whoever drives it asks for jobs and runs them,
//! which lets `run`, `test` and the simulation share all of this.

mod calls;
mod environment;
mod execute;
mod ledger;
mod memo;
mod overlap;
pub mod queue;
mod reconcile;
mod report;
mod routing;
mod state;
mod subscribe;
mod view;
mod wiring;

use std::sync::Arc;

pub use environment::Environment;
pub use ledger::Ledger;
use parking_lot::Mutex;
pub use report::{Changed, Effect, End, Observer, Pass, Reconciled, Routed, StepReport};
pub use wiring::Wiring;

use self::state::State;
use crate::cache::Subscription;
use crate::controller::queue::{Cause, Ending, QueueStats, Turn, Waits};
use crate::model::{Key, Kind, Object, Time};

pub struct Controller {
    name: String,
    environment: Arc<dyn Environment>,
    ledger: Arc<Ledger>,
    observers: Vec<Arc<dyn Observer>>,
    /// Taken after an informer's listeners and before its store.
    state: Mutex<State>,
    /// For each source.
    subscriptions: Mutex<Vec<Vec<Subscription>>>,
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
        let name = wiring.program.manifest.name.clone();
        let state = Mutex::new(State::new(wiring.clone(), ledger.clone()));
        let controller =
            Arc::new(Self { name, environment, ledger, observers, state, subscriptions: Mutex::default() });
        controller.rewire(wiring);
        controller
    }

    /// Hands out no more jobs, and cancels every HTTP call. Plans under way may finish.
    pub fn stop(&self) {
        self.subscriptions.lock().clear();
        let mut state = self.state.lock();
        state.stopped = true;
        state.calls = calls::Calls::default();
    }

    /// The next thing to do now: one routing job at a time, and as many reconciles as there are workers.
    pub fn next_job(self: &Arc<Self>) -> Option<Job> {
        let now = self.environment.now();
        let mut state = self.state.lock();
        if state.stopped {
            return None;
        }
        state.tick(now);
        let turn = if !state.routing && state.inbox.depth() > 0 {
            state.routing = true;
            None
        } else if state.queue.running() < state.wiring.program.manifest.workers {
            Some(state.queue.next(now)?)
        } else {
            return None;
        };
        Some(Job { controller: self.clone(), turn, concluded: false })
    }

    /// When `next_job` may next have something, if nothing happens before.
    pub fn next_due(&self) -> Option<Time> {
        let state = self.state.lock();
        state.next_due().filter(|_| !state.stopped)
    }

    /// Runs the key as if something outside had changed.
    pub fn enqueue(&self, key: &Key) {
        self.state.lock().wake(key, Cause::Resync, self.environment.now());
        self.environment.nudge();
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn wiring(&self) -> Arc<Wiring> {
        self.state.lock().wiring.clone()
    }

    /// The object as the controller's policies would be shown it, before projection.
    pub fn cached(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.state.lock().get(kind, key)
    }

    pub fn waits(&self, key: &Key) -> Waits {
        self.state.lock().queue.waits(key)
    }

    /// Keys that are backing off or slowed.
    pub fn troubled(&self) -> Vec<(Key, Waits)> {
        let state = self.state.lock();
        let all = state.queue.keys().map(|key| (key, state.queue.waits(key)));
        all.filter(|(_, waits)| waits.failures > 0 || waits.slowed).map(|(key, waits)| (key.clone(), waits)).collect()
    }

    pub fn stats(&self) -> Stats {
        let state = self.state.lock();
        Stats {
            queue: state.queue.stats(self.environment.now()),
            inbox: state.inbox.depth(),
            pending_calls: state.calls.pending(),
        }
    }

    /// `None` if the work panicked.
    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let result = Arc::new(Mutex::new(None));
        let slot = result.clone();
        self.environment.blocking(Box::new(move || *slot.lock() = Some(work()))).await;
        result.lock().take()
    }
}

pub struct Job {
    controller: Arc<Controller>,
    /// `None` routes events.
    turn: Option<Turn>,
    concluded: bool,
}

impl Job {
    /// The key that it reconciles.
    pub fn key(&self) -> Option<&Key> {
        self.turn.as_ref().map(|turn| &turn.key)
    }

    pub async fn run(mut self) {
        match &self.turn {
            Some(turn) => self.controller.reconcile(turn, &mut self.concluded).await,
            None => self.controller.route_events().await,
        }
    }
}

/// Even a job that panics or is abandoned gives its key back.
impl Drop for Job {
    fn drop(&mut self) {
        let Controller { state, environment, .. } = &*self.controller;
        match &self.turn {
            Some(turn) if !self.concluded => state.lock().queue.finish(&turn.key, Ending::Failed, environment.now()),
            Some(_) => {}
            None => state.lock().routing = false,
        }
        environment.nudge();
    }
}
