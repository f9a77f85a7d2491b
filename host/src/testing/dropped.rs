//! For `--faults`: a second look at each event that a predicate dropped.

use std::sync::Arc;

use super::ask::{Asker, dropper, keys};
use super::error::CaseError;
use super::matching::shown;
use super::server::Commit;
use super::world::World;
use crate::controller::Environment;
use crate::decide::{Answer, Attempt, Lowering, Moment, Planned, Screening, Seed, Step};
use crate::manifest::Program;
use crate::model::{Action, Key, Object, Target, same_value};

/// Fails if a predicate drops this change although it gives a key something new to do.
pub fn dropped_too_eagerly(program: &Arc<Program>, world: &Arc<World>, commit: &Commit) -> Result<(), CaseError> {
    let target = Target::new(&commit.kind, commit.object.key());
    let moment = Moment { now_ms: world.lock().server.now_ms, seed: Seed([0; 32]) };
    let asker = |object| Asker { program, world, instead: Some((&target, object)), moment };
    let screened = asker(commit.after()).routes(commit, Screening::Screen);
    let Some((policy, reason)) = screened.iter().find_map(dropper) else { return Ok(()) };
    let is_tracked = program.manifest.sources_of(&commit.kind).any(|source| source.track);
    let is_subject =
        |key: &Key| program.manifest.primary().is_some_and(|primary| Target::new(&primary.kind, key) == target);
    for key in keys(&asker(commit.after()).routes(commit, Screening::Pass)).difference(&keys(&screened)) {
        // A key that read the object is woken whatever the predicates say.
        if is_tracked && !is_subject(key) {
            continue;
        }
        let before = to_do(asker(commit.before.as_ref()), key);
        let new: Vec<_> =
            to_do(asker(commit.after()), key).into_iter().filter(|action| !before.contains(action)).collect();
        if !new.is_empty() {
            return Err(CaseError::DroppedTooEagerly {
                dropped: format!("predicate {policy} dropped an event of {target} ({reason})"),
                key: (*key).clone(),
                actions: new.iter().map(|action| shown(&serde_json::json!(action))).collect(),
            });
        }
    }
    Ok(())
}

/// The actions of the key's plan that would change something.
fn to_do(asker: Asker<'_>, key: &Key) -> Vec<Action> {
    let Ok(Planned { decision, checked: Ok(checked) }) = asker.reconcile(key, Attempt::default()) else {
        return Vec::new();
    };
    let Ok(Answer::Plan(plan)) = decision.answer else { return Vec::new() };
    let changes = |step: &Step| {
        let Step::Act { target, action } = step else { return true };
        let current = checked.seen.get(target);
        let lowering = Lowering {
            controller: &asker.program.manifest.name,
            target,
            kind_info: asker.world.kind_info(&target.kind),
            current,
            generation: current.and_then(Object::generation),
            guarded: false,
            now_ms: asker.moment.now_ms,
        };
        lowering.lower(action).ok().flatten().is_some_and(|lowered| {
            lowered.predicted.zip(current).is_none_or(|(after, before)| !same_value(&before.to_value(), &after))
        })
    };
    plan.actions.into_iter().zip(&checked.steps).filter(|(_, step)| changes(step)).map(|(action, _)| action).collect()
}
