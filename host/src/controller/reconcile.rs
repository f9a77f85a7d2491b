//! One turn of one key: find its object, decide, check, execute, and schedule the next.

use std::sync::Arc;
use std::time::Duration;

use super::execute::Execution;
use super::state::State;
use super::view::CacheView;
use super::{Controller, Effect, End, Pass, Reconciled, Wiring};
use crate::cache::{Known, Overlay, Unechoed};
use crate::controller::queue::{Cause, Ending, HotLoop, Origin, Turn};
use crate::decide::{Answer, Attempt, CheckedPlan, Decision, Input, check, decide};
use crate::manifest::Verb;
use crate::model::Notice;
use crate::model::{Failure, FailureKind, Key, Kind, Object, Outcome, Target, limits};

enum Subject {
    Present(Kind, Object),
    Released(Kind, Object),
    /// Gone, or the controller has no `for`.
    None,
    NotOurs,
}

impl Pass {
    fn without_plan(decision: Option<Decision>, end: End) -> Self {
        Self { decision, steps: Vec::new(), end }
    }

    fn had_its_object(&self) -> bool {
        let input = self.decision.as_ref().map(|decision| &decision.input);
        matches!(input, Some(Input::Reconcile { object: Some(_), attempt, .. }) if !attempt.released)
    }

    fn subject(&self) -> Option<&(Kind, Object)> {
        if let Input::Reconcile { object, .. } = &self.decision.as_ref()?.input { object.as_ref() } else { None }
    }
}

impl State {
    /// The key's object, for its reconciler. A finalizer may land on it at any time from now, even after it has left.
    fn hand_over(&mut self, key: &Key, kind: &Kind) -> Option<Object> {
        let object = self.subject(key)?;
        if self.wiring.program.manifest.allows(kind, Verb::Finalizers) {
            self.left.insert(key.clone());
        }
        Some(object)
    }
}

impl Controller {
    /// Sets `concluded` once the key is given back.
    pub(super) async fn reconcile(self: &Arc<Self>, turn: &Turn, concluded: &mut bool) {
        let started = self.environment.now();
        let wiring = self.state.lock().wiring.clone();
        let pass = self
            .pass(&turn.key, &wiring)
            .await
            .unwrap_or_else(|failure| Pass::without_plan(None, End::Failed(failure)));
        let hot_loop = self.conclude(turn, &pass, &wiring);
        *concluded = true;
        let (now, waits) = (self.environment.now(), self.waits(&turn.key));
        let (program, hot_loop) = (&*wiring.program, hot_loop.as_ref());
        let report = Reconciled { program, turn, pass: &pass, hot_loop, waits, now, took: now.saturating_sub(started) };
        self.observers.iter().for_each(|observer| observer.reconciled(&report));
    }

    async fn pass(self: &Arc<Self>, key: &Key, wiring: &Arc<Wiring>) -> Result<Pass, Failure> {
        self.resolve_doubts(key, wiring).await?;
        let (object, released) = match self.subject(key, wiring).await? {
            Subject::Present(kind, object) => (Some((kind, object)), false),
            Subject::Released(kind, object) => (Some((kind, object)), true),
            Subject::None => (None, false),
            Subject::NotOurs => {
                return Ok(Pass::without_plan(None, End::Skipped("the object is outside the `for` source")));
            }
        };
        let attempt = {
            let mut state = self.state.lock();
            let calls = state.calls.progress(key, object.as_ref().map(|(_, object)| object.uid()));
            Attempt { refusals: state.refusals.get(key).cloned().unwrap_or_default(), released, calls }
        };
        let (decision, checked) =
            self.plan(key, Input::Reconcile { key: key.clone(), object, attempt }, wiring).await?;
        if !Arc::ptr_eq(&self.state.lock().wiring, wiring) {
            self.state.lock().wake(key, Cause::Start, self.environment.now());
            return Ok(Pass::without_plan(None, End::Skipped("the controller was reloaded meanwhile")));
        }
        Ok(match checked {
            Err(failure) => Pass::without_plan(Some(decision), End::Failed(failure)),
            Ok(plan) => {
                let end = End::Planned(plan.outcome.clone());
                let steps = Execution::run(self, wiring, &decision, plan).await;
                Pass { decision: Some(decision), steps, end }
            }
        })
    }

    async fn plan(
        self: &Arc<Self>,
        key: &Key,
        input: Input,
        wiring: &Arc<Wiring>,
    ) -> Result<(Decision, Result<CheckedPlan, Failure>), Failure> {
        let moment = self.environment.moment();
        let mut view = CacheView::new(self, wiring.clone(), Some(key.clone()));
        loop {
            // What it reads now is noted as it reads, and what it does not read no longer matters.
            self.state.lock().dependents.forget(key);
            let (program, input) = (wiring.program.clone(), input.clone());
            let work = move || {
                let decision = decide(&program.manifest.sources, program.reconciler(), input, moment, &mut view);
                let checked = match &decision.answer {
                    Ok(Answer::Plan(plan)) => check(&program.manifest, &decision, plan, &mut view),
                    Ok(_) => Err(Failure::new(FailureKind::Invalid, "the reconciler returned no plan")),
                    Err(failure) => Err(failure.clone()),
                };
                (decision, checked, view)
            };
            let done = self.blocking(work).await;
            let (decision, checked, used) =
                done.ok_or_else(|| Failure::new(FailureKind::Trap, "the host panicked in this call"))?;
            if !used.is_waiting() {
                return Ok((decision, checked));
            }
            view = used;
            view.fetch().await;
        }
    }

    /// Reads an object live, and lays the answer over the cache. `last` is the state known before.
    pub(super) async fn refresh(
        &self,
        reader: &Key,
        target: &Target,
        last: Option<&Object>,
    ) -> Result<Option<Object>, crate::model::ApiError> {
        let lists = Overlay::lists(self.state.lock().wiring.informers_of(&target.kind));
        let live = self.environment.fetch(target).await?;
        if let Some(known) = live.clone().map(Known::Present).or_else(|| last.cloned().map(Known::Gone)) {
            self.state.lock().learn(
                &target.kind,
                Unechoed { known, writer: Some(reader.clone()), lists },
                self.environment.now(),
            );
        }
        Ok(live)
    }

    async fn resolve_doubts(&self, key: &Key, wiring: &Wiring) -> Result<(), Failure> {
        let doubts = self.state.lock().doubts.get(key).cloned().unwrap_or_default();
        // A reload may have taken away a kind or a namespace, and with it the means to read the object.
        let is_listed = |target: &Target| {
            wiring
                .program
                .manifest
                .sources_of(&target.kind)
                .any(|source| source.covers_namespace(target.key.namespace()))
        };
        for (target, last) in doubts.iter().filter(|(target, _)| is_listed(target)) {
            self.refresh(key, target, last.as_ref()).await.map_err(|error| {
                Failure::new(
                    FailureKind::Unanswered,
                    format!("could not learn whether the write to {target} happened: {error}"),
                )
            })?;
        }
        self.state.lock().doubts.remove(key);
        Ok(())
    }

    /// Absence from the cache may be a selector's doing or a late watch's, so only a live read says "deleted".
    async fn subject(&self, key: &Key, wiring: &Wiring) -> Result<Subject, Failure> {
        let Some(primary) = wiring.program.manifest.primary() else { return Ok(Subject::None) };
        let kind = primary.kind.clone();
        if let Some(object) = self.state.lock().hand_over(key, &kind) {
            return Ok(Subject::Present(kind, object));
        }
        if !primary.covers_namespace(key.namespace()) {
            return Ok(Subject::NotOurs);
        }
        let target = Target::new(&kind, key);
        let unknown =
            |error| Failure::new(FailureKind::Unanswered, format!("could not learn whether {target} exists: {error}"));
        Ok(match self.refresh(key, &target, None).await.map_err(unknown)? {
            None => Subject::None,
            Some(object) if wiring.informers[0].iter().any(|informer| informer.scope.matches(&object)) => {
                let overtaken = || Failure::new(FailureKind::Unanswered, format!("{target} changed as it was read"));
                let object = self.state.lock().hand_over(key, &kind).ok_or_else(overtaken)?;
                Subject::Present(kind, object)
            }
            Some(object) if self.state.lock().left.contains(key) => Subject::Released(kind, object),
            Some(_) => Subject::NotOurs,
        })
    }

    fn conclude(&self, turn: &Turn, pass: &Pass, wiring: &Wiring) -> Option<HotLoop> {
        let (key, now) = (&turn.key, self.environment.now());
        let mut state = self.state.lock();
        let effects = || pass.steps.iter().filter_map(|step| Some((step.target.as_ref()?, &step.effect)));
        let written = effects().filter_map(|(target, effect)| match effect {
            Effect::Written(fields) => Some((target.clone(), fields.clone())),
            _ => None,
        });
        let hot_loop = if turn.origin == Origin::Outside {
            state.breaker.reset(key);
            None
        } else {
            state.breaker.record(key, &written.collect::<Vec<_>>()).filter(|_| !pass.failed())
        };
        if matches!(pass.end, End::Planned(_)) {
            let refusals =
                effects().filter_map(
                    |(_, effect)| if let Effect::Refused(refusal) = effect { Some(refusal.clone()) } else { None },
                );
            match refusals.filter(|refusal| refusal.code != 0).collect::<Vec<_>>() {
                refusals if refusals.is_empty() => state.refusals.remove(key),
                refusals => state.refusals.insert(key.clone(), refusals),
            };
        }
        let timer = match pass.end {
            End::Planned(Outcome::RequeueAfterMs(ms)) => Some(Duration::from_millis(ms).max(limits::SHORTEST_TIMER)),
            _ => None,
        };
        let ending = if pass.failed() {
            Ending::Failed
        } else {
            Ending::Done { timer, slowed: hot_loop.as_ref().map(|hot| hot.delay) }
        };
        state.queue.finish(key, ending, now);
        state.attribute(now);

        state.objectless.remove(key);
        let waits = state.queue.waits(key);
        if !waits.queued && waits.due.is_none() && !state.calls.has_pending(key) {
            if !pass.had_its_object() {
                state.left.remove(key);
            }
            let saw_nothing =
                pass.decision.iter().flat_map(|decision| &decision.reads).all(|read| read.objects().is_empty());
            if wiring.program.manifest.primary().is_some() && pass.subject().is_none() && saw_nothing {
                state.dependents.forget(key);
                state.breaker.reset(key);
                state.refusals.remove(key);
                state.calls.forget_all(key);
            }
        }
        if pass.subject().is_none() && (state.dependents.has(key) || state.breaker.has(key)) {
            state.objectless.insert(key.clone());
        }

        if let Some(hot) = &hot_loop {
            let subject = pass.subject().map(|(kind, object)| (Target::new(kind, key), object.clone()));
            if let Some((target, object)) =
                subject.or_else(|| Some((hot.target.clone(), state.get(&hot.target.kind, &hot.target.key)?)))
            {
                let (controller, uid) = (self.name.clone(), object.uid().to_owned());
                self.environment.notify(Notice {
                    controller,
                    target,
                    uid,
                    is_news: false,
                    warning: true,
                    reason: "HotLoop".into(),
                    message: hot.message(),
                });
            }
        }
        hot_loop
    }
}
