//! Events that wait for predicates and mappers, so that a slow one stalls no watch.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;

use super::burst::Inflow;
use super::fairness::Fairness;
use crate::model::{Backoff, Change, Key, Object, Time, digest};

/// Further updates of one object are merged into its last, unless that loses where the object belonged.
const KEPT_PER_OBJECT: usize = 8;
/// Past this many they are merged in any case.
const MOST_PER_OBJECT: usize = 64;
/// With more waiting, predicates are skipped: they only save work, and now they cost more than that.
const FLOOD: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// The object was there when the controller started.
    Start,
    Resync,
    Watch,
    /// Stands for several changes. A reconcile may have seen a state in between, so no predicate may drop it.
    Merged,
    /// It has passed its predicates, and its mapper failed or missed something.
    Again,
}

#[derive(Clone, Debug)]
pub struct Waiting {
    /// An index into the manifest's sources.
    pub source: usize,
    pub change: Change,
    pub arrival: Arrival,
    pub failures: u32,
    /// When its mapper first missed something.
    pub missed_at: Option<Time>,
    /// It stands for an object that a list showed, and not for something that happened.
    pub is_listed: bool,
    /// It may stand for several changes, and lack the states between them.
    pub is_span: bool,
    /// The keys whose journal has it. A mapper that runs again names them again.
    pub told: BTreeSet<Key>,
}

impl Waiting {
    pub fn new(source: usize, change: Change, arrival: Arrival) -> Self {
        let is_listed = matches!(arrival, Arrival::Start | Arrival::Resync);
        Self { source, change, arrival, failures: 0, missed_at: None, is_listed, is_span: false, told: BTreeSet::new() }
    }

    /// A merged event spans both, so it would tell a key again of what it has heard.
    fn can_merge(&self, other: &Self) -> bool {
        self.told.is_empty() && other.told.is_empty()
    }

    fn id(&self) -> u64 {
        digest((self.source, self.change.object().key(), self.change.object().uid(), self.change.after().is_some()))
    }

    fn states(&self) -> impl Iterator<Item = &Object> {
        self.change.before().into_iter().chain(self.change.after())
    }

    /// The oldest and the newest state of both. A retry can come after a later event.
    fn span<'a>(&'a self, other: &'a Self) -> (&'a Object, &'a Object) {
        let states = || self.states().chain(other.states());
        let (oldest, newest) = (states().min_by_key(|one| one.version()), states().max_by_key(|one| one.version()));
        oldest.zip(newest).unwrap_or((self.change.object(), other.change.object()))
    }

    /// Whether merging would keep each set of labels and owners, which is what most mappers go by.
    fn is_beside(&self, other: &Self) -> bool {
        let alike = |a: &Object, b: &Object| {
            ["labels", "ownerReferences"].iter().all(|name| a.metadata(name) == b.metadata(name))
        };
        let (oldest, newest) = self.span(other);
        let keeps_oldest = self.change.after().is_some();
        self.states().chain(other.states()).all(|state| alike(state, newest) || keeps_oldest && alike(state, oldest))
    }

    fn absorb(&mut self, other: &Self) {
        let (oldest, newest) = self.span(other);
        let change = match self.change {
            Change::Deleted(_) => Change::Deleted(newest.clone()),
            _ => Change::Updated(oldest.clone(), newest.clone()),
        };
        (self.change, self.is_listed, self.is_span) = (change, self.is_listed && other.is_listed, true);
    }
}

#[derive(Default)]
pub struct Inbox {
    fresh: VecDeque<Waiting>,
    /// How many have left `fresh`, which turns a serial number into a position.
    taken: usize,
    /// For each object in `fresh`: how many events it has there, and the serial number of the last.
    per_object: HashMap<u64, (usize, usize)>,
    backlog: VecDeque<(usize, Object, Arrival)>,
    retries: BTreeMap<(Time, u64), Waiting>,
    /// For each object in `retries`: its slots there.
    retries_of: HashMap<u64, Vec<(Time, u64)>>,
    serial: u64,
    fairness: Fairness,
}

impl Inbox {
    pub fn push(&mut self, event: Waiting) {
        let (count, last) = self.per_object.entry(event.id()).or_default();
        if *count >= KEPT_PER_OBJECT
            && self.fresh[*last - self.taken].can_merge(&event)
            && (*count >= MOST_PER_OBJECT || self.fresh[*last - self.taken].is_beside(&event))
        {
            let merged = &mut self.fresh[*last - self.taken];
            merged.absorb(&event);
            merged.arrival = Arrival::Merged;
        } else {
            (*count, *last) = (*count + 1, self.taken + self.fresh.len());
            self.fresh.push_back(event);
        }
    }

    /// Whether so many events of its object wait that `push` may merge it.
    pub fn may_merge(&self, event: &Waiting) -> bool {
        self.fresh.len() >= KEPT_PER_OBJECT
            && self.per_object.get(&event.id()).is_some_and(|(count, _)| *count >= KEPT_PER_OBJECT)
    }

    /// Objects to route as creations when nothing fresh waits.
    pub fn push_backlog(&mut self, source: usize, objects: impl IntoIterator<Item = Object>, arrival: Arrival) {
        self.backlog.extend(objects.into_iter().map(|object| (source, object, arrival)));
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Its mapper failed. An object's failures are merged sooner than its fresh events: they may go on for long.
    pub fn retry(&mut self, mut event: Waiting, now: Time) {
        let slots = self.retries_of.entry(event.id()).or_default();
        if let Some(earlier) = slots.last().and_then(|slot| self.retries.get_mut(slot))
            && earlier.can_merge(&event)
            && (slots.len() >= MOST_PER_OBJECT || earlier.is_beside(&event))
        {
            return earlier.absorb(&event);
        }
        self.serial += 1;
        let slot = (now + Backoff::FAILURE.after(event.failures), self.serial);
        event.failures = event.failures.saturating_add(1);
        event.arrival = Arrival::Again;
        slots.push(slot);
        self.retries.insert(slot, event);
    }

    pub fn tick(&mut self, now: Time) {
        while let Some(due) = self.retries.first_entry().filter(|entry| entry.key().0 <= now) {
            let (slot, event) = due.remove_entry();
            if let Entry::Occupied(mut slots) = self.retries_of.entry(event.id()) {
                slots.get_mut().retain(|other| *other != slot);
                if slots.get().is_empty() {
                    slots.remove();
                }
            }
            self.push(event);
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.retries.keys().next().map(|(due, _)| *due)
    }

    pub fn pop(&mut self) -> Option<Waiting> {
        if !self.fairness.prefers_fresh(!self.fresh.is_empty(), self.has_backlog()) {
            let (source, object, arrival) = self.backlog.pop_front()?;
            if self.backlog.is_empty() {
                self.backlog = VecDeque::new();
            }
            return Some(Waiting::new(source, Change::Created(object), arrival));
        }
        let mut event = self.fresh.pop_front()?;
        self.taken += 1;
        let id = event.id();
        match self.per_object.get_mut(&id) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(self.per_object.remove(&id)),
        }
        if self.fresh.len() >= FLOOD {
            event.arrival = Arrival::Merged;
        } else if self.fresh.is_empty() {
            self.fresh.shrink_to(64);
            self.per_object.shrink_to(64);
        }
        Some(event)
    }

    /// Those from the watches, and not from a list.
    pub fn inflow(&self) -> Inflow {
        Inflow { arrived: self.taken + self.fresh.len(), waiting: self.fresh.len() }
    }

    /// How many could be routed now.
    pub fn depth(&self) -> usize {
        self.fresh.len() + self.backlog.len()
    }

    /// Empties it, and returns all but the backlog.
    pub fn drain(&mut self) -> impl Iterator<Item = Waiting> + use<> {
        let Self { fresh, retries, .. } = std::mem::take(self);
        retries.into_values().chain(fresh)
    }
}
