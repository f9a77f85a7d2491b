//! Which of a controller's keys this replica runs.
//!
//! The invariant: only a key of a held shard is woken. A key whose shard was given up runs no more once it has left
//! `parting`.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Key, Shards, Time};

/// A key is remembered for between this long and twice as long, which outlasts the takeover from a dead replica.
const MEMORY: Duration = Duration::from_secs(60);
/// Or for as long as it is among this many, or twice as many.
const MOST_MISSED: usize = 50_000;

#[derive(Default)]
pub struct Portion {
    /// `None` is every key.
    held: Option<Shards>,
    /// Those for whose keys the backlog of a start is meant.
    starting: Shards,
    /// Keys of shards that were given up, which run or may yet run once.
    pub parting: BTreeSet<Key>,
    /// From then on, none of those starts.
    pub parting_ends: Time,
    /// Other replicas' keys that an event woke and that no list may show again, each set with when it was begun.
    missed: [(Time, BTreeSet<Key>); 2],
}

impl Portion {
    pub fn held(&self) -> Option<&Shards> {
        self.held.as_ref()
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.held.as_ref().is_none_or(|held| held.has_key(key))
    }

    pub fn is_starting(&self, key: &Key) -> bool {
        self.held.is_none() || self.starting.has_key(key)
    }

    pub fn set(&mut self, held: Shards) {
        self.starting = self.starting.without(&self.starting.without(&held));
        self.held = Some(held);
    }

    /// With `adds`, an earlier start is not over yet.
    pub fn start(&mut self, shards: &Shards, adds: bool) {
        let Some(held) = &self.held else { return };
        let others = held.without(shards);
        self.starting = held.without(&if adds { others.without(&self.starting) } else { others });
    }

    pub fn note_missed(&mut self, key: &Key, now: Time) {
        self.age(now);
        self.missed[0].1.insert(key.clone());
    }

    pub fn take_missed(&mut self, shards: &Shards, now: Time) -> Vec<Key> {
        self.age(now);
        self.missed.iter_mut().flat_map(|(_, keys)| keys.extract_if(.., |key| shards.has_key(key))).collect()
    }

    fn age(&mut self, now: Time) {
        let [newer, older] = &mut self.missed;
        if newer.0 + MEMORY <= now || newer.1.len() >= MOST_MISSED {
            *older = std::mem::replace(newer, (now, BTreeSet::new()));
        }
        if older.0 + 2 * MEMORY <= now {
            older.1.clear();
        }
    }
}
