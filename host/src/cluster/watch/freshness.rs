//! The rule for "caught up": as of which moment a store is known to hold all that the API server had stored.
//!
//! A watch cannot tell. It may be slow, or stalled on a connection that looks open, and either looks just like a
//! kind in which nothing happens. Only a list with no `resourceVersion` reflects every write that was finished when
//! it was asked for: <https://kubernetes.io/docs/reference/using-api/api-concepts/#semantics-for-get-and-list>.
//! So a store is fresh as of a moment in two cases, and in no other:
//!
//! - such a list, asked for at that moment, has replaced it;
//! - a *probe*, which is such a list of a single item, was asked for at that moment, and the store has since passed
//!   the version that the probe named. A watch brings changes in order, so none before that version is missing.
//!
//! The moment is when the request was about to be sent, never when its reply came: a reply can be late by any time.
//! Time is an argument, so that the simulation runs this rule too.

use crate::cache::Store;

#[derive(Clone, Copy, Debug)]
pub struct Freshness<Moment> {
    proven: Option<Moment>,
    /// When the last probe was asked for, and the version that it named.
    probe: Option<(Moment, u64)>,
}

impl<Moment: Copy + Ord> Freshness<Moment> {
    pub const UNKNOWN: Self = Self { proven: None, probe: None };

    /// A list that was asked for at `asked` has replaced the store.
    pub fn listed(&mut self, asked: Moment) {
        *self = Self { proven: Some(asked), probe: None };
    }

    /// A probe that was asked for at `asked` has named `version`, and the store has not changed in between.
    pub fn probed(&mut self, asked: Moment, version: u64, store: &Store) {
        self.proven = self.as_of(store);
        // A server that is behind the store was restored from a backup, and its numbers now mean other changes.
        self.probe = if version < store.version() { None } else { Some((asked, version)) };
    }

    /// Whether the store holds all that the server had stored at `moment`.
    pub fn covers(&self, moment: Moment, store: &Store) -> bool {
        self.as_of(store).is_some_and(|fresh| fresh >= moment)
    }

    fn as_of(&self, store: &Store) -> Option<Moment> {
        match self.probe {
            Some((asked, version)) if store.has_passed(version) => Some(asked),
            _ => self.proven,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cache::{Informer, Scope};
    use crate::model::Kind;

    /// Listed at the moment 1, with the version 10.
    fn listed() -> (Arc<Informer>, Freshness<u32>) {
        let (labels, field_selector) = Default::default();
        let informer = Informer::new(Scope { kind: Kind::pod(), namespace: None, labels, field_selector });
        let mut freshness = Freshness::UNKNOWN;
        assert!(!freshness.covers(0, &informer.store()));
        informer.replace(Vec::new(), 10);
        freshness.listed(1);
        (informer, freshness)
    }

    #[test]
    fn a_list_counts_from_when_it_was_asked_for_whatever_the_watch_brings() {
        let (informer, freshness) = listed();
        informer.advance(99);
        assert_eq!([0, 1, 2].map(|moment| freshness.covers(moment, &informer.store())), [true, true, false]);
    }

    #[test]
    fn a_probe_counts_once_the_store_has_passed_it_and_takes_nothing_back() {
        let (informer, mut freshness) = listed();
        freshness.probed(2, 20, &informer.store());
        informer.advance(19);
        assert_eq!([1, 2].map(|moment| freshness.covers(moment, &informer.store())), [true, false]);
        informer.advance(20);
        freshness.probed(3, 30, &informer.store());
        assert_eq!([2, 3].map(|moment| freshness.covers(moment, &informer.store())), [true, false]);
    }

    #[test]
    fn a_server_that_went_back_or_does_not_count_proves_nothing() {
        for (cached, named) in [(10, 9), (0, 0)] {
            let (informer, mut freshness) = listed();
            informer.replace(Vec::new(), cached);
            freshness.probed(2, named, &informer.store());
            assert!(!freshness.covers(2, &informer.store()), "{named} against {cached}");
        }
    }
}
