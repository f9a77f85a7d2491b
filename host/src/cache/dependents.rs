//! From a change to those whose reads it would now answer differently.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::shape::Shape;
use crate::model::{Change, Fields, Key, Kind, Object, Query, digest};

/// Who read what. An event costs one look-up for each shape of query, and then only what it wakes.
pub struct Dependents<Id> {
    /// By term, then by a serial number.
    readers: BTreeMap<(u64, u64), Reader<Id>>,
    reads: BTreeMap<Id, Vec<(u64, u64)>>,
    /// A slot with no readers is free.
    shapes: Vec<(Kind, Shape, usize)>,
    serial: u64,
}

struct Reader<Id> {
    id: Id,
    /// The slot of a `find`'s shape.
    shape: Option<u32>,
    /// Where it says more than the term does.
    query: Option<Arc<Query>>,
}

impl<Id> Default for Dependents<Id> {
    fn default() -> Self {
        Self { readers: BTreeMap::new(), reads: BTreeMap::new(), shapes: Vec::new(), serial: 0 }
    }
}

impl<Id: Clone + Ord> Dependents<Id> {
    pub fn add_get(&mut self, id: &Id, kind: &Kind, key: &Key) {
        self.add(digest((kind, key)), Reader { id: id.clone(), shape: None, query: None });
    }

    pub fn add_find(&mut self, id: &Id, kind: &Kind, query: &Query) {
        if query.labels.is_only_equalities() {
            return self.add_term(id, kind, query, None);
        }
        let whole = Arc::new(query.clone());
        for labels in query.labels.alternatives() {
            let Query { namespace, owner_uid, fields, .. } = query;
            let (namespace, owner_uid, fields) = (namespace.clone(), owner_uid.clone(), fields.clone());
            self.add_term(id, kind, &Query { namespace, labels, owner_uid, fields }, Some(whole.clone()));
        }
    }

    fn add_term(&mut self, id: &Id, kind: &Kind, pinned: &Query, query: Option<Arc<Query>>) {
        let (shape, term) = Shape::of(pinned);
        let slot =
            self.shapes.iter().position(|(ours, known, _)| ours == kind && *known == shape).unwrap_or_else(|| {
                let free = self.shapes.iter().position(|(.., readers)| *readers == 0).unwrap_or(self.shapes.len());
                self.shapes.splice(free..self.shapes.len().min(free + 1), [(kind.clone(), shape, 0)]);
                free
            });
        self.shapes[slot].2 += 1;
        self.add(digest((slot, term)), Reader { id: id.clone(), shape: Some(slot as u32), query });
    }

    fn add(&mut self, term: u64, reader: Reader<Id>) {
        self.serial += 1;
        self.reads.entry(reader.id.clone()).or_default().push((term, self.serial));
        self.readers.insert((term, self.serial), reader);
    }

    pub fn forget(&mut self, id: &Id) {
        for read in self.reads.remove(id).unwrap_or_default() {
            if let Some(Reader { shape: Some(slot), .. }) = self.readers.remove(&read) {
                self.shapes[slot as usize].2 -= 1;
            }
        }
    }

    pub fn has(&self, id: &Id) -> bool {
        self.reads.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.reads.keys()
    }

    /// Those for whom an object came, went, or changed in one of `fields`.
    pub fn woken_by(&self, kind: &Kind, change: &Change, fields: &Fields) -> BTreeSet<Id> {
        let mut woken = BTreeSet::new();
        if self.readers.is_empty() {
            return woken;
        }
        let (before, after) = (change.before(), change.after());
        let (old, new) = (self.terms(kind, before), self.terms(kind, after));
        let touched = std::cell::LazyCell::new(|| change.touches(fields));
        let relabelled =
            before.map(|object| object.metadata("labels")) != after.map(|object| object.metadata("labels"));
        for term in old.union(&new) {
            let mut readers = self.readers_of(*term).peekable();
            let (in_old, in_new) = (old.contains(term), new.contains(term));
            if readers.peek().is_none() || in_old && in_new && !relabelled && !*touched {
                continue;
            }
            for reader in readers {
                let (was, is) = reader.query.as_ref().map_or((in_old, in_new), |query| {
                    let selects = |object: &Object| query.matches(object);
                    (before.is_some_and(selects), after.is_some_and(selects))
                });
                if was != is || is && *touched {
                    woken.insert(reader.id.clone());
                }
            }
        }
        woken
    }

    fn readers_of(&self, term: u64) -> impl Iterator<Item = &Reader<Id>> {
        self.readers.range((term, 0)..=(term, u64::MAX)).map(|(_, reader)| reader)
    }

    fn terms(&self, kind: &Kind, object: Option<&Object>) -> BTreeSet<u64> {
        let Some(object) = object else { return BTreeSet::new() };
        let shapes = self.shapes.iter().enumerate().filter(|(_, (ours, _, readers))| *readers > 0 && ours == kind);
        let finds = shapes
            .flat_map(|(slot, (_, shape, _))| shape.terms(object).into_iter().map(move |term| digest((slot, term))));
        finds.chain([digest((kind, object.key()))]).collect()
    }
}

#[cfg(test)]
mod tests;
