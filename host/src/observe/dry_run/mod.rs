//! `run --dry-run`: prints each plan as a difference against the live objects.

mod difference;
mod predict;

use std::collections::HashMap;
use std::fmt;
use std::io::Write;

pub use difference::{Difference, differences};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::controller::{Effect, Observer, Reconciled, StepReport};
use crate::decide::Answer;
use crate::model::{Action, Key, Object, Target, digest};
use crate::observe::redact::{self, Secrets};

pub struct Preview {
    json: bool,
    /// A digest of what each controller last printed for each key. Nothing is written, so timers bring the same plan.
    printed: Mutex<HashMap<(String, Key), u64>>,
}

#[derive(Serialize)]
struct Planned<'a> {
    controller: &'a str,
    key: &'a Key,
    actions: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a Target>,
    #[serde(skip_serializing_if = "String::is_empty")]
    detail: String,
    changes: Vec<Difference>,
}

impl Preview {
    pub fn new(json: bool) -> Self {
        Self { json, printed: Mutex::default() }
    }
}

impl Observer for Preview {
    fn reconciled(&self, Reconciled { program, turn, pass, .. }: &Reconciled<'_>) {
        let Some(decision) = &pass.decision else { return };
        let Ok(Answer::Plan(plan)) = &decision.answer else { return };
        let secrets = Secrets::of(program, decision);
        let steps = pass.steps.iter().zip(&plan.actions).filter_map(|(step, action)| Step::of(step, action, &secrets));
        let planned = Planned { controller: &program.manifest.name, key: &turn.key, actions: steps.collect() };
        let id = (planned.controller.to_owned(), turn.key.clone());
        let mut printed = self.printed.lock();
        if planned.actions.is_empty() {
            printed.remove(&id);
            return;
        }
        let shown = timeless_digest(&json!(planned));
        if printed.insert(id, shown) != Some(shown) {
            // A reader that has gone is no reason to stop.
            _ = writeln!(
                std::io::stdout().lock(),
                "{}",
                if self.json { json!(planned).to_string() } else { planned.to_string() }
            );
        }
    }
}

/// A condition that is never written gets a new time on each pass.
fn timeless_digest(value: &Value) -> u64 {
    const TIME: &str = "lastTransitionTime";
    match value {
        Value::Object(_) if value["path"].as_str().is_some_and(|path| path.ends_with(TIME)) => 0,
        Value::Object(members) => {
            let timeless = members.iter().filter(|(name, _)| *name != TIME);
            digest(Vec::from_iter(timeless.map(|(name, member)| (name, timeless_digest(member)))))
        }
        Value::Array(items) => digest(Vec::from_iter(items.iter().map(timeless_digest))),
        _ => digest(value),
    }
}

impl<'a> Step<'a> {
    /// `None` if it would have no effect.
    fn of(step: &'a StepReport, action: &Action, secrets: &Secrets) -> Option<Self> {
        let (detail, mut changes) = match (&step.effect, &step.target, action) {
            (Effect::Withheld { before, after: Some(after) }, Some(target), _) => {
                let before = before.as_ref().map(Object::to_value).unwrap_or_default();
                let is_new = before.is_null();
                let changes = predict::changes(&target.kind, action, before, after.clone());
                let is_scale = matches!(action, Action::Patch { subresource: Some(name), .. } if name == "scale");
                let detail = if is_new {
                    "a new object"
                } else if is_scale {
                    "through its scale"
                } else {
                    ""
                };
                (is_new || !changes.is_empty()).then_some((detail.to_owned(), changes))?
            }
            (Effect::Withheld { .. }, _, Action::Patch { .. }) => {
                let mut action = action.clone();
                redact::action(&mut action);
                let after = json!(action)["patch"]["body"].take();
                let patch = Difference { path: "patch".into(), before: Value::Null, after };
                ("only the API server can tell the result".to_owned(), vec![patch])
            }
            (Effect::Withheld { .. }, ..) | (Effect::Done, _, Action::Notify { .. } | Action::Call { .. }) => {
                (gist(action), Vec::new())
            }
            (Effect::Refused(refusal), ..) => (format!("refused: {}", refusal.public_message()), Vec::new()),
            _ => return None,
        };
        let values = changes.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]);
        values.for_each(|value| secrets.scrub_value(value));
        Some(Self { action: step.action, target: step.target.as_ref(), detail: secrets.scrub(&detail).into(), changes })
    }
}

impl fmt::Display for Planned<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "controller {}, for {}, would:", self.controller, one_line(&self.key.to_string()))?;
        for Step { action, target, detail, changes } in &self.actions {
            let target = target.map(|target| format!(" {target}")).unwrap_or_default();
            writeln!(f, "  {action}{target}{}{}", if detail.is_empty() { "" } else { ": " }, one_line(detail))?;
            changes.iter().try_for_each(|change| writeln!(f, "{change:4}"))?;
        }
        Ok(())
    }
}

/// What there is to say of an action that writes no fields. It leaves out a request's query, headers and body.
pub fn gist(action: &Action) -> String {
    match action {
        Action::Notify { warning, reason, message, .. } => {
            format!("{} {reason}: {message}", if *warning { "Warning" } else { "Normal" })
        }
        Action::Call { id, request } => format!("{id}: {request:?}"),
        Action::Forget { id } => id.clone(),
        _ => String::new(),
    }
}

/// The text with control characters escaped, so that it can neither forge a line nor steer a terminal.
pub fn one_line(text: &str) -> String {
    text.chars().fold(String::new(), |mut line, c| {
        if c.is_control() {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
        line
    })
}
