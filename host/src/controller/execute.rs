//! Carries out a checked plan, one action after another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::ledger::Stamp;
use super::memo::Memo;
use super::{Controller, Effect, StepReport, Wiring};
use crate::cache::{Known, Overlay, Unechoed};
use crate::controller::queue::Cause;
use crate::decide::{Attempt, Call, CheckedPlan, Decision, Input, Lowered, Lowering, Step, added_owners};
use crate::model::Operation;
use crate::model::{Action, Change, FieldPath, Key, Kind, Object, Progress, Target, changed_paths, scan};
use crate::model::{ApiError, Notice, Written};

/// How often a write that the host guarded is tried on a fresh read, before the key backs off.
const MOST_REBASES: usize = 5;
/// How often a create with no reply is sent. Its name is fixed, so no more than one can succeed.
const MOST_CREATES: usize = 3;

pub(super) struct Execution<'a> {
    controller: &'a Arc<Controller>,
    wiring: &'a Wiring,
    key: &'a Key,
    subject: Option<&'a (Kind, Object)>,
    attempt: &'a Attempt,
    now_ms: u64,
    seen: HashMap<Target, Object>,
    /// `seen`, as the plan's writes and live reads have changed it.
    current: HashMap<Target, Object>,
    /// Objects that went when the plan removed their last finalizer. No later apply may bring them back.
    finalized: HashSet<Target>,
    owners: HashMap<String, (Kind, Object)>,
    /// By UID, what live reads have shown since the plan last met a conflict.
    confirmed: HashMap<String, Object>,
    has_changed: bool,
}

impl<'a> Execution<'a> {
    pub async fn run(
        controller: &'a Arc<Controller>,
        wiring: &'a Wiring,
        decision: &'a Decision,
        plan: CheckedPlan,
    ) -> Vec<StepReport> {
        let Input::Reconcile { key, object, attempt } = &decision.input else { return Vec::new() };
        let CheckedPlan { steps, keep_going, seen, owners, .. } = plan;
        let guarded_until: HashMap<Target, usize> =
            steps.iter().enumerate().filter_map(|(index, step)| Some((guards(step)?, index))).collect();
        let mut execution = Self {
            controller,
            wiring,
            key,
            subject: object.as_ref(),
            attempt,
            now_ms: decision.moment.now_ms,
            current: seen.clone(),
            seen,
            finalized: HashSet::new(),
            owners,
            confirmed: HashMap::new(),
            has_changed: false,
        };
        let mut reports = Vec::with_capacity(steps.len());
        for (index, step) in steps.into_iter().enumerate() {
            let report = match step {
                Step::Call { id, call } => {
                    StepReport { action: "call", target: None, effect: execution.call(id, *call) }
                }
                Step::Forget { id } => {
                    let known = controller.state.lock().calls.cancel(key, &id);
                    StepReport {
                        action: "forget",
                        target: None,
                        effect: if known { Effect::Done } else { Effect::Suppressed },
                    }
                }
                Step::Act { target, action } => {
                    let guarded = guarded_until.get(&target).is_some_and(|last| index <= *last);
                    let effect = execution.act(&target, &action, guarded).await.unwrap_or_else(|stop| stop);
                    StepReport { action: action.name(), target: Some(target), effect }
                }
            };
            let ends = match &report.effect {
                Effect::Stale(_) => true,
                // With no reply, each further write would only wait out its own time limit.
                Effect::Refused(refusal) => !keep_going || refusal.code == 0,
                _ => false,
            };
            reports.push(report);
            if ends {
                break;
            }
        }
        reports
    }

    fn call(&self, id: String, call: Call) -> Effect {
        let mut state = self.controller.state.lock();
        if state.calls.is_under_way(self.key, &id, &call, self.attempt.calls.get(&id) == Some(&Progress::Pending)) {
            return Effect::Suppressed;
        }
        let is = |object: Option<Object>, uid: &str| object.is_some_and(|object| object.uid() == uid);
        let owner = self.subject.map(|(_, object)| object.uid());
        if state.stopped || owner.is_some_and(|uid| !self.attempt.released && !is(state.subject(self.key), uid)) {
            return Effect::Stale("the reconciled object has gone, or the controller is stopping".into());
        }
        if !std::ptr::eq(&*state.wiring, self.wiring) {
            return Effect::Stale("the controller was reloaded, and may no longer grant the call".into());
        }
        let was_read_live = |pod: &Object| self.wiring.reads_live(&Kind::pod(), pod);
        if let crate::model::Peer::Pod(pod) = &call.request.peer
            && !self.seen.get(&Target::new(&Kind::pod(), &pod.key)).is_some_and(was_read_live)
            && !state.get(&Kind::pod(), &pod.key).is_some_and(|pod| call.destination.leads_to(&pod))
        {
            return Effect::Stale(format!("Pod {} has gone, or has another address", pod.key));
        }
        let (controller, key, name) = (Arc::downgrade(self.controller), self.key.clone(), id.clone());
        state.calls.start(self.key, owner, &id, call, |call, ticket, delay| {
            let done = move |progress| {
                let Some(controller) = controller.upgrade() else { return };
                let mut state = controller.state.lock();
                if state.calls.finish(&key, &name, ticket, progress) {
                    state.wake(&key, Cause::Call(name), controller.environment.now());
                    controller.environment.nudge();
                }
            };
            self.controller.environment.call(call, delay, Box::new(done))
        });
        Effect::Done
    }

    /// Both sides are effects; the error side lets a helper end the action.
    async fn act(&mut self, target: &Target, action: &Action, guarded: bool) -> Result<Effect, Effect> {
        match action {
            Action::RequireUnchanged { .. } => return self.require_unchanged(target).await,
            Action::Notify { warning, reason, message, .. } => {
                let object = self.current.get(target).or_else(|| self.seen.get(target)).ok_or(Effect::Suppressed)?;
                let (controller, uid) = (self.controller.name.clone(), object.uid().to_owned());
                let (warning, reason, message) = (*warning, reason.clone(), message.clone());
                self.controller.environment.notify(Notice {
                    controller,
                    target: target.clone(),
                    uid,
                    is_news: self.has_changed,
                    warning,
                    reason,
                    message,
                });
                return Ok(Effect::Done);
            }
            Action::Apply { .. } if self.finalized.contains(target) => return Ok(Effect::Suppressed),
            _ => {}
        }
        let mut rebases = 0;
        loop {
            let before = self.current.get(target).filter(|_| !matches!(action, Action::Create { .. })).cloned();
            let generation = self.seen.get(target).or(before.as_ref()).and_then(Object::generation);
            let lowering = Lowering {
                controller: &self.controller.name,
                target,
                kind_info: self.controller.environment.kind_info(&target.kind),
                current: before.as_ref(),
                generation,
                guarded,
                now_ms: self.now_ms,
            };
            let unsendable = |why| Effect::Refused(ApiError::NotSent(why).against(target));
            let lowered = lowering.lower(action).map_err(unsendable)?.ok_or(Effect::Suppressed)?;
            let memo = |object: &Object| Memo::new(action, generation, &lowered, object);
            let repeatable = matches!(lowered.write.operation, Operation::Apply { .. } | Operation::Patch { .. });
            if let Some(before) = before.as_ref().filter(|_| repeatable) {
                let memo = memo(before);
                if self.controller.state.lock().memos.knows(before, memo) {
                    return Ok(Effect::Suppressed);
                }
            }
            self.confirm_owners(lowered.predicted.as_ref(), before.as_ref()).await?;
            match self.send(&lowered, before.as_ref()).await {
                Ok(None) => return Ok(self.pretend(target, before, lowered.predicted)),
                Ok(Some((known, exact))) => {
                    // A JSON Patch may do something new each time, unless it just did nothing.
                    let idle = |after: &Object| before.as_ref().is_some_and(|before| before.same_version(after));
                    if let Known::Present(after) = &known
                        && repeatable
                        && exact
                        && (lowered.footprint.is_some() || idle(after))
                    {
                        let memo = memo(after);
                        let mut state = self.controller.state.lock();
                        if state.wiring.reads_live(&target.kind, after) {
                            state.memos.remember_unwatched(after, memo);
                        } else if state.get(&target.kind, &target.key).is_some_and(|shown| shown.uid() == after.uid()) {
                            // If its deletion had been heard already, nothing would ever drop the memo.
                            state.memos.remember(after, memo);
                        }
                    }
                    return Ok(self.advance(target, action, before.as_ref(), known));
                }
                Err(error) if error.code() == Some(409) && lowered.rebase && rebases < MOST_REBASES => {
                    rebases += 1;
                    let live = self.read_live(target, before.as_ref()).await?;
                    let moved = |live: &Object| {
                        before.as_ref().is_some_and(|before| before.uid() == live.uid() && !before.same_version(live))
                    };
                    let live = live.filter(moved).ok_or_else(|| Effect::Refused(error.against(target)))?;
                    if lowered.sets_owners && before.as_ref().is_some_and(|before| !before.owners().eq(live.owners())) {
                        return Err(Effect::Stale(format!("the owners of {target} have changed")));
                    }
                    if before.is_some_and(|before| before.generation() != live.generation()) {
                        let stamp = Stamp::of(&target.kind, &Change::Created(live.clone()));
                        self.controller.state.lock().overtaken(self.key, stamp);
                    }
                    self.confirmed.clear();
                    self.current.insert(target.clone(), live);
                }
                Err(error) => return Err(Effect::Refused(error.against(target))),
            }
        }
    }

    async fn read_live(&self, target: &Target, last: Option<&Object>) -> Result<Option<Object>, Effect> {
        let unread = |error| Effect::Stale(format!("could not read {target}: {error}"));
        self.controller.refresh(self.key, target, last).await.map_err(unread)
    }

    async fn require_unchanged(&mut self, target: &Target) -> Result<Effect, Effect> {
        let stale = || Effect::Stale(format!("{target} has changed"));
        let expected = self.current.get(target).ok_or_else(stale)?;
        let live = self.read_live(target, Some(expected)).await?.ok_or_else(stale)?;
        let state = |object: &Object| (object.uid().to_owned(), object.generation(), object.is_terminating());
        if state(&live) != state(expected) || expected.generation().is_none() && !live.same_version(expected) {
            return Err(stale());
        }
        self.confirmed.insert(live.uid().to_owned(), live);
        Ok(Effect::Done)
    }

    /// The owner's watch may lag behind its children's. A child made for an owner that has gone is deleted at
    /// once, and a reference put back after an orphaning delete destroys what the user asked to keep.
    async fn confirm_owners(&mut self, after: Option<&Value>, before: Option<&Object>) -> Result<(), Effect> {
        let added: Vec<_> = after.into_iter().flat_map(|after| added_owners(after, before)).collect();
        for uid in added.into_iter().filter_map(|reference| reference["uid"].as_str()) {
            let Some((kind, owner)) = self.owners.get(uid) else { continue };
            let target = Target::new(kind, owner.key());
            let live = match self.confirmed.get(uid) {
                Some(live) => live.clone(),
                None => {
                    let same = |live: &Object| live.uid() == uid && live.is_terminating() == owner.is_terminating();
                    let live = self.read_live(&target, Some(owner)).await?.filter(same);
                    live.ok_or_else(|| Effect::Stale(format!("{target} has been deleted")))?
                }
            };
            if live.is_terminating() && live.finalizers().any(|name| name == "foregroundDeletion" || name == "orphan") {
                return Err(Effect::Suppressed);
            }
            self.confirmed.insert(uid.to_owned(), live);
        }
        Ok(())
    }

    /// Returns the object's new state and whether this write alone made it, or `None` in a dry run.
    async fn send(&self, lowered: &Lowered, before: Option<&Object>) -> Result<Option<(Known, bool)>, ApiError> {
        let Controller { environment, ledger, state, name, .. } = &**self.controller;
        let (write, target) = (&lowered.write, &lowered.write.target);
        let lists = Overlay::lists(state.lock().wiring.informers_of(&target.kind));
        let flight = ledger.begin(target);
        let removes = matches!(write.operation, Operation::Delete { .. } | Operation::Evict { .. });
        let doubt = |_: &ApiError| {
            let mut state = state.lock();
            state.doubts.entry(self.key.clone()).or_default().insert(target.clone(), before.cloned());
            // It may have set fields that only sending an earlier apply again would remove.
            before.inspect(|before| state.memos.forget(before));
        };
        let mut reply = environment.write(write).await;
        let mut doubted = false;
        for _ in 1..if matches!(write.operation, Operation::Create(_)) { MOST_CREATES } else { 0 } {
            if reply.as_ref().is_err_and(|error| error.code().is_none() || error.code() == Some(504)) {
                doubted = true;
                reply = environment.write(write).await;
            }
        }
        let reply = match reply {
            Err(error) if error.is_absent() && removes => Written::Gone,
            Err(error) if error.code() == Some(409) && doubted => Written::Accepted { version: None },
            Err(error) if error.is_ambiguous() || doubted => return Err(error).inspect_err(doubt),
            reply => reply?,
        };
        let (after, exact) = match reply {
            Written::Withheld => return Ok(None),
            Written::Gone => (None, true),
            Written::Object(object) => (Some(object).filter(|object| !has_gone(object, removes)), true),
            Written::Accepted { version } => {
                let live = environment.fetch(target).await.inspect_err(doubt)?;
                let live = live.filter(|live| before.is_none_or(|before| before.uid() == live.uid()));
                let exact = version.is_none_or(|version| live.as_ref().is_some_and(|live| live.version() == version));
                (live, exact)
            }
        };
        let known = after.map(Known::Present).or_else(|| before.cloned().map(Known::Gone));
        let known = known.ok_or_else(|| ApiError::new(404, "NotFound", "it was deleted as soon as it was created"))?;
        if exact {
            flight.landed(&known, name);
        }
        state.lock().learn(
            &target.kind,
            Unechoed { known: known.clone(), writer: Some(self.key.clone()), lists },
            environment.now(),
        );
        Ok(Some((known, exact)))
    }

    fn advance(&mut self, target: &Target, action: &Action, before: Option<&Object>, known: Known) -> Effect {
        let fields = self.wiring.fields_of(&target.kind);
        let tree = |object: &Object| serde_json::from_str(&object.show(fields)).unwrap_or_default();
        let changed = match (before, &known) {
            (Some(before), Known::Present(after)) => changed_paths(&tree(before), &tree(after)),
            _ => vec![FieldPath(vec!["metadata".into(), "uid".into()])],
        };
        match known {
            Known::Present(after) => drop(self.current.insert(target.clone(), after)),
            Known::Gone(_) => {
                self.current.remove(target);
                self.finalized
                    .extend((!matches!(action, Action::Delete { .. } | Action::Evict { .. })).then(|| target.clone()));
            }
        }
        self.has_changed |= !changed.is_empty();
        Effect::Written(changed)
    }

    fn pretend(&mut self, target: &Target, before: Option<Object>, after: Option<Value>) -> Effect {
        match after.as_ref().and_then(Object::from_value) {
            Some(object) => self.current.insert(target.clone(), object),
            None => self.current.remove(target),
        };
        Effect::Withheld { before, after }
    }
}

fn guards(step: &Step) -> Option<Target> {
    match step {
        Step::Act {
            target,
            action:
                Action::Patch { if_unchanged: true, .. }
                | Action::Delete { if_unchanged: true, .. }
                | Action::RequireUnchanged { .. },
        } => Some(target.clone()),
        _ => None,
    }
}

/// The reply to the write that ends an object is its last state, with nothing that says so.
fn has_gone(reply: &Object, deleted: bool) -> bool {
    if !reply.is_terminating() {
        return deleted;
    }
    let is_namespace = reply.content().starts_with(r#"{"apiVersion":"v1","kind":"Namespace""#);
    let held = is_namespace
        && scan::at(reply.content(), &["spec", "finalizers"]).is_some_and(|list| scan::items(list).next().is_some());
    !held
        && reply.finalizers().next().is_none()
        && reply.metadata("deletionGracePeriodSeconds").is_none_or(|grace| grace == "0")
}
