//! What a watch event, a reply, a new list and the passing of time each do to a controller's memory.
//!
//! Whatever state of an object a policy may have seen, its end must reach the keys concerned. A watch brings the end
//! of each state that it has shown. But a state that only the overlay showed can be skipped by a list, and then the
//! difference is made into an event here.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ledger::Stamp;
use super::overlap::{is_ahead_of_a_watch, repeated_departures};
use super::parts::State;
use super::schedule::Work;
use crate::cache::{Informer, Known, Origin, Unechoed};
use crate::controller::queue::{Arrival, Cause, Waiting};
use crate::decide::{ChangeBatch, Decision, Input, RoutedChange};
use crate::manifest::{Section, Source};
use crate::model::{Change, Fields, Key, Kind, Object, Target, Time};

/// When one event wakes more readers than this, those that are queued forget their reads, as they would when they
/// run. So the watches pay for a crowd once for each of its reconciles, and not for each event.
const CROWD: usize = 32;

impl State {
    /// Takes in a watch event. Returns whether any cached field changed, and the keys that had read the object.
    pub fn observe(&mut self, index: usize, change: &Change, origin: Origin, now: Time) -> (bool, BTreeSet<Key>) {
        let wiring = self.wiring.clone();
        let (source, object) = (&wiring.sources()[index], change.object());
        let kind = &source.kind;
        self.prune(kind, object.key(), true, now);
        if matches!(change, Change::Updated(before, after) if before.content() == after.content()) {
            return (false, BTreeSet::new());
        }
        let mut tracked = Vec::new();
        for (other, departure) in repeated_departures(&wiring, self.own_writes.overlay(), index, change) {
            let other_source = &wiring.sources()[other];
            // Under `for` this makes no event, so routing would not bring it to the readers.
            if other_source.track || other_source.section == Section::For && !other_source.is_track_stated {
                tracked.push(departure.clone());
            }
            if other_source.section == Section::Watches {
                self.schedule.push_event(Waiting::new(other, departure, Arrival::Watch));
            }
        }
        match change.after() {
            Some(after) => self.note_lead(index, after, now),
            None => self.note_departure(source, change, now),
        }
        if *kind == Kind::pod() {
            self.review_calls_to(object, now);
        }
        let mut wakes_readers = source.track;
        if source.section != Section::Reads {
            let event =
                Waiting { is_span: origin == Origin::List, ..Waiting::new(index, change.clone(), Arrival::Watch) };
            // A merged event lacks the states in between, so routing would not find those who read them.
            wakes_readers |= source.wakes_readers_after_predicates() && self.schedule.inbox().may_merge(&event);
            if !self.passes_over(&event, now) {
                self.schedule.push_event(event);
            }
        }
        self.map_again(kind, change);
        if wakes_readers {
            tracked.push(change.clone());
        }
        (true, tracked.iter().flat_map(|change| self.wake_readers(kind, change, now)).collect())
    }

    /// A state that another watch has yet to bring is kept like an own write, so that a list cannot skip it unnoticed.
    pub(super) fn note_lead(&mut self, source: usize, object: &Object, now: Time) {
        if is_ahead_of_a_watch(&self.wiring, source, object) {
            let kind = self.wiring.sources()[source].kind.clone();
            self.keep_showing(&kind, object, now);
        }
    }

    /// Lays a state that a watch has shown over the watches that have not come so far.
    pub(super) fn keep_showing(&mut self, kind: &Kind, object: &Object, now: Time) {
        let entry = Unechoed { known: Known::Present(object.clone()), writer: None, lists: self.lists(kind) };
        self.learn(kind, entry, now);
    }

    fn note_departure(&mut self, source: &Source, change: &Change, now: Time) {
        let object = change.object();
        self.own_writes.deleted(object);
        if source.section != Section::For {
            return;
        }
        self.calls.owner_gone(object.key(), object.uid());
        self.series.owner_gone(object.key(), object.uid());
        self.forget_loops(object.key());
        // Predicates judge by the last state in the selector, which need not show the finalizer yet.
        if source.has_selector() && self.records.is_releasable(object.key()) {
            let cause = Cause::Event(Target::new(&source.kind, object.key()));
            self.wake_for(object.key(), cause, &source.kind, change, now);
        }
    }

    fn review_calls_to(&mut self, pod: &Object, now: Time) {
        let (overlay, informers) = (self.own_writes.overlay(), self.wiring.informers_of(&Kind::pod()));
        let cached = |key: &Key| overlay.get(informers, &Kind::pod(), key);
        for (key, id) in self.calls.review_pod(pod, &self.wiring.program.manifest, &cached) {
            self.schedule.wake(&key, Cause::Call(id), now);
        }
    }

    fn wake_readers(&mut self, kind: &Kind, change: &Change, now: Time) -> BTreeSet<Key> {
        let keys = self.records.readers_of(kind, change, self.wiring.program.reconciler().fields_of(kind), &[]);
        for key in &keys {
            let cause = Cause::Read(Target::new(kind, change.object().key()));
            self.wake_for(key, cause, kind, change, now);
        }
        self.thin_out(&keys);
        keys
    }

    /// For the readers that one event has woken.
    pub fn thin_out(&mut self, readers: &BTreeSet<Key>) {
        for key in readers {
            if readers.len() > CROWD && self.schedule.queue().is_ready(key) {
                self.records.forget_reads(key);
            }
        }
    }

    /// The keys that have read the object of an event. A merged one stands for states that they may have seen too.
    pub fn readers_of(&self, kind: &Kind, event: &Waiting, woken: &[Key]) -> BTreeSet<Key> {
        let fields = self.wiring.program.reconciler().fields_of(kind);
        let readers = |change: &Change| self.records.readers_of(kind, change, fields, woken);
        match (event.arrival, &event.change) {
            (Arrival::Merged, Change::Updated(before, after)) => {
                let sides = [Change::Deleted(before.clone()), Change::Created(after.clone())];
                sides.iter().flat_map(readers).collect()
            }
            (Arrival::Merged | Arrival::Watch, change) => readers(change),
            // Nothing has changed, or its readers were woken the first time.
            (Arrival::Start | Arrival::Resync | Arrival::Again, _) => BTreeSet::new(),
        }
    }

    /// Keeps an event for the keys that it was routed to, if the reconciler asks for its kind.
    pub fn note_routed(&mut self, keys: &[Key], kind: &Kind, event: &mut Waiting) {
        if !self.wiring.program.wants_changes(kind) {
            return;
        }
        // A key is handed its own object anyway, so it asks for those events to learn of the states in between.
        let hides_states = event.is_span && self.wiring.sources()[event.source].section == Section::For;
        for key in keys {
            if event.is_listed || hides_states {
                self.journal.note_gap(key);
            }
            if !event.is_listed && event.told.insert(key.clone()) {
                self.journal.push(key, RoutedChange { kind: kind.clone(), change: event.change.clone() });
            }
        }
    }

    /// An event has reached no key, although it may be that of a late write.
    pub fn note_dropped(&mut self, event: &Waiting, now: Time) {
        let (kind, key) = (&self.wiring.sources()[event.source].kind, event.change.object().key());
        if event.arrival == Arrival::Watch
            && self.wiring.program.manifest.writes.contains_key(kind)
            && self.late_writes.may_hit(&Target::new(kind, key), now)
        {
            let is_ours = |stamp| self.schedule.is_ours(stamp);
            self.late_writes.note_dropped(event.source, key, Stamp::of(kind, &event.change), is_ours, now);
        }
    }

    /// What the key's reconciler is to be told of now.
    pub fn changes_for(&mut self, key: &Key) -> ChangeBatch {
        let program = &self.wiring.program;
        let mut wanted = self.wiring.sources().iter().filter(|source| program.wants_changes(&source.kind)).peekable();
        if wanted.peek().is_none() {
            self.journal.forget(key);
            return ChangeBatch::default();
        }
        // The changes under `reads` are routed nowhere.
        if wanted.any(|source| source.section == Section::Reads) {
            self.journal.note_gap(key);
        }
        self.journal.batch(key)
    }

    /// The decision's plan is applied, so the changes that it was handed are done with.
    pub fn acknowledge_changes(&mut self, decision: &Decision, now: Time) {
        let Input::Reconcile { key, object, attempt } = &decision.input else { return };
        let reads = decision.reads.iter().filter(|read| self.wiring.program.wants_changes(read.kind()));
        match self.journal.acknowledge(key, &attempt.changes, reads) {
            Some(RoutedChange { kind, change }) if !self.schedule.queue().waits(key).queued => {
                self.schedule.wake(key, Cause::Event(Target::new(kind, change.object().key())), now);
            }
            // No deletion will come to end the journal of a key with no object.
            None if object.is_none() || attempt.released => self.journal.forget(key),
            _ => {}
        }
    }

    fn map_again(&mut self, kind: &Kind, change: &Change) {
        if self.mappers.is_empty() {
            return;
        }
        let mut fields: Option<Fields> = None;
        for mapper in self.wiring.sources().iter().filter_map(|source| source.mapper.as_ref()) {
            let needed = self.wiring.program.policies[mapper].fields_of(kind);
            fields.get_or_insert_with(|| needed.clone()).add(needed);
        }
        let Some(fields) = fields else { return };
        for event in self.mappers.take_woken(kind, change, &fields) {
            self.schedule.push_event(event);
        }
    }

    /// Lays what a write or a live read showed over the cache.
    pub fn learn(&mut self, kind: &Kind, entry: Unechoed, now: Time) {
        let key = entry.known.object().key().clone();
        self.wiring.note_write(kind, &entry);
        self.own_writes.learn(kind, entry, now);
        self.prune(kind, &key, false, now);
        // An entry outside one informer's selector gets no event there, and is passed only by later ones.
        if self.own_writes.needs_sweep() {
            self.sweep(now);
        }
    }

    fn sweep(&mut self, now: Time) {
        for target in self.own_writes.overlay().targets() {
            self.prune(&target.kind, &target.key, false, now);
        }
        self.own_writes.swept();
    }

    fn prune(&mut self, kind: &Kind, key: &Key, heard: bool, now: Time) {
        for entry in self.own_writes.prune(self.wiring.informers_of(kind), kind, key, heard) {
            self.make_up_for_skipped(kind, &entry, now);
        }
    }

    /// A list has replaced a store of this source.
    pub fn relisted(&mut self, source: usize, now: Time) {
        let kind = self.wiring.sources()[source].kind.clone();
        if self.wiring.program.wants_changes(&kind) {
            self.journal.forget_versions();
        }
        for entry in self.own_writes.relisted(self.wiring.informers_of(&kind), &kind) {
            self.make_up_for_skipped(&kind, &entry, now);
        }
        self.resend_dropped(&kind, now);
    }

    /// The kind's CRD may have gained the fields that the server dropped.
    pub fn resend_dropped(&mut self, kind: &Kind, now: Time) {
        for dropped in self.own_writes.take_dropped(kind) {
            self.schedule.wake(&dropped.writer, Cause::Relist(dropped.target), now);
        }
    }

    /// Tells of the difference between a state that a list may have skipped and what the cache shows now.
    fn make_up_for_skipped(&mut self, kind: &Kind, entry: &Unechoed, now: Time) {
        let wiring = self.wiring.clone();
        for change in self.changes_since(kind, &entry.known, wiring.informers_of(kind)) {
            if let Some(writer) = &entry.writer {
                self.schedule.wake(writer, Cause::Relist(Target::new(kind, change.object().key())), now);
            }
            if wiring.program.manifest.sources_of(kind).any(|source| source.track) {
                self.wake_readers(kind, &change, now);
            }
        }
        // Any key may have seen that state, so the difference goes the way of an event too.
        for (index, source) in wiring.sources().iter().enumerate() {
            if source.kind == *kind && source.section != Section::Reads {
                for change in self.changes_since(kind, &entry.known, &wiring.informers[index]) {
                    self.schedule.push_event(Waiting { is_span: true, ..Waiting::new(index, change, Arrival::Watch) });
                }
            }
        }
    }

    fn changes_since(&self, kind: &Kind, known: &Known, informers: &[Arc<Informer>]) -> Vec<Change> {
        let shown = match known {
            Known::Present(object) if informers.iter().any(|informer| informer.scope.matches(object)) => Some(object),
            _ => None,
        };
        let current = self.own_writes.overlay().get(informers, kind, known.object().key());
        Change::between(shown.cloned(), current).filter(|change| change.touches(self.wiring.fields_of(kind))).collect()
    }

    /// Does all that is due by `now`, and hands out what is to be done next.
    pub fn next_work(&mut self, now: Time) -> Option<Work> {
        if self.schedule.is_stopped() {
            return None;
        }
        if self.schedule.is_resync_due(now) {
            self.resync(now);
        }
        if self.schedule.is_attribution_due(now) {
            self.attribute(now);
        }
        for (source, key) in self.late_writes.take_due(|stamp| self.schedule.is_ours(stamp), now) {
            let cached = self.wiring.informers[source].iter().find_map(|informer| informer.store().get(&key).cloned());
            self.enqueue_all(source, Vec::from_iter(cached), Arrival::Resync, now);
        }
        self.mappers.tick(now);
        self.own_writes.tick(now);
        self.schedule.next_work(self.wiring.program.manifest.workers, now)
    }

    fn resync(&mut self, now: Time) {
        let wiring = self.wiring.clone();
        self.schedule.resync_after(wiring.program.manifest.resync, now);
        if self.schedule.inbox().has_backlog() {
            return;
        }
        self.records.forget_objectless();
        self.forget_objectless_loops();
        self.journal.note_gap_for_all();
        for (source, informers) in wiring.informers.iter().enumerate() {
            if wiring.sources()[source].section != Section::Reads {
                let mut objects = Vec::new();
                for informer in informers {
                    objects.extend(informer.store().objects().cloned());
                }
                self.enqueue_all(source, objects, Arrival::Resync, now);
            }
        }
        self.sweep(now);
    }

    /// Puts a source's objects behind all fresh work.
    pub(super) fn enqueue_all(&mut self, source: usize, objects: Vec<Object>, arrival: Arrival, now: Time) {
        let cause = if arrival == Arrival::Start { Cause::Start } else { Cause::Resync };
        match self.wiring.sources()[source].section {
            Section::For => {
                for object in objects {
                    self.schedule.wake(object.key(), cause.clone(), now);
                }
            }
            Section::Watches => self.schedule.push_backlog(source, objects, arrival),
            Section::Reads => {}
        }
    }
}
