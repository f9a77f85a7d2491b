//! Runs one call of a policy: holds it to its grants and limits, hands it its fields, and notes each answer.
//!
//! All that a call learns comes from its `Input`, its `Moment` and its `Read`s, and the `Decision` keeps all three.
//! So the same call can be made again, anywhere, with the same result. So too can one that the scheduler abandons:
//! each attempt has a session of its own, and only the last leaves a trace.

mod reader;
mod search;
mod walk;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

pub use self::reader::View;
use self::reader::{CallReader, read_limit};
use self::search::Searches;
use super::{Answer, Attempt, ChangeBatch, Decision, Input, Moment, oversized};
use crate::manifest::{LoadedPolicy, Source};
use crate::model::{
    Change, Event, Failure, FailureKind, Host, Key, Kind, Level, Object, Polled, Progress, QueryText, Refusal, Role,
    SearchError, Searcher, Shown, limits, truncated,
};
use crate::scheduler;

/// What the check of a plan keeps for each object that the call saw.
const CHECK_BYTES_PER_OBJECT: usize = 256;

pub fn decide(
    sources: &[Source],
    policy: &LoadedPolicy,
    input: Input,
    moment: Moment,
    view: &mut dyn View,
) -> Decision {
    decide_on(sources, policy, input, None, moment, view)
}

/// `shown` is the input's event as this policy is handed it, if the caller has that already.
pub(super) fn decide_on(
    sources: &[Source],
    policy: &LoadedPolicy,
    input: Input,
    shown: Option<&Event>,
    moment: Moment,
    view: &mut dyn View,
) -> Decision {
    let (subject, attempt) = match &input {
        Input::Reconcile { object, attempt, .. } => (object.as_ref(), attempt),
        _ => (None, &Attempt::default()),
    };
    let (answer, reads, logs, used_random, took) = scheduler::attempt(|| {
        let started = Instant::now();
        let searches = Searches::new(CallReader::new(sources, policy, view, subject));
        let mut session = Session { searches, moment, attempt, random_bytes: 0, logs: Vec::new(), log_lines: 0 };
        let answer = session.ask(&input, shown);
        let Session { searches, logs, random_bytes, .. } = session;
        (answer, searches.reader.into_reads(), logs, random_bytes > 0, started.elapsed())
    });
    // A route's decisions end with their event, on this thread.
    let memory = if input.role() == Role::Reconciler { scheduler::keep_plan().map(Arc::new) } else { None };
    Decision { policy: policy.name.clone(), input, moment, used_random, reads, logs, answer, took, memory }
}

pub(super) fn event(policy: &LoadedPolicy, kind: &Kind, change: &Change) -> Event {
    let show = |object: &Object| object.show(policy.fields_of(kind));
    let key = change.object().key().clone();
    Event { kind: kind.clone(), key, before: change.before().map(show), after: change.after().map(show) }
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
    searches: Searches<'a>,
    moment: Moment,
    attempt: &'a Attempt,
    random_bytes: usize,
    logs: Vec<(Level, String)>,
    log_lines: usize,
}

impl Session<'_> {
    fn ask(&mut self, input: &Input, shown: Option<&Event>) -> Result<Answer, Failure> {
        let policy = self.searches.reader.policy;
        let show = |kind, change| shown.map_or_else(|| Cow::Owned(event(policy, kind, change)), Cow::Borrowed);
        let bytes = match input {
            Input::Filter { change, .. } | Input::Keys { change, .. } => shown_bytes(change),
            Input::Reconcile { object, .. } => object.as_ref().map_or(0, |(_, object)| object.content().len()),
            // The request is held before any call, within a limit of its own.
            Input::Review(_) => 0,
        };
        scheduler::charge(bytes)?;
        let answer = match input {
            Input::Filter { kind, change } => Answer::Verdict(policy.code.filter(&show(kind, change), self)?),
            Input::Keys { kind, change } => bounded_keys(policy.code.keys(&show(kind, change), self)?)?,
            Input::Reconcile { key, object, .. } => {
                let object = object.as_ref().map(|(kind, object)| object.show(policy.fields_of(kind)));
                Answer::Plan(policy.code.reconcile(key, object.as_deref(), self)?)
            }
            Input::Review(review) => Answer::Reply(policy.code.review(review, self)?),
        };
        scheduler::refund(bytes);
        if matches!(&answer, Answer::Plan(plan) if !plan.actions.is_empty()) {
            let reader = &mut self.searches.reader;
            reader.end_loans();
            scheduler::charge(CHECK_BYTES_PER_OBJECT * reader.objects_read())?;
        }
        Ok(answer)
    }
}

fn shown_bytes(change: &Change) -> usize {
    [change.before(), change.after()].into_iter().flatten().map(|object| object.content().len()).sum()
}

impl Host for Session<'_> {
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<String>, Failure> {
        let reader = &mut self.searches.reader;
        let Some(object) = reader.get(kind, key)? else { return Ok(None) };
        reader.hand_over(&object, reader.policy.fields_of(kind)).map(Some)
    }

    fn find(&mut self, kind: &Kind, query: &QueryText) -> Result<Result<Vec<String>, String>, Failure> {
        Shown::texts(self.find_shown(kind, query)?)
    }

    fn find_shown(&mut self, kind: &Kind, query: &QueryText) -> Result<Result<Vec<Shown>, String>, Failure> {
        let reader = &mut self.searches.reader;
        let fields = reader.policy.fields_of(kind);
        let found = reader.find(kind, query.clone());
        SearchError::part(found.and_then(|objects| Ok(reader.hand_over_all(objects, fields)?)))
    }

    fn searcher(&mut self) -> Result<&mut dyn Searcher, Failure> {
        Ok(&mut self.searches)
    }

    fn now_ms(&mut self) -> u64 {
        self.moment.now_ms
    }

    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        let offset = self.random_bytes;
        self.random_bytes = offset.saturating_add(length);
        if self.random_bytes > limits::RANDOM_BYTES_PER_CALL {
            return read_limit(format!("more than {} random bytes in one call", limits::RANDOM_BYTES_PER_CALL));
        }
        Ok(self.moment.seed.bytes(offset, length))
    }

    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        self.log_lines += 1;
        if self.log_lines > limits::LOG_LINES_PER_CALL {
            let message = format!("more than {} log lines in one call", limits::LOG_LINES_PER_CALL);
            return Err(Failure::new(FailureKind::LogFlood, message));
        }
        if self.log_lines <= limits::LOG_LINES_KEPT {
            let line = truncated(message, limits::LOG_LINE_BYTES);
            scheduler::charge(line.len())?;
            self.logs.push((level, line.to_owned()));
        } else if self.log_lines == limits::LOG_LINES_KEPT + 1 {
            self.logs.push((Level::Warn, "further log lines of this call are dropped".to_owned()));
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

    fn poll_of(&mut self, id: &str) -> Result<Option<Polled>, Failure> {
        Ok(self.attempt.polls.get(id).cloned())
    }

    fn changes(&mut self) -> Result<(Vec<Event>, bool), Failure> {
        let ChangeBatch { events, complete } = &self.attempt.changes;
        let reader = &mut self.searches.reader;
        reader.end_loans();
        reader.lend(events.iter().map(|routed| shown_bytes(&routed.change)).sum())?;
        let policy = reader.policy;
        Ok((events.iter().map(|routed| event(policy, &routed.kind, &routed.change)).collect(), *complete))
    }

    fn call_ids(&mut self) -> Result<Vec<String>, Failure> {
        Ok(self.attempt.calls.keys().cloned().collect())
    }
}
