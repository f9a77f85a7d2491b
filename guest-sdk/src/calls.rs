//! Calls that are made once, with their record kept in status.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Context, FieldPath, Object, Plan, Progress, Request, Result, Timestamp};

const LONGEST_BACKOFF_SECONDS: u64 = 300;
/// The host's limit on the calls of one key that are pending or have a result.
const MOST_CALLS: usize = 1000;

/// Where one of [`Calls`] stands.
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

/// One entry of the list that [`Calls`] keeps in status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CallRecord {
    /// The Pod's name, or the one given to [`Calls::once`].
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
    pub retry_at: Option<Timestamp>,
    /// The last failure. It never quotes a response's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Makes each call once per generation of an object, and records its progress in a list in that object's status.
///
/// All calls run at once. A 5xx, 408, 429 or no answer is tried again after 1 s, doubling to 5 min. A call that is
/// recorded as finished is not repeated, even after the host restarts; one that was pending then is. Any other call
/// of the key is cancelled. The policy must be handed that list and `metadata.generation`, and the kind must have a
/// status subresource. Deleting an object raises its generation, so first ask [`Context::is_leaving`].
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// fn reconcile(cx: &Context, backup: &Object) -> Result<Plan> {
///     if cx.is_leaving(backup) {
///         return Ok(Plan::new());
///     }
///     let mut calls = Calls::recorded_in(cx, backup, "pods")?;
///     for pod in cx.find(POD, Query::beside(backup))? {
///         calls.once_per_pod(&pod, Request::post(Peer::pod(&pod, 8080), "/backup"));
///     }
///     let done = Condition::new("Complete", calls.all_done(), "Checked");
///     Ok(calls.into_plan().set_condition(backup, done))
/// }
///
/// let backup = Object::new(Kind::new("example.com/v1", "Backup"), "shop/nightly");
/// let cx = Context::fake([&Object::new(POD, "shop/db-0").with_condition(Condition::yes("Ready", ""))]);
/// let first = reconcile(&cx, &backup)?;
/// assert_eq!(first.calls()[0].request.path, "/backup");
///
/// let cx = cx.with_progress(&first.calls()[0].id, Response::new(200, ""));
/// let second = reconcile(&cx, &first.patched(&backup))?;
/// assert_eq!(second.patched(&backup)["status"]["pods"][0]["state"], "Done");
/// assert!(second.calls().is_empty() && second.condition(&backup, "Complete").is_true());
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Calls<'a> {
    cx: &'a Context,
    keeper: &'a Object,
    member: &'a str,
    /// What every id ends with.
    round: String,
    accepted: Vec<u16>,
    retried: Vec<u16>,
    /// How many more ids the host can take.
    room: usize,
    stored: BTreeMap<String, CallRecord>,
    records: Vec<CallRecord>,
    /// The ids whose call or result the host must keep.
    in_use: BTreeSet<String>,
    sends: Plan,
}

impl<'a> Calls<'a> {
    /// Takes up the calls recorded in the member of `keeper`'s status that has this name.
    pub fn recorded_in(cx: &'a Context, keeper: &'a Object, member: &'a str) -> Result<Self> {
        let stored: Vec<CallRecord> = keeper.field_or_default(FieldPath::from_names(["status", member]).as_str())?;
        Ok(Self {
            cx,
            keeper,
            member,
            round: format!("{}/{}", keeper.uid(), keeper.generation().unwrap_or_default()),
            accepted: Vec::new(),
            retried: Vec::new(),
            room: MOST_CALLS.saturating_sub(cx.call_ids().len()),
            stored: stored.into_iter().map(|record| (record.id.clone(), record)).collect(),
            records: Vec::new(),
            in_use: BTreeSet::new(),
            sends: Plan::new(),
        })
    }

    /// Counts these statuses as success too, such as 404 for a `DELETE`.
    pub fn accept(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.accepted.extend(statuses);
        self
    }

    /// Tries again after these statuses too, such as 401 while a token is being replaced.
    pub fn retry_on(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.retried.extend(statuses);
        self
    }

    /// Whether the record has a call of this name that was sent and not answered, so the peer may yet act on it.
    pub fn is_in_doubt(&self, name: &str) -> bool {
        self.stored.values().any(|record| {
            let unfinished = matches!(record.state, CallState::Running | CallState::Retrying);
            record.name == name && unfinished && !matches!(self.cx.progress(&record.id), Progress::Answered(_))
        })
    }

    /// Makes the call of this name once. While the record is not yet stored, `cx.progress(&record.id)` has the answer.
    pub fn once(&mut self, name: &str, request: Request) -> &CallRecord {
        self.advance(name, name, Some(request))
    }

    /// Calls this Pod once, as soon as it is Ready. The policy must be handed the Pod's `status.conditions`.
    pub fn once_per_pod(&mut self, pod: &Object, request: Request) -> &CallRecord {
        self.advance(pod.name(), pod.uid(), (pod.is("Ready") && !pod.is_terminating()).then_some(request))
    }

    fn advance(&mut self, name: &str, subject: &str, request: Option<Request>) -> &CallRecord {
        let id = format!("{subject}/{}", self.round);
        let mut record = self.stored.get(&id).cloned().unwrap_or_else(|| CallRecord {
            name: name.into(),
            id: id.clone(),
            observed_generation: self.keeper.generation(),
            state: CallState::Waiting,
            failures: 0,
            retry_at: None,
            message: None,
        });
        if !matches!(record.state, CallState::Done | CallState::Failed) {
            self.step(&mut record, request);
            self.in_use.insert(id);
        }
        self.records.push(record);
        &self.records[self.records.len() - 1]
    }

    fn step(&mut self, record: &mut CallRecord, request: Option<Request>) {
        let now = self.cx.now();
        // The host shows a failure until the id is called again; only a running call's is news.
        let counted = record.state != CallState::Running && record.failures > 0;
        match self.cx.progress(&record.id) {
            Progress::Pending => (record.state, record.retry_at) = (CallState::Running, None),
            Progress::Answered(response) if response.is_success() || self.accepted.contains(&response.status) => {
                (record.state, record.retry_at, record.message) = (CallState::Done, None, None);
            }
            Progress::Answered(response) if !counted => {
                let passing = matches!(response.status, 408 | 429 | 500..) || self.retried.contains(&response.status);
                record.fail(format!("HTTP {}", response.status), passing.then_some(now));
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
    }

    /// The records of the calls named so far.
    pub fn records(&self) -> &[CallRecord] {
        &self.records
    }

    /// How many of them are in this state.
    pub fn count(&self, state: CallState) -> usize {
        self.records.iter().filter(|record| record.state == state).count()
    }

    /// Whether there are calls, and all have succeeded.
    pub fn all_done(&self) -> bool {
        !self.records.is_empty() && self.count(CallState::Done) == self.records.len()
    }

    /// Writes the record, then cancels and sends. In that order, a refused status write sends nothing.
    pub fn into_plan(self) -> Plan {
        let list = Some(&self.records).filter(|records| !records.is_empty());
        let recorded = Plan::new().set_status(self.keeper, json!({self.member: list}));
        let unused = self.cx.call_ids().into_iter().filter(|id| !self.in_use.contains(id));
        let plan = unused.fold(recorded, Plan::forget).then(self.sends);
        let due = self.records.iter().filter_map(|record| record.retry_at);
        due.fold(plan, |plan, due| plan.requeue_after(due.since(self.cx.now())))
    }
}

impl CallRecord {
    /// `retry_from` is none where trying again is of no use.
    fn fail(&mut self, message: String, retry_from: Option<Timestamp>) {
        let backoff = Duration::from_secs(2_u64.saturating_pow(self.failures).min(LONGEST_BACKOFF_SECONDS));
        self.retry_at = retry_from.map(|now| now + backoff);
        self.state = if retry_from.is_some() { CallState::Retrying } else { CallState::Failed };
        self.failures = self.failures.saturating_add(1);
        self.message = Some(message);
    }
}
