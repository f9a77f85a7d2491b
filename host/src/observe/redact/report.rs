//! What a sink may know of an event or a reconcile. No public part holds an object, a plan or unscrubbed text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::capture::Capture;
use super::predict::{self, Prediction};
use super::secrets::Secrets;
use crate::controller::queue::{Arrival, Cause, HotLoop};
use crate::controller::{Changed, Effect, End, Reconciled, Routed, StepReport};
use crate::decide::{Answer, Decision, Read, RouteEnd};
use crate::manifest::{Program, Source};
use crate::model::{Action, Change, Failure, Key, Kind, Level, QueryText, Refusal, Role, Target, Verdict, diff};
use crate::observe::record::Record;

#[derive(Clone, Copy)]
pub struct ObjectChange<'a>(&'a Change);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Updated,
    Deleted,
}

impl<'a> ObjectChange<'a> {
    pub fn key(self) -> &'a Key {
        self.0.object().key()
    }

    pub fn kind(self) -> ChangeKind {
        match self.0 {
            Change::Created(_) => ChangeKind::Created,
            Change::Updated(..) => ChangeKind::Updated,
            Change::Deleted(_) => ChangeKind::Deleted,
        }
    }

    /// The names of the first few fields that an update changed.
    pub fn fields(self) -> String {
        match self.0 {
            Change::Updated(before, after) => diff::summary(before.content(), after.content()),
            Change::Created(_) | Change::Deleted(_) => String::new(),
        }
    }
}

/// See `Changed`.
pub struct CacheReport<'a> {
    pub program: &'a Program,
    pub source: &'a Source,
    pub change: ObjectChange<'a>,
    pub noticed: bool,
    pub dependents: &'a BTreeSet<Key>,
}

impl<'a> CacheReport<'a> {
    pub(super) fn new(raw: &Changed<'a>) -> Self {
        let Changed { program, source, change, noticed, dependents, .. } = *raw;
        Self { program, source, change: ObjectChange(change), noticed, dependents }
    }
}

/// An event has been through its predicates and its mapper.
pub struct RouteReport<'a> {
    pub program: &'a Program,
    pub source: &'a Source,
    pub change: ObjectChange<'a>,
    pub arrival: Arrival,
    pub end: Cow<'a, RouteEnd>,
    /// The keys that it wakes only because they had read the object.
    pub readers: &'a BTreeSet<Key>,
    raw: &'a Routed<'a>,
    secrets: &'a Secrets,
}

impl<'a> RouteReport<'a> {
    pub(super) fn new(raw: &'a Routed<'a>, secrets: &'a Secrets) -> Self {
        let Routed { program, source, change, arrival, route, readers } = *raw;
        let end = secrets.clean(&route.end);
        Self { program, source, change: ObjectChange(change), arrival, end, readers, raw, secrets }
    }

    pub fn decisions(&self) -> impl ExactSizeIterator<Item = DecisionReport<'a>> {
        self.raw.route.decisions.iter().map(|decision| DecisionReport::new(decision, self.secrets))
    }

    /// `controller` is the digest of its description. `keep_secrets` is `--record-secrets`.
    pub fn to_record(&self, controller: &str, keep_secrets: bool) -> serde_json::Result<Record> {
        Capture::new(self.program, &self.raw.route.decisions, keep_secrets).event(controller, self.raw)
    }
}

/// A key has been reconciled.
pub struct PassReport<'a> {
    pub program: &'a Program,
    pub key: &'a Key,
    pub causes: Cow<'a, [Cause]>,
    pub decision: Option<DecisionReport<'a>>,
    pub end: Cow<'a, End>,
    /// Whether it counts as an error, and so is tried again with backoff.
    pub failed: bool,
    pub hot_loop: Option<Cow<'a, HotLoop>>,
    /// Those that this pass was the first to find being deleted.
    pub ending_namespaces: &'a [String],
    /// For a worker.
    pub waited: Duration,
    pub took: Duration,
    raw: &'a Reconciled<'a>,
    secrets: &'a Secrets,
}

impl<'a> PassReport<'a> {
    pub(super) fn new(raw: &'a Reconciled<'a>, secrets: &'a Secrets) -> Self {
        Self {
            program: raw.program,
            key: &raw.turn.key,
            causes: secrets.clean(&raw.turn.causes[..]),
            decision: raw.pass.decision.as_ref().map(|decision| DecisionReport::new(decision, secrets)),
            end: secrets.clean(&raw.pass.end),
            failed: raw.pass.is_error(),
            hot_loop: raw.hot_loop.map(|hot_loop| secrets.clean(hot_loop)),
            ending_namespaces: raw.ending_namespaces,
            waited: raw.turn.waited,
            took: raw.took,
            raw,
            secrets,
        }
    }

    fn planned(&self) -> &'a [Action] {
        match &self.raw.pass.decision {
            Some(Decision { answer: Ok(Answer::Plan(plan)), .. }) => &plan.actions,
            _ => &[],
        }
    }

    /// Those that were reached, in order.
    pub fn actions(&self) -> impl ExactSizeIterator<Item = ActionReport<'a>> {
        self.raw.pass.steps.iter().zip(self.planned()).map(|(step, action)| ActionReport {
            name: step.action,
            target: step.target.as_ref(),
            step,
            action,
            secrets: self.secrets,
        })
    }

    /// The names of the rest of the plan's actions.
    pub fn unreached(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.planned().iter().skip(self.raw.pass.steps.len()).map(Action::name)
    }

    /// As `RouteReport::to_record`. `None` where no policy was asked.
    pub fn to_record(&self, controller: &str, keep_secrets: bool) -> serde_json::Result<Option<Record>> {
        Capture::new(self.program, self.raw.pass.decision.as_slice(), keep_secrets).reconcile(controller, self.raw)
    }
}

/// One call of a policy, in any role.
#[derive(Clone, Copy)]
pub struct DecisionReport<'a> {
    pub policy: &'a Arc<str>,
    pub role: Role,
    pub took: Duration,
    raw: &'a Decision,
    secrets: &'a Secrets,
}

impl<'a> DecisionReport<'a> {
    pub(super) fn new(raw: &'a Decision, secrets: &'a Secrets) -> Self {
        Self { policy: &raw.policy, role: raw.input.role(), took: raw.took, raw, secrets }
    }

    pub fn logs(self) -> impl Iterator<Item = (Level, Cow<'a, str>)> {
        self.logs_where(|_, _| true)
    }

    /// `is_wanted` is told each line's level and size.
    pub fn logs_where(self, is_wanted: impl Fn(Level, usize) -> bool) -> impl Iterator<Item = (Level, Cow<'a, str>)> {
        let wanted = self.raw.logs.iter().filter(move |(level, line)| is_wanted(*level, line.len()));
        wanted.map(|(level, line)| (*level, self.secrets.scrub(line)))
    }

    pub fn reads(self) -> impl ExactSizeIterator<Item = ReadReport<'a>> {
        self.raw.reads.iter().map(|read| {
            let (key, query) = match (read, read.objects()) {
                (Read::Get { key, .. }, _) => (Some(key), None),
                (Read::Find { query, .. }, [only]) => (Some(only.key()), Some(&**query)),
                (Read::Find { query, .. }, _) => (None, Some(&**query)),
            };
            ReadReport { kind: read.kind(), key, found: read.objects().len(), query, secrets: self.secrets }
        })
    }

    pub fn verdict(self) -> Option<Cow<'a, Verdict>> {
        if let Ok(Answer::Verdict(verdict)) = &self.raw.answer { Some(self.secrets.clean(verdict)) } else { None }
    }

    pub fn failure(self) -> Option<Cow<'a, Failure>> {
        self.raw.answer.as_ref().err().map(|failure| self.secrets.clean(failure))
    }
}

pub struct ReadReport<'a> {
    pub kind: &'a Kind,
    /// The one that was asked for, or the only one that a search found.
    pub key: Option<&'a Key>,
    pub found: usize,
    query: Option<&'a QueryText>,
    secrets: &'a Secrets,
}

impl ReadReport<'_> {
    pub fn is_by_owner(&self) -> bool {
        self.query.is_some_and(|query| query.owner_uid.is_some() || query.owner_kind.is_some())
    }

    /// What a search asked for, in words. An owner's UID would tell a reader nothing.
    pub fn terms(&self) -> String {
        match self.query {
            Some(query) if query.owner_uid.is_some() => " of an owner".to_owned(),
            Some(query) => self.secrets.scrub(&query.to_string()).into_owned(),
            None => String::new(),
        }
    }
}

pub struct ActionReport<'a> {
    pub name: &'static str,
    /// `None` for an HTTP call.
    pub target: Option<&'a Target>,
    step: &'a StepReport,
    action: &'a Action,
    secrets: &'a Secrets,
}

impl<'a> ActionReport<'a> {
    /// A write that was withheld comes without its objects: see `prediction`.
    pub fn effect(&self) -> Cow<'a, Effect> {
        let effect = match &self.step.effect {
            Effect::Withheld { .. } => Effect::Withheld { before: None, after: None },
            Effect::Refused(refusal) => {
                Effect::Refused(Refusal { message: refusal.public_message().to_owned(), ..refusal.clone() })
            }
            effect => return self.secrets.clean(effect),
        };
        Cow::Owned(self.secrets.redact(effect).into_inner())
    }

    /// Whether it was refused only because its namespace is being deleted.
    pub fn namespace_is_ending(&self) -> bool {
        self.step.namespace_is_ending
    }

    pub fn removes_object(&self) -> bool {
        matches!(self.action, Action::Delete { .. } | Action::Evict { .. })
    }

    /// Whether it is an Event or an HTTP call, which a dry run reports as done and does not send.
    pub fn is_message(&self) -> bool {
        matches!(self.action, Action::Notify { .. } | Action::Call { .. } | Action::Poll { .. } | Action::Exec { .. })
    }

    /// What there is to say of an action that writes no fields. It leaves out a request's query, headers and body.
    pub fn gist(&self) -> String {
        let gist = match self.action {
            Action::Notify { warning: true, reason, message, .. } => format!("Warning {reason}: {message}"),
            Action::Notify { reason, message, .. } => format!("Normal {reason}: {message}"),
            Action::Call { id, request } => format!("{id}: {request:?}"),
            Action::Poll { id, request, every_ms } => format!("{id}: {request:?}, every {every_ms} ms"),
            Action::Exec { id, request } => format!("{id}: {request:?}"),
            Action::Count { name, by, .. } => format!("{name} by {by}"),
            Action::Gauge { name, value, .. } => format!("{name} is {value}"),
            Action::Forget { id } => id.clone(),
            _ => String::new(),
        };
        self.secrets.scrub(&gist).into_owned()
    }

    /// What a write that was withheld would have done. `None` if nothing.
    pub fn prediction(&self) -> Option<Prediction> {
        let Effect::Withheld { before, after } = &self.step.effect else { return None };
        let Prediction { remark, changes } = predict::of(self.target?, self.action, before.as_ref(), after.clone())?;
        Some(Prediction { remark, changes: self.secrets.redact(changes).into_inner() })
    }
}
