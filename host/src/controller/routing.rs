//! Takes events from the inbox, through predicates and mappers, to the queue.

use std::sync::Arc;

use super::ledger::Stamp;
use super::state::{PATIENCE, State};
use super::view::CacheView;
use super::{Controller, Routed};
use crate::controller::queue::{Arrival, Cause, Waiting};
use crate::decide::{Read, Route, RouteEnd, Screening, route};
use crate::manifest::{Section, Source};
use crate::model::{Change, Object, Query, Role, Target, Time};

/// A job ends after this many, so that a stop need not wait for a long backlog.
const EVENTS_PER_JOB: usize = 256;

impl Controller {
    pub(super) async fn route_events(self: &Arc<Self>) {
        let mut stopped_at = None;
        loop {
            let controller = self.clone();
            let Some(Some((event, mut view))) = self.blocking(move || controller.route_until_fetch(stopped_at)).await
            else {
                return;
            };
            view.fetch().await;
            stopped_at = Some((event, view));
        }
    }

    /// Returns the event whose policy wants an uncached object, if one does.
    fn route_until_fetch(self: &Arc<Self>, mut first: Option<(Waiting, CacheView)>) -> Option<(Waiting, CacheView)> {
        for _ in 0..EVENTS_PER_JOB {
            let (event, mut view) = first.take().or_else(|| {
                let mut state = self.state.lock();
                let event = if state.stopped { None } else { state.inbox.pop() }?;
                Some((event, CacheView::new(self, state.wiring.clone(), None)))
            })?;
            let wiring = view.wiring.clone();
            let (program, source) = (&*wiring.program, &wiring.sources()[event.source]);
            let passes =
                matches!(event.arrival, Arrival::Merged | Arrival::Again) || must_be_released(source, &event.change);
            let screening = if passes { Screening::Pass } else { Screening::Screen };
            let route = route(program, source, &event.change, screening, &mut || self.environment.moment(), &mut view);
            if view.is_waiting() {
                return Some((event, view));
            }
            let report = Routed { program, source, change: &event.change, arrival: event.arrival, route: &route };
            self.observers.iter().for_each(|observer| observer.routed(&report));
            let mut state = self.state.lock();
            if Arc::ptr_eq(&state.wiring, &wiring) {
                state.deliver(source, event, &route, self.environment.now());
            } else {
                state.inherit(source, &event);
            }
            drop(state);
            if !matches!(route.end, RouteEnd::Unchanged { .. } | RouteEnd::Dropped { .. }) {
                self.environment.nudge();
            }
        }
        None
    }
}

fn can_leave(source: &Source, change: &Change) -> bool {
    source.section == Section::For
        && change.after().is_none()
        && !(source.labels.is_empty() && source.field_selector.is_empty())
}

/// No later event will come for an object that left the selector, so a finalizer would stay for ever.
fn must_be_released(source: &Source, change: &Change) -> bool {
    can_leave(source, change) && change.object().finalizers().next().is_some()
}

impl State {
    fn deliver(&mut self, source: &Source, event: Waiting, route: &Route, now: Time) {
        let change = &event.change;
        match &route.end {
            RouteEnd::Failed(_) => return self.inbox.retry(event, now),
            RouteEnd::Keys(keys) => {
                if can_leave(source, change) {
                    self.left.insert(change.object().key().clone());
                }
                let cause = Cause::Event(Target::new(&source.kind, change.object().key()));
                for key in keys {
                    match event.arrival {
                        Arrival::Start => self.wake(key, Cause::Start, now),
                        Arrival::Resync => self.wake(key, Cause::Resync, now),
                        Arrival::Merged => self.wake(key, cause.clone(), now),
                        Arrival::Watch | Arrival::Again => {
                            self.wake_for(key, cause.clone(), Stamp::of(&source.kind, change), now)
                        }
                    }
                }
            }
            _ => {}
        }
        self.await_misses(event, route, now);
    }

    /// A mapper with no result may have met an outdated namesake, so then every read counts as a miss.
    fn await_misses(&mut self, mut event: Waiting, route: &Route, now: Time) {
        let Some(mapper) = route.decisions.last().filter(|decision| decision.input.role() == Role::Mapper) else {
            return;
        };
        let unmapped = matches!(route.end, RouteEnd::Unmapped(_));
        let watched = |read: &&Read| self.wiring.program.manifest.sources_of(read.kind()).all(|source| source.cache);
        let misses: Vec<_> =
            mapper.reads.iter().filter(|read| unmapped || read.objects().is_empty()).filter(watched).collect();
        let until = *event.missed_at.get_or_insert(now) + PATIENCE;
        if misses.is_empty() || until <= now {
            return;
        }
        self.serial += 1;
        let id = (until, self.serial);
        let mut outdated = false;
        for read in misses {
            let answer = match read {
                Read::Get { kind, key, .. } => {
                    self.missed_reads.add_get(&id, kind, key);
                    Vec::from_iter(self.get(kind, key))
                }
                Read::Find { kind, query, .. } => Query::parse(query).map_or(Vec::new(), |query| {
                    self.missed_reads.add_find(&id, kind, &query);
                    self.find(kind, &query)
                }),
            };
            outdated |= !answer.iter().map(Object::content).eq(read.objects().iter().map(Object::content));
        }
        (event.arrival, event.failures) = (Arrival::Again, 0);
        if outdated {
            self.missed_reads.forget(&id);
            self.inbox.push(event);
        } else {
            self.missed.insert(id, event);
        }
    }

    /// Hands an event that an earlier version of the controller had not finished with to this one.
    pub fn inherit(&mut self, earlier: &Source, event: &Waiting) {
        for source in self.wiring.successors(earlier) {
            self.inbox.push(Waiting::new(source, event.change.clone(), event.arrival));
        }
    }
}
