//! Policies see the union of a kind's sources, but each watch has its own pace and may skip states when it lists.
//! A source must still hear of the end of every state in its scope that another watch has shown.

use std::sync::Arc;

use super::state::State;
use crate::cache::{Informer, Known, Overlay, Unechoed};
use crate::controller::queue::{Arrival, Waiting};
use crate::manifest::Section;
use crate::model::{Change, Object, Time};

fn is_among(informer: &Arc<Informer>, informers: &[Arc<Informer>]) -> bool {
    informers.iter().any(|other| Arc::ptr_eq(other, informer))
}

impl State {
    /// A state that another watch has yet to bring is kept like an own write, so that a list cannot skip it unnoticed.
    pub fn note_lead(&mut self, source: usize, object: &Object, now: Time) {
        let wiring = self.wiring.clone();
        let kind = &wiring.sources()[source].kind;
        let informers = wiring.informers_of(kind);
        let lags = |informer: &Arc<Informer>| {
            let store = informer.store();
            store.version() < object.version() && (store.get(object.key()).is_some() || informer.scope.matches(object))
        };
        if informers.len() > wiring.informers[source].len() && informers.iter().any(lags) {
            let lists = Overlay::lists(informers);
            self.learn(kind, Unechoed { known: Known::Present(object.clone()), writer: None, lists }, now);
        }
    }

    /// An object that has gone from one source is still shown while another watch lags, so the departure is told
    /// again when that state ends. Returns the departures from tracked sources.
    pub fn repeat_departures(&mut self, source: usize, change: &Change) -> Vec<Change> {
        let kind = &self.wiring.sources()[source].kind;
        let (all, ours) = (self.wiring.informers_of(kind), &self.wiring.informers[source]);
        if all.len() == ours.len() {
            return Vec::new();
        }
        let mut ended = Vec::new();
        if let Some(before) = change.before() {
            let lacks = |informer: &Arc<Informer>| {
                let store = informer.store();
                store.has_passed(before.version()) && store.get(before.key()).is_none()
            };
            let is_ahead = |informer: &Arc<Informer>| {
                !is_among(informer, ours) && informer.scope.matches(before) && lacks(informer)
            };
            let others = self.wiring.sources().iter().enumerate().filter(|(_, other)| other.kind == *kind);
            let ahead = others.filter(|(index, _)| self.wiring.informers[*index].iter().any(is_ahead));
            ended.extend(ahead.map(|(index, _)| (index, before.clone())));
        } else {
            let new = change.object();
            let shown = all.iter().filter_map(|informer| informer.store().get(new.key()).cloned());
            let shown = shown.chain(self.overlay.latest(kind, new.key()).cloned());
            let outdated = shown.filter(|old| old.version() < new.version());
            let ours = outdated.filter(|old| ours.iter().any(|informer| informer.scope.matches(old)));
            ended.extend(ours.map(|old| (source, old)));
        }
        let mut tracked = Vec::new();
        for (index, last) in ended {
            let (spec, departure) = (&self.wiring.sources()[index], Change::Deleted(last));
            tracked.extend(spec.track.then(|| departure.clone()));
            if spec.section == Section::Watches {
                self.inbox.push(Waiting::new(index, departure, Arrival::Watch));
            }
        }
        tracked
    }
}
