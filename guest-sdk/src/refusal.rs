//! Writes that the API server refused, and how a plan reports them.

use std::fmt;
use std::time::Duration;

use crate::{Action, Apply, Condition, Context, Delete, Patch, Plan, Target};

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

    /// Whether this may be what became of `action`.
    fn concerns(&self, action: &Action) -> bool {
        match action {
            Action::Apply(Apply { object, .. }) | Action::Create(object) => {
                self.target == object.into() || self.generated_by(action).is_some()
            }
            Action::Patch(Patch { target, .. })
            | Action::Delete(Delete { target, .. })
            | Action::Evict(target)
            | Action::SetCondition(target, _)
            | Action::AddFinalizer(target, _)
            | Action::RemoveFinalizer(target, _) => self.target == *target,
            _ => false,
        }
    }

    /// The `generateName` of `action`, if the refused name may have come from it.
    fn generated_by<'a>(&self, action: &'a Action) -> Option<&'a str> {
        let Action::Create(object) = action else { return None };
        let prefix = object["metadata"]["generateName"].as_str()?;
        // A long prefix is cut to make room for five random characters.
        let name = self.target.key.name();
        let stem = name.get(..name.len().saturating_sub(5))?;
        let fits = name.starts_with(prefix) || name.len() == 63 && prefix.starts_with(stem);
        (fits && self.target.kind == object.kind() && self.target.key.namespace() == object.namespace())
            .then_some(prefix)
    }

    /// A generated name is new on each try, and would make each try rewrite the condition.
    fn steady_text(&self, actions: &[Action]) -> String {
        match actions.iter().find_map(|action| self.generated_by(action)) {
            Some(prefix) => self.to_string().replace(self.target.key.name(), &format!("{prefix}*")),
            None => self.to_string(),
        }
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
        if refusals.is_empty() {
            return Self { keep_going: false, ..self }.set_condition(target, condition);
        }
        let mut texts: Vec<_> = refusals.iter().map(|refusal| refusal.steady_text(&self.actions)).collect();
        texts.dedup();
        let report = Condition::no(&*condition.name, "WriteRefused").with_message(texts.join("; "));
        // What was refused on `target` may be this very condition, which must then hold up nothing else.
        let was_refused = |action: &Action| {
            refusals.iter().any(|refusal| refusal.concerns(action) && (refusal.target != target || sets_status(action)))
        };
        let place = self.actions.iter().position(was_refused).unwrap_or(self.actions.len());
        let may_be_the_condition = refusals.iter().all(|refusal| refusal.target == target);
        let must_keep_going = self.keep_going && self.actions.iter().any(|action| refusals[0].concerns(action));
        self.actions.insert(place, Action::SetCondition(target.clone(), report));
        // A pass that leaves out a refused condition succeeds, and so ends the key's backoff each time.
        match (may_be_the_condition, must_keep_going) {
            (true, false) => Self { keep_going: false, ..self }.set_condition(target, condition),
            (true, true) => self.requeue_after(Duration::from_secs(10)),
            // The timer counts only if nothing is refused this time, and brings the pass that clears the condition.
            (false, _) => self.requeue_after(Duration::ZERO),
        }
    }
}

fn sets_status(action: &Action) -> bool {
    match action {
        Action::Apply(Apply { subresource, .. }) | Action::Patch(Patch { subresource, .. }) => {
            subresource.as_deref() == Some("status")
        }
        _ => matches!(action, Action::SetCondition(..)),
    }
}
