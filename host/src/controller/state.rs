//! A controller's memory, and what each change of the cache does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::calls::Calls;
use super::ledger::Stamp;
use super::memo::Memos;
use super::{Ledger, Wiring};
use crate::cache::{Dependents, Informer, Known, Overlay, Unechoed};
use crate::controller::queue::{Arrival, Breaker, Cause, Inbox, Origin, Queue, Waiting};
use crate::manifest::Section;
use crate::model::{Change, Key, Kind, Object, Query, Refusal, Target, Time};

/// How long a mapper waits for an object that it missed.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// How soon to ask again who made a change.
const ATTRIBUTION_DELAY: Duration = Duration::from_millis(100);

pub(super) struct State {
    pub wiring: Arc<Wiring>,
    ledger: Arc<Ledger>,
    pub queue: Queue,
    pub inbox: Inbox,
    pub breaker: Breaker,
    pub overlay: Overlay,
    pub dependents: Dependents<Key>,
    pub memos: Memos,
    pub calls: Calls,
    /// Events whose mapper missed something, by when to stop waiting and a serial number.
    pub missed: BTreeMap<(Time, u64), Waiting>,
    pub missed_reads: Dependents<(Time, u64)>,
    pub serial: u64,
    pub refusals: BTreeMap<Key, Vec<Refusal>>,
    /// Writes that got no clear reply, each with the state before it. The key reads them live before it runs.
    pub doubts: BTreeMap<Key, BTreeMap<Target, Option<Object>>>,
    /// Keys whose object is released if found outside the `for` selector: it was seen to leave, or may have been
    /// given a finalizer.
    pub left: BTreeSet<Key>,
    /// Keys whose last reconcile had no object. A resync forgets their reads, as a restart would.
    pub objectless: BTreeSet<Key>,
    /// Wake-ups that count as the controller's own until a write under way has its reply.
    unattributed: BTreeSet<(Key, Stamp)>,
    attribute_at: Option<Time>,
    pub resync_at: Option<Time>,
    /// The overlay's size at which to look through all of it.
    sweep_at: usize,
    pub routing: bool,
    pub stopped: bool,
}

impl State {
    pub fn new(wiring: Arc<Wiring>, ledger: Arc<Ledger>) -> Self {
        Self {
            wiring,
            ledger,
            queue: Queue::default(),
            inbox: Inbox::default(),
            breaker: Breaker::default(),
            overlay: Overlay::default(),
            dependents: Dependents::default(),
            memos: Memos::default(),
            calls: Calls::default(),
            missed: BTreeMap::new(),
            missed_reads: Dependents::default(),
            serial: 0,
            refusals: BTreeMap::new(),
            doubts: BTreeMap::new(),
            left: BTreeSet::new(),
            objectless: BTreeSet::new(),
            unattributed: BTreeSet::new(),
            attribute_at: None,
            resync_at: None,
            sweep_at: 0,
            routing: false,
            stopped: false,
        }
    }

    pub fn get(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.overlay.get(self.wiring.informers_of(kind), kind, key)
    }

    pub fn find(&self, kind: &Kind, query: &Query) -> Vec<Object> {
        self.overlay.find(self.wiring.informers_of(kind), kind, query)
    }

    /// The key's object as the `for` source alone has it.
    pub fn subject(&self, key: &Key) -> Option<Object> {
        self.overlay.get(&self.wiring.informers[0], &self.wiring.program.manifest.primary()?.kind, key)
    }

    pub fn wake(&mut self, key: &Key, cause: Cause, now: Time) {
        self.queue.wake(key, cause, Origin::Outside, now);
    }

    /// Wakes a key for a change that this host may have made itself.
    pub fn wake_for(&mut self, key: &Key, cause: Cause, stamp: Stamp, now: Time) {
        let origin = self.ledger.origin(stamp, &self.wiring.program.manifest.name);
        if origin.is_none() {
            self.unattributed.insert((key.clone(), stamp));
            self.attribute_at.get_or_insert(now + ATTRIBUTION_DELAY);
        }
        self.queue.wake(key, cause, origin.unwrap_or(Origin::Own), now);
    }

    /// The key's plan ran into this state. Whoever made it may cut the key's wait short, since a list that
    /// skips it would bring only the plan's own write.
    pub fn overtaken(&mut self, key: &Key, stamp: Stamp) {
        self.unattributed.insert((key.clone(), stamp));
    }

    pub fn attribute(&mut self, now: Time) {
        self.unattributed.retain(|(key, stamp)| {
            let Some(origin) = self.ledger.origin(*stamp, &self.wiring.program.manifest.name) else { return true };
            self.queue.reattribute(key, origin, now);
            if origin == Origin::Outside {
                self.breaker.reset(key);
            }
            false
        });
        self.attribute_at = (!self.unattributed.is_empty()).then(|| now + ATTRIBUTION_DELAY);
    }

    /// Returns whether any cached field changed, and the keys that had read the object.
    pub fn observe(&mut self, source: usize, change: &Change, now: Time) -> (bool, BTreeSet<Key>) {
        let wiring = self.wiring.clone();
        let (spec, object) = (&wiring.sources()[source], change.object());
        let kind = &spec.kind;
        self.prune(kind, object.key(), true, now);
        if matches!(change, Change::Updated(before, after) if before.content() == after.content()) {
            return (false, BTreeSet::new());
        }
        let mut tracked = self.repeat_departures(source, change);
        if let Some(after) = change.after() {
            self.note_lead(source, after, now);
        } else {
            self.memos.forget(object);
            if spec.section == Section::For {
                self.calls.owner_gone(object.key(), object.uid());
                // Predicates judge by the last state in the selector, which need not show the finalizer yet.
                if self.left.contains(object.key()) && !(spec.labels.is_empty() && spec.field_selector.is_empty()) {
                    let cause = Cause::Event(Target::new(kind, object.key()));
                    self.wake_for(object.key(), cause, Stamp::of(kind, change), now);
                }
            }
        }
        if *kind == Kind::pod() {
            self.review_calls_to(object, now);
        }
        if spec.section != Section::Reads {
            self.inbox.push(Waiting::new(source, change.clone(), Arrival::Watch));
        }
        self.map_again(kind, change);
        tracked.extend(spec.track.then(|| change.clone()));
        (true, tracked.iter().flat_map(|change| self.wake_dependents(kind, change, now)).collect())
    }

    fn wake_dependents(&mut self, kind: &Kind, change: &Change, now: Time) -> BTreeSet<Key> {
        let keys = self.dependents.woken_by(kind, change, self.wiring.program.reconciler().fields_of(kind));
        for key in &keys {
            self.wake_for(key, Cause::Read(Target::new(kind, change.object().key())), Stamp::of(kind, change), now);
        }
        keys
    }

    fn map_again(&mut self, kind: &Kind, change: &Change) {
        let mut fields = None;
        for policy in
            self.wiring.sources().iter().filter(|_| !self.missed.is_empty()).filter_map(|source| source.mapper.as_ref())
        {
            let needed = self.wiring.program.policies[policy].fields_of(kind);
            fields.get_or_insert_with(|| needed.clone()).add(needed);
        }
        for id in fields.map(|fields| self.missed_reads.woken_by(kind, change, &fields)).unwrap_or_default() {
            self.missed_reads.forget(&id);
            self.missed.remove(&id).into_iter().for_each(|event| self.inbox.push(event));
        }
    }

    /// Lays what a write or a live read showed over the cache.
    pub fn learn(&mut self, kind: &Kind, entry: Unechoed, now: Time) {
        let key = entry.known.object().key().clone();
        if let Known::Gone(last) = &entry.known {
            self.memos.forget(last);
        }
        self.overlay.insert(kind, entry, now);
        self.prune(kind, &key, false, now);
        // An entry outside one informer's selector gets no event there, and is passed only by later ones.
        if self.overlay.count() > self.sweep_at {
            self.sweep(now);
        }
    }

    fn sweep(&mut self, now: Time) {
        self.overlay.targets().iter().for_each(|target| self.prune(&target.kind, &target.key, false, now));
        self.sweep_at = 64 + 2 * self.overlay.count();
    }

    fn prune(&mut self, kind: &Kind, key: &Key, heard: bool, now: Time) {
        for entry in self.overlay.prune(self.wiring.informers_of(kind), kind, key, heard) {
            self.distrust(kind, &entry, now);
        }
    }

    /// A list skips the states between two moments, so one that only the overlay showed gets no event.
    pub fn relisted(&mut self, kind: &Kind, now: Time) {
        for entry in self.overlay.relisted(self.wiring.informers_of(kind), kind) {
            self.distrust(kind, &entry, now);
        }
    }

    fn distrust(&mut self, kind: &Kind, entry: &Unechoed, now: Time) {
        let (wiring, object) = (self.wiring.clone(), entry.known.object());
        let differences = |overlay: &Overlay, informers: &[Arc<Informer>]| {
            let was_shown = matches!(entry.known, Known::Present(_))
                && informers.iter().any(|informer| informer.scope.matches(object));
            let changes =
                Change::between(was_shown.then(|| object.clone()), overlay.get(informers, kind, object.key()));
            changes.filter(|change| change.touches(wiring.fields_of(kind))).collect::<Vec<_>>()
        };
        for change in differences(&self.overlay, wiring.informers_of(kind)) {
            entry.writer.iter().for_each(|key| self.wake(key, Cause::Relist(Target::new(kind, object.key())), now));
            self.wake_dependents(kind, &change, now);
        }
        // Any key may have seen that state, so the difference goes the way of an event too.
        for (index, source) in wiring.sources().iter().enumerate() {
            if source.kind == *kind && source.section != Section::Reads {
                for change in differences(&self.overlay, &wiring.informers[index]) {
                    self.inbox.push(Waiting::new(index, change, Arrival::Watch));
                }
            }
        }
    }

    /// Puts a source's objects behind all fresh work.
    pub fn enqueue_all(&mut self, source: usize, objects: Vec<Object>, arrival: Arrival, now: Time) {
        let cause = if arrival == Arrival::Start { Cause::Start } else { Cause::Resync };
        match self.wiring.sources()[source].section {
            Section::For => objects.iter().for_each(|object| self.wake(object.key(), cause.clone(), now)),
            Section::Watches => self.inbox.push_backlog(source, objects, arrival),
            Section::Reads => {}
        }
    }

    fn resync(&mut self, now: Time) {
        self.resync_at = self.wiring.program.manifest.resync.map(|period| now + period);
        if self.inbox.has_backlog() {
            return;
        }
        for key in std::mem::take(&mut self.objectless) {
            self.dependents.forget(&key);
            self.breaker.reset(&key);
        }
        for (source, informers) in self.wiring.clone().informers.iter().enumerate() {
            let objects = informers.iter().flat_map(|informer| informer.store().objects().cloned().collect::<Vec<_>>());
            self.enqueue_all(source, objects.collect(), Arrival::Resync, now);
        }
        self.sweep(now);
    }

    /// Does all that is due by `now`.
    pub fn tick(&mut self, now: Time) {
        if self.resync_at.is_some_and(|due| due <= now) {
            self.resync(now);
        }
        if self.attribute_at.is_some_and(|due| due <= now) {
            self.attribute(now);
        }
        while let Some(expired) = self.missed.first_entry().filter(|entry| entry.key().0 <= now) {
            self.missed_reads.forget(&expired.remove_entry().0);
        }
        self.overlay.tick(now);
        self.inbox.tick(now);
        self.queue.tick(now);
    }

    /// Whether `Controller::next_job` would hand something out.
    pub fn has_work(&self) -> bool {
        !self.routing && self.inbox.depth() > 0
            || self.queue.has_ready() && self.queue.running() < self.wiring.program.manifest.workers
    }

    pub fn next_due(&self) -> Option<Time> {
        let missed = self.missed.keys().next().map(|(due, _)| *due);
        [self.queue.next_due(), self.inbox.next_due(), self.resync_at, self.attribute_at, missed]
            .into_iter()
            .flatten()
            .min()
    }
}
