//! Checks a whole plan against the grants before any of it is applied.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::Value;

use super::call_ids::CallIds;
use super::check_call::{check_call, check_exec, check_poll};
use super::check_metric::check_metric;
use super::check_patch::{Reach, patched};
use super::lower::field_manager;
use super::owners::{KnownReferences, added_owners, check_reference, drops_owner, references};
use super::seen::Seen;
use super::{Call, Decision, Input, View, invalid, oversized, ungranted};
use crate::manifest::{Manifest, Verb};
use crate::model::Subresource;
use crate::model::{
    Action, Failure, Key, Kind, MetricType, Object, Outcome, PatchFormat, Peer, Plan, SeriesId, Target, limits, scan,
    truncated,
};
use crate::scheduler::give_way;

/// Set by the server. A policy that copied an object need not clear them.
const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// A plan that `check` has accepted; there is no other way to make one.
#[non_exhaustive]
pub struct CheckedPlan {
    /// One for each action, in order.
    pub steps: Vec<Step>,
    pub keep_going: bool,
    pub outcome: Outcome,
    /// Each target that exists, and each Pod that is called, as the policy saw it.
    pub seen: HashMap<Target, Object>,
    /// By UID, each object that the call saw and that a write names as an owner.
    pub owners: HashMap<String, (Kind, Object)>,
}

pub enum Step {
    /// Any action on an object. A created object has its name by now, and no field that the server sets.
    Act {
        target: Target,
        action: Action,
    },
    Call {
        id: String,
        call: Box<Call>,
    },
    Forget {
        id: String,
    },
    Poll {
        id: String,
        call: Box<Call>,
        every: Duration,
    },
    Count {
        series: SeriesId,
        by: f64,
    },
    Gauge {
        series: SeriesId,
        value: f64,
    },
}

pub fn check(
    manifest: &Manifest,
    decision: &Decision,
    plan: &Plan,
    view: &mut dyn View,
) -> Result<CheckedPlan, Failure> {
    if plan.actions.len() > limits::ACTIONS_PER_PLAN {
        return oversized(format!(
            "{} actions in one plan; the limit is {}",
            plan.actions.len(),
            limits::ACTIONS_PER_PLAN
        ));
    }
    if matches!(plan.outcome, Outcome::RequeueAfterMs(ms) if Duration::from_millis(ms) > limits::LONGEST_TIMER) {
        return invalid("the plan's timer is more than ten years away");
    }
    let mut checker = Checker::new(manifest, decision, view);
    let mut steps = Vec::with_capacity(plan.actions.len());
    for (index, action) in plan.actions.iter().enumerate() {
        give_way();
        steps.push(checker.step(index, action.clone()).map_err(|Failure { kind, message }| {
            Failure::new(kind, format!("action {} ({}): {}", index + 1, action.name(), truncated(&message, 1024)))
        })?);
    }
    let targets = steps.iter().filter_map(|step| match step {
        Step::Act { target, .. } => Some(target.clone()),
        Step::Call { call, .. } | Step::Poll { call, .. } => Some(Target::new(&Kind::pod(), call.request.pod()?)),
        Step::Forget { .. } | Step::Count { .. } | Step::Gauge { .. } => None,
    });
    let seen = targets.filter_map(|target| checker.current(&target).cloned().map(|object| (target, object))).collect();
    Ok(CheckedPlan { steps, keep_going: plan.keep_going, outcome: plan.outcome.clone(), seen, owners: checker.owners })
}

struct Checker<'a> {
    manifest: &'a Manifest,
    decision: &'a Decision,
    view: &'a mut dyn View,
    subject: Option<&'a Object>,
    seen: Seen<'a>,
    written: HashSet<Target>,
    owners: HashMap<String, (Kind, Object)>,
    call_ids: CallIds,
    /// Those of the objects in `seen`, gathered when first needed.
    references: Option<KnownReferences>,
    /// The targets so far.
    acted_on: HashSet<Target>,
    /// The bytes that the host must go through for the plan, beyond each object once.
    effort: usize,
}

impl<'a> Checker<'a> {
    fn new(manifest: &'a Manifest, decision: &'a Decision, view: &'a mut dyn View) -> Self {
        let subject = match &decision.input {
            Input::Reconcile { object: Some((_, object)), .. } => Some(object),
            _ => None,
        };
        Self {
            manifest,
            decision,
            view,
            subject,
            seen: Seen::of(decision),
            written: HashSet::new(),
            owners: HashMap::new(),
            call_ids: CallIds::of(&decision.input),
            references: None,
            acted_on: HashSet::new(),
            effort: 0,
        }
    }

    fn current(&self, target: &Target) -> Option<&Object> {
        self.seen.get(target)?
    }

    fn called_pod(&self, peer: &Peer) -> Option<&Object> {
        if let Peer::Pod(endpoint) = peer { self.current(&Target::new(&Kind::pod(), &endpoint.key)) } else { None }
    }

    fn step(&mut self, index: usize, mut action: Action) -> Result<Step, Failure> {
        let target = match &mut action {
            Action::Call { id, request } => {
                let id = self.call_ids.claim(id, false)?;
                let call = check_call(self.manifest, request, self.called_pod(&request.peer))?;
                return Ok(Step::Call { id, call: Box::new(call) });
            }
            Action::Exec { id, request } => {
                let id = self.call_ids.claim(id, false)?;
                let call = check_exec(self.manifest, request, self.current(&Target::new(&Kind::pod(), &request.pod)))?;
                return Ok(Step::Call { id, call: Box::new(call) });
            }
            Action::Poll { id, request, every_ms } => {
                let (id, every) = (self.call_ids.claim(id, true)?, Duration::from_millis(*every_ms));
                let call = check_poll(self.manifest, request, every, self.called_pod(&request.peer))?;
                return Ok(Step::Poll { id, call: Box::new(call), every });
            }
            Action::Forget { id } => {
                self.call_ids.forget(id);
                return Ok(Step::Forget { id: id.clone() });
            }
            Action::Count { name, labels, by } => {
                let series = check_metric(&self.manifest.metrics, MetricType::Counter, name, labels, *by)?;
                return Ok(Step::Count { series, by: *by });
            }
            Action::Gauge { name, labels, value } => {
                let series = check_metric(&self.manifest.metrics, MetricType::Gauge, name, labels, *value)?;
                return Ok(Step::Gauge { series, value: *value });
            }
            Action::Create { object } => self.create(index, object)?,
            Action::Apply { object, subresource, manager, .. } => {
                self.apply(object, subresource.as_deref(), manager.as_deref())?
            }
            Action::Patch { target, subresource, format, body, .. } => {
                self.patch(target, subresource.as_deref(), *format, body)?
            }
            Action::RequireUnchanged { target } => self.existing(target, None)?,
            Action::Delete { target, .. } => self.existing(target, Some(Verb::Delete))?,
            Action::Evict { target } if target.kind != Kind::pod() => return invalid(format!("{target} is not a Pod")),
            Action::Evict { target } => self.existing(target, Some(Verb::Evict))?,
            Action::SetCondition { target, name, reason, message, .. } => {
                bounded("a condition's type", name, 1..=316)?;
                bounded("a condition's reason", reason, 0..=1024)?;
                message.truncate(truncated(message, 32 << 10).len());
                self.existing(target, Some(Verb::Status))?
            }
            Action::AddFinalizer { target, name } | Action::RemoveFinalizer { target, name } => {
                bounded("a finalizer", name, 1..=317)?;
                self.existing(target, Some(Verb::Finalizers))?
            }
            Action::Notify { target, reason, message, .. } => {
                bounded("an Event's reason", reason, 1..=128)?;
                message.truncate(truncated(message, 1024).len());
                self.existing(target, None)?
            }
        };
        if !matches!(action, Action::Notify { .. }) && !self.acted_on.insert(target.clone()) {
            self.effort += self.current(&target).map_or(0, |object| object.content().len());
        }
        if self.effort > limits::EFFORT_BYTES_PER_PLAN {
            return oversized(format!(
                "the plan's repeated writes and JSON Patches go through more than {} MiB; join them",
                limits::EFFORT_BYTES_PER_PLAN >> 20
            ));
        }
        Ok(Step::Act { target, action })
    }

    fn require(&self, kind: &Kind, verb: Verb) -> Result<(), Failure> {
        if self.manifest.allows(kind, verb) {
            return Ok(());
        }
        let (Kind { api_version, kind }, verb) = (kind, verb.name());
        ungranted(format!(
            "it needs `{verb}`; add under `writes`: - {{apiVersion: {api_version}, kind: {kind}, verbs: [{verb}]}}"
        ))
    }

    /// The target as the cache would name it, if the manifest lets the controller do that there.
    fn address(&self, kind: &Kind, key: &Key, verb: Option<Verb>) -> Result<Target, Failure> {
        if let Some(verb) = verb {
            self.require(kind, verb)?;
        }
        let kind_info = self.view.kind_info(kind);
        let target = Target::new(kind, &kind_info.scoped(key));
        let namespace = target.key.namespace();
        if !target.key.is_address() {
            invalid(format!("{:?} is not a valid name for a {}", target.key, kind.kind))
        } else if kind_info.namespaced && namespace.is_none() {
            invalid(format!("{target} has no namespace"))
        } else if self.manifest.sources_of(kind).any(|source| source.covers_namespace(namespace)) {
            Ok(target)
        } else {
            ungranted(format!("{target} is outside the manifest's sources and `namespaces`"))
        }
    }

    fn existing(&self, named: &Target, verb: Option<Verb>) -> Result<Target, Failure> {
        let target = self.address(&named.kind, &named.key, verb)?;
        if self.current(&target).is_none() && !self.written.contains(&target) {
            return invalid(format!("{target} is no object that this call was handed, read or wrote"));
        }
        Ok(target)
    }

    /// Reads the address from a whole object, and clears what the server sets.
    fn identify(&self, object: &mut Value, verb: Verb) -> Result<Target, Failure> {
        within_size(object)?;
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            return invalid("the object has no apiVersion or no kind");
        };
        let kind = Kind::new(api_version, kind);
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
            return invalid("the object has no metadata");
        };
        let text = |name| metadata.get(name).and_then(Value::as_str);
        let target = self.address(&kind, &Key::new(text("namespace"), text("name").unwrap_or_default()), Some(verb))?;
        metadata.retain(|name, _| {
            !SERVER_SET.contains(&name.as_str()) && (name != "namespace" || target.key.namespace().is_some())
        });
        Ok(target)
    }

    fn create(&mut self, index: usize, object: &mut Value) -> Result<Target, Failure> {
        // The host picks the name, so that it can look for the object if the server's reply is lost.
        let metadata = &object["metadata"];
        if let (None | Some(""), Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str()) {
            const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
            let random = self.decision.moment.seed.bytes(limits::RANDOM_BYTES_PER_CALL + 5 * index, 5);
            let suffix: String =
                random.iter().map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()])).collect();
            object["metadata"]["name"] = format!("{}{suffix}", truncated(prefix, 58)).into();
        }
        let target = self.identify(object, Verb::Create)?;
        self.whole_object(&target, object, None)?;
        self.written.insert(target.clone());
        Ok(target)
    }

    fn apply(
        &mut self,
        object: &mut Value,
        subresource: Option<&str>,
        manager: Option<&str>,
    ) -> Result<Target, Failure> {
        if manager.is_some_and(|name| name.len() > 256 || name.contains(char::is_control)) {
            return invalid("a manager's name is longer than 256 bytes, or holds a control character");
        }
        let verb = match subresource {
            None => Verb::Apply,
            Some("status") => Verb::Status,
            Some(other) => return invalid(format!("{other:?} cannot be applied to; only \"status\" can")),
        };
        let target = self.identify(object, verb)?;
        if self.seen.get(&target).is_none() {
            let cached = self.view.get(&target.kind, &target.key)?;
            if let (Some(references), Some(cached)) = (&mut self.references, &cached) {
                references.add(cached);
            }
            self.seen.add(target.clone(), cached);
        }
        if verb == Verb::Status {
            let extra = |value: &Value, allowed: &[&str]| {
                value.as_object()?.keys().find(|name| !allowed.contains(&name.as_str())).cloned()
            };
            let outside = extra(object, &["apiVersion", "kind", "metadata", "status"]);
            if let Some(name) =
                outside.or_else(|| Some(format!("metadata.{}", extra(&object["metadata"], &["name", "namespace"])?)))
            {
                return ungranted(format!("a status write to {target} reaches `{name}`, outside `status`"));
            }
            return self.existing(&target, None);
        }
        let current = self.current(&target).cloned();
        if let Some(current) = &current {
            self.keeps_controller(&target, object, current, manager.is_none())?;
            if !self.manifest.allows(&target.kind, Verb::Own)
                && drops_owner(object, &field_manager(&self.manifest.name, &[manager]), current)
            {
                return ungranted(format!(
                    "the same manager has given {target} an owner; an apply that leaves that owner out needs `own`"
                ));
            }
        }
        self.whole_object(&target, object, current.as_ref())?;
        self.written.insert(target.clone());
        Ok(target)
    }

    /// One manager serves all keys, so the server would let an apply take another key's child, or orphan it.
    fn keeps_controller(
        &self,
        target: &Target,
        applied: &Value,
        current: &Object,
        shares_manager: bool,
    ) -> Result<(), Failure> {
        let Some(holder) = current.controller().filter(|_| !self.manifest.allows(&target.kind, Verb::Own)) else {
            return Ok(());
        };
        let [api_version, kind, name, uid] =
            ["apiVersion", "kind", "name", "uid"].map(|field| scan::string_at(holder, &[field]).unwrap_or_default());
        let is_a_key = self.manifest.primary().is_some_and(|source| source.kind.is_named_by(&api_version, &kind));
        let problem = match references(applied) {
            [] if is_a_key && shares_manager => {
                "an apply that leaves that owner out needs `own`, or a `manager` of its own"
            }
            named if named.is_empty() || named.iter().any(|reference| reference["uid"] == *uid) => return Ok(()),
            _ => "taking it over needs `own`",
        };
        ungranted(format!("{target} is controlled by {kind} {name} (UID {uid}); {problem}"))
    }

    fn whole_object(&mut self, target: &Target, object: &Value, current: Option<&Object>) -> Result<(), Failure> {
        if object["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty()) {
            self.require(&target.kind, Verb::Finalizers)?;
        }
        let names = |reference: &Value, uid: Option<&str>| uid.is_some() && reference["uid"].as_str() == uid;
        let other_owner = references(object).iter().any(|reference| !names(reference, self.subject.map(Object::uid)));
        if other_owner {
            self.require(&target.kind, Verb::Own)?;
        }
        self.new_owners(target, object, current)?;
        let labels = &object["metadata"]["labels"];
        let mut sources =
            self.manifest.sources_of(&target.kind).filter(|source| source.covers_namespace(target.key.namespace()));
        if current.is_none()
            && !sources.any(|source| source.labels.matches_labels(|name| labels[name].as_str().map(Into::into)))
        {
            return invalid(format!(
                "the labels of {target} match no source of its kind, so the controller would never see it"
            ));
        }
        Ok(())
    }

    fn new_owners(&mut self, target: &Target, after: &Value, current: Option<&Object>) -> Result<(), Failure> {
        let named = references(after).iter().filter_map(|reference| self.seen.with_uid(reference["uid"].as_str()?));
        self.owners.extend(named.map(|(kind, owner)| (owner.uid().to_owned(), (kind.clone(), owner.clone()))));
        added_owners(after, current).try_for_each(|reference| {
            let owner = reference["uid"].as_str().and_then(|uid| self.seen.with_uid(uid));
            let is_copied = |fields: [&str; 4]| {
                let references = self.references.get_or_insert_with(|| {
                    let mut references = KnownReferences::default();
                    self.seen.objects().for_each(|object| references.add(object));
                    references
                });
                references.has(target.key.namespace(), fields)
            };
            check_reference(target, reference, owner, is_copied)
                .map_err(|failure| Failure::new(failure.kind, format!("{target}: {}", failure.message)))
        })
    }

    fn patch(
        &mut self,
        named: &Target,
        subresource: Option<&str>,
        format: PatchFormat,
        body: &Value,
    ) -> Result<Target, Failure> {
        within_size(body)?;
        let reach = Reach::of(format, body)?;
        if let Some(name) = subresource {
            let (verb, field): (_, &[&str]) = match Subresource::parse(name) {
                Some(Subresource::Status) => (Verb::Status, &["status"]),
                Some(Subresource::Scale) => (Verb::Scale, &["spec", "replicas"]),
                None => return invalid(format!("{name:?} cannot be patched; only \"status\" and \"scale\" can")),
            };
            let target = self.existing(named, Some(verb))?;
            if let Some(path) = reach.outside(field) {
                return ungranted(format!("a {name} write to {target} reaches {path}, outside `{}`", field.join(".")));
            }
            if format == PatchFormat::Json {
                self.try_patch(&target, format, body)?;
            }
            return Ok(target);
        }
        let target = self.existing(named, Some(Verb::Patch))?;
        if let Some(name) =
            ["uid", "resourceVersion", "managedFields"].into_iter().find(|name| reach.touches(&["metadata", name]))
        {
            return invalid(format!("the patch of {target} reaches `metadata.{name}`, which is the host's to set"));
        }
        if reach.touches(&["metadata", "finalizers"]) {
            self.require(&target.kind, Verb::Finalizers)?;
        }
        if reach.touches(&["metadata", "ownerReferences"]) {
            self.require(&target.kind, Verb::Own)?;
            let current = self.current(&target).cloned();
            let Some(after) = self.try_patch(&target, format, body)? else {
                return invalid(format!(
                    "the patch changes the owners of {target}, but does not apply to it as this call saw it"
                ));
            };
            self.new_owners(&target, &after, current.as_ref())?;
        } else if format == PatchFormat::Json {
            self.try_patch(&target, format, body)?;
        }
        Ok(target)
    }

    /// On the object as the call saw it, or on nothing if the plan is yet to create it.
    fn try_patch(&mut self, target: &Target, format: PatchFormat, body: &Value) -> Result<Option<Value>, Failure> {
        let object = self.current(target).map_or(Value::Null, Object::to_value);
        patched(format, body, object, &mut self.effort).or_else(|error| oversized(format!("{target}: {error}")))
    }
}

fn bounded(what: &str, text: &str, lengths: std::ops::RangeInclusive<usize>) -> Result<(), Failure> {
    if lengths.contains(&text.len()) {
        return Ok(());
    }
    invalid(format!("{what} must have {} to {} bytes", lengths.start(), lengths.end()))
}

fn within_size(body: &Value) -> Result<(), Failure> {
    match body.to_string().len() {
        bytes if bytes > limits::BODY_BYTES => {
            oversized(format!("its body has {bytes} bytes; the limit is {}", limits::BODY_BYTES))
        }
        _ => Ok(()),
    }
}
