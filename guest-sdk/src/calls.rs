//! Calls that are made once, with their record kept in status.

use trimtab_logic::calls;
pub use trimtab_logic::calls::CallState;

use crate::logic::sure;
use crate::{Context, FieldPath, Object, Plan, Request, Result, Timestamp};

/// One entry of the list that [`Calls`] keeps in status.
pub type CallRecord = calls::CallRecord<Timestamp>;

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
    shared: calls::Calls<'a, Context, Plan>,
}

impl<'a> Calls<'a> {
    /// Takes up the calls recorded in the member of `keeper`'s status that has this name.
    pub fn recorded_in(cx: &'a Context, keeper: &'a Object, member: &'a str) -> Result<Self> {
        let stored: Vec<CallRecord> = keeper.field_or_default(FieldPath::from_names(["status", member]).as_str())?;
        Ok(Self { cx, shared: sure(calls::Calls::new(cx, keeper, member, stored)) })
    }

    /// Counts these statuses as success too, such as 404 for a `DELETE`.
    pub fn accept(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.shared.accepted.extend(statuses);
        self
    }

    /// Tries again after these statuses too, such as 401 while a token is being replaced.
    pub fn retry_on(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.shared.retried.extend(statuses);
        self
    }

    /// Whether the record has a call of this name that was sent and not answered, so the peer may yet act on it.
    pub fn is_in_doubt(&self, name: &str) -> bool {
        self.shared.stored().any(|record| record.name == name && sure(record.is_in_doubt(self.cx)))
    }

    /// Makes the call of this name once. While the record is not yet stored, `cx.progress(&record.id)` has the answer.
    pub fn once(&mut self, name: &str, request: Request) -> &CallRecord {
        sure(self.shared.once(name, request))
    }

    /// Calls this Pod once, as soon as it is Ready. The policy must be handed the Pod's `status.conditions`.
    pub fn once_per_pod(&mut self, pod: &Object, request: Request) -> &CallRecord {
        sure(self.shared.once_per_pod(pod, request))
    }

    /// The records of the calls named so far.
    pub fn records(&self) -> &[CallRecord] {
        self.shared.records()
    }

    /// How many of them are in this state.
    pub fn count(&self, state: CallState) -> usize {
        self.records().iter().filter(|record| record.state == state).count()
    }

    /// Whether there are calls, and all have succeeded.
    pub fn all_done(&self) -> bool {
        !self.records().is_empty() && self.count(CallState::Done) == self.records().len()
    }

    /// Writes the record, then cancels and sends. In that order, a refused status write sends nothing.
    pub fn into_plan(self) -> Plan {
        sure(self.shared.into_plan())
    }
}
