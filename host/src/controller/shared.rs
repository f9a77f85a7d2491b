//! What all jobs of one controller have in common.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::environment::Environment;
use super::report::Observer;
use super::state::{Ledger, State};
use super::wiring::Wiring;
use crate::cache::{Known, Unechoed};
use crate::model::{ApiError, Key, Kind, Object, Query, Target, Time};

pub(super) struct Shared {
    pub name: String,
    pub environment: Arc<dyn Environment>,
    pub ledger: Arc<Ledger>,
    pub observers: Vec<Arc<dyn Observer>>,
    state: Mutex<State>,
}

impl Shared {
    pub fn new(
        wiring: Arc<Wiring>,
        environment: Arc<dyn Environment>,
        ledger: Arc<Ledger>,
        observers: Vec<Arc<dyn Observer>>,
    ) -> Arc<Self> {
        let name = wiring.program.manifest.name.clone();
        let state = Mutex::new(State::new(wiring, ledger.clone()));
        Arc::new(Self { name, environment, ledger, observers, state })
    }

    /// Every watch event needs this lock, so no search, policy or output may run under it. It is taken after an
    /// informer's handlers and before its store.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn now(&self) -> Time {
        self.environment.now()
    }

    /// Searches the cache, with the controller's own writes.
    pub fn find(&self, kind: &Kind, query: &Query) -> Vec<Object> {
        let state = self.state();
        let (wiring, search) = (state.wiring().clone(), state.own_writes.search(kind, query));
        drop(state);
        search.run(wiring.informers_of(kind), query, wiring.index_user)
    }

    /// Reads an object live, and lays the answer over the cache. `last` is the state known before.
    pub async fn read_live(
        &self,
        reader: &Key,
        target: &Target,
        last: Option<&Object>,
    ) -> Result<Option<Object>, ApiError> {
        let lists = self.state().lists(&target.kind);
        let live = self.environment.fetch(target).await?;
        let known = match (&live, last) {
            (Some(live), _) => Known::Present(live.clone()),
            (None, Some(last)) => Known::Gone(last.clone()),
            (None, None) => return Ok(None),
        };
        self.state().learn(&target.kind, Unechoed { known, writer: Some(reader.clone()), lists }, self.now());
        Ok(live)
    }

    /// Runs work on a plan, and does so off the thread of the watches if it is large.
    pub async fn aside<T: Send>(&self, is_large: bool, work: impl Future<Output = T> + Send) -> T {
        if !is_large {
            return work.await;
        }
        let mut result = None;
        self.environment.aside(Box::pin(async { result = Some(work.await) })).await;
        result.expect("the environment runs the work to its end")
    }

    /// Runs policies off the thread of the watches. `None` if the work panicked.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let result = Arc::new(Mutex::new(None));
        let slot = result.clone();
        self.environment.blocking(Box::new(move || *slot.lock() = Some(work()))).await;
        result.lock().take()
    }
}
