//! One turn of one key: find its object, decide, check, execute, and schedule the next.

use std::sync::Arc;

use super::conclude::{Conclusion, Findings, conclude};
use super::queue::{Cause, Turn};
use super::report::{End, Pass, Reconciled};
use super::rivals;
use super::shared::Shared;
use super::view::CacheView;
use super::wiring::Wiring;
use super::write::execute;
use crate::decide::{Attempt, Decision, Input, Planned, plan};
use crate::model::{Failure, FailureKind, Key, Kind, Object, Target, Time};

/// What a key stands for when its turn comes.
enum Subject {
    Present(Kind, Object),
    Released(Kind, Object),
    /// Gone, or the controller has no `for`.
    None,
    NotOurs,
}

/// Sets `concluded` once the key is given back.
pub(super) async fn reconcile(shared: &Arc<Shared>, turn: &Turn, concluded: &mut bool) {
    let started = shared.now();
    let wiring = shared.state().wiring().clone();
    let mut findings = Findings::default();
    let pass = match run(shared, turn, &wiring, &mut findings).await {
        Ok(pass) => pass,
        Err(failure) => Pass { decision: None, steps: Vec::new(), end: End::Failed(failure) },
    };
    let is_large = pass.decision.as_ref().is_some_and(Decision::is_large);
    shared.aside(is_large, async { finish(shared, turn, pass, findings, &wiring, started, concluded) }).await;
}

/// It takes the pass, since even to free a large one takes a while.
fn finish(
    shared: &Shared,
    turn: &Turn,
    pass: Pass,
    findings: Findings,
    wiring: &Wiring,
    started: Time,
    concluded: &mut bool,
) {
    let Conclusion { hot_loop, waits, ending_namespaces } = conclude(shared, turn, &pass, findings, wiring, concluded);
    let now = shared.now();
    let report = Reconciled {
        program: &wiring.program,
        turn,
        pass: &pass,
        hot_loop: hot_loop.as_ref(),
        ending_namespaces: &ending_namespaces,
        waits,
        now,
        took: now.saturating_sub(started),
    };
    for observer in &shared.observers {
        observer.reconciled(&report);
    }
    if let Some(intake) = wiring.intake(&*shared.environment) {
        intake.reconciled(&turn.key, pass);
    }
}

async fn run(
    shared: &Arc<Shared>,
    turn: &Turn,
    wiring: &Arc<Wiring>,
    findings: &mut Findings,
) -> Result<Pass, Failure> {
    let key = &turn.key;
    let skipped = |why| Pass { decision: None, steps: Vec::new(), end: End::Skipped(why) };
    resolve_ambiguous_writes(shared, key, wiring).await?;
    let (object, released) = match subject(shared, key, wiring).await? {
        Subject::Present(kind, object) => (Some((kind, object)), false),
        Subject::Released(kind, object) => (Some((kind, object)), true),
        Subject::None => (None, false),
        Subject::NotOurs => {
            let mut state = shared.state();
            state.journal.forget(key);
            state.calls.retain_polls(key, &Default::default(), false);
            state.series.forget(key);
            return Ok(skipped("the object is outside the `for` source"));
        }
    };
    let attempt = {
        let mut state = shared.state();
        let calls = state.calls.progress(key, object.as_ref().map(|(_, object)| object.uid()));
        let polls = state.calls.polls(key, object.as_ref().map(|(_, object)| object.uid()), shared.now());
        let changes = state.changes_for(key);
        Attempt { refusals: state.records.refusals(key).to_vec(), released, calls, polls, changes }
    };
    let input = Input::Reconcile { key: key.clone(), object, attempt };
    let Planned { decision, checked } = decide(shared, key, input, wiring).await?;
    if let Ok(plan) = &checked {
        findings.rivals = rivals::look_up(shared, key, plan).await;
    }
    {
        let mut state = shared.state();
        if !Arc::ptr_eq(state.wiring(), wiring) {
            state.schedule.wake(key, Cause::Start, shared.now());
            return Ok(skipped("the controller was reloaded meanwhile"));
        }
        if let Ok(plan) = &checked {
            findings.chain = state.expect_creations(turn, plan, shared.now());
        }
    }
    let (end, steps) = match checked {
        Ok(plan) => (End::Planned(plan.outcome.clone()), execute(shared, wiring, &decision, plan).await),
        Err(failure) => (End::Failed(failure), Vec::new()),
    };
    Ok(Pass { decision: Some(decision), steps, end })
}

/// A write that got no clear reply may have happened, and the policy must see it if so.
async fn resolve_ambiguous_writes(shared: &Shared, key: &Key, wiring: &Wiring) -> Result<(), Failure> {
    let ambiguous = shared.state().own_writes.ambiguous(key);
    for (target, last) in ambiguous {
        // A reload may have taken away a kind or a namespace, and with it the right to read the object.
        let mut sources = wiring.program.manifest.sources_of(&target.kind);
        if sources.any(|source| source.covers_namespace(target.key.namespace()))
            && let Err(error) = shared.read_live(key, &target, last.as_ref()).await
        {
            return Err(unanswered(format!("could not learn whether the write to {target} happened: {error}")));
        }
        shared.state().own_writes.resolved(key, &target);
    }
    Ok(())
}

/// Absence from the cache may be a selector's doing or a late watch's, so only a live read says "deleted".
async fn subject(shared: &Shared, key: &Key, wiring: &Wiring) -> Result<Subject, Failure> {
    let Some(primary) = wiring.program.manifest.primary() else { return Ok(Subject::None) };
    let kind = primary.kind.clone();
    if key.namespace().is_some() {
        wiring.require_served(&kind, key.namespace())?;
    }
    if let Some(object) = shared.state().subject_for_reconciler(key) {
        return Ok(Subject::Present(kind, object));
    }
    if !primary.covers_namespace(key.namespace()) {
        return Ok(Subject::NotOurs);
    }
    let target = Target::new(&kind, key);
    let live = match shared.read_live(key, &target, None).await {
        Ok(Some(live)) => live,
        Ok(None) => return Ok(Subject::None),
        Err(error) => return Err(unanswered(format!("could not learn whether {target} exists: {error}"))),
    };
    let mut state = shared.state();
    if wiring.informers[0].iter().any(|informer| informer.scope.matches(&live)) {
        match state.subject_for_reconciler(key) {
            Some(object) => Ok(Subject::Present(kind, object)),
            None => Err(unanswered(format!("{target} changed as it was read"))),
        }
    } else if state.records.is_releasable(key) {
        Ok(Subject::Released(kind, live))
    } else {
        Ok(Subject::NotOurs)
    }
}

fn unanswered(message: String) -> Failure {
    Failure::new(FailureKind::Unanswered, message)
}

async fn decide(shared: &Arc<Shared>, key: &Key, input: Input, wiring: &Arc<Wiring>) -> Result<Planned, Failure> {
    let (view, moment) = (CacheView::new(shared, wiring.clone(), Some(key.clone())), shared.environment.moment());
    let (shared, key, program) = (shared.clone(), key.clone(), wiring.program.clone());
    let call = move |view: &mut CacheView| {
        // What it reads now is noted as it reads, and what it does not read no longer matters.
        shared.state().records.forget_reads(&key);
        plan(&program, input.clone(), moment, view)
    };
    view.ask(call).await
}
