//! What is remembered of each key from one reconcile to the next.
//!
//! A key has a record only while the record says something, so memory follows the keys that are in use. Its reads are
//! kept beside it, indexed by what would change their answers.

use std::collections::{BTreeMap, BTreeSet};

use crate::cache::Dependents;
use crate::controller::queue::{Breaker, HotLoop};
use crate::model::{Change, FieldPath, Fields, Key, Kind, Query, Refusal, Target};

#[derive(Default)]
pub struct KeyRecords {
    records: BTreeMap<Key, KeyRecord>,
    reads: Dependents<Key>,
}

#[derive(Default, PartialEq)]
struct KeyRecord {
    /// Of the last plan.
    refusals: Vec<Refusal>,
    breaker: Breaker,
    /// If its object is found outside the `for` selector, the reconciler must be told to let go of it: the object
    /// was seen to leave, or may have been given a finalizer.
    is_releasable: bool,
    /// Its last reconcile had no object, so no deletion will ever end its reads.
    is_objectless: bool,
}

impl KeyRecords {
    fn update<T>(&mut self, key: &Key, change: impl FnOnce(&mut KeyRecord) -> T) -> T {
        let mut record = self.records.remove(key).unwrap_or_default();
        let result = change(&mut record);
        if record != KeyRecord::default() {
            self.records.insert(key.clone(), record);
        }
        result
    }

    pub fn forget(&mut self, key: &Key) {
        self.records.remove(key);
        self.reads.forget(key);
    }

    pub fn note_get(&mut self, reader: &Key, kind: &Kind, key: &Key) {
        self.reads.add_get(reader, kind, key);
    }

    pub fn note_find(&mut self, reader: &Key, kinds: &[&Kind], query: &Query) {
        if !kinds.is_empty() {
            self.reads.add_find(reader, kinds, query);
        }
    }

    pub fn forget_reads(&mut self, key: &Key) {
        self.reads.forget(key);
    }

    /// The keys that would now be told something else, given that they are handed `fields`. It leaves out those
    /// that are `woken` anyway, which must be in order.
    pub fn readers_of(&self, kind: &Kind, change: &Change, fields: &Fields, woken: &[Key]) -> BTreeSet<Key> {
        self.reads.others_woken_by(kind, change, fields, woken)
    }

    pub fn refusals(&self, key: &Key) -> &[Refusal] {
        self.records.get(key).map_or(&[], |record| &record.refusals)
    }

    pub fn set_refusals(&mut self, key: &Key, refusals: Vec<Refusal>) {
        self.update(key, |record| record.refusals = refusals);
    }

    pub fn count_rewrites(&mut self, key: &Key, written: &[(Target, Vec<FieldPath>)]) -> Option<HotLoop> {
        self.update(key, |record| record.breaker.record(written))
    }

    pub fn reset_breaker(&mut self, key: &Key) {
        self.update(key, |record| record.breaker.reset());
    }

    pub fn is_releasable(&self, key: &Key) -> bool {
        self.records.get(key).is_some_and(|record| record.is_releasable)
    }

    pub fn mark_releasable(&mut self, key: &Key) {
        self.update(key, |record| record.is_releasable = true);
    }

    pub fn mark_released(&mut self, key: &Key) {
        self.update(key, |record| record.is_releasable = false);
    }

    pub fn set_objectless(&mut self, key: &Key, is_objectless: bool) {
        let has_reads = is_objectless && self.reads.has(key);
        self.update(key, |record| record.is_objectless = has_reads || is_objectless && record.breaker.is_counting());
    }

    /// Drops what keys with no object have read and rewritten, as a restart would.
    pub fn forget_objectless(&mut self) {
        self.records.retain(|key, record| {
            if std::mem::take(&mut record.is_objectless) {
                self.reads.forget(key);
                record.breaker.reset();
            }
            *record != KeyRecord::default()
        });
    }

    /// The keys that wait for a change or a release.
    pub fn waiting(&self) -> impl Iterator<Item = &Key> {
        let releasable = self.records.iter().filter(|(_, record)| record.is_releasable).map(|(key, _)| key);
        self.reads.ids().chain(releasable)
    }
}
