//! Takes events from the inbox, through predicates and mappers, to the queue.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::queue::{Arrival, Cause, Waiting};
use super::report::Routed;
use super::shared::Shared;
use super::view::{CacheView, panicked};
use super::warn::{public_cause, warn};
use super::wiring::Wiring;
use crate::decide::{Read, Route, RouteEnd, Screening, route};
use crate::manifest::{Section, Source};
use crate::model::{Change, Key, Object, Query, Role, Target};
use crate::scheduler;

/// A job ends after this many, so that a stop need not wait for a long backlog.
const EVENTS_PER_JOB: usize = 256;

/// A mapper has failed for 5 s after this many retries of one event.
const RETRIES_UNTIL_WARNING: u32 = 10;
/// From here on, retries are at least five minutes apart.
const RETRIES_UNTIL_REMINDERS: u32 = 16;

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
                let event = state.schedule.next_event()?;
                if state.passes_over(&event, shared.now()) {
                    continue;
                }
                (event, CacheView::new(shared, state.wiring().clone(), None))
            }
        };
        let wiring = view.wiring.clone();
        let (program, source) = (&*wiring.program, &wiring.sources()[event.source]);
        let screening = screening(source, &event);
        let ask = || route(program, source, &event.change, screening, &mut || shared.environment.moment(), &mut view);
        // The event has left the inbox, so a panic would lose it.
        let route = catch_unwind(AssertUnwindSafe(ask))
            .unwrap_or_else(|_| Route { decisions: Vec::new(), end: RouteEnd::Failed(panicked()) });
        if view.is_waiting() {
            return Some((event, view));
        }
        let readers = readers(shared, source, &event, &route);
        let (change, arrival) = (&event.change, event.arrival);
        let report = Routed { program, source, change, arrival, route: &route, readers: &readers };
        for observer in &shared.observers {
            observer.routed(&report);
        }
        if let Some(intake) = wiring.intake(&*shared.environment) {
            intake.routed(event.source, change, &route);
        }
        warn_of_mapper(shared, &wiring, &event, &route);
        deliver(shared, &wiring, event, &route, &readers);
        if !readers.is_empty() || !matches!(route.end, RouteEnd::Unchanged { .. } | RouteEnd::Dropped { .. }) {
            shared.environment.nudge();
        }
        if scheduler::is_hurried() {
            break;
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
    source.section == Section::For && change.after().is_none() && source.has_selector()
}

/// The keys that the event wakes only because they had read its object.
fn readers(shared: &Shared, source: &Source, event: &Waiting, route: &Route) -> BTreeSet<Key> {
    let has_passed = match route.end {
        RouteEnd::Dropped { .. } => false,
        // A change that the reconciler's fields do not show may still move an object into or out of a search.
        RouteEnd::Unchanged { .. } => source.predicates.is_empty(),
        RouteEnd::Keys(_) | RouteEnd::Unmapped(_) | RouteEnd::Failed(_) => true,
    };
    if !has_passed || !source.wakes_readers_after_predicates() {
        return BTreeSet::new();
    }
    let woken = if let RouteEnd::Keys(keys) = &route.end { &keys[..] } else { &[] };
    shared.state().readers_of(&source.kind, event, woken)
}

/// An event that its mapper keeps failing on has no key, so the warning goes to its own object.
fn warn_of_mapper(shared: &Shared, wiring: &Wiring, event: &Waiting, route: &Route) {
    if let (RouteEnd::Failed(failure), Some(object)) = (&route.end, event.change.after())
        && matches!(event.failures, RETRIES_UNTIL_WARNING | RETRIES_UNTIL_REMINDERS..)
        && shared.state().schedule.portion.holds(object.key())
        && shared.state().troubles.may_warn_of_mapper(shared.now())
    {
        let cause = format!("its changes reach no key, because the mapper fails: {failure}");
        let cause = public_cause(shared, wiring, &route.decisions, cause);
        warn(shared, &wiring.sources()[event.source].kind, object, "MapperFailed", cause);
    }
}

fn deliver(shared: &Shared, wiring: &Arc<Wiring>, mut event: Waiting, route: &Route, readers: &BTreeSet<Key>) {
    let (source, misses) = (&wiring.sources()[event.source], misses(wiring, route));
    let (mut state, now) = (shared.state(), shared.now());
    if !Arc::ptr_eq(state.wiring(), wiring) {
        return state.inherit(source, &event);
    }
    let target = |event: &Waiting| Target::new(&source.kind, event.change.object().key());
    for key in readers {
        state.wake_routed(key, Cause::Read(target(&event)), &source.kind, &event, now);
    }
    state.thin_out(readers);
    match &route.end {
        RouteEnd::Failed(_) => return state.schedule.retry_event(event, now),
        RouteEnd::Keys(keys) => {
            let keys = &*state.held_of(keys, &event, now);
            if may_have_left(source, &event.change) && !keys.is_empty() {
                state.records.mark_releasable(event.change.object().key());
            }
            state.note_routed(keys, &source.kind, &mut event);
            for key in keys {
                state.wake_routed(key, Cause::Event(target(&event)), &source.kind, &event, now);
            }
        }
        RouteEnd::Unchanged { .. } | RouteEnd::Dropped { .. } => state.note_dropped(&event, now),
        RouteEnd::Unmapped(_) => {}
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
            Ok(query) => shared.find(kind, &query),
            Err(_) => return false,
        },
    };
    !answer.iter().map(Object::content).eq(read.objects().iter().map(Object::content))
}
