//! Writes that the API server refused, and how a plan reports them.

use std::fmt;

use trimtab_logic::refusal::{self, Address, Decision, Ending, Write};

use crate::logic::sure;
use crate::{Action, Apply, Condition, Context, Delete, Key, Kind, Patch, Plan, Target};

/// A write that the API server refused.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let web = Object::new(SERVICE, "shop/web");
/// let cx = Context::fake([]).with_refusal(Refusal::new(&web, 403, "Forbidden", "exceeded quota"));
/// assert_eq!(cx.refusals()[0].to_string(), "Service shop/web: exceeded quota");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// What was to be written.
    pub target: Target,
    /// The HTTP status.
    pub code: u16,
    /// Such as `Forbidden` or `Invalid`.
    pub reason: String,
    /// The server's own words.
    pub message: String,
}

impl Refusal {
    /// A refusal, for tests.
    pub fn new(target: impl Into<Target>, code: u16, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { target: target.into(), code, reason: reason.into(), message: message.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.target, self.message)
    }
}

impl Plan {
    /// Sets `condition` if every write so far succeeds. Once one has been refused, sets it False instead, with reason
    /// `WriteRefused` and the server's words, until they all succeed. Call it last.
    ///
    /// The report goes just ahead of the refused write, so what follows that write still waits for it, unless the
    /// plan [keeps going](Self::keep_going). Only a plan that keeps going reports a refused change to `target`
    /// itself, outside its status.
    ///
    /// The condition never flaps, not even when the host restarts and forgets the refusal: without a known refusal
    /// the plan stops at the first, and so does not reach the condition.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let (app, service) = (Object::new(DEPLOYMENT, "shop/web"), Object::new(SERVICE, "shop/web"));
    /// let plan = |cx| Plan::new().apply(service.clone()).set_condition_or_refusal(&cx, &app, Condition::yes("Ready", "Up"));
    /// assert!(plan(Context::fake([])).condition(&app, "Ready").is_true());
    ///
    /// let refused = plan(Context::fake([]).with_refusal(Refusal::new(&service, 403, "Forbidden", "exceeded quota")));
    /// assert_eq!(refused.condition(&app, "Ready").message, "Service shop/web: exceeded quota");
    /// ```
    pub fn set_condition_or_refusal(mut self, cx: &Context, target: impl Into<Target>, condition: Condition) -> Self {
        let (target, refusals) = (target.into(), cx.refusals());
        let refused = Vec::from_iter(
            refusals.iter().map(|it| refusal::Refusal { address: at(&it.target), message: &it.message }),
        );
        let writes = self.actions.iter().map(write);
        let Decision { report, ending } =
            sure(refusal::decide(at(&target), writes, self.keep_going, &refused, |_| Ok(())));
        if let Some((place, message)) = report {
            let report = Condition::no(&*condition.name, refusal::REASON).with_message(message);
            self.actions.insert(place, Action::SetCondition(target.clone(), report));
        }
        match ending {
            Ending::SetCondition => Self { keep_going: false, ..self }.set_condition(target, condition),
            Ending::RequeueAfter(delay) => self.requeue_after(delay),
        }
    }
}

fn address(kind: Kind, key: &Key) -> Address<'_> {
    Address { name: key.name(), namespace: key.namespace(), kind: kind.name(), api_version: kind.api_version() }
}

fn at(target: &Target) -> Address<'_> {
    address(target.kind, &target.key)
}

fn write(action: &Action) -> Option<Write<'_>> {
    let is_status = |subresource: &Option<String>| subresource.as_deref() == Some("status");
    let (address, prefix, sets_status) = match action {
        Action::Apply(Apply { object, subresource, .. }) => {
            (address(object.kind(), object.key()), None, is_status(subresource))
        }
        Action::Create(object) => {
            (address(object.kind(), object.key()), object["metadata"]["generateName"].as_str(), false)
        }
        Action::Patch(Patch { target, subresource, .. }) => (at(target), None, is_status(subresource)),
        Action::SetCondition(target, _) => (at(target), None, true),
        Action::Delete(Delete { target, .. })
        | Action::Evict(target)
        | Action::AddFinalizer(target, _)
        | Action::RemoveFinalizer(target, _) => (at(target), None, false),
        _ => return None,
    };
    Some(Write { address, prefix, sets_status })
}
