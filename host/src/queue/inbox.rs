//! Events that wait for predicates and mappers, so that a slow one stalls no watch.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Backoff, Fairness};
use crate::model::{Change, Object, Time, digest};

/// Further updates of one object are merged into its last.
const MOST_PER_OBJECT: u32 = 8;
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
}

impl Waiting {
    pub fn new(source: usize, change: Change, arrival: Arrival) -> Self {
        Self { source, change, arrival, failures: 0, missed_at: None }
    }

    fn id(&self) -> u64 {
        digest((self.source, self.change.object().key(), self.change.object().uid(), self.change.after().is_some()))
    }

    /// Takes the newer state from `later`, and keeps the older one.
    fn absorb(&mut self, later: &Self) {
        let newest = later.change.object().clone();
        self.change = match &self.change {
            Change::Created(first) | Change::Updated(first, _) => Change::Updated(first.clone(), newest),
            Change::Deleted(_) => Change::Deleted(newest),
        };
    }
}

#[derive(Default)]
pub struct Inbox {
    fresh: VecDeque<Waiting>,
    /// How many have left `fresh`, which turns a serial number into a position.
    taken: usize,
    /// For each object in `fresh`: how many events it has there, and the serial number of the last.
    per_object: HashMap<u64, (u32, usize)>,
    backlog: VecDeque<(usize, Object, Arrival)>,
    retries: BTreeMap<(Time, u64), Waiting>,
    retry_of: HashMap<u64, (Time, u64)>,
    serial: u64,
    fairness: Fairness,
}

impl Inbox {
    pub fn push(&mut self, event: Waiting) {
        let (count, last) = self.per_object.entry(event.id()).or_default();
        if *count >= MOST_PER_OBJECT {
            let merged = &mut self.fresh[*last - self.taken];
            merged.absorb(&event);
            merged.arrival = Arrival::Merged;
        } else {
            (*count, *last) = (*count + 1, self.taken + self.fresh.len());
            self.fresh.push_back(event);
        }
    }

    /// Objects to route as creations when nothing fresh waits.
    pub fn push_backlog(&mut self, source: usize, objects: impl IntoIterator<Item = Object>, arrival: Arrival) {
        self.backlog.extend(objects.into_iter().map(|object| (source, object, arrival)));
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Its mapper failed. One retry waits for each object, however many of its events fail.
    pub fn retry(&mut self, mut event: Waiting, now: Time) {
        if let Some(earlier) = self.retry_of.get(&event.id()).and_then(|slot| self.retries.get_mut(slot)) {
            return earlier.absorb(&event);
        }
        self.serial += 1;
        let slot = (now + Backoff::FAILURE.after(event.failures), self.serial);
        event.failures = event.failures.saturating_add(1);
        event.arrival = Arrival::Again;
        self.retry_of.insert(event.id(), slot);
        self.retries.insert(slot, event);
    }

    pub fn tick(&mut self, now: Time) {
        while let Some(due) = self.retries.first_entry().filter(|entry| entry.key().0 <= now) {
            let event = due.remove();
            self.retry_of.remove(&event.id());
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
