//! Where an informer's events enter a controller. The watch waits meanwhile, so no policy runs here.

use std::sync::{Arc, Weak};

use super::report::Changed;
use super::shared::Shared;
use crate::cache::{EventHandler, Origin};
use crate::manifest::{Section, Verb};
use crate::model::{Change, Target};

/// Handles the events of one source.
pub(super) struct Handler {
    shared: Weak<Shared>,
    source: usize,
}

impl Handler {
    pub fn new(shared: &Arc<Shared>, source: usize) -> Arc<Self> {
        Arc::new(Self { shared: Arc::downgrade(shared), source })
    }
}

impl EventHandler for Handler {
    fn changed(&self, change: &Change, origin: Origin) {
        let Some(shared) = self.shared.upgrade() else { return };
        let mut state = shared.state();
        let (noticed, dependents) = state.observe(self.source, change, origin, shared.now());
        let (wiring, has_work) = (state.wiring().clone(), state.has_work());
        drop(state);

        let source = &wiring.sources()[self.source];
        let report = Changed { program: &wiring.program, source, change, noticed, dependents: &dependents };
        for observer in &shared.observers {
            observer.changed(&report);
        }
        // An object with finalizers that is not being deleted can only have left the selector. `for` releases its own.
        if let Change::Deleted(last) = change
            && source.section != Section::For
            && last.finalizers().next().is_some()
            && !last.is_terminating()
            && wiring.program.manifest.allows(&source.kind, Verb::Finalizers)
        {
            shared.environment.request_sweep(Some(Target::new(&source.kind, last.key())));
        }
        if let Some(intake) = wiring.intake(&*shared.environment) {
            intake.changed(&source.kind, change);
        }
        if has_work || !dependents.is_empty() {
            shared.environment.nudge();
        }
    }

    fn recovered(&self) {
        let Some(shared) = self.shared.upgrade() else { return };
        shared.state().recovered(shared.now());
        shared.environment.nudge();
    }

    fn relisted(&self) {
        let Some(shared) = self.shared.upgrade() else { return };
        shared.state().relisted(self.source, shared.now());
        shared.environment.nudge();
    }
}
