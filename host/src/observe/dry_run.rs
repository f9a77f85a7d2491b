//! `run --dry-run`: prints each plan as a difference against the live objects.

use std::collections::HashMap;
use std::fmt;
use std::io::Write;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::field_change::FieldChange;
use super::redact::{ActionReport, PassReport, Sink};
use super::text::one_line;
use crate::controller::Effect;
use crate::model::{Key, Target, digest};

pub struct DryRun {
    json: bool,
    /// A digest of what each controller last printed for each key. Nothing is written, so timers bring the same plan.
    printed: Mutex<HashMap<(String, Key), u64>>,
}

#[derive(Serialize)]
struct PrintedPlan<'a> {
    controller: &'a str,
    key: &'a Key,
    actions: Vec<PrintedAction<'a>>,
}

#[derive(Serialize)]
struct PrintedAction<'a> {
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a Target>,
    #[serde(skip_serializing_if = "String::is_empty")]
    detail: String,
    changes: Vec<FieldChange>,
}

impl DryRun {
    pub fn new(json: bool) -> Self {
        Self { json, printed: Mutex::default() }
    }
}

impl Sink for DryRun {
    fn reconciled(&self, report: &PassReport<'_>) {
        if report.decision.is_none_or(|decision| decision.failure().is_some()) {
            return;
        }
        let actions = report.actions().filter_map(PrintedAction::of).collect();
        let plan = PrintedPlan { controller: &report.program.manifest.name, key: report.key, actions };
        let id = (plan.controller.to_owned(), report.key.clone());
        let mut printed = self.printed.lock();
        if plan.actions.is_empty() {
            printed.remove(&id);
            return;
        }
        let shown = timeless_digest(&json!(plan));
        if printed.insert(id, shown) != Some(shown) {
            let text = if self.json { json!(plan).to_string() } else { plan.to_string() };
            // A reader that has gone is no reason to stop.
            _ = writeln!(std::io::stdout().lock(), "{text}");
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

impl<'a> PrintedAction<'a> {
    /// `None` if it would have no effect.
    fn of(action: ActionReport<'a>) -> Option<Self> {
        let (detail, changes) = match &*action.effect() {
            Effect::Withheld { .. } => action.prediction().map(|it| (it.remark.to_owned(), it.changes))?,
            Effect::Done if action.is_message() => (action.gist(), Vec::new()),
            Effect::Refused(refusal) => (format!("refused: {}", refusal.message), Vec::new()),
            _ => return None,
        };
        Some(Self { action: action.name, target: action.target, detail, changes })
    }
}

impl fmt::Display for PrintedPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "controller {}, for {}, would:", self.controller, one_line(&self.key.to_string()))?;
        for PrintedAction { action, target, detail, changes } in &self.actions {
            let target = target.map_or(String::new(), |target| format!(" {target}"));
            writeln!(f, "  {action}{target}{}{}", if detail.is_empty() { "" } else { ": " }, one_line(detail))?;
            for change in changes {
                writeln!(f, "{change:4}")?;
            }
        }
        Ok(())
    }
}
