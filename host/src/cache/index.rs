//! The indexes of one store, and who may have how many.
//!
//! An index costs memory for each object and time for each event. So it lives only while one of those who asked for
//! it does, and their number is bounded. No user can take so many that another gets none.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use super::shape::{Shape, moves_under};
use crate::model::{Key, Object};

/// Queries of further shapes scan their namespace.
const MOST_INDEXES: usize = 32;
/// A user gets this many even so.
const ASSURED_INDEXES: usize = 3;

/// One version of one controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexUser(u64);

impl IndexUser {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Each object's key under each of its terms.
pub(super) type Entries = BTreeSet<(u64, Key)>;

#[derive(Default)]
pub(super) struct Indexes(Vec<Index>);

struct Index {
    shape: Shape,
    users: Vec<IndexUser>,
    /// `None` while it is being built.
    entries: Option<Entries>,
}

impl Indexes {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Only those that the user holds, since any other may go in the midst of a search.
    pub fn entries(&self, shape: &Shape, user: IndexUser) -> Option<&Entries> {
        self.0.iter().find(|index| index.shape == *shape && index.users.contains(&user))?.entries.as_ref()
    }

    /// Whether an index of this user shows that no object has the term.
    pub fn lacks(&self, shape: &Shape, term: u64, user: IndexUser) -> bool {
        self.entries(shape, user).is_some_and(|entries| {
            entries.is_empty() || entries.range((term, Key::least())..).next().is_none_or(|(next, _)| *next != term)
        })
    }

    pub fn is_being_built(&self, shape: &Shape) -> bool {
        self.0.iter().any(|index| index.shape == *shape && index.entries.is_none())
    }

    /// Whether `join` would do anything.
    pub fn admits(&self, shape: &Shape, user: IndexUser) -> bool {
        if let Some(index) = self.0.iter().find(|index| index.shape == *shape) {
            return !index.users.contains(&user);
        }
        self.0.len() < MOST_INDEXES
            || self.0.iter().filter(|index| index.users.contains(&user)).count() < ASSURED_INDEXES
    }

    /// Has the user hold the index, if it may. Returns whether it is new, so that the user must `fill` it.
    pub fn join(&mut self, shape: &Shape, user: IndexUser) -> bool {
        if !self.admits(shape, user) {
            return false;
        }
        if let Some(index) = self.0.iter_mut().find(|index| index.shape == *shape) {
            index.users.push(user);
            return false;
        }
        self.0.push(Index { shape: shape.clone(), users: vec![user], entries: None });
        true
    }

    pub fn fill(&mut self, shape: &Shape, entries: Entries) {
        if let Some(index) = self.0.iter_mut().find(|index| index.shape == *shape) {
            index.entries = Some(entries);
        }
    }

    /// Returns what nobody needs any more, to be freed with no lock held.
    pub fn leave(&mut self, user: IndexUser) -> Vec<Entries> {
        let is_unused = |index: &mut Index| {
            index.users.retain(|other| *other != user);
            index.users.is_empty()
        };
        self.0.extract_if(.., is_unused).filter_map(|index| index.entries).collect()
    }

    pub fn update(&mut self, key: &Key, before: Option<&Object>, after: Option<&Object>) {
        let may_move = moves_under(before, after);
        for Index { shape, entries, .. } in &mut self.0 {
            if may_move(shape)
                && let Some(entries) = entries
            {
                refile(entries, shape, key, before, after);
            }
        }
    }
}

pub(super) fn refile(entries: &mut Entries, shape: &Shape, key: &Key, before: Option<&Object>, after: Option<&Object>) {
    let terms = |object: Option<&Object>| object.map_or_else(Vec::new, |object| shape.terms(object));
    let (old, new) = (terms(before), terms(after));
    if old != new {
        for term in old {
            entries.remove(&(term, key.clone()));
        }
        entries.extend(new.into_iter().map(|term| (term, key.clone())));
    }
}
