//! The cache as one controller's policies see it.

use std::collections::HashMap;
use std::sync::Arc;

use super::environment::Environment;
use super::shared::Shared;
use super::wiring::Wiring;
use crate::decide::View;
use crate::model::{Failure, FailureKind, Key, Kind, KindInfo, Object, Query, Target, limits};

/// Lasts over the repeats of one decision.
pub(super) struct CacheView {
    shared: Arc<Shared>,
    pub wiring: Arc<Wiring>,
    /// The key whose reads are dependencies.
    reader: Option<Key>,
    fetched: HashMap<Target, Result<Option<Object>, Failure>>,
    /// The uncached object at which the last call stopped.
    wanted: Option<Target>,
}

impl CacheView {
    pub fn new(shared: &Arc<Shared>, wiring: Arc<Wiring>, reader: Option<Key>) -> Self {
        Self { shared: shared.clone(), wiring, reader, fetched: HashMap::new(), wanted: None }
    }

    /// Whether a call stopped for an object, so that its result counts for nothing.
    pub fn is_waiting(&self) -> bool {
        self.wanted.is_some()
    }

    /// Gets the object that a call stopped for. The call can then run again.
    pub async fn fetch(&mut self) {
        let Some(target) = self.wanted.take() else { return };
        let failure = |error| Failure::new(FailureKind::Unanswered, format!("could not get {target}: {error}"));
        let result = self.shared.environment.fetch(&target).await.map_err(failure);
        let granted = |object: &Object| {
            self.wiring.program.manifest.sources_of(&target.kind).any(|source| source.selects(object))
        };
        let result = result.map(|object| object.filter(granted));
        self.fetched.insert(target, result);
    }

    /// Makes a call off the thread of the watches. A policy cannot wait for the API server, so it is stopped at an
    /// uncached object, and the call is made again once that is there.
    pub async fn ask<T: Send + 'static>(
        mut self,
        mut call: impl FnMut(&mut Self) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let shared = self.shared.clone();
        loop {
            let work = move || (Some(call(&mut self)).filter(|_| !self.is_waiting()), self, call);
            match shared.blocking(work).await {
                Some((Some(answer), ..)) => return Ok(answer),
                Some((None, view, again)) => (self, call) = (view, again),
                None => return Err(panicked()),
            }
            self.fetch().await;
        }
    }

    fn tracker(&self, kind: &Kind) -> Option<&Key> {
        self.reader.as_ref().filter(|_| self.wiring.program.manifest.tracks(kind))
    }
}

pub(super) fn panicked() -> Failure {
    Failure::new(FailureKind::Trap, "the host panicked in this call")
}

impl View for CacheView {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.shared.environment.kind_info(kind)
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        self.wiring.require_served(kind, key.namespace())?;
        let cached = {
            // One lock for both, so that a change comes either before the read or after the dependency.
            let mut state = self.shared.state();
            if let Some(reader) = self.tracker(kind) {
                state.records.note_get(reader, kind, key);
            }
            state.get(kind, key)
        };
        let mut sources = self.wiring.program.manifest.sources_of(kind);
        if cached.is_some() || !sources.any(|source| !source.cache && source.covers_namespace(key.namespace())) {
            return Ok(cached);
        }
        let target = Target::new(kind, key);
        if let Some(result) = self.fetched.get(&target) {
            return result.clone();
        }
        if self.fetched.len() >= limits::UNCACHED_READS_PER_CALL {
            let message =
                format!("more than {} reads of uncached objects in one call", limits::UNCACHED_READS_PER_CALL);
            return Err(Failure::new(FailureKind::ReadLimit, message));
        }
        self.wanted.get_or_insert(target);
        Err(Failure::new(FailureKind::Unanswered, "the object is not fetched yet"))
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        Ok(self.find_each(&[kind], query)?.remove(0))
    }

    fn find_each(&mut self, kinds: &[&Kind], query: &Query) -> Result<Vec<Vec<Object>>, Failure> {
        for kind in kinds {
            self.wiring.require_served(kind, query.namespace.as_deref())?;
        }
        // The dependency comes first, so a change that the search misses is sure to wake the reader.
        if let Some(reader) = &self.reader {
            let tracked = Vec::from_iter(kinds.iter().copied().filter(|kind| self.tracker(kind).is_some()));
            self.shared.state().records.note_find(reader, &tracked, query);
        }
        Ok(kinds.iter().map(|kind| self.shared.find(kind, query)).collect())
    }
}

/// Asks one question through the view of a controller that never runs, as the single steps of a case do.
pub async fn with_view<T>(
    wiring: Arc<Wiring>,
    environment: Arc<dyn Environment>,
    mut ask: impl FnMut(&mut dyn View) -> T,
) -> T {
    let shared = Shared::new(wiring.clone(), environment, Arc::default(), Vec::new());
    let mut view = CacheView::new(&shared, wiring, None);
    loop {
        let answer = ask(&mut view);
        if !view.is_waiting() {
            return answer;
        }
        view.fetch().await;
    }
}
