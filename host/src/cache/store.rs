//! The objects of one watch, with indexes that are built when a query first needs them.
//!
//! The store is the server's state as of `version`: a list replaces it at once, and an event never takes an object
//! back. Every index agrees with the objects at all times. It only narrows a search; the query has the last word.
//!
//! It is ours because kube's `Store` has no indexes, does not return the state that an event replaces, holds a second
//! copy during a list, and reports no deletion for what a list no longer has.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use super::shape::Shape;
use crate::model::{Change, Key, Object, Query};

/// Queries of further shapes scan their namespace.
const MOST_INDEXES: usize = 32;

#[derive(Default)]
pub struct Store {
    /// Hashed, since a tree of keys misses the processor's cache at each level, and every event searches it.
    objects: HashMap<Key, Object>,
    order: BTreeSet<Key>,
    indexes: Vec<Index>,
    version: u64,
    lists: u64,
    bytes: usize,
}

struct Index {
    shape: Shape,
    keys: BTreeSet<(u64, Key)>,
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
        self.version
    }

    /// Whether the change of this version is in the store. Unknown, so false, where versions are no numbers.
    pub fn has_passed(&self, version: u64) -> bool {
        version != 0 && version <= self.version
    }

    /// How many complete lists it has taken. None means that it is not filled yet.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    /// The size of the JSON that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn lacks_index(&self, shape: &Shape) -> bool {
        shape.is_selective() && self.indexes.len() < MOST_INDEXES && self.index(shape).is_none()
    }

    fn index(&self, shape: &Shape) -> Option<&Index> {
        self.indexes.iter().find(|index| index.shape == *shape)
    }

    pub(super) fn add_index(&mut self, shape: &Shape) {
        if self.lacks_index(shape) {
            let entries = |(key, object): (&Key, &Object)| {
                let key = key.clone();
                shape.terms(object).into_iter().map(move |term| (term, key.clone()))
            };
            self.indexes.push(Index { shape: shape.clone(), keys: self.objects.iter().flat_map(entries).collect() });
        }
    }

    /// In key order.
    pub(super) fn find(&self, query: &Query, shape: &Shape, term: u64) -> Vec<Object> {
        let keys: Box<dyn Iterator<Item = &Key>> = match (self.index(shape), query.key_range()) {
            (Some(index), _) => {
                let from_term = index.keys.range((term, Key::new(None, ""))..);
                Box::new(from_term.take_while(|(found, _)| *found == term).map(|(_, key)| key))
            }
            (None, Some(range)) => Box::new(self.order.range(range)),
            (None, None) => Box::new(self.order.iter()),
        };
        keys.filter_map(|key| self.objects.get(key)).filter(|object| query.matches(object)).cloned().collect()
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
        for Index { shape, keys } in &mut self.indexes {
            let terms = |object: Option<&Object>| object.map_or_else(Vec::new, |object| shape.terms(object));
            let (old, new) = (terms(before), terms(after));
            if old != new {
                for term in old {
                    keys.remove(&(term, key.clone()));
                }
                keys.extend(new.into_iter().map(|term| (term, key.clone())));
            }
        }
    }

    /// Takes a complete list at once, and returns how it differs from what was there.
    pub(super) fn replace(&mut self, mut listed: Vec<Object>, version: u64) -> Vec<Change> {
        listed.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        let vanished = |key: &&Key| listed.binary_search_by(|object| object.key().cmp(key)).is_err();
        let vanished: Vec<Key> = self.order.iter().filter(vanished).cloned().collect();
        let mut changes: Vec<Change> =
            vanished.iter().filter_map(|key| self.set(key, None)).map(Change::Deleted).collect();
        for object in listed {
            let before = self.set(object.key(), Some(object.clone()));
            // The same version with other text only means that the watch now keeps more fields.
            if !before.as_ref().is_some_and(|before| before.same_version(&object)) {
                changes.extend(Change::between(before, Some(object)));
            }
        }
        // Not the larger of the two: a cluster that was restored from a backup counts from lower down.
        self.version = version;
        self.lists += 1;
        changes
    }
}
