//! The cache as one controller's policies see it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Controller, Wiring};
use crate::decide::View;
use crate::model::{Failure, FailureKind, Key, Kind, KindInfo, Object, Query, Target, limits};

/// Lasts over the repeats of one decision.
pub(super) struct CacheView {
    controller: Arc<Controller>,
    pub wiring: Arc<Wiring>,
    /// The key whose reads are dependencies.
    reader: Option<Key>,
    fetched: HashMap<Target, Result<Option<Object>, Failure>>,
    /// The uncached object at which the last call stopped.
    wanted: Option<Target>,
}

impl CacheView {
    pub fn new(controller: &Arc<Controller>, wiring: Arc<Wiring>, reader: Option<Key>) -> Self {
        Self { controller: controller.clone(), wiring, reader, fetched: HashMap::new(), wanted: None }
    }

    /// Whether a call stopped for an object, so that its result counts for nothing.
    pub fn is_waiting(&self) -> bool {
        self.wanted.is_some()
    }

    /// Gets the object that a call stopped for. The call can then run again.
    pub async fn fetch(&mut self) {
        let Some(target) = self.wanted.take() else { return };
        let failure = |error| Failure::new(FailureKind::Unanswered, format!("could not get {target}: {error}"));
        let result = self.controller.environment.fetch(&target).await.map_err(failure);
        let granted = |object: &Object| {
            self.wiring.program.manifest.sources_of(&target.kind).any(|source| source.selects(object))
        };
        let result = result.map(|object| object.filter(granted));
        self.fetched.insert(target, result);
    }

    fn tracker(&self, kind: &Kind) -> Option<&Key> {
        self.reader.as_ref().filter(|_| self.wiring.program.manifest.sources_of(kind).any(|source| source.track))
    }
}

impl View for CacheView {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.controller.environment.kind_info(kind)
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        let cached = {
            // One lock for both, so that a change comes either before the read or after the dependency.
            let mut state = self.controller.state.lock();
            self.tracker(kind).inspect(|reader| state.dependents.add_get(reader, kind, key));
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
        let mut state = self.controller.state.lock();
        self.tracker(kind).inspect(|reader| state.dependents.add_find(reader, kind, query));
        Ok(state.find(kind, query))
    }
}
