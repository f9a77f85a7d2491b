//! From a change to those whose reads it would now answer differently.
//!
//! Each read is filed under a term (see `shape`): a `get` under its key, a `find` under the values that it pins down.
//! A change looks up the terms of the object before and after, so its cost follows the number of shapes and not the
//! number of readers. A reader is woken exactly if an object entered or left one of its answers, or changed there in a
//! field that it is handed. A read that found nothing counts too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::shape::Shape;
use crate::model::{Change, Fields, Key, Kind, Object, Query, digest};

/// Who read what. An event costs one look-up for each shape of query, and then only what it wakes.
pub struct Dependents<Id> {
    /// A key has many reads, so each names its reader by a small number: an index into `readers`.
    numbers: BTreeMap<Id, u32>,
    readers: Vec<Option<Dependent<Id>>>,
    free_numbers: Vec<u32>,
    /// Reads that their term describes in full.
    plain: BTreeSet<Interest>,
    /// Reads whose queries say more than their term does.
    selective: BTreeMap<Interest, Vec<Arc<Query>>>,
    /// A slot with no readers is free.
    shapes: Vec<(Kind, Shape, usize)>,
}

/// A term, and its reader's number.
type Interest = (u64, u32);

struct Dependent<Id> {
    id: Id,
    /// Each with the slot of its shape, if it is a `find`'s.
    terms: Vec<(u64, Option<u32>)>,
}

impl<Id> Default for Dependents<Id> {
    fn default() -> Self {
        let (numbers, readers, free_numbers, plain, selective, shapes) = Default::default();
        Self { numbers, readers, free_numbers, plain, selective, shapes }
    }
}

impl<Id: Clone + Ord> Dependents<Id> {
    pub fn add_get(&mut self, id: &Id, kind: &Kind, key: &Key) {
        self.add(id, digest((kind, key)), None, None);
    }

    pub fn add_find(&mut self, id: &Id, kind: &Kind, query: &Query) {
        let (shape, term) = Shape::of(query);
        if shape.says_all_of(query) {
            return self.add_term(id, kind, shape, term, None);
        }
        let whole = Arc::new(query.clone());
        let alternatives = query.labels.alternatives().into_iter();
        let mut terms: Vec<_> = alternatives.map(|labels| Shape::of(&Query { labels, ..query.clone() })).collect();
        terms.dedup();
        for (shape, term) in terms {
            self.add_term(id, kind, shape, term, Some(whole.clone()));
        }
    }

    fn add_term(&mut self, id: &Id, kind: &Kind, shape: Shape, term: u64, query: Option<Arc<Query>>) {
        let slot = self.slot_of(kind, shape);
        self.shapes[slot].2 += 1;
        self.add(id, digest((slot, term)), Some(slot as u32), query);
    }

    fn slot_of(&mut self, kind: &Kind, shape: Shape) -> usize {
        if let Some(slot) = self.shapes.iter().position(|(ours, known, _)| ours == kind && *known == shape) {
            return slot;
        }
        if let Some(free) = self.shapes.iter().position(|(.., readers)| *readers == 0) {
            self.shapes[free] = (kind.clone(), shape, 0);
            return free;
        }
        self.shapes.push((kind.clone(), shape, 0));
        self.shapes.len() - 1
    }

    fn add(&mut self, id: &Id, term: u64, shape: Option<u32>, query: Option<Arc<Query>>) {
        let number = self.numbers.get(id).copied().unwrap_or_else(|| {
            let number = self.free_numbers.pop().unwrap_or(self.readers.len() as u32);
            self.readers.resize_with(self.readers.len().max(number as usize + 1), || None);
            self.numbers.insert(id.clone(), number);
            number
        });
        let reader =
            self.readers[number as usize].get_or_insert_with(|| Dependent { id: id.clone(), terms: Vec::new() });
        reader.terms.push((term, shape));
        match query {
            Some(query) => self.selective.entry((term, number)).or_default().push(query),
            None => _ = self.plain.insert((term, number)),
        }
    }

    pub fn forget(&mut self, id: &Id) {
        let Some(number) = self.numbers.remove(id) else { return };
        self.free_numbers.push(number);
        for (term, shape) in self.readers[number as usize].take().into_iter().flat_map(|reader| reader.terms) {
            self.plain.remove(&(term, number));
            self.selective.remove(&(term, number));
            if let Some(slot) = shape {
                self.shapes[slot as usize].2 -= 1;
            }
        }
    }

    pub fn has(&self, id: &Id) -> bool {
        self.numbers.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.numbers.keys()
    }

    /// Those for whom an object came, went, or changed in one of `fields`.
    pub fn woken_by(&self, kind: &Kind, change: &Change, fields: &Fields) -> BTreeSet<Id> {
        let mut woken = BTreeSet::new();
        if self.numbers.is_empty() {
            return woken;
        }
        let (before, after) = (change.before(), change.after());
        let (old, new) = (self.terms(kind, before), self.terms(kind, after));
        let touched = std::cell::LazyCell::new(|| change.touches(fields));
        // A query that says more than its term may test labels and owners, which need not be among `fields`.
        let differs = |name| before.map(|object| object.metadata(name)) != after.map(|object| object.metadata(name));
        let moved = differs("labels") || differs("ownerReferences");
        for term in old.union(&new) {
            let mut readers = self.readers_of(*term).peekable();
            let (in_old, in_new) = (old.contains(term), new.contains(term));
            if readers.peek().is_none() || in_old && in_new && !moved && !*touched {
                continue;
            }
            for (number, query) in readers {
                let (was, is) = query.map_or((in_old, in_new), |query| {
                    let selects = |object: &Object| query.matches(object);
                    (before.is_some_and(selects), after.is_some_and(selects))
                });
                if was != is || is && *touched {
                    woken.extend(self.readers[number as usize].as_ref().map(|reader| reader.id.clone()));
                }
            }
        }
        woken
    }

    fn readers_of(&self, term: u64) -> impl Iterator<Item = (u32, Option<&Query>)> {
        let range = (term, 0)..=(term, u32::MAX);
        let plain = self.plain.range(range.clone()).map(|(_, number)| (*number, None));
        plain.chain(
            self.selective
                .range(range)
                .flat_map(|((_, number), all)| all.iter().map(|query| (*number, Some(&**query)))),
        )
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
