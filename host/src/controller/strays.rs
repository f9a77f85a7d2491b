//! Finds the objects that keep the controller's finalizer outside its selectors, where no watch shows them.
//!
//! The invariant: an object is released only if `managedFields` shows that this controller added a finalizer to it. The
//! name proves nothing, since two controllers may share it and split a kind by selector. All else gets a warning.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::queue::{Cause, Waits};
use super::shared::Shared;
use super::view::CacheView;
use super::warn::warn;
use super::wiring::Wiring;
use crate::cache::Scope;
use crate::decide::{Answer, Attempt, Input, field_manager, plan};
use crate::manifest::Verb;
use crate::model::{Action, ApiError, Finalized, Key, Kind, Object, Shards, Target};

/// Of the objects that keep one finalizer, so many are read live and get an Event.
const MOST_NAMED: usize = 100;
/// So many finalizers that do not seem to be the controller's are looked into.
const MOST_FINALIZERS: usize = 64;
const WAY_OUT: &str = "make it match again, or remove the finalizer: by hand, or with `trimtab release --all` once the \
                       controller is stopped";

/// What one list showed.
#[derive(Default)]
pub struct Sweep {
    /// How many objects are being released.
    pub releasing: usize,
    /// A sentence for each finalizer that nothing will remove.
    pub stranded: Vec<String>,
    /// The same where another controller has added it, and may well be running.
    pub of_others: Vec<String>,
}

/// Who `managedFields` says added a finalizer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Adder {
    This,
    Unknown,
    OtherController,
}

#[derive(Default)]
struct Holders {
    count: usize,
    named: Vec<Key>,
}

#[derive(Default)]
struct Census {
    releasing: usize,
    /// The finalizers that this controller has added to any object, selected or not.
    own: BTreeSet<String>,
    /// Of the objects that no source shows.
    unselected: BTreeMap<(String, Adder), Holders>,
}

/// The selecting sources on whose kind the controller may put finalizers, without their selectors.
pub(super) fn scopes(shared: &Shared) -> BTreeSet<Scope> {
    if shared.state().schedule.portion.held().is_some_and(Shards::is_empty) {
        return BTreeSet::new();
    }
    let wiring = shared.state().wiring().clone();
    let manifest = &wiring.program.manifest;
    let mut scopes = BTreeSet::new();
    for source in manifest.sources.iter().filter(|it| it.has_selector() && manifest.allows(&it.kind, Verb::Finalizers))
    {
        for scope in Wiring::scopes(source, shared.environment.kind_info(&source.kind)) {
            scopes.insert(Scope { labels: <_>::default(), field_selector: <_>::default(), ..scope });
        }
    }
    scopes
}

/// With `releases`, each object that has left `for` with the controller's finalizer is handed to the reconciler.
pub(super) async fn sweep(shared: &Arc<Shared>, scope: &Scope, releases: bool) -> Result<Sweep, ApiError> {
    let (kind, mut census) = (&scope.kind, Census::default());
    let mut count = |object: Finalized| census.count(shared, kind, object, releases);
    shared.environment.finalized(scope, &mut count).await?;

    let mut sweep = Sweep { releasing: census.releasing, ..Sweep::default() };
    for ((finalizer, adder), holders) in census.unselected {
        let sample = Target::new(kind, &holders.named[0]);
        if !census.own.contains(&finalizer) && !would_remove(shared, &sample, &finalizer).await? {
            continue;
        }
        if adder == Adder::OtherController {
            let what = sentence(kind, &finalizer, &holders);
            sweep
                .of_others
                .push(format!("{what}. Another controller added it; if that has gone, use `trimtab release`"));
            continue;
        }
        let why = match adder {
            Adder::This => "this controller added it, and has not removed it",
            _ => "managedFields does not show that this controller added it, so it stays",
        };
        let holders = confirm(shared, kind, &finalizer, holders, why).await?;
        if !holders.named.is_empty() {
            let what = sentence(kind, &finalizer, &holders);
            sweep.stranded.push(format!("{what}; {why}. To let an object be deleted, {WAY_OUT}"));
        }
    }
    Ok(sweep)
}

impl Census {
    fn count(&mut self, shared: &Shared, kind: &Kind, Finalized { key, finalizers }: Finalized, releases: bool) {
        let ours = field_manager(&shared.name, &[]);
        let finalizers = Vec::from_iter(finalizers.into_iter().map(|(name, managers)| (name, adder(&managers, &ours))));
        let own = || finalizers.iter().filter(|(_, adder)| *adder == Adder::This).map(|(name, _)| name.clone());
        self.own.extend(own());

        let mut state = shared.state();
        if !state.schedule.portion.holds(&key) {
            return;
        }
        if is_primary(state.wiring(), kind) && own().next().is_some() && state.subject(&key).is_none() {
            if releases {
                // The reconcile reads it live, so one that has only yet to reach the cache is not released.
                state.records.mark_releasable(&key);
                state.schedule.wake(&key, Cause::Start, shared.now());
                shared.environment.nudge();
            }
            if state.schedule.queue().waits(&key) != Waits::default() {
                self.releasing += 1;
                return;
            }
        }
        if state.get(kind, &key).is_some() {
            return;
        }
        drop(state);
        for group in finalizers {
            if self.unselected.len() < MOST_FINALIZERS
                || self.unselected.contains_key(&group)
                || self.own.contains(&group.0)
            {
                let holders = self.unselected.entry(group).or_default();
                holders.count += 1;
                if holders.named.len() < MOST_NAMED {
                    holders.named.push(key.clone());
                }
            }
        }
    }
}

fn is_primary(wiring: &Wiring, kind: &Kind) -> bool {
    wiring.program.manifest.primary().is_some_and(|primary| primary.kind == *kind)
}

/// `OURS/NAME` may be one of this controller's named applies, but also another controller in a namespace of its name.
fn adder(managers: &[String], ours: &str) -> Adder {
    let is_other = |manager: &String| manager.starts_with("trimtab/") && !manager.starts_with(&format!("{ours}/"));
    if managers.iter().any(|manager| manager == ours) {
        Adder::This
    } else if managers.iter().any(is_other) {
        Adder::OtherController
    } else {
        Adder::Unknown
    }
}

/// No manifest names a controller's finalizers, so its reconciler is asked what it would do on releasing this object.
/// That call leaves no trace: its plan is not carried out, and no observer hears of it.
async fn would_remove(shared: &Arc<Shared>, target: &Target, finalizer: &str) -> Result<bool, ApiError> {
    let wiring = shared.state().wiring().clone();
    if !is_primary(&wiring, &target.kind) {
        return Ok(false);
    }
    let Some(object) = shared.environment.fetch(target).await? else { return Ok(false) };
    let (object, attempt) = (Some((target.kind.clone(), object)), Attempt { released: true, ..Attempt::default() });
    let (input, moment) = (Input::Reconcile { key: target.key.clone(), object, attempt }, shared.environment.moment());
    let (program, finalizer) = (wiring.program.clone(), finalizer.to_owned());
    let removes = move |view: &mut CacheView| {
        let is_removal = |action: &Action| matches!(action, Action::RemoveFinalizer { name, .. } if *name == finalizer);
        let answer = plan(&program, input.clone(), moment, view).decision.answer;
        matches!(answer, Ok(Answer::Plan(plan)) if plan.actions.iter().any(is_removal))
    };
    Ok(CacheView::new(shared, wiring, None).ask(removes).await == Ok(true))
}

/// Warns of each named object that is still stranded. The cache may lack one only because its watch is late.
async fn confirm(
    shared: &Shared,
    kind: &Kind,
    finalizer: &str,
    listed: Holders,
    why: &str,
) -> Result<Holders, ApiError> {
    let wiring = shared.state().wiring().clone();
    let mut holders = Holders { count: listed.count, named: Vec::new() };
    for key in listed.named {
        let live = shared.environment.fetch(&Target::new(kind, &key)).await?;
        let Some(live) = live.filter(|live| is_stranded(&wiring, kind, live, finalizer)) else {
            holders.count -= 1;
            continue;
        };
        let message = format!(
            "it is outside the controller's selectors and keeps the finalizer {finalizer}; {why}. To let it be deleted, \
             {WAY_OUT}"
        );
        warn(shared, kind, &live, "FinalizersLeft", message);
        holders.named.push(key);
    }
    Ok(holders)
}

fn is_stranded(wiring: &Wiring, kind: &Kind, object: &Object, finalizer: &str) -> bool {
    object.finalizers().any(|name| name == finalizer)
        && !wiring.program.manifest.sources_of(kind).any(|source| source.selects(object))
}

fn sentence(kind: &Kind, finalizer: &str, Holders { count, named }: &Holders) -> String {
    let shown = Vec::from_iter(named.iter().take(3).map(ToString::to_string));
    let more = if *count > shown.len() { format!(" and {} more", count - shown.len()) } else { String::new() };
    format!("the finalizer {finalizer} is left on {} {}{more}, outside the selectors", kind.kind, shown.join(", "))
}
