//! A controller's own writes, laid over the shared stores until the watches bring them.
//!
//! A write's reply comes sooner than its watch event. A reconcile that ran in between would see the state from before
//! the write, and would create the same child again. So each reply, and each live read, is kept here as a `Known`, and
//! a read takes it in place of what a store has for as long as that store is behind.
//!
//! What stays true:
//! - No read goes back. Once the controller has learnt of a state, it is shown that state or a later one.
//! - Each informer is judged apart, by `resourceVersion`. A state goes once every informer that could hold it has
//!   passed it, and it is shown only through an informer whose selector it matches.
//! - A state that was shown here is either echoed by a watch or handed back to the caller. A list skips the states
//!   between two moments, so no event would ever tell the keys that saw such a state of its end.
//! - A deleted UID stays hidden for a while, even from a watch that has yet to hear of the deletion.
//!
//! It is ours because kube's `Store` holds only what a watch has brought, and client-go leaves the gap to each
//! controller's own counts of expected events. Writing replies into the store would not do either: controllers share
//! it, and the echo would no longer differ from the store, so the other controllers would get no event.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{IndexUser, Informer, Store};
use crate::model::{Key, Kind, Object, Query, Target, Time, digest};

/// Of one object's states that no watch has brought yet. What saw an older one is put right by the next resync.
const MOST_EARLIER: usize = 16;
/// Not for ever, since a restored backup brings UIDs back.
const TOMBSTONE_TTL: Duration = Duration::from_secs(300);

/// What a write or a live read showed.
#[derive(Clone, Debug)]
pub enum Known {
    Present(Object),
    /// A deletion may come with no `resourceVersion`, so this holds the last state and waits for its UID to go.
    Gone(Object),
}

impl Known {
    pub fn object(&self) -> &Object {
        let (Self::Present(object) | Self::Gone(object)) = self;
        object
    }

    fn is_same(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.object().same_version(other.object())
    }

    fn is_in(&self, store: &Store) -> bool {
        let cached = store.get(self.object().key());
        match self {
            Self::Present(object) => {
                store.has_passed(object.version()) || cached.is_some_and(|cached| cached.same_version(object))
            }
            Self::Gone(last) => {
                store.version() >= last.version() && cached.is_none_or(|cached| cached.uid() != last.uid())
            }
        }
    }

    fn seen_through(&self, informer: &Informer) -> Option<&Object> {
        match self {
            Self::Present(object) => Some(object).filter(|object| informer.scope.matches(object)),
            Self::Gone(_) => None,
        }
    }
}

/// A write that a list may have skipped: if it was undone meanwhile, no event will ever tell the writer.
#[derive(Clone)]
pub struct Unechoed {
    pub known: Known,
    pub writer: Option<Key>,
    /// `Overlay::lists` from before the request.
    pub lists: u64,
}

struct KnownStates {
    latest: Unechoed,
    /// No longer shown, but a reconcile may have seen them.
    earlier: Vec<Unechoed>,
}

/// Each method takes all of the controller's informers of the kind.
#[derive(Default)]
pub struct Overlay {
    kinds: BTreeMap<Kind, BTreeMap<Key, KnownStates>>,
    /// The UIDs of recent deletions. An object can come back into an informer that lacks it: a late watch may still
    /// have to bring its return to the selector, and a reload may switch to a watch that is further behind.
    dead: Arc<HashSet<u64>>,
    dead_until: VecDeque<(Time, u64)>,
}

impl Overlay {
    pub fn lists(informers: &[Arc<Informer>]) -> u64 {
        informers.iter().map(|informer| informer.store().lists()).sum()
    }

    /// Shows the newer of this and what is there.
    pub fn insert(&mut self, kind: &Kind, mut new: Unechoed, now: Time) {
        let object = new.known.object();
        let uid = digest(object.uid());
        if matches!(new.known, Known::Gone(_)) && Arc::make_mut(&mut self.dead).insert(uid) {
            self.dead_until.push_back((now + TOMBSTONE_TTL, uid));
        }
        let entries = self.kinds.entry(kind.clone()).or_default();
        let Some(KnownStates { latest, earlier }) = entries.get_mut(object.key()) else {
            entries.insert(object.key().clone(), KnownStates { latest: new, earlier: Vec::new() });
            return;
        };
        // Replies come in any order. A deletion may have no version, so for one UID it is later than any state.
        let is_late = match (&latest.known, &new.known) {
            (Known::Gone(old), _) if old.uid() == object.uid() => true,
            (Known::Present(old), Known::Gone(_)) if old.uid() == object.uid() => false,
            (old, _) => old.object().version() > object.version(),
        };
        if !is_late {
            std::mem::swap(latest, &mut new);
        }
        // The older state is kept only for the sake of whoever may have seen it. Its writer is told of the newer too.
        let mut older = new;
        older.writer.take_if(|writer| latest.writer.as_ref() == Some(writer));
        if older.writer.is_none() && older.known.is_same(&latest.known) {
            return;
        }
        if earlier.len() >= MOST_EARLIER {
            earlier.remove(0);
        }
        earlier.push(older);
    }

    pub fn tick(&mut self, now: Time) {
        while let Some((_, uid)) = self.dead_until.pop_front_if(|(until, _)| *until <= now) {
            Arc::make_mut(&mut self.dead).remove(&uid);
        }
    }

    pub fn get(&self, informers: &[Arc<Informer>], kind: &Kind, key: &Key) -> Option<Object> {
        let known = self.kinds.get(kind).and_then(|entries| entries.get(key)).map(|entry| &entry.latest.known);
        newest(informers, key, known).filter(|object| is_alive(&self.dead, object))
    }

    /// The state that is laid over the informers, whichever of them show it.
    pub fn latest(&self, kind: &Kind, key: &Key) -> Option<&Object> {
        Some(self.kinds.get(kind)?.get(key)?.latest.known.object())
    }

    /// Copies what a query needs of the overlay, so that the stores can be searched with no lock on it.
    pub fn search(&self, kind: &Kind, query: &Query) -> OverlayQuery {
        let entries = self.kinds.get(kind).filter(|entries| !entries.is_empty());
        let entries = entries.into_iter().flat_map(|entries| match query.key_range() {
            Some(range) => entries.range(range),
            None => entries.range::<Key, _>(..),
        });
        let entries = entries.map(|(_, entry)| entry.latest.known.clone());
        OverlayQuery { entries: entries.collect(), dead: self.dead.clone() }
    }

    /// Drops the key's states that every informer has caught up with, and returns those that a list may have skipped.
    /// `heard` says that a watch just spoke of the key, which must do where versions are no numbers.
    pub fn prune(&mut self, informers: &[Arc<Informer>], kind: &Kind, key: &Key, heard: bool) -> Vec<Unechoed> {
        let Some(entries) = self.kinds.get_mut(kind) else { return Vec::new() };
        let Some(entry) = entries.get_mut(key) else { return Vec::new() };
        let is_echoed = |state: &mut Unechoed| {
            heard && matches!(&state.known, Known::Present(object) if object.version() == 0)
                || informers.iter().all(|informer| !informer.scope.covers(key) || state.known.is_in(&informer.store()))
        };
        let mut echoed: Vec<_> = entry.earlier.extract_if(.., is_echoed).collect();
        if is_echoed(&mut entry.latest)
            && let Some(KnownStates { latest, earlier }) = entries.remove(key)
        {
            echoed.extend(earlier.into_iter().chain([latest]));
        }
        // With no list since the request, the watch has brought each of these as an event.
        echoed.retain(|state| state.lists != Self::lists(informers));
        echoed
    }

    /// After a list: every state that it may have skipped. Only the latest that are ahead of it stay.
    pub fn relisted(&mut self, informers: &[Arc<Informer>], kind: &Kind) -> Vec<Unechoed> {
        let mut states = Vec::new();
        let mut keys = Vec::new();
        for (key, entry) in self.kinds.get_mut(kind).into_iter().flatten() {
            states.extend(entry.earlier.drain(..).chain([entry.latest.clone()]));
            keys.push(key.clone());
        }
        // After a restore from a backup, what seems to be ahead was undone, and deleted objects are back.
        if informers.iter().any(|informer| informer.store().went_back) {
            self.kinds.remove(kind);
            (self.dead, self.dead_until) = Default::default();
        }
        for key in &keys {
            self.prune(informers, kind, key, true);
        }
        states
    }

    pub fn targets(&self) -> Vec<Target> {
        self.kinds.iter().flat_map(|(kind, entries)| entries.keys().map(|key| Target::new(kind, key))).collect()
    }

    pub fn count(&self) -> usize {
        self.kinds.values().map(BTreeMap::len).sum()
    }
}

/// The overlay's part in answering one query.
pub struct OverlayQuery {
    /// In key order.
    entries: Vec<Known>,
    dead: Arc<HashSet<u64>>,
}

impl OverlayQuery {
    /// In key order.
    pub fn run(&self, informers: &[Arc<Informer>], query: &Query, user: IndexUser) -> Vec<Object> {
        let Self { entries, dead } = self;
        let is_near = |informer: &&Arc<Informer>| {
            query.namespace.as_ref().zip(informer.scope.namespace.as_ref()).is_none_or(|(ours, theirs)| ours == theirs)
        };
        let mut found = Vec::new();
        let mut searched = 0;
        for informer in informers.iter().filter(is_near) {
            searched += 1;
            // Judged before the search, which can then only find the store further on.
            let is_ahead =
                |known: &&Known| informer.scope.covers(known.object().key()) && !known.is_in(&informer.store());
            let ahead: Vec<_> = entries.iter().filter(is_ahead).collect();
            let hidden =
                |object: &Object| ahead.binary_search_by(|known| known.object().key().cmp(object.key())).is_ok();
            found.extend(informer.find(query, user).into_iter().filter(|object| !hidden(object)));
            let written = ahead.iter().filter_map(|known| known.seen_through(informer));
            found.extend(written.filter(|object| query.matches(object)).cloned());
        }
        if searched > 1 || !entries.is_empty() {
            found.sort_by(|a, b| a.key().cmp(b.key()).then(b.version().cmp(&a.version())));
            found.dedup_by(|later, kept| later.key() == kept.key());
        }
        found.retain(|object| is_alive(dead, object));
        if searched == 1 {
            return found;
        }
        // Where informers overlap, another may have a newer state that no longer matches.
        let current =
            |object: Object| match informers.iter().filter(|informer| informer.scope.covers(object.key())).count() {
                1 => Some(object),
                _ => {
                    let known = entries.binary_search_by(|known| known.object().key().cmp(object.key())).ok();
                    newest(informers, object.key(), known.map(|index| &entries[index]))
                        .filter(|newest| is_alive(dead, newest) && query.matches(newest))
                }
            };
        found.into_iter().filter_map(current).collect()
    }
}

/// The newest state that any informer shows, with `known` laid over those that have not come so far.
fn newest(informers: &[Arc<Informer>], key: &Key, known: Option<&Known>) -> Option<Object> {
    let through = |informer: &Arc<Informer>| {
        let store = informer.store();
        match known {
            Some(known) if !known.is_in(&store) => known.seen_through(informer).cloned(),
            _ => store.get(key).cloned(),
        }
    };
    informers.iter().filter(|informer| informer.scope.covers(key)).filter_map(through).max_by_key(Object::version)
}

fn is_alive(dead: &HashSet<u64>, object: &Object) -> bool {
    dead.is_empty() || !dead.contains(&digest(object.uid()))
}

#[cfg(test)]
mod tests;
