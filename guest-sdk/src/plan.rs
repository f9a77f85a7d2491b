//! What a reconciler returns.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_logic::{Urgency, status};

use crate::{Action, Apply, Call, Condition, Context, Delete, Error, Notice, Object, Patch, Request, Target};

/// What follows a plan. It replaces any timer that an earlier plan set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing, until something changes.
    #[default]
    Done,
    /// Another reconcile after this long.
    RequeueAfter(Duration),
    /// A failure, tried again with backoff.
    Retry(String),
    /// A failure, not tried again until something changes.
    GiveUp(String),
}

impl Outcome {
    fn urgency(&self) -> Urgency {
        match self {
            Self::Done => Urgency::Done,
            Self::RequeueAfter(delay) => Urgency::RequeueAfter(*delay),
            Self::Retry(_) => Urgency::Retry,
            Self::GiveUp(_) => Urgency::GiveUp,
        }
    }
}

/// Actions and an outcome. The host checks them all against the manifest, then applies them in order, leaving out
/// those that would change nothing. The first refused write ends the plan, and the key is tried again.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let app = Object::new(Kind::new("example.com/v1", "WebApp"), "shop/web");
/// let plan = Plan::new()
///     .apply(Object::new(SERVICE, "web").owned_by(&app))
///     .set_condition(&app, Condition::no("Ready", "Starting"))
///     .notify(&app, "Exposed", "Service web is in place")
///     .requeue_after(Duration::from_secs(30));
///
/// assert_eq!(plan.actions().len(), 3);
/// assert_eq!(plan.notices()[0].reason, "Exposed");
/// assert_eq!(plan.outcome(), &Outcome::RequeueAfter(Duration::from_secs(30)));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "a plan does nothing until the reconciler returns it"]
pub struct Plan {
    pub(crate) actions: Vec<Action>,
    pub(crate) keep_going: bool,
    pub(crate) outcome: Outcome,
}

impl Plan {
    /// Does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn push(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    /// Ends the plan, and reconciles again, unless a live read shows the same UID, generation and deletion state.
    /// It narrows a race; it is no lock.
    pub fn require_unchanged(self, target: impl Into<Target>) -> Self {
        self.push(Action::RequireUnchanged(target.into()))
    }

    /// Server-side apply of an [`Object`] or an [`Apply`]. Where the cache has no such object it only creates.
    pub fn apply(self, apply: impl Into<Apply>) -> Self {
        let apply = apply.into();
        if apply.object.owner_is_terminating { self } else { self.push(Action::Apply(apply)) }
    }

    /// For [`Object::generated`], and for what is written once, such as a password.
    pub fn create(self, object: Object) -> Self {
        if object.owner_is_terminating { self } else { self.push(Action::Create(object)) }
    }

    /// Patches an object.
    pub fn patch(self, patch: Patch) -> Self {
        self.push(Action::Patch(patch))
    }

    /// Replaces each member of status that `members` has, and leaves the others. Null removes one. The policy must
    /// be handed those members.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let db = Object::new(STATEFUL_SET, "shop/db").with("status", json!({"lag": {"a": 1}, "phase": "Up"}));
    /// let plan = Plan::new().set_status(&db, json!({"lag": {"b": 2}}));
    /// assert_eq!(plan.patched(&db)["status"], json!({"lag": {"b": 2}, "phase": "Up"}));
    /// ```
    pub fn set_status(self, object: &Object, members: Value) -> Self {
        self.patch(Patch::merge(object, status::patch(members, |name| &object["status"][name])).status())
    }

    /// [`set_status`](Self::set_status), but refused atomically, and planned anew, if the object changed since this
    /// call saw it.
    pub fn set_status_if_unchanged(self, object: &Object, members: Value) -> Self {
        let mut plan = self.set_status(object, members);
        if let Some(Action::Patch(patch)) = plan.actions.last_mut() {
            patch.if_unchanged = true;
        }
        plan
    }

    /// Sets one annotation, or removes it with `None`.
    pub fn annotate(self, target: impl Into<Target>, name: &str, value: Option<&str>) -> Self {
        self.patch(Patch::merge(target, json!({"metadata": {"annotations": {name: value}}})))
    }

    /// Deletes an `&Object`, or as a [`Delete`] says.
    pub fn delete(self, delete: impl Into<Delete>) -> Self {
        self.push(Action::Delete(delete.into()))
    }

    /// Deletes a Pod within its disruption budget.
    pub fn evict(self, pod: impl Into<Target>) -> Self {
        self.push(Action::Evict(pod.into()))
    }

    /// Changes this condition and no other.
    pub fn set_condition(self, target: impl Into<Target>, condition: Condition) -> Self {
        self.push(Action::SetCondition(target.into(), condition))
    }

    /// Adds a finalizer. [`Finalizer`](crate::Finalizer) covers the whole life cycle.
    pub fn add_finalizer(self, target: impl Into<Target>, name: impl Into<String>) -> Self {
        self.push(Action::AddFinalizer(target.into(), name.into()))
    }

    /// Removes this finalizer and no other.
    pub fn remove_finalizer(self, target: impl Into<Target>, name: impl Into<String>) -> Self {
        self.push(Action::RemoveFinalizer(target.into(), name.into()))
    }

    /// A Normal Kubernetes Event. Repeats are merged and rate-limited.
    pub fn notify(self, target: impl Into<Target>, reason: impl Into<String>, message: impl Into<String>) -> Self {
        self.notice(target.into(), false, reason.into(), message.into())
    }

    /// A Warning Kubernetes Event.
    pub fn warn(self, target: impl Into<Target>, reason: impl Into<String>, message: impl Into<String>) -> Self {
        self.notice(target.into(), true, reason.into(), message.into())
    }

    fn notice(self, target: Target, warning: bool, reason: String, message: String) -> Self {
        self.push(Action::Notify(Notice { target, warning, reason, message }))
    }

    /// Starts an HTTP request, unless the same one is pending under this id. The key is reconciled again when it
    /// ends. Delivery is at least once; [`Calls`](crate::Calls) keeps the record.
    pub fn call(self, id: impl Into<String>, request: Request) -> Self {
        self.push(Action::Call(Call { id: id.into(), request }))
    }

    /// Cancels the call of this id, and drops its result.
    pub fn forget(self, id: impl Into<String>) -> Self {
        self.push(Action::Forget(id.into()))
    }

    /// Cancels every call of this key, and drops their results.
    pub fn forget_all(self, cx: &Context) -> Self {
        cx.call_ids().into_iter().fold(self, Self::forget)
    }

    /// An action newer than this SDK, in the form that test cases use. A host that does not know it refuses the plan.
    pub fn extension(self, action: &Value) -> Self {
        self.push(Action::Extension(action.to_string()))
    }

    /// Goes on after a refused write. The key is still tried again, and `Context::refusals` then lists each one.
    pub fn keep_going(self) -> Self {
        Self { keep_going: true, ..self }
    }

    /// Reconciles again after this long, or sooner if the plan already says so. A failure outranks a timer.
    pub fn requeue_after(self, delay: impl Into<Duration>) -> Self {
        self.ending(Outcome::RequeueAfter(delay.into()))
    }

    /// Applies the actions, then counts as a failure and is tried again with backoff.
    pub fn retry(self, why: impl Into<String>) -> Self {
        self.ending(Outcome::Retry(why.into()))
    }

    /// Applies the actions, then counts as a failure that only a change can mend. A retry outranks it.
    pub fn give_up(self, why: impl Into<String>) -> Self {
        self.ending(Outcome::GiveUp(why.into()))
    }

    fn ending(self, next: Outcome) -> Self {
        if next.urgency().replaces(self.outcome.urgency()) { Self { outcome: next, ..self } } else { self }
    }

    /// Appends another plan, and takes the more urgent outcome. Whether it keeps going stays as this one has it.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let after = |seconds| Plan::new().requeue_after(Duration::from_secs(seconds));
    /// assert_eq!(after(5).then(after(60)), after(5));
    /// assert_eq!(Plan::new().retry("busy").then(after(60)).outcome(), &Outcome::Retry("busy".into()));
    /// ```
    pub fn then(mut self, next: Self) -> Self {
        self.actions.extend(next.actions);
        self.ending(next.outcome)
    }

    /// Puts the polls that a reconciler asked its context for ahead of the other actions.
    pub(crate) fn with_polls(mut self, mut polls: Vec<Action>) -> Self {
        if !polls.is_empty() {
            polls.append(&mut self.actions);
            self.actions = polls;
        }
        self
    }

    /// The actions, in order.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    /// Whether it has no action.
    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    /// Whether it goes on after a refused write.
    pub fn keeps_going(&self) -> bool {
        self.keep_going
    }

    /// What follows it.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }
}

/// What the host is given when a reconciler returns an error.
impl From<Error> for Plan {
    fn from(error: Error) -> Self {
        if error.is_permanent() { Self::new().give_up(error.to_string()) } else { Self::new().retry(error.to_string()) }
    }
}
