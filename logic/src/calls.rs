//! Calls that are made once, with their record kept in status.
//!
//! The record is written before anything is sent, so a refused status write sends nothing. A call that is recorded as
//! finished is never repeated. One that was pending when the host stopped is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Object, Plan};

const LONGEST_BACKOFF_SECONDS: u64 = 300;
/// The host's limit on the calls of one key that are pending or have a result.
const MOST_CALLS: usize = 1000;

/// An instant, which is written in RFC 3339.
pub trait Instant: Copy + Ord + Serialize {
    /// So much later.
    fn after(self, delay: Duration) -> Self;
    /// The time from `earlier` to this; zero if that is later.
    fn since(self, earlier: Self) -> Duration;
}

/// What the host remembers of the reconciled key.
pub trait Attempt {
    /// Its side's type for times.
    type Instant: Instant;
    /// What ends the policy's call.
    type Error;

    /// The same throughout one call.
    fn now(&self) -> Self::Instant;
    /// How far the call of this id has come.
    fn progress(&self, id: &str) -> Result<Progress, Self::Error>;
    /// The ids of the calls that are pending or have a result, in order.
    fn call_ids(&self) -> Result<Vec<String>, Self::Error>;
}

/// How far a call has come.
pub enum Progress {
    /// The host knows of no call with this id.
    Unsent,
    /// It is under way, or waits its turn.
    Pending,
    /// The peer answered with this status.
    Answered(u16),
    /// Why there was no answer.
    Failed(String),
}

/// Where a call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CallState {
    /// Its Pod is not Ready, or the key has as many calls as the host allows.
    Waiting,
    /// It has been sent.
    Running,
    /// It failed, and will be sent again.
    Retrying,
    /// It succeeded.
    Done,
    /// The peer refused it. It is sent again only for a new generation or a new Pod.
    Failed,
}

/// One entry of the list that `Calls` keeps in status. `T` is the type of its times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CallRecord<T> {
    /// The Pod's name, or the one given to `Calls::once`.
    pub name: String,
    /// The call's id. It changes with the Pod's UID, and with the UID and generation of the object that keeps it.
    pub id: String,
    /// That generation. By it the host refuses a kind with no status subresource, where each record would raise the
    /// generation and so repeat the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Where it stands.
    pub state: CallState,
    /// How often it has failed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: u32,
    /// When it is sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<T>,
    /// The last failure. It never quotes a response's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// It allows any field, so that a CRD need not change when a record gains one.
#[cfg(feature = "crd")]
impl<T> schemars::JsonSchema for CallRecord<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "trimtab_sdk::CallRecord".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

impl<T: Instant> CallRecord<T> {
    /// Whether it was sent and not answered, so the peer may yet act on it.
    pub fn is_in_doubt<A: Attempt>(&self, cx: &A) -> Result<bool, A::Error> {
        let unfinished = matches!(self.state, CallState::Running | CallState::Retrying);
        Ok(unfinished && !matches!(cx.progress(&self.id)?, Progress::Answered(_)))
    }

    /// `retry_from` is none where trying again is of no use.
    fn fail(&mut self, message: String, retry_from: Option<T>) {
        let backoff = Duration::from_secs(2_u64.saturating_pow(self.failures).min(LONGEST_BACKOFF_SECONDS));
        self.retry_at = retry_from.map(|now| now.after(backoff));
        self.state = if retry_from.is_some() { CallState::Retrying } else { CallState::Failed };
        self.failures = self.failures.saturating_add(1);
        self.message = Some(message);
    }
}

/// Makes each call once per generation of the object that keeps the records.
pub struct Calls<'a, A: Attempt, P: Plan> {
    cx: &'a A,
    keeper: &'a P::Object,
    member: &'a str,
    generation: Option<i64>,
    /// What every id ends with.
    round: String,
    /// The statuses that count as success, beside 2xx.
    pub accepted: Vec<u16>,
    /// The statuses that are tried again, beside 5xx, 408 and 429.
    pub retried: Vec<u16>,
    /// How many more ids the host can take.
    room: usize,
    stored: BTreeMap<String, CallRecord<A::Instant>>,
    records: Vec<CallRecord<A::Instant>>,
    /// The ids whose call or result the host must keep.
    in_use: BTreeSet<String>,
    sends: P,
}

impl<'a, A: Attempt, P: Plan> Calls<'a, A, P> {
    /// Takes up `stored`, which is the member of `keeper`'s status that has this name.
    pub fn new(
        cx: &'a A,
        keeper: &'a P::Object,
        member: &'a str,
        stored: Vec<CallRecord<A::Instant>>,
    ) -> Result<Self, A::Error> {
        let generation = keeper.generation();
        Ok(Self {
            cx,
            keeper,
            member,
            generation,
            round: format!("{}/{}", keeper.uid(), generation.unwrap_or_default()),
            accepted: Vec::new(),
            retried: Vec::new(),
            room: MOST_CALLS.saturating_sub(cx.call_ids()?.len()),
            stored: stored.into_iter().map(|record| (record.id.clone(), record)).collect(),
            records: Vec::new(),
            in_use: BTreeSet::new(),
            sends: P::default(),
        })
    }

    /// The records that status holds, by id.
    pub fn stored(&self) -> impl Iterator<Item = &CallRecord<A::Instant>> {
        self.stored.values()
    }

    /// The records of the calls named so far.
    pub fn records(&self) -> &[CallRecord<A::Instant>] {
        &self.records
    }

    /// Makes the call of this name once.
    pub fn once(&mut self, name: &str, request: P::Request) -> Result<&CallRecord<A::Instant>, A::Error> {
        self.advance(name, name, Some(request))
    }

    /// Calls this Pod once, as soon as it is Ready.
    pub fn once_per_pod(&mut self, pod: &P::Object, request: P::Request) -> Result<&CallRecord<A::Instant>, A::Error> {
        self.advance(pod.name(), pod.uid(), (pod.is_ready() && !pod.is_terminating()).then_some(request))
    }

    fn advance(
        &mut self,
        name: &str,
        subject: &str,
        request: Option<P::Request>,
    ) -> Result<&CallRecord<A::Instant>, A::Error> {
        let id = format!("{subject}/{}", self.round);
        let mut record = self.stored.get(&id).cloned().unwrap_or_else(|| CallRecord {
            name: name.into(),
            id: id.clone(),
            observed_generation: self.generation,
            state: CallState::Waiting,
            failures: 0,
            retry_at: None,
            message: None,
        });
        if !matches!(record.state, CallState::Done | CallState::Failed) {
            self.step(&mut record, request)?;
            self.in_use.insert(id);
        }
        self.records.push(record);
        Ok(&self.records[self.records.len() - 1])
    }

    fn step(&mut self, record: &mut CallRecord<A::Instant>, request: Option<P::Request>) -> Result<(), A::Error> {
        let now = self.cx.now();
        // The host shows a failure until the id is called again; only a running call's is news.
        let counted = record.state != CallState::Running && record.failures > 0;
        match self.cx.progress(&record.id)? {
            Progress::Pending => (record.state, record.retry_at) = (CallState::Running, None),
            Progress::Answered(status) if status / 100 == 2 || self.accepted.contains(&status) => {
                (record.state, record.retry_at, record.message) = (CallState::Done, None, None);
            }
            Progress::Answered(status) if !counted => {
                let passing = matches!(status, 408 | 429 | 500..) || self.retried.contains(&status);
                record.fail(format!("HTTP {status}"), passing.then_some(now));
            }
            Progress::Failed(cause) if !counted => record.fail(cause, Some(now)),
            _ if record.retry_at.is_some_and(|due| due > now) => {}
            Progress::Unsent if self.room == 0 && request.is_some() => {
                (record.state, record.retry_at) = (CallState::Waiting, None);
                self.sends = std::mem::take(&mut self.sends).requeue_after(Duration::from_secs(1));
            }
            _ => {
                record.retry_at = None;
                record.state = if request.is_some() { CallState::Running } else { CallState::Waiting };
                if let Some(request) = request {
                    self.room = self.room.saturating_sub(1);
                    self.sends = std::mem::take(&mut self.sends).call(&record.id, request);
                }
            }
        }
        Ok(())
    }

    /// Writes the record, then cancels every other call of the key, and sends.
    pub fn into_plan(self) -> Result<P, A::Error> {
        let list = Some(&self.records).filter(|records| !records.is_empty());
        let recorded = P::default().set_status(self.keeper, json!({self.member: list}));
        let unused = self.cx.call_ids()?.into_iter().filter(|id| !self.in_use.contains(id));
        let plan = unused.fold(recorded, P::forget).then(self.sends);
        let due = self.records.iter().filter_map(|record| record.retry_at);
        Ok(due.fold(plan, |plan, due| plan.requeue_after(due.since(self.cx.now()))))
    }
}
