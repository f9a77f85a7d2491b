//! The objects of one watch, with indexes that are built when a query first needs them.
//!
//! The store is the server's state as of `version`: a list replaces it at once, and an event never takes an object
//! back. Every index agrees with the objects at all times. It only narrows a search; the query has the last word.
//!
//! It is ours because kube's `Store` has no indexes, does not return the state that an event replaces, holds a second
//! copy during a list, and reports no deletion for what a list no longer has.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::ops::{Bound, Range};

use foldhash::HashMap;

use super::index::{IndexUser, Indexes};
use super::shape::Shape;
use super::trail::Trail;
use crate::model::{Change, Key, Object};

#[derive(Default)]
pub struct Store {
    /// Hashed, since a tree of keys misses the processor's cache at each level, and every event searches it.
    objects: HashMap<Key, Object>,
    order: BTreeSet<Key>,
    pub(super) indexes: Indexes,
    trail: Trail,
    version: u64,
    lists: u64,
    bytes: usize,
    pub(super) outage: Option<String>,
    /// Set while the handlers hear of a list that is older than what it replaced: etcd was restored from a backup.
    pub(super) went_back: bool,
    pub(super) installation: Installation,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Installation {
    #[default]
    Present,
    /// The cluster does not have the kind, so every write that was ever made to it is undone.
    Absent,
    /// It is back, and has not been listed yet.
    Returning,
}

/// The part of a store that a search goes through.
pub(super) enum Span<'a> {
    /// `None` is all.
    Keys(Option<Range<Key>>),
    /// In an index that this user holds.
    Term(&'a Shape, u64, IndexUser),
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    /// In key order.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.order.iter().map(|key| &self.objects[key])
    }

    /// Every change up to this `resourceVersion` is in the store.
    pub fn version(&self) -> u64 {
        if self.installation == Installation::Absent { u64::MAX } else { self.version }
    }

    /// Whether the change of this version is in the store. Unknown, so false, where versions are no numbers.
    pub fn has_passed(&self, version: u64) -> bool {
        version != 0 && version <= self.version()
    }

    /// How many complete lists it has taken. None means that it is not filled yet.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    /// The size of the JSON that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn index_count(&self) -> usize {
        self.indexes.count()
    }

    /// Why the store must not be read: the server refuses its namespace, so what it holds or lacks proves nothing.
    pub fn outage(&self) -> Option<&str> {
        self.outage.as_deref()
    }

    pub(super) fn trail(&self) -> Trail {
        self.trail.clone()
    }

    /// The span's first objects past `last`, in key order.
    pub(super) fn stretch(&self, span: &Span<'_>, last: Option<Key>, most: usize) -> Vec<Object> {
        let object = |key: &Key| self.objects[key].clone();
        match span {
            Span::Keys(range) => {
                let first = range.as_ref().map_or(Bound::Unbounded, |range| Bound::Included(&range.start));
                let end = range.as_ref().map_or(Bound::Unbounded, |range| Bound::Excluded(&range.end));
                let first = last.as_ref().map_or(first, Bound::Excluded);
                self.order.range::<Key, _>((first, end)).take(most).map(object).collect()
            }
            Span::Term(shape, term, user) => {
                let entries = self.indexes.entries(shape, *user).expect("a user keeps its indexes while it searches");
                let first = match last {
                    Some(last) => Bound::Excluded((*term, last)),
                    None => Bound::Included((*term, Key::least())),
                };
                let of_term = entries.range((first, Bound::Unbounded)).take_while(|(found, _)| found == term);
                of_term.take(most).map(|(_, key)| object(key)).collect()
            }
        }
    }

    pub(super) fn advance(&mut self, version: u64) {
        self.version = self.version.max(version);
    }

    /// Returns what the key held before, or `None` if that is no older and stays. One search does for both.
    pub(super) fn put_if_newer(&mut self, object: &Object) -> Option<Option<Object>> {
        let before = match self.objects.entry(object.key().clone()) {
            Entry::Occupied(cached) if object.version() != 0 && cached.get().version() >= object.version() => {
                return None;
            }
            Entry::Occupied(mut cached) => Some(cached.insert(object.clone())),
            Entry::Vacant(slot) => {
                slot.insert(object.clone());
                None
            }
        };
        self.advance(object.version());
        self.account(object.key(), before.as_ref(), Some(object));
        Some(before)
    }

    /// Returns what the key held before.
    pub(super) fn set(&mut self, key: &Key, object: Option<Object>) -> Option<Object> {
        let before = match &object {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(key),
        };
        self.account(key, before.as_ref(), object.as_ref());
        before
    }

    /// Brings the order, the size and the indexes up to date.
    fn account(&mut self, key: &Key, before: Option<&Object>, after: Option<&Object>) {
        let (old, new) = (before.map(Object::content), after.map(Object::content));
        if old == new {
            return;
        }
        match (before, after) {
            (None, _) => _ = self.order.insert(key.clone()),
            (_, None) => _ = self.order.remove(key),
            _ => {}
        }
        self.bytes = self.bytes + new.map_or(0, str::len) - old.map_or(0, str::len);
        self.indexes.update(key, before, after);
        self.trail.push(key, before, after);
    }

    /// Returns the deletions.
    pub(super) fn uninstall(&mut self) -> Vec<Change> {
        self.installation = Installation::Absent;
        self.replace(Vec::new(), self.version, |_| true)
    }

    /// Takes a complete list at once, and returns how it differs from what was there. Content decides, since the
    /// server applies a CRD's defaults as it reads, with no new version. Such a difference counts if `is_revised`.
    pub(super) fn replace(
        &mut self,
        mut listed: Vec<Object>,
        version: u64,
        is_revised: impl Fn(&Key) -> bool,
    ) -> Vec<Change> {
        listed.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        let vanished = |key: &&Key| listed.binary_search_by(|object| object.key().cmp(key)).is_err();
        let vanished: Vec<Key> = self.order.iter().filter(vanished).cloned().collect();
        let mut changes: Vec<Change> =
            vanished.iter().filter_map(|key| self.set(key, None)).map(Change::Deleted).collect();
        for object in listed {
            let before = self.set(object.key(), Some(object.clone()));
            let is_same = |before: &Object| {
                before.same_version(&object) && (before.content() == object.content() || !is_revised(object.key()))
            };
            if !before.as_ref().is_some_and(is_same) {
                changes.extend(Change::between(before, Some(object)));
            }
        }
        self.went_back = version != 0 && version < self.version;
        // Not the larger of the two: a cluster that was restored from a backup counts from lower down.
        self.version = version;
        self.lists += 1;
        changes
    }
}
