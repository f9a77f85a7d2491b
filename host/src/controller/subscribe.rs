//! Joins a controller to its feeds, and moves it to a new version of itself without losing an event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::state::State;
use super::{Changed, Controller, Wiring};
use crate::cache::{Dependents, Known, Listener, Overlay, Subscription, Unechoed};
use crate::manifest::Section;
use crate::model::{Change, Key, Object, Time};
use crate::queue::{Arrival, Cause, Waiting};

/// One source's ear on one feed.
struct Tap {
    controller: Weak<Controller>,
    source: usize,
}

impl Listener for Tap {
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
    /// Switches to another program or other feeds, and enqueues every key. The queue, the controller's own
    /// writes and its HTTP calls carry over. The `for` kind must stay the same.
    pub fn rewire(self: &Arc<Self>, wiring: Arc<Wiring>) {
        let mut subscriptions = self.subscriptions.lock();
        let last_heard: Vec<Vec<Object>> = subscriptions
            .drain(..)
            .map(|of_source| of_source.into_iter().flat_map(Subscription::end).collect())
            .collect();
        let earlier = self.state.lock().switch(wiring.clone(), self.environment.now());
        for (source, feeds) in wiring.feeds.iter().enumerate() {
            let tap = Arc::new(Tap { controller: Arc::downgrade(self), source });
            let (of_source, objects): (Vec<_>, Vec<_>) = feeds.iter().map(|feed| feed.subscribe(tap.clone())).unzip();
            subscriptions.push(of_source);
            let objects: Vec<Object> = objects.into_iter().flatten().collect();
            let inherited = earlier
                .sources()
                .iter()
                .zip(&last_heard)
                .filter(|(earlier, _)| wiring.heirs(earlier).contains(&source));
            let (mut state, now) = (self.state.lock(), self.environment.now());
            for (_, heard) in inherited {
                state.catch_up(source, heard, &objects, now);
            }
            state.enqueue_all(source, objects, Arrival::Start, now);
        }
        let (mut state, now) = (self.state.lock(), self.environment.now());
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
        // Keys with no object are found nowhere else.
        let known: BTreeSet<Key> =
            self.queue.keys().chain(self.dependents.ids()).chain(self.calls.keys()).cloned().collect();
        known.iter().for_each(|key| self.wake(key, Cause::Start, now));
        self.resync_at = self.wiring.program.manifest.resync.map(|period| now + period);
        earlier
    }

    /// Makes events of what differs between the old feeds and the new.
    fn catch_up(&mut self, source: usize, heard: &[Object], objects: &[Object], now: Time) {
        let wiring = self.wiring.clone();
        let spec = &wiring.sources()[source];
        let objects: BTreeMap<&Key, &Object> = objects.iter().map(|object| (object.key(), object)).collect();
        for old in heard {
            let new = objects.get(old.key()).copied();
            if new.is_some_and(|new| new.same_version(old)) {
                continue;
            }
            let mut feeds = wiring.feeds[source].iter().filter(|feed| feed.scope.matches(old));
            if feeds.any(|feed| feed.store().version() < old.version()) {
                // The new watch is behind the old one, and must not take back what the controller has seen.
                let lists = Overlay::lists(wiring.feeds_of(&spec.kind));
                self.learn(&spec.kind, Unechoed { known: Known::Present(old.clone()), writer: None, lists }, now);
            } else {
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
}
