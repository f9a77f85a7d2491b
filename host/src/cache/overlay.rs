//! A controller's own writes, laid over the shared stores until the watches bring them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Feed, Store};
use crate::model::{Key, Kind, Object, Query, Target};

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

    fn seen_through(&self, feed: &Feed) -> Option<&Object> {
        match self {
            Self::Present(object) => Some(object).filter(|object| feed.scope.matches(object)),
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

/// Each method takes all of the controller's feeds of the kind.
#[derive(Default)]
pub struct Overlay {
    kinds: BTreeMap<Kind, BTreeMap<Key, Unechoed>>,
}

impl Overlay {
    pub fn lists(feeds: &[Arc<Feed>]) -> u64 {
        feeds.iter().map(|feed| feed.store().lists()).sum()
    }

    /// Keeps the newer of this and what is there.
    pub fn insert(&mut self, kind: &Kind, entry: Unechoed) {
        let entries = self.kinds.entry(kind.clone()).or_default();
        let new = entry.known.object();
        let superseded = entries.get(new.key()).is_some_and(|old| match (&old.known, &entry.known) {
            (Known::Gone(old), _) if old.uid() == new.uid() => true,
            (Known::Present(old), Known::Gone(_)) if old.uid() == new.uid() => false,
            (old, _) => old.object().version() > new.version(),
        });
        if !superseded {
            entries.insert(new.key().clone(), entry);
        }
    }

    pub fn get(&self, feeds: &[Arc<Feed>], kind: &Kind, key: &Key) -> Option<Object> {
        let known = self.kinds.get(kind).and_then(|entries| entries.get(key)).map(|entry| &entry.known);
        let through = |feed: &Arc<Feed>| {
            let store = feed.store();
            match known {
                Some(known) if !known.is_in(&store) => known.seen_through(feed).cloned(),
                _ => store.get(key).cloned(),
            }
        };
        feeds.iter().filter(|feed| feed.scope.covers(key)).filter_map(through).max_by_key(Object::version)
    }

    /// In key order.
    pub fn find(&self, feeds: &[Arc<Feed>], kind: &Kind, query: &Query) -> Vec<Object> {
        let first = Key::new(query.namespace.as_deref(), "");
        let within = |key: &Key| query.namespace.is_none() || key.namespace() == first.namespace();
        let entries = self.kinds.get(kind).into_iter().flat_map(|entries| entries.range(first.clone()..));
        let entries: Vec<_> = entries.take_while(|(key, _)| within(key)).map(|(_, entry)| &entry.known).collect();
        let mut found = Vec::new();
        let mut searched = 0;
        for feed in feeds.iter().filter(|feed| query.namespace.is_none() || feed.scope.covers(&first)) {
            searched += 1;
            feed.find(query, |store, cached| {
                let ahead: Vec<_> = entries.iter().filter(|known| !known.is_in(store)).collect();
                let hidden =
                    |object: &Object| ahead.binary_search_by(|known| known.object().key().cmp(object.key())).is_ok();
                found.extend(cached.into_iter().filter(|object| !hidden(object)));
                let written = ahead.iter().filter_map(|known| known.seen_through(feed));
                found.extend(written.filter(|object| query.matches(object)).cloned());
            });
        }
        if searched > 1 || !entries.is_empty() {
            found.sort_by(|a, b| a.key().cmp(b.key()).then(b.version().cmp(&a.version())));
            found.dedup_by(|later, kept| later.key() == kept.key());
        }
        found
    }

    /// Drops the key's entry once every feed has caught up, and returns it if a list came in between.
    /// `heard` says that a watch just spoke of the key, which must do where versions are no numbers.
    pub fn prune(&mut self, feeds: &[Arc<Feed>], kind: &Kind, key: &Key, heard: bool) -> Option<Unechoed> {
        let entries = self.kinds.get_mut(kind)?;
        let known = &entries.get(key)?.known;
        let uncounted = heard && matches!(known, Known::Present(object) if object.version() == 0);
        let caught_up = |feed: &Arc<Feed>| !feed.scope.covers(key) || known.is_in(&feed.store());
        if !uncounted && !feeds.iter().all(caught_up) {
            return None;
        }
        entries.remove(key).filter(|entry| entry.lists != Self::lists(feeds))
    }

    pub fn entries(&self) -> impl Iterator<Item = (Target, &Unechoed)> {
        self.kinds.iter().flat_map(|(kind, entries)| entries.iter().map(|(key, entry)| (Target::new(kind, key), entry)))
    }

    pub fn count(&self) -> usize {
        self.kinds.values().map(BTreeMap::len).sum()
    }
}
