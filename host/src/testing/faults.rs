//! `--faults`: the same case with a restart or a refusal at each write, and a second look at dropped events.

use std::sync::Arc;

use super::ask::{Asker, dropper, keys};
use super::case::{Act, Case};
use super::end_state::{Comparison, EndState};
use super::matching::{section, shown};
use super::run::Run;
use super::server::{Commit, Server};
use super::world::{Fault, Reply, Sent};
use crate::decide::{Answer, Attempt, Lowering, Moment, Screening, Seed, Step};
use crate::manifest::Program;
use crate::model::{Action, Key, Object, Target, same_value};

/// How many other seeds show what depends on chance.
const OTHER_SEEDS: u64 = 3;

/// For a case that passes. Returns how many runs with a fault ended as they should.
pub fn run_with_faults(case: &Case, programs: &[Arc<Program>]) -> Result<usize, String> {
    let mut plain = Run::start(case, programs, case.seed)?;
    plain.doubts_predicates = true;
    let mut runs = 0;
    for (index, step) in case.steps.iter().enumerate() {
        plain.take(index)?;
        if !matches!(step.act, Act::Settle(_)) {
            continue;
        }
        let described = |sent: &Sent| (sent.to_string(), matches!(sent.result, Reply::Refused { .. }));
        let writes: Vec<_> = plain.world.lock().journal.writes.iter().map(described).collect();
        if writes.is_empty() {
            continue;
        }
        let end_with = |seed, fault| {
            let mut run = Run::start(case, programs, seed)?;
            (0..index).try_for_each(|earlier| run.take(earlier).map(drop))?;
            run.world.lock().fault = fault;
            run.take(index).map(|_| EndState::of(&run.world.lock().server))
        };
        // A case that names a generated object fails with any other seed.
        let by_chance = (1..=OTHER_SEEDS).filter_map(|offset| end_with(case.seed.wrapping_add(offset), None).ok());
        let expected = EndState::of(&plain.world.lock().server);
        let comparison = Comparison::new(expected, &by_chance.collect::<Vec<_>>(), &case.may_differ);
        for (number, (write, is_refused)) in writes.iter().enumerate() {
            let refusal = (!is_refused).then_some((Fault::Refuse(number), "one refusal of"));
            for (fault, what) in [(Fault::RestartAfter(number), "a restart after")].into_iter().chain(refusal) {
                let circumstance = format!("with {what} write {} ({write})", number + 1);
                let found = end_with(case.seed, Some(fault)).map_err(|problem| format!("{circumstance}: {problem}"))?;
                let differences = comparison.differences(&found);
                if !differences.is_empty() {
                    return Err(section(
                        format!("{}: {circumstance}, it ends differently:", case.place_of(index)),
                        differences,
                    ));
                }
                runs += 1;
            }
        }
    }
    Ok(runs)
}

/// Fails if a predicate drops this change although it gives a key something new to do.
pub fn dropped_too_eagerly(program: &Program, server: &Server, commit: &Commit) -> Result<(), String> {
    let target = Target::new(&commit.kind, commit.object.key());
    let moment = Moment { now_ms: server.now_ms, seed: Seed([0; 32]) };
    let asker = |object| Asker { program, server, instead: Some((&target, object)), moment };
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
            let heading = format!(
                "predicate {policy} dropped an event of {target} ({reason}) that changes the plan of {key}, by:"
            );
            return Err(section(heading, new.iter().map(|action| shown(&serde_json::json!(action)))));
        }
    }
    Ok(())
}

/// The actions of the key's plan that would change something.
fn to_do(asker: Asker<'_>, key: &Key) -> Vec<Action> {
    let Ok((decision, Ok(checked))) = asker.reconcile(key, Attempt::default()) else { return Vec::new() };
    let Ok(Answer::Plan(plan)) = decision.answer else { return Vec::new() };
    let changes = |step: &Step| {
        let Step::Act { target, action } = step else { return true };
        let current = checked.seen.get(target);
        let lowering = Lowering {
            controller: &asker.program.manifest.name,
            target,
            kind_info: asker.server.kinds.kind_info(&target.kind),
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
