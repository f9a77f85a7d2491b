//! From a change to those whose reads it would now answer differently.
//!
//! Each read is filed under a term (see `shape`): a `get` under its key, a `find` under the values that it pins down.
//! A change looks up the terms of the object before and after, and the `sieve` judges the rest of each selector. So
//! its cost follows the readers that it wakes. A reader is woken if an object entered or left one of its answers, or
//! changed there in a field that it is handed. A read that found nothing counts too.
//!
//! The watches wait for all of this, so no step may take long, whatever was read. Past each bound a reader is woken
//! more often than it need be, and never less.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::shape::{Shape, moves_under};
use super::sieve::{Sieve, weight};
use crate::model::{Change, Fields, Key, Kind, Object, Query, digest};

/// For each kind. An event works out its terms under every shape, which for a name alone takes next to nothing.
const MOST_SHAPES: usize = 16;
const MOST_NAME_SHAPES: usize = 128;
/// Of one reader's queries in the sieve.
const MOST_WEIGHT: usize = 8192;
/// How many terms of forgotten readers are taken out at once. The rest go as new ones come.
const MOST_SWEPT: usize = 1024;

/// Who read what.
pub struct Dependents<Id> {
    /// A key has many reads, so each names its reader by a small number: an index into `readers`.
    numbers: BTreeMap<Id, u32>,
    readers: Vec<Option<Dependent<Id>>>,
    free_numbers: Vec<u32>,
    /// Readers that are forgotten, with the terms that still name them.
    forgotten: Vec<(u32, Vec<Term>)>,
    /// Reads that their term describes in full.
    plain: BTreeSet<Interest>,
    /// Reads whose queries say more than their term does.
    sieve: Sieve,
    /// Such reads past `MOST_WEIGHT`, of which only the term is kept.
    vague: BTreeSet<Interest>,
    slots: Vec<Slot>,
}

/// The queries of one shape that are asked of the same kinds. A walk asks each of all kinds at once.
struct Slot {
    kinds: Vec<Kind>,
    shape: Shape,
    /// With none, the slot is free.
    reads: usize,
}

/// Each read of each key has one of these and one `Term`, so neither has padding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Interest {
    term: u64,
    reader: u32,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Term {
    term: u64,
    /// Of its shape, if it is a `find`'s.
    slot: u32,
}

const NO_SLOT: u32 = u32::MAX;

struct Dependent<Id> {
    id: Id,
    terms: Vec<Term>,
    sifted: Vec<u32>,
    weight: usize,
}

impl<Id> Default for Dependents<Id> {
    fn default() -> Self {
        let (numbers, readers, free_numbers, forgotten, plain, sieve, vague, slots) = Default::default();
        Self { numbers, readers, free_numbers, forgotten, plain, sieve, vague, slots }
    }
}

impl<Id: Clone + Ord> Dependents<Id> {
    pub fn add_get(&mut self, id: &Id, kind: &Kind, key: &Key) {
        let term = digest((kind, key));
        let number = self.add(id, Term { term, slot: NO_SLOT });
        self.plain.insert(Interest { term, reader: number });
    }

    pub fn add_find(&mut self, id: &Id, kinds: &[&Kind], query: &Query) {
        let (mut shape, mut term) = Shape::of(query);
        let slot = self.slot_in_use(kinds, &shape).unwrap_or_else(|| {
            if !kinds.iter().all(|kind| self.has_room_for(kind, &shape)) {
                (shape, term) = Shape::coarse(query);
            }
            self.slot_in_use(kinds, &shape).unwrap_or_else(|| self.take_slot(kinds, &shape))
        });
        self.slots[slot].reads += 1;
        let term = digest((slot, term));
        let number = self.add(id, Term { term, slot: slot as u32 });
        if shape.says_all_of(query) {
            self.plain.insert(Interest { term, reader: number });
        } else if let Some(reader) = &mut self.readers[number as usize]
            && reader.weight < MOST_WEIGHT
        {
            reader.weight += weight(query);
            reader.sifted.push(self.sieve.insert(number, query, &shape, term));
        } else {
            self.vague.insert(Interest { term, reader: number });
        }
    }

    fn has_room_for(&self, kind: &Kind, shape: &Shape) -> bool {
        let room = if shape.has_name() { MOST_NAME_SHAPES } else { MOST_SHAPES };
        self.shapes_of(kind).filter(|(_, known)| known.has_name() == shape.has_name()).count() < room
    }

    fn shapes_of(&self, kind: &Kind) -> impl Iterator<Item = (usize, &Shape)> {
        let used = self.slots.iter().enumerate().filter(move |(_, slot)| slot.reads > 0 && slot.kinds.contains(kind));
        used.map(|(index, slot)| (index, &slot.shape))
    }

    fn slot_in_use(&self, kinds: &[&Kind], shape: &Shape) -> Option<usize> {
        let is_for_kinds = |slot: &Slot| slot.kinds.iter().eq(kinds.iter().copied());
        self.slots.iter().position(|slot| slot.reads > 0 && slot.shape == *shape && is_for_kinds(slot))
    }

    fn take_slot(&mut self, kinds: &[&Kind], shape: &Shape) -> usize {
        let slot = Slot { kinds: kinds.iter().copied().cloned().collect(), shape: shape.clone(), reads: 0 };
        if let Some(free) = self.slots.iter().position(|slot| slot.reads == 0) {
            self.slots[free] = slot;
            return free;
        }
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// Returns the reader's number.
    fn add(&mut self, id: &Id, term: Term) -> u32 {
        self.sweep(2);
        let number = self.numbers.get(id).copied().unwrap_or_else(|| {
            let number = self.free_numbers.pop().unwrap_or(self.readers.len() as u32);
            self.readers.resize_with(self.readers.len().max(number as usize + 1), || None);
            self.numbers.insert(id.clone(), number);
            number
        });
        let new = || Dependent { id: id.clone(), terms: Vec::new(), sifted: Vec::new(), weight: 0 };
        self.readers[number as usize].get_or_insert_with(new).terms.push(term);
        number
    }

    pub fn forget(&mut self, id: &Id) {
        if let Some(number) = self.numbers.remove(id)
            && let Some(reader) = self.readers[number as usize].take()
        {
            for read in reader.sifted {
                self.sieve.remove(read);
            }
            self.forgotten.push((number, reader.terms));
        }
        self.sweep(MOST_SWEPT);
    }

    fn sweep(&mut self, steps: usize) {
        for _ in 0..steps {
            let Some((number, terms)) = self.forgotten.last_mut() else { return };
            if let Some(Term { term, slot }) = terms.pop() {
                self.plain.remove(&Interest { term, reader: *number });
                self.vague.remove(&Interest { term, reader: *number });
                if slot != NO_SLOT {
                    self.slots[slot as usize].reads -= 1;
                }
            } else {
                self.free_numbers.push(*number);
                self.forgotten.pop();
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
        self.others_woken_by(kind, change, fields, &[])
    }

    /// The same without the `known`, which must be in order. If only they have read it, no fields are compared.
    pub fn others_woken_by(&self, kind: &Kind, change: &Change, fields: &Fields, known: &[Id]) -> BTreeSet<Id> {
        if self.numbers.is_empty() {
            return BTreeSet::new();
        }
        let (before, after) = (change.before(), change.after());
        let (old, new) = self.terms(kind, change);
        let touched = LazyCell::new(|| change.touches(fields));
        // A query that says more than its term may test labels and owners, which need not be among `fields`.
        let differs = |name| before.map(|object| object.metadata(name)) != after.map(|object| object.metadata(name));
        let moved = LazyCell::new(|| old != new || differs("labels") || differs("ownerReferences"));

        let other = |number: u32| {
            let id = &self.readers[number as usize].as_ref()?.id;
            known.binary_search(id).is_err().then_some(id)
        };
        let mut woken = BTreeSet::new();
        for term in old.union(&new) {
            let stays = old.contains(term) && new.contains(term);
            let mut plain = under(&self.plain, *term).filter(|number| other(*number).is_some()).peekable();
            if plain.peek().is_some() && (!stays || *touched) {
                woken.extend(plain);
            }
            if under(&self.vague, *term).next().is_some() && (*moved || *touched) {
                woken.extend(under(&self.vague, *term));
            }
        }
        if !self.sieve.is_empty() && old.union(&new).any(|term| self.sieve.has(*term)) && (*moved || *touched) {
            woken.extend(self.sieve.readers(change, &old, &new, *touched));
        }
        woken.into_iter().filter_map(other).cloned().collect()
    }

    /// Those of the object before, and after.
    fn terms(&self, kind: &Kind, change: &Change) -> (BTreeSet<u64>, BTreeSet<u64>) {
        let (before, after) = (change.before(), change.after());
        let (mut old, mut new) = (BTreeSet::new(), BTreeSet::new());
        let own = digest((kind, change.object().key()));
        old.extend(before.map(|_| own));
        new.extend(after.map(|_| own));
        let may_move = moves_under(before, after);
        for (slot, shape) in self.shapes_of(kind) {
            let terms = |object: Option<&Object>| {
                object.into_iter().flat_map(|object| shape.terms(object)).map(|term| digest((slot, term))).collect()
            };
            let earlier: Vec<u64> = terms(before);
            old.extend(&earlier);
            new.extend(if may_move(shape) { terms(after) } else { earlier });
        }
        (old, new)
    }
}

fn under(interests: &BTreeSet<Interest>, term: u64) -> impl Iterator<Item = u32> {
    interests.range(Interest { term, reader: 0 }..=Interest { term, reader: u32::MAX }).map(|interest| interest.reader)
}

#[cfg(test)]
mod tests;
