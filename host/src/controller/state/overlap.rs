//! Sources of one kind that select the same object.
//!
//! Policies see the union of a kind's sources, but each watch has its own pace and may skip states when it lists.
//! A source must still hear of the end of every state in its scope that another watch has shown.

use std::sync::Arc;

use crate::cache::{Informer, Overlay};
use crate::controller::wiring::Wiring;
use crate::model::{Change, Object};

/// Whether this source has brought a state that another's watch has yet to bring.
pub fn is_ahead_of_a_watch(wiring: &Wiring, source: usize, object: &Object) -> bool {
    let informers = wiring.informers_of(&wiring.sources()[source].kind);
    let lags = |informer: &Arc<Informer>| {
        let store = informer.store();
        store.version() < object.version() && (store.get(object.key()).is_some() || informer.scope.matches(object))
    };
    informers.len() > wiring.informers[source].len() && informers.iter().any(lags)
}

/// An object that has gone from one source is still shown while another watch lags, so the departure is told
/// again when that state ends. Returns each such departure with its source.
pub fn repeated_departures(wiring: &Wiring, overlay: &Overlay, source: usize, change: &Change) -> Vec<(usize, Change)> {
    let kind = &wiring.sources()[source].kind;
    let (all, ours) = (wiring.informers_of(kind), &wiring.informers[source]);
    let mut departures = Vec::new();
    if all.len() == ours.len() {
        return departures;
    }
    if let Some(before) = change.before() {
        let has_dropped_it = |informer: &Arc<Informer>| {
            let store = informer.store();
            !ours.iter().any(|own| Arc::ptr_eq(own, informer))
                && informer.scope.matches(before)
                && store.has_passed(before.version())
                && store.get(before.key()).is_none()
        };
        for (index, other) in wiring.sources().iter().enumerate() {
            if other.kind == *kind && wiring.informers[index].iter().any(has_dropped_it) {
                departures.push((index, Change::Deleted(before.clone())));
            }
        }
    } else {
        let new = change.object();
        let cached = all.iter().filter_map(|informer| informer.store().get(new.key()).cloned());
        for old in cached.chain(overlay.latest(kind, new.key()).cloned()) {
            if old.version() < new.version() && ours.iter().any(|informer| informer.scope.matches(&old)) {
                departures.push((source, Change::Deleted(old)));
            }
        }
    }
    departures
}
