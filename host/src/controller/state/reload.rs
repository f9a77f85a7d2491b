//! Moves a controller's memory to a new version of the controller.
//!
//! No event is lost on the way. Those that had not been routed go to the sources that succeed theirs, and whatever
//! differs between the old informers and the new becomes an event too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::parts::State;
use crate::cache::{Informer, Origin};
use crate::controller::queue::{Arrival, Cause, Waiting};
use crate::controller::wiring::Wiring;
use crate::manifest::{Section, Source};
use crate::model::{Change, Fields, Key, Kind, Object, Time};

impl State {
    /// The first half, while no informer is listened to. Returns the earlier wiring.
    pub fn switch(&mut self, wiring: Arc<Wiring>, now: Time) -> Arc<Wiring> {
        let earlier = std::mem::replace(&mut self.wiring, wiring);
        for event in self.schedule.take_events().into_iter().chain(self.mappers.take_all()) {
            self.inherit(&earlier.sources()[event.source], &event);
        }
        for (target, object) in earlier.take_writes() {
            self.keep_showing(&target.kind, &object, now);
        }
        self.journal.note_gap_for_all();
        self.late_writes.forget_dropped();
        self.schedule.resync_after(self.wiring.program.manifest.resync, now);
        earlier
    }

    /// Hands an event that an earlier version of the controller had not finished with to this one.
    pub fn inherit(&mut self, earlier: &Source, event: &Waiting) {
        for source in self.wiring.successors(earlier) {
            self.schedule.push_event(Waiting { source, failures: 0, missed_at: None, ..event.clone() });
        }
    }

    /// The second half. `last_heard` has the objects of each earlier source, and `listed` those of each new one.
    pub fn resume(&mut self, earlier: &Wiring, last_heard: &[Vec<Object>], listed: Vec<Vec<Object>>, now: Time) {
        let wiring = self.wiring.clone();
        if let Some(held) = self.schedule.portion.held().cloned() {
            self.schedule.portion.start(&held, true);
        }
        for (source, objects) in listed.into_iter().enumerate() {
            for (old, heard) in earlier.sources().iter().zip(last_heard) {
                if wiring.successors(old).contains(&source) {
                    self.catch_up(source, heard, earlier.fields_of(&old.kind), &objects, now);
                }
            }
            for object in &objects {
                self.note_lead(source, object, now);
            }
            self.enqueue_all(source, objects, Arrival::Start, now);
        }

        // Nothing will tell of their deletion any more.
        for (old, heard) in earlier.sources().iter().zip(last_heard) {
            if wiring.program.manifest.sources_of(&old.kind).next().is_none() {
                heard.iter().for_each(|object| self.own_writes.deleted(object));
            }
        }
        self.series.retain_declared(&wiring.program.manifest.metrics);
        // Keys with no object are in no list.
        let known = self.schedule.queue().keys().chain(self.records.waiting()).chain(self.calls.keys());
        for key in known.chain(self.series.keys()).cloned().collect::<BTreeSet<Key>>() {
            self.schedule.wake(&key, Cause::Start, now);
        }
        let (overlay, pods) = (self.own_writes.overlay(), wiring.informers_of(&Kind::pod()));
        for (key, id) in self.calls.review_all(&wiring.program.manifest, &|key| overlay.get(pods, &Kind::pod(), key)) {
            self.schedule.wake(&key, Cause::Call(id), now);
        }
        for source in 0..wiring.sources().len() {
            self.relisted(source, now);
        }
    }

    /// A namespace or a kind is served again. What failed meanwhile may have failed for that, and its backoff may be long.
    pub fn recovered(&mut self, now: Time) {
        let queue = self.schedule.queue();
        let failing: Vec<Key> = queue.keys().filter(|key| queue.waits(key).failures > 0).cloned().collect();
        for key in failing {
            self.schedule.wake(&key, Cause::Retry, now);
        }
        self.schedule.retry_events_now();
    }

    /// Makes events of what differs between the old informers, which kept `fields`, and the new.
    fn catch_up(&mut self, index: usize, heard: &[Object], fields: &Fields, objects: &[Object], now: Time) {
        let wiring = self.wiring.clone();
        let (source, informers) = (&wiring.sources()[index], &wiring.informers[index]);
        let objects: BTreeMap<&Key, &Object> = objects.iter().map(|object| (object.key(), object)).collect();
        for old in heard {
            let mut new = objects.get(old.key()).copied();
            if new.is_some_and(|new| new.same_version(old)) {
                continue;
            }
            // A cache that could not be filled lacks everything. The key fails until it is, and then learns the truth.
            let is_unknown =
                |informer: &Arc<Informer>| informer.scope.covers(old.key()) && informer.store().outage().is_some();
            if informers.iter().any(is_unknown) {
                if source.section == Section::For {
                    self.schedule.wake(old.key(), Cause::Start, now);
                }
                continue;
            }
            let is_behind = informers
                .iter()
                .any(|informer| informer.scope.covers(old.key()) && informer.store().version() < old.version());
            if is_behind && fields.covers(wiring.fields_of(&source.kind)) {
                // The new watch must not take back what the controller has seen.
                self.keep_showing(&source.kind, old, now);
                if informers.iter().any(|informer| informer.scope.matches(old)) {
                    continue;
                }
                new = None;
            }
            for change in Change::between(Some(old.clone()), new.cloned()) {
                if change.after().is_none() {
                    self.observe(index, &change, Origin::List, now);
                } else if source.section == Section::Watches {
                    // A field that only the new informer keeps would look as if it had just been set.
                    let is_listed = !fields.covers(wiring.program.reconciler().fields_of(&source.kind));
                    self.schedule.push_event(Waiting { is_listed, ..Waiting::new(index, change, Arrival::Watch) });
                }
            }
        }
    }
}
