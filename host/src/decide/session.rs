//! Runs one call of a policy: holds it to its grants and limits, hands it its fields, and notes each answer.

use std::collections::HashMap;
use std::time::Instant;

use super::{Answer, Attempt, Decision, Input, Moment, Read, oversized, ungranted};
use crate::manifest::{LoadedPolicy, Source};
use crate::model::{
    Change, Event, Failure, FailureKind, Host, Key, Kind, KindInfo, Level, Object, Progress, Query, QueryText, Refusal,
    Target, limits, truncated,
};

/// Where answers come from: the cache, or a recording. It is asked only what the manifest grants.
pub trait View: Send {
    fn kind_info(&self, kind: &Kind) -> KindInfo;
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure>;
    /// In key order.
    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure>;
    /// The policy has answered, and further questions come from the check of its plan.
    fn begin_check(&mut self) {}
}

pub fn decide(
    sources: &[Source],
    policy: &LoadedPolicy,
    input: Input,
    moment: Moment,
    view: &mut dyn View,
) -> Decision {
    let started = Instant::now();
    let (subject, attempt) = match &input {
        Input::Reconcile { object, attempt, .. } => (object.as_ref(), attempt),
        _ => (None, &Attempt::default()),
    };
    let mut session = Session { sources, policy, view, moment, subject, attempt, asked: Asked::default() };
    let event = |kind: &Kind, change: &Change| {
        let show = |object: &Object| object.show(policy.fields_of(kind));
        let key = change.object().key().clone();
        Event { kind: kind.clone(), key, before: change.before().map(show), after: change.after().map(show) }
    };
    let answer = match &input {
        Input::Filter { kind, change } => policy.code.filter(&event(kind, change), &mut session).map(Answer::Verdict),
        Input::Keys { kind, change } => policy.code.keys(&event(kind, change), &mut session).and_then(bounded_keys),
        Input::Reconcile { key, object, .. } => {
            let object = object.as_ref().map(|(kind, object)| object.show(policy.fields_of(kind)));
            policy.code.reconcile(key, object.as_deref(), &mut session).map(Answer::Plan)
        }
    };
    let Asked { reads, logs, random_bytes, .. } = session.asked;
    let (policy, used_random) = (policy.name.clone(), random_bytes > 0);
    Decision { policy, input, moment, used_random, reads, logs, answer, took: started.elapsed() }
}

fn bounded_keys(keys: Vec<Key>) -> Result<Answer, Failure> {
    if keys.len() > limits::KEYS_PER_EVENT {
        return oversized(format!("{} keys for one event; the limit is {}", keys.len(), limits::KEYS_PER_EVENT));
    }
    if keys.iter().any(|key| key.name().len().max(key.namespace().map_or(0, str::len)) > limits::TEXT_BYTES) {
        return oversized(format!("a key is longer than {} bytes", limits::TEXT_BYTES));
    }
    Ok(Answer::Keys(keys))
}

struct Session<'a> {
    sources: &'a [Source],
    policy: &'a LoadedPolicy,
    view: &'a mut dyn View,
    moment: Moment,
    subject: Option<&'a (Kind, Object)>,
    attempt: &'a Attempt,
    asked: Asked,
}

#[derive(Default)]
struct Asked {
    reads: Vec<Read>,
    /// Indexes into `reads`. A repeated question gets its first answer, which keeps a call replayable.
    gets: HashMap<Target, usize>,
    finds: HashMap<(Kind, QueryText), usize>,
    questions: usize,
    bytes: usize,
    random_bytes: usize,
    logs: Vec<(Level, String)>,
    log_lines: usize,
}

impl Session<'_> {
    fn permit(&mut self, kind: &Kind, namespace: Option<&str>, listing: bool) -> Result<(), Failure> {
        self.asked.questions += 1;
        if self.asked.questions > limits::READS_PER_CALL {
            return read_limit(format!("more than {} reads in one call", limits::READS_PER_CALL));
        }
        let of_kind = || self.sources.iter().filter(|source| source.kind == *kind);
        let covering = || of_kind().filter(|source| source.covers_namespace(namespace));
        if covering().any(|source| source.cache || !listing) {
            return Ok(());
        }
        let (api_version, name) = (truncated(&kind.api_version, 256), truncated(&kind.kind, 256));
        ungranted(if of_kind().next().is_none() {
            format!("read {api_version} {name}; add under `reads`: - {{apiVersion: {api_version}, kind: {name}}}")
        } else if covering().next().is_none() {
            format!(
                "read {kind} in namespace {}, outside its `namespaces`",
                truncated(namespace.unwrap_or_default(), 256)
            )
        } else {
            format!("searched {kind}, but `cache: false` allows only `get`")
        })
    }

    fn hand_over(&mut self, read: usize) -> Result<Vec<String>, Failure> {
        let read = &self.asked.reads[read];
        let fields = self.policy.fields_of(read.kind());
        let mut shown = Vec::with_capacity(read.objects().len());
        for object in read.objects() {
            let json = object.show(fields);
            self.asked.bytes += json.len();
            shown.push(json);
            within_bytes(self.asked.bytes)?;
        }
        Ok(shown)
    }

    fn note(&mut self, read: Read, question_bytes: usize) -> Result<usize, Failure> {
        // The host keeps each question, so it counts too, and more than once: it is indexed and tracked.
        self.asked.bytes += 4 * question_bytes;
        within_bytes(self.asked.bytes)?;
        self.asked.reads.push(read);
        Ok(self.asked.reads.len() - 1)
    }
}

fn read_limit<T>(message: String) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::ReadLimit, message))
}

fn within_bytes(bytes: usize) -> Result<(), Failure> {
    if bytes > limits::READ_BYTES_PER_CALL {
        return read_limit(format!("read more than {} MiB in one call", limits::READ_BYTES_PER_CALL >> 20));
    }
    Ok(())
}

impl Host for Session<'_> {
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<String>, Failure> {
        let kind_info = self.view.kind_info(kind);
        let target = Target::new(kind, &kind_info.scoped(key));
        self.permit(kind, target.key.namespace(), false)?;
        if !target.key.is_address() || kind_info.namespaced && target.key.namespace().is_none() {
            return Ok(None);
        }
        let read = match self.asked.gets.get(&target) {
            Some(read) => *read,
            None => {
                let subject = self.subject.filter(|(ours, object)| ours == kind && *object.key() == target.key);
                let object = match subject {
                    Some((_, object)) => Some(object.clone()),
                    None => self.view.get(kind, &target.key)?,
                };
                let read =
                    self.note(Read::Get { kind: kind.clone(), key: target.key.clone(), object }, key.name().len())?;
                self.asked.gets.insert(target, read);
                read
            }
        };
        Ok(self.hand_over(read)?.pop())
    }

    fn find(&mut self, kind: &Kind, text: &QueryText) -> Result<Result<Vec<String>, String>, Failure> {
        let mut text = text.clone();
        text.namespace.take_if(|namespace| namespace.is_empty() || !self.view.kind_info(kind).namespaced);
        self.permit(kind, text.namespace.as_deref(), true)?;
        let question = (kind.clone(), text);
        if let Some(read) = self.asked.finds.get(&question) {
            return self.hand_over(*read).map(Ok);
        }
        let query = match Query::parse(&question.1) {
            Ok(query) => query,
            Err(cause) => return Ok(Err(cause)),
        };
        if let Some((path, _)) = query.fields.iter().find(|(path, _)| !self.policy.fields_of(kind).includes(path)) {
            return Ok(Err(format!("`{path}` is not among the fields that the policy needs of {kind}")));
        }
        let objects = self.view.find(kind, &query)?;
        let QueryText { namespace, labels, owner_uid, fields } = &question.1;
        let texts = [namespace, labels, owner_uid].into_iter().flatten().map(String::len);
        let bytes = texts.chain(fields.iter().map(|(path, value)| 48 + path.len() + value.len())).sum();
        let read = self.note(Read::Find { kind: kind.clone(), query: question.1.clone(), objects }, bytes)?;
        self.asked.finds.insert(question, read);
        self.hand_over(read).map(Ok)
    }

    fn now_ms(&mut self) -> u64 {
        self.moment.now_ms
    }

    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        let offset = self.asked.random_bytes;
        self.asked.random_bytes = offset.saturating_add(length);
        if self.asked.random_bytes > limits::RANDOM_BYTES_PER_CALL {
            return read_limit(format!("more than {} random bytes in one call", limits::RANDOM_BYTES_PER_CALL));
        }
        Ok(self.moment.seed.bytes(offset, length))
    }

    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        self.asked.log_lines += 1;
        if self.asked.log_lines > limits::LOG_LINES_PER_CALL {
            let message = format!("more than {} log lines in one call", limits::LOG_LINES_PER_CALL);
            return Err(Failure::new(FailureKind::LogFlood, message));
        }
        if self.asked.log_lines <= limits::LOG_LINES_KEPT {
            self.asked.logs.push((level, truncated(message, limits::LOG_LINE_BYTES).to_owned()));
        } else if self.asked.log_lines == limits::LOG_LINES_KEPT + 1 {
            self.asked.logs.push((Level::Warn, "further log lines of this call are dropped".to_owned()));
        }
        Ok(())
    }

    fn refusals(&mut self) -> Result<Vec<Refusal>, Failure> {
        Ok(self.attempt.refusals.clone())
    }

    fn released(&mut self) -> Result<bool, Failure> {
        Ok(self.attempt.released)
    }

    fn progress_of(&mut self, id: &str) -> Result<Progress, Failure> {
        Ok(self.attempt.calls.get(id).cloned().unwrap_or(Progress::Unsent))
    }

    fn call_ids(&mut self) -> Result<Vec<String>, Failure> {
        Ok(self.attempt.calls.keys().cloned().collect())
    }
}
