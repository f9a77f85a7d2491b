//! Joins a controller to its informers, and moves it to a new version of itself without losing an event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::state::State;
use super::{Changed, Controller, Wiring};
use crate::cache::{Dependents, EventHandler, Known, Overlay, Subscription, Unechoed};
use crate::controller::queue::{Arrival, Cause, Waiting};
use crate::manifest::Section;
use crate::model::{Change, Fields, Key, Kind, Object, Time};

/// One source's ear on one informer.
struct Handler {
    controller: Weak<Controller>,
    source: usize,
}

impl EventHandler for Handler {
    fn changed(&self, change: &Change) {
        let Some(controller) = self.controller.upgrade() else { return };
        let mut state = controller.state.lock();
        let (noticed, dependents) = state.observe(self.source, change, controller.environment.now());
        let (wiring, has_work) = (state.wiring.clone(), state.has_work());
        drop(state);
        let report = Changed {
            program: &wiring.program,
            source: &wiring.sources()[self.source],
            change,
            noticed,
            dependents: &dependents,
        };
        controller.observers.iter().for_each(|observer| observer.changed(&report));
        if has_work || !dependents.is_empty() {
            controller.environment.nudge();
        }
    }

    fn relisted(&self) {
        let Some(controller) = self.controller.upgrade() else { return };
        let mut state = controller.state.lock();
        let kind = state.wiring.sources()[self.source].kind.clone();
        state.relisted(&kind, controller.environment.now());
        controller.environment.nudge();
    }
}

impl Controller {
    /// Switches to another program or other informers, and enqueues every key. The queue, the controller's own
    /// writes and its HTTP calls carry over. The `for` kind must stay the same.
    pub fn rewire(self: &Arc<Self>, wiring: Arc<Wiring>) {
        let kind_info = |kind: &Kind| self.environment.kind_info(kind);
        self.observers.iter().for_each(|observer| observer.wired(&wiring.program, &kind_info));
        let mut subscriptions = self.subscriptions.lock();
        let last_heard: Vec<Vec<Object>> = subscriptions
            .drain(..)
            .map(|of_source| of_source.into_iter().flat_map(Subscription::end).collect())
            .collect();
        let earlier = self.state.lock().switch(wiring.clone(), self.environment.now());
        let mut listed = Vec::new();
        for (source, informers) in wiring.informers.iter().enumerate() {
            let handler = Arc::new(Handler { controller: Arc::downgrade(self), source });
            let (of_source, objects): (Vec<_>, Vec<_>) =
                informers.iter().map(|informer| informer.subscribe(handler.clone())).unzip();
            subscriptions.push(of_source);
            listed.push(objects.into_iter().flatten().collect::<Vec<Object>>());
        }
        // Jobs go on meanwhile, so keys are woken only now that no change can slip by unheard.
        let (mut state, now) = (self.state.lock(), self.environment.now());
        for (source, objects) in listed.into_iter().enumerate() {
            for (old, heard) in earlier.sources().iter().zip(&last_heard) {
                if wiring.successors(old).contains(&source) {
                    state.catch_up(source, heard, earlier.fields_of(&old.kind), &objects, now);
                }
            }
            objects.iter().for_each(|object| state.note_lead(source, object, now));
            state.enqueue_all(source, objects, Arrival::Start, now);
        }
        state.wake_known(now);
        state.review_all_calls(now);
        wiring.sources().iter().for_each(|source| state.relisted(&source.kind, now));
        self.environment.nudge();
    }
}

impl State {
    /// Returns the earlier wiring.
    fn switch(&mut self, wiring: Arc<Wiring>, now: Time) -> Arc<Wiring> {
        let earlier = std::mem::replace(&mut self.wiring, wiring);
        self.missed_reads = Dependents::default();
        for event in self.inbox.drain().chain(std::mem::take(&mut self.missed).into_values()) {
            self.inherit(&earlier.sources()[event.source], &event);
        }
        self.resync_at = self.wiring.program.manifest.resync.map(|period| now + period);
        earlier
    }

    /// Keys with no object are found nowhere else.
    fn wake_known(&mut self, now: Time) {
        let known = self.queue.keys().chain(self.dependents.ids()).chain(self.calls.keys()).chain(&self.left);
        let known: BTreeSet<Key> = known.cloned().collect();
        known.iter().for_each(|key| self.wake(key, Cause::Start, now));
    }

    /// Makes events of what differs between the old informers, which kept `fields`, and the new.
    fn catch_up(&mut self, source: usize, heard: &[Object], fields: &Fields, objects: &[Object], now: Time) {
        let wiring = self.wiring.clone();
        let (spec, informers) = (&wiring.sources()[source], &wiring.informers[source]);
        let objects: BTreeMap<&Key, &Object> = objects.iter().map(|object| (object.key(), object)).collect();
        for old in heard {
            let mut new = objects.get(old.key()).copied();
            if new.is_some_and(|new| new.same_version(old)) {
                continue;
            }
            let is_behind = informers
                .iter()
                .any(|informer| informer.scope.covers(old.key()) && informer.store().version() < old.version());
            if is_behind && fields.covers(wiring.fields_of(&spec.kind)) {
                // The new watch must not take back what the controller has seen.
                let lists = Overlay::lists(wiring.informers_of(&spec.kind));
                self.learn(&spec.kind, Unechoed { known: Known::Present(old.clone()), writer: None, lists }, now);
                if informers.iter().any(|informer| informer.scope.matches(old)) {
                    continue;
                }
                new = None;
            }
            for change in Change::between(Some(old.clone()), new.cloned()) {
                if change.after().is_none() {
                    self.observe(source, &change, now);
                } else if spec.section == Section::Watches {
                    self.inbox.push(Waiting::new(source, change, Arrival::Watch));
                }
            }
        }
    }
}
