//! From what a controller reports to a record, without its secrets.
//!
//! A policy is a pure function, so whoever has a record can work out its result, and a credential can be hidden only
//! by hiding what it was made from. Where that is done the result goes too, as it may hold the credential in any form.

use serde::ser::Error;
use serde_json::value::RawValue;

use super::secrets::{REDACTED, Secrets, mask_action, mask_request, mask_secret, secret_body, shown_objects};
use crate::controller::queue::Arrival;
use crate::controller::{End, Reconciled, Routed};
use crate::decide::{Answer, Attempt, Decision, Input, Read, RouteEnd};
use crate::manifest::Program;
use crate::model::{
    Action, Body, Change, Failure, Fields, Key, Kind, Object, Progress, Review, Role, Verdict, limits, truncated,
};
use crate::observe::record::{ObjectText, Occasion, Question, Record, RecordedDecision, RecordedRead, Returned};

const SHOWN_SECRET: &str = "it was shown a Secret's data, which is redacted";
const DREW_SECRET: &str = "its random bytes may have become a Secret or a credential, so they are redacted";
const HEARD_SECRET: &str = "a reply that it was given may hold a credential, and is redacted";

/// A result as a record holds it.
pub fn returned(answer: &Result<Answer, Failure>, keep_secrets: bool) -> Returned {
    match answer.clone() {
        Ok(Answer::Verdict(Verdict::Keep(reason))) => Returned::Keep(reason),
        Ok(Answer::Verdict(Verdict::Drop(reason))) => Returned::Drop(reason),
        Ok(Answer::Keys(keys)) => Returned::Keys(keys),
        Ok(Answer::Plan(mut plan)) => {
            for action in &mut plan.actions {
                match action {
                    Action::Call { request, .. } | Action::Poll { request, .. } => mask_request(request),
                    _ if keep_secrets => {}
                    _ => mask_action(action),
                }
            }
            Returned::Plan(plan)
        }
        Ok(Answer::Reply(mut reply)) => {
            reply.object.iter_mut().filter(|object| !keep_secrets && object["kind"] == "Secret").for_each(mask_secret);
            Returned::Reply(reply)
        }
        Err(Failure { kind, message }) => {
            let message = truncated(&message, limits::LOG_LINE_BYTES).to_owned();
            Returned::Failure { kind: kind.name().to_owned(), message }
        }
    }
}

/// The keys that an event was mapped to, and the policy that dropped it.
pub fn destination(end: &RouteEnd) -> (Vec<Key>, Option<String>) {
    match end {
        RouteEnd::Keys(keys) => (keys.clone(), None),
        RouteEnd::Dropped { policy, .. } | RouteEnd::Unchanged { policy } => (Vec::new(), Some(policy.to_string())),
        RouteEnd::Unmapped(_) | RouteEnd::Failed(_) => (Vec::new(), None),
    }
}

/// One record in the making.
pub struct Capture<'a> {
    program: &'a Program,
    decisions: &'a [Decision],
    keep_secrets: bool,
    /// Of the Secrets that a policy was shown, and so may have copied into other objects.
    values: Secrets,
    redacted: bool,
}

impl<'a> Capture<'a> {
    pub fn new(program: &'a Program, decisions: &'a [Decision], keep_secrets: bool) -> Self {
        let mut values = Secrets::default();
        if !keep_secrets {
            for decision in decisions {
                values.add_shown(&program.policies[&*decision.policy], decision);
            }
        }
        Self { program, decisions, keep_secrets, values, redacted: false }
    }

    pub fn event(mut self, controller: &str, report: &Routed<'_>) -> serde_json::Result<Record> {
        let Routed { source, change, route, .. } = report;
        let (keys, dropped_by) = destination(&route.end);
        let asked_predicate = route.decisions.iter().any(|decision| decision.input.role() == Role::Predicate);
        let passed = !source.predicates.is_empty() && !asked_predicate && dropped_by.is_none();
        let occasion = Occasion::Event {
            source: self.program.manifest.sources.iter().position(|ours| std::ptr::eq(ours, *source)).unwrap_or(0),
            before: change.before().map(|object| self.json(&source.kind, object)).transpose()?,
            after: change.after().map(|object| self.json(&source.kind, object)).transpose()?,
            screened: !passed && !matches!(report.arrival, Arrival::Merged | Arrival::Again),
            keys,
            dropped_by,
        };
        self.record(controller, occasion, None)
    }

    /// `None` where no policy was asked.
    pub fn reconcile(mut self, controller: &str, report: &Reconciled<'_>) -> serde_json::Result<Option<Record>> {
        let [Decision { input: Input::Reconcile { key, object, attempt }, answer, .. }] = self.decisions else {
            return Ok(None);
        };
        let object = object.as_ref().map(|(kind, object)| self.json(kind, object)).transpose()?;
        let rejected = match &report.pass.end {
            End::Failed(failure) if answer.is_ok() => Some(failure.kind.name().to_owned()),
            _ => None,
        };
        let mut told = self.attempt(attempt);
        let heard_secret = told != *attempt;
        for routed in &mut told.changes.events {
            match &mut routed.change {
                Change::Created(object) | Change::Deleted(object) => self.redact_object(&routed.kind, object)?,
                Change::Updated(before, after) => {
                    self.redact_object(&routed.kind, before)?;
                    self.redact_object(&routed.kind, after)?;
                }
            }
        }
        let occasion = Occasion::Reconcile { key: key.clone(), object, attempt: told, rejected };
        self.record(controller, occasion, heard_secret.then_some(HEARD_SECRET)).map(Some)
    }

    pub fn review(mut self, controller: &str, review: &Review) -> serde_json::Result<Record> {
        let (mut kept, is_secret) = (review.clone(), review.subject().0.is_secret());
        for object in kept.objects_mut().into_iter().filter(|_| !self.keep_secrets) {
            if is_secret {
                mask_secret(object);
            }
            *object = self.values.redact(object.take()).into_inner();
        }
        self.redacted = kept != *review;
        let withheld = self.redacted.then_some(SHOWN_SECRET);
        self.record(controller, Occasion::Review(Box::new(kept)), withheld)
    }

    /// `withheld` is why the occasion itself does not allow a result to be kept.
    fn record(
        mut self,
        controller: &str,
        occasion: Occasion,
        withheld: Option<&'static str>,
    ) -> serde_json::Result<Record> {
        let mut decisions = Vec::new();
        for decision in self.decisions {
            let reads = decision.reads.iter().map(|read| self.read(read)).collect::<serde_json::Result<_>>()?;
            let withheld = self.withheld(decision).or(withheld);
            decisions.push(RecordedDecision {
                policy: decision.policy.to_string(),
                role: decision.input.role(),
                now_ms: decision.moment.now_ms,
                seed: (decision.used_random && withheld.is_none()).then(|| hex::encode(decision.moment.seed.0)),
                reads,
                result: match withheld {
                    Some(why) => Returned::Withheld(why.to_owned()),
                    None => returned(&decision.answer, self.keep_secrets),
                },
            });
        }
        let (controller, time) = (controller.to_owned(), jiff::Timestamp::now());
        Ok(Record { controller, time, occasion, redacted: self.redacted, decisions })
    }

    fn withheld(&self, decision: &Decision) -> Option<&'static str> {
        let policy = &self.program.policies[&*decision.policy];
        let sees_redacted = |(kind, object): (&Kind, &Object)| {
            let text = self.without_secrets(kind, object);
            text.and_then(|text| policy.fields_of(kind).project(&text)).is_some_and(|shown| shown.contains(REDACTED))
        };
        let may_hold_credential = |action: &Action| {
            secret_body(action).is_some()
                || matches!(action, Action::Call { .. } | Action::Poll { .. } | Action::Exec { .. })
        };
        match &decision.answer {
            _ if self.keep_secrets => None,
            _ if self.redacted && shown_objects(decision).any(sees_redacted) => Some(SHOWN_SECRET),
            Ok(Answer::Reply(reply))
                if decision.used_random && reply.object.iter().any(|it| it["kind"] == "Secret") =>
            {
                Some(DREW_SECRET)
            }
            Ok(Answer::Plan(plan)) if decision.used_random && plan.actions.iter().any(may_hold_credential) => {
                Some(DREW_SECRET)
            }
            _ => None,
        }
    }

    /// `None` if there is nothing to redact.
    fn without_secrets(&self, kind: &Kind, object: &Object) -> Option<String> {
        if self.keep_secrets || !kind.is_secret() && self.values.is_empty() {
            return None;
        }
        // What cannot be searched for secrets is left out whole.
        let Ok(whole) = object.to_exact_value() else { return Some(format!("\"{REDACTED}\"")) };
        let mut value = whole.clone();
        if kind.is_secret() {
            mask_secret(&mut value);
        }
        value = self.values.redact(value).into_inner();
        // A Secret may well hold its own namespace or an object's name, and a record must still say what it is about.
        for pointer in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            if let (Some(to), Some(from)) = (value.pointer_mut(pointer), whole.pointer(pointer)) {
                to.clone_from(from);
            }
        }
        (value != whole).then(|| value.to_string())
    }

    fn json(&mut self, kind: &Kind, object: &Object) -> serde_json::Result<ObjectText> {
        let redacted = self.without_secrets(kind, object);
        self.redacted |= redacted.is_some();
        RawValue::from_string(redacted.unwrap_or_else(|| object.show(&Fields::All)))
    }

    fn redact_object(&mut self, kind: &Kind, object: &mut Object) -> serde_json::Result<()> {
        let Some(text) = self.without_secrets(kind, object) else { return Ok(()) };
        self.redacted = true;
        *object = Object::parse(kind, &text, &Fields::All).ok_or_else(|| Error::custom("it is nested too deeply"))?;
        Ok(())
    }

    fn read(&mut self, read: &Read) -> serde_json::Result<RecordedRead> {
        let (kind, objects) = (read.kind(), read.objects().iter());
        let question = serde_json::to_value(match read {
            Read::Get { key, .. } => Question::Get(key.clone()),
            Read::Find { query, .. } => Question::Find((**query).clone()),
        })?;
        Ok(RecordedRead {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            question: serde_json::from_value(self.values.redact(question).into_inner())?,
            objects: objects.map(|object| self.json(kind, object)).collect::<serde_json::Result<_>>()?,
        })
    }

    /// A server may quote what it was sent, and a controller that writes Secrets may fetch them.
    fn attempt(&self, attempt: &Attempt) -> Attempt {
        let mut attempt = attempt.clone();
        if self.keep_secrets {
            return attempt;
        }
        for refusal in &mut attempt.refusals {
            refusal.message = self.values.scrub(refusal.public_message()).into_owned();
        }
        // The request may have been made from a Secret that only an earlier pass read.
        let (manifest, reconciler) = (&self.program.manifest, self.program.reconciler());
        let shows_data = |kind: &Kind| kind.is_secret() && reconciler.fields_of(kind).below("data").is_some();
        let handles_secrets = !self.values.is_empty()
            || manifest.writes.keys().any(Kind::is_secret)
            || manifest.sources.iter().any(|source| shows_data(&source.kind));
        for progress in attempt.calls.values_mut().chain(attempt.polls.values_mut().map(|polled| &mut polled.last)) {
            match progress {
                Progress::Answered(response) => {
                    if handles_secrets && !response.body.0.is_empty() {
                        response.body = Body(REDACTED.into());
                    }
                    for (name, value) in &mut response.headers {
                        let name = name.to_ascii_lowercase();
                        let is_credential =
                            ["cookie", "authorization", "token", "key"].iter().any(|word| name.contains(word));
                        *value =
                            if is_credential { REDACTED.to_owned() } else { self.values.scrub(value).into_owned() };
                    }
                }
                Progress::Exited(output) => {
                    for stream in [&mut output.stdout, &mut output.stderr] {
                        if handles_secrets && !stream.0.is_empty() {
                            *stream = Body(REDACTED.into());
                        }
                    }
                }
                Progress::Failed(why) => *why = self.values.scrub(why).into_owned(),
                Progress::Unsent | Progress::Pending => {}
            }
        }
        attempt
    }
}
