//! Makes a record's decisions again, with the recorded policies or with others.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::answers::{Answers, Lenient, Told};
use super::capture;
use super::contrast::{self, Contrast};
use super::format::{self, Occasion, Returned};
use super::read::{Entry, Recording};
use crate::decide::{Answer, Decision, Input, Moment, Route, RouteEnd, Screening, Seed, check, decide, route};
use crate::manifest::load::Loader;
use crate::manifest::{LoadedPolicy, Program, Source};
use crate::model::{Change, FailureKind, Key, Kind, Object, Role};
use crate::observe::redact::{self, REDACTED, Secrets};

/// A busy machine must not make a decision look different.
const EXTRA_TIME: Duration = Duration::from_secs(20);

pub enum Finding {
    Identical,
    Different(Vec<Contrast>),
    /// The policy needs something that the recording lacks.
    Unrecorded(String),
    /// The recording does not allow a fair comparison.
    Unfit(String),
}

impl Finding {
    fn of(contrasts: Vec<Contrast>) -> Self {
        if contrasts.is_empty() { Self::Identical } else { Self::Different(contrasts) }
    }
}

pub struct Replay<'a> {
    recording: &'a Recording,
    loader: &'a Loader,
    /// By the controller's digest and the policy's name.
    policies: HashMap<(String, String), Result<LoadedPolicy, String>>,
}

impl<'a> Replay<'a> {
    pub fn new(recording: &'a Recording, loader: &'a Loader) -> Self {
        Self { recording, loader, policies: HashMap::new() }
    }

    fn policy(&mut self, entry: &Entry, name: &str) -> Result<LoadedPolicy, String> {
        let load = || {
            let policy = entry.controller.policies.get(name).ok_or("it names a policy that its controller lacks")?;
            let module = self.recording.attachment(&policy.module, format::module_file)?;
            let time = Duration::from_millis(policy.time_ms) + EXTRA_TIME;
            self.loader.policy(name, module.into(), policy.context.get(), policy.memory_bytes, time)
        };
        self.policies.entry((entry.record.controller.clone(), name.to_owned())).or_insert_with(load).clone()
    }

    /// Asks each recorded policy again. The error says what is damaged.
    pub fn repeat(&mut self, entry: &Entry) -> Result<Finding, String> {
        let (told, sources) = (Told::of(&entry.record)?, Vec::from_iter(entry.controller.sources.iter().map(grant)));
        let (mut contrasts, mut unfit) = (Vec::new(), None);
        for (index, was) in entry.record.decisions.iter().enumerate() {
            if let Some(why) = unfitness(was, true) {
                unfit = Some(why);
                continue;
            }
            let mut answers = Answers { controller: &entry.controller, told: &told, current: &index.into() };
            let policy = self.policy(entry, &was.policy)?;
            let now = decide(&sources, &policy, input(entry, was.role)?, moment(entry, index), &mut answers);
            if let Some(why) = unanswered(&now) {
                // The read that passed the limit got no answer to record.
                let met_limit =
                    matches!(&was.result, Returned::Failure { kind, .. } if kind == FailureKind::ReadLimit.name());
                let unfit = || Finding::Unfit(format!("policy {}: it made too many live reads", was.policy));
                return Ok(if met_limit { unfit() } else { Finding::Unrecorded(why) });
            }
            let result = capture::returned(&now.answer, entry.controller.secrets);
            contrasts.extend(contrast::results(&was.result, &result, &Secrets::with(&policy, &now)));
        }
        Ok(unfit.filter(|_| contrasts.is_empty()).map_or_else(|| Finding::of(contrasts), Finding::Unfit))
    }
}

/// A recorded source, as far as it allows reads.
fn grant(source: &format::Source) -> Source {
    Source {
        section: source.section,
        kind: source.to_kind(),
        labels: Default::default(),
        field_selector: Default::default(),
        namespaces: source.namespaces.clone(),
        track: false,
        cache: source.cache,
        optional: false,
        resource: None,
        predicates: Vec::new(),
        mapper: None,
    }
}

/// Why a decision cannot be made again. A time-out is worth trying with another policy, but not with the same.
pub fn unfitness(decision: &format::Decision, same_policy: bool) -> Option<String> {
    let why = match &decision.result {
        Returned::Withheld(why) => why,
        Returned::Failure { kind, .. } if kind == FailureKind::Unanswered.name() => "a live read that it made failed",
        Returned::Failure { kind, .. } if kind == FailureKind::Timeout.name() && same_policy => "it ran out of time",
        _ => return None,
    };
    Some(format!("policy {}: {why}", decision.policy))
}

fn unanswered(decision: &Decision) -> Option<String> {
    let failure = decision.answer.as_ref().err().filter(|failure| failure.kind == FailureKind::Unanswered)?;
    Some(format!("policy {}: {}", decision.policy, failure.message))
}

fn input(entry: &Entry, role: Role) -> Result<Input, String> {
    match (&entry.record.occasion, role, entry.kind.clone().zip(entry.change.clone())) {
        (Occasion::Reconcile { key, attempt, .. }, Role::Reconciler, subject) => {
            let object = subject.map(|(kind, change)| (kind, change.object().clone()));
            Ok(Input::Reconcile { key: key.clone(), object, attempt: attempt.clone() })
        }
        (Occasion::Event { .. }, Role::Predicate, Some((kind, change))) => Ok(Input::Filter { kind, change }),
        (Occasion::Event { .. }, Role::Mapper, Some((kind, change))) => Ok(Input::Keys { kind, change }),
        _ => Err(format!("it has no input for a {role}")),
    }
}

/// Of the decision at that place. A call that drew no random bytes has no seed, and any will do.
fn moment(entry: &Entry, index: usize) -> Moment {
    let decision = entry.record.decisions.get(index).or(entry.record.decisions.last());
    let digits = decision.and_then(|decision| decision.seed.as_deref()).unwrap_or_default();
    let byte = |at: usize| digits.get(2 * at..2 * at + 2).and_then(|pair| u8::from_str_radix(pair, 16).ok());
    Moment {
        now_ms: decision.map_or(entry.record.time.as_millisecond() as u64, |decision| decision.now_ms),
        seed: Seed(std::array::from_fn(|at| byte(at).unwrap_or_default())),
    }
}

/// Puts a record to another version of its controller. For an event, only the keys that come of it count.
pub fn try_with(program: &Arc<Program>, entry: &Entry) -> Result<Finding, String> {
    if let Some(why) = entry.record.decisions.iter().find_map(|decision| unfitness(decision, false)) {
        return Ok(Finding::Unfit(why));
    }
    let (told, current) = (Told::of(&entry.record)?, AtomicUsize::new(0));
    let trial =
        Trial { program, entry, answers: Answers { controller: &entry.controller, told: &told, current: &current } };
    let finding = match &entry.record.occasion {
        Occasion::Event { source, screened, keys, dropped_by, .. } => {
            let was = dropped_by.as_ref().map_or_else(|| enqueued(keys), |policy| format!("dropped by {policy}"));
            trial.event(*source, if *screened { Screening::Screen } else { Screening::Pass }, keys, &was)
        }
        Occasion::Reconcile { rejected, .. } => trial.reconcile(input(entry, Role::Reconciler)?, rejected.as_deref()),
    };
    Ok(finding.unwrap_or_else(|early| early))
}

fn enqueued(keys: &[Key]) -> String {
    format!("enqueued {}", contrast::keys(keys))
}

/// Both sides of its methods' results are findings; the error side lets a helper end the trial.
struct Trial<'a> {
    program: &'a Program,
    entry: &'a Entry,
    answers: Answers<'a>,
}

impl Trial<'_> {
    fn event(mut self, source: usize, screening: Screening, keys: &[Key], was: &str) -> Result<Finding, Finding> {
        let (program, entry, current) = (self.program, self.entry, self.answers.current);
        let (Some(kind), Some(change)) = (&entry.kind, &entry.change) else { return Ok(Finding::Identical) };
        // A kind may be watched twice. The source in the same place among its like carries on.
        let section = entry.controller.sources[source].section;
        let place = entry.controller.sources[..source].iter().filter(|old| old.section == section && old.is_of(kind));
        let heir = program.manifest.sources_of(kind).filter(|new| new.section == section).nth(place.count());
        let old = &entry.controller.sources[source];
        let Some(source) = heir.filter(|new| is_same_selection(old, new) || new.selects(change.object())) else {
            return Ok(Finding::of(Vec::from_iter((!keys.is_empty()).then(|| Contrast::new(was, "not watched")))));
        };

        let mut asked = 0;
        let mut next_moment = || {
            current.store(asked, Ordering::Relaxed);
            asked += 1;
            moment(entry, asked - 1)
        };
        let Route { decisions, end } = route(program, source, change, screening, &mut next_moment, &mut self.answers);
        decisions.iter().try_for_each(|decision| self.vouch_for(decision))?;
        if let (RouteEnd::Unchanged { policy }, Change::Updated(_, object)) = (&end, change) {
            self.vouch_for_object(&program.policies[&**policy], kind, object)?;
        }
        let failed = decisions.iter().find_map(|decision| Some((&decision.policy, decision.answer.as_ref().err()?)));
        let had_failed =
            entry.record.decisions.iter().any(|decision| matches!(decision.result, Returned::Failure { .. }));
        if capture::destination(&end).0 == keys && failed.is_some() == had_failed {
            return Ok(Finding::Identical);
        }
        let now = match (&end, failed) {
            (_, Some((policy, failure))) => format!("{policy} fails ({failure})"),
            (RouteEnd::Dropped { policy, reason }, _) => format!("dropped by {policy} ({reason})"),
            (RouteEnd::Unchanged { policy }, _) => format!("dropped, as no field that {policy} needs has changed"),
            _ => enqueued(&capture::destination(&end).0),
        };
        let was = if had_failed { "a policy failed" } else { was };
        Ok(Finding::Different(vec![Contrast::new(was, &Secrets::shown(program, &decisions).scrub(&now))]))
    }

    fn reconcile(mut self, input: Input, rejected: Option<&str>) -> Result<Finding, Finding> {
        let (program, entry) = (self.program, self.entry);
        let (manifest, Some(was)) = (&program.manifest, entry.record.decisions.first()) else {
            return Ok(Finding::Identical);
        };
        let is_selected = |new: &Source| {
            let is_selected = |change: &Change| new.selects(change.object());
            is_same_selection(&entry.controller.sources[0], new) || entry.change.as_ref().is_none_or(is_selected)
        };
        if manifest.primary().map(|new| &new.kind) != entry.kind.as_ref() || !manifest.primary().is_none_or(is_selected)
        {
            return Ok(Finding::Different(vec![Contrast::new("reconciled", "outside the `for` source")]));
        }
        let now = decide(&manifest.sources, program.reconciler(), input, moment(entry, 0), &mut self.answers);
        self.vouch_for(&now)?;
        let (result, secrets) = (capture::returned(&now.answer, entry.controller.secrets), Secrets::of(program, &now));
        let mut contrasts = contrast::results(&was.result, &result, &secrets);
        if let Ok(Answer::Plan(plan)) = &now.answer {
            let mut view = Lenient { answers: self.answers, has_guessed: false };
            let failure = check(manifest, &now, plan, &mut view).err();
            // What an unread object would have added to a refusal is unknown, but it would have lifted none.
            match (failure, rejected) {
                (Some(failure), None) if failure.kind == FailureKind::Ungranted || !view.has_guessed => {
                    contrasts.push(Contrast::saying(format!("now refused: {}", secrets.scrub(&failure.to_string()))))
                }
                (None, Some(kind)) if !view.has_guessed => {
                    contrasts.push(Contrast::saying(format!("no longer refused as {kind}")))
                }
                _ => {}
            }
        }
        Ok(Finding::of(contrasts))
    }

    /// Ends the trial unless the policy was told all that a live host would have told it.
    fn vouch_for(&self, decision: &Decision) -> Result<(), Finding> {
        let policy = &self.program.policies[&*decision.policy];
        redact::objects(decision).try_for_each(|(kind, object)| self.vouch_for_object(policy, kind, object))?;
        let is_selected_alike = |kind: &Kind| {
            let olds = || self.entry.controller.sources.iter().filter(|old| old.is_of(kind));
            let news = || self.program.manifest.sources_of(kind);
            olds().all(|old| news().any(|new| is_same_selection(old, new)))
                && news().all(|new| olds().any(|old| is_same_selection(old, new)))
        };
        let reselected = decision.reads.iter().map(|read| read.kind()).find(|kind| !is_selected_alike(kind));
        let reselected = reselected.map(|kind| {
            format!(
                "policy {}: it reads {}, of which other objects were selected when recording",
                policy.name, kind.kind
            )
        });
        unanswered(decision).or(reselected).map_or(Ok(()), |why| Err(Finding::Unrecorded(why)))
    }

    fn vouch_for_object(&self, policy: &LoadedPolicy, kind: &Kind, object: &Object) -> Result<(), Finding> {
        let (name, fields) = (&policy.name, policy.fields_of(kind));
        let mut sources = self.entry.controller.sources.iter().filter(|source| source.is_of(kind));
        if !sources.all(|source| source.fields.to_fields().covers(fields)) && !self.is_uncached(kind) {
            Err(Finding::Unrecorded(format!(
                "policy {name}: it needs fields of {} that were never recorded",
                kind.kind
            )))
        } else if self.entry.record.redacted && object.show(fields).contains(REDACTED) {
            Err(Finding::Unfit(format!("policy {name}: it would be shown a Secret's data, which is redacted")))
        } else {
            Ok(())
        }
    }

    /// Such objects are fetched whole.
    fn is_uncached(&self, kind: &Kind) -> bool {
        self.entry.controller.sources.iter().all(|source| !source.is_of(kind) || !source.cache)
    }
}

fn is_same_selection(old: &format::Source, new: &Source) -> bool {
    old.namespaces == new.namespaces
        && old.labels == new.labels.to_string()
        && old.field_selector == new.field_selector.to_string()
}
