//! Takes events from the inbox, through predicates and mappers, to the queue.

use std::sync::Arc;

use super::queue::{Arrival, Waiting};
use super::report::Routed;
use super::shared::Shared;
use super::view::CacheView;
use super::wiring::Wiring;
use crate::decide::{Read, Route, RouteEnd, Screening, route};
use crate::manifest::{Section, Source};
use crate::model::{Change, Object, Query, Role};

/// A job ends after this many, so that a stop need not wait for a long backlog.
const EVENTS_PER_JOB: usize = 256;

/// An event whose policy wants an object that only the API server has.
type Suspended = (Waiting, CacheView);

pub(super) async fn route_events(shared: &Arc<Shared>) {
    let mut suspended = None;
    loop {
        let ours = shared.clone();
        let Some(Some((event, mut view))) = shared.blocking(move || route_batch(&ours, suspended)).await else {
            return;
        };
        view.fetch().await;
        suspended = Some((event, view));
    }
}

fn route_batch(shared: &Arc<Shared>, mut suspended: Option<Suspended>) -> Option<Suspended> {
    for _ in 0..EVENTS_PER_JOB {
        let (event, mut view) = match suspended.take() {
            Some(resumed) => resumed,
            None => {
                let mut state = shared.state();
                (state.schedule.next_event()?, CacheView::new(shared, state.wiring().clone(), None))
            }
        };
        let wiring = view.wiring.clone();
        let (program, source) = (&*wiring.program, &wiring.sources()[event.source]);
        let screening = screening(source, &event);
        let route = route(program, source, &event.change, screening, &mut || shared.environment.moment(), &mut view);
        if view.is_waiting() {
            return Some((event, view));
        }
        let report = Routed { program, source, change: &event.change, arrival: event.arrival, route: &route };
        for observer in &shared.observers {
            observer.routed(&report);
        }
        deliver(shared, &wiring, event, &route);
        if !matches!(route.end, RouteEnd::Unchanged { .. } | RouteEnd::Dropped { .. }) {
            shared.environment.nudge();
        }
    }
    None
}

fn screening(source: &Source, event: &Waiting) -> Screening {
    // No later event will come for an object that left the selector, so its finalizer would stay for ever.
    let must_be_released = may_have_left(source, &event.change) && event.change.object().finalizers().next().is_some();
    if must_be_released || matches!(event.arrival, Arrival::Merged | Arrival::Again) {
        Screening::Pass
    } else {
        Screening::Screen
    }
}

/// A watch tells of an object that leaves its selector just as it does of a deletion.
fn may_have_left(source: &Source, change: &Change) -> bool {
    source.section == Section::For
        && change.after().is_none()
        && !(source.labels.is_empty() && source.field_selector.is_empty())
}

fn deliver(shared: &Shared, wiring: &Arc<Wiring>, mut event: Waiting, route: &Route) {
    let (source, misses) = (&wiring.sources()[event.source], misses(wiring, route));
    let (mut state, now) = (shared.state(), shared.now());
    if !Arc::ptr_eq(state.wiring(), wiring) {
        return state.inherit(source, &event);
    }
    match &route.end {
        RouteEnd::Failed(_) => return state.schedule.retry_event(event, now),
        RouteEnd::Keys(keys) => {
            if may_have_left(source, &event.change) {
                state.records.mark_releasable(event.change.object().key());
            }
            state.note_routed(keys, &source.kind, &mut event);
            state.schedule.wake_routed(keys, &source.kind, &event, now);
        }
        RouteEnd::Unchanged { .. } | RouteEnd::Dropped { .. } | RouteEnd::Unmapped(_) => {}
    }
    let Some(ticket) = state.mappers.wait(event, &misses, now) else { return };
    drop(state);

    // From here on a change finds the event waiting. One that came while the mapper ran has to be looked for.
    if misses.iter().any(|read| is_outdated(shared, read)) {
        let mut state = shared.state();
        if let Some(event) = state.mappers.take(ticket) {
            state.schedule.push_event(event);
        }
    }
}

/// The mapper's reads that a late watch may yet answer differently.
fn misses<'a>(wiring: &Wiring, route: &'a Route) -> Vec<&'a Read> {
    let Some(mapper) = route.decisions.last().filter(|decision| decision.input.role() == Role::Mapper) else {
        return Vec::new();
    };
    // A mapper with no result may have met an outdated namesake, so then every read counts.
    let unmapped = matches!(route.end, RouteEnd::Unmapped(_));
    let is_watched = |read: &Read| wiring.program.manifest.sources_of(read.kind()).all(|source| source.cache);
    mapper.reads.iter().filter(|read| (unmapped || read.objects().is_empty()) && is_watched(read)).collect()
}

fn is_outdated(shared: &Shared, read: &Read) -> bool {
    let answer = match read {
        Read::Get { kind, key, .. } => Vec::from_iter(shared.state().get(kind, key)),
        Read::Find { kind, query, .. } => match Query::parse(query) {
            Ok(query) => shared.find(kind, &query, None),
            Err(_) => return false,
        },
    };
    !answer.iter().map(Object::content).eq(read.objects().iter().map(Object::content))
}
