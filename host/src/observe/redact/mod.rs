//! Keeps Secret data, request headers and private keys out of all that is shown or stored.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::decide::{Answer, Decision, Input};
use crate::manifest::{LoadedPolicy, Program};
use crate::model::{Action, Kind, Object, Request, truncated};

#[cfg(test)]
mod tests;

pub const REDACTED: &str = "[redacted]";
const DATA: [&str; 2] = ["data", "stringData"];
/// Shorter values occur by chance in any text.
const SHORTEST_VALUE: usize = 4;
/// The same for a word within a value, such as the password in a URL.
const SHORTEST_WORD: usize = 8;
/// With more to look for, a search costs too much, and text is withheld whole.
const MOST_PATTERNS: usize = 1000;
/// A message is cut to size before it is searched, perhaps within a value. A start of this length counts anywhere.
const SHORTEST_START: usize = 32;
/// No message is cut to less than this.
const SHORTEST_CUT: usize = 1000;
const PLAIN_HEADERS: [&str; 4] = ["accept", "content-type", "host", "user-agent"];

/// The values that a policy may have copied into a message or another object.
#[derive(Default)]
pub struct Secrets {
    patterns: BTreeSet<String>,
}

impl Secrets {
    /// Those of the Secrets that the policy was shown, and of the Secrets and requests in its plan.
    pub fn of(program: &Program, decision: &Decision) -> Self {
        Self::with(&program.policies[&*decision.policy], decision)
    }

    /// The same, for a policy with no program.
    pub fn with(policy: &LoadedPolicy, decision: &Decision) -> Self {
        let mut secrets = Self::default();
        secrets.add_shown(policy, decision);
        if let Ok(Answer::Plan(plan)) = &decision.answer {
            plan.actions.iter().for_each(|action| secrets.add_action(action));
        }
        secrets
    }

    /// Only those of the Secrets that the policies were shown.
    pub fn shown(program: &Program, decisions: &[Decision]) -> Self {
        let mut secrets = Self::default();
        decisions.iter().for_each(|decision| secrets.add_shown(&program.policies[&*decision.policy], decision));
        secrets
    }

    fn add_shown(&mut self, policy: &LoadedPolicy, decision: &Decision) {
        for (kind, object) in objects(decision).filter(|(kind, _)| kind.is_secret()) {
            self.add_secret(&serde_json::from_str(&object.show(policy.fields_of(kind))).unwrap_or_default());
        }
    }

    fn add_action(&mut self, action: &Action) {
        match (action, secret_body(action)) {
            (_, Some(Value::Array(operations))) => {
                let values = operations.iter().filter(|operation| may_set_data(operation));
                values.for_each(|operation| self.add_strings(&operation["value"]));
            }
            (_, Some(secret)) => self.add_secret(secret),
            (Action::Call { request, .. }, _) => {
                let headers = request.headers.iter().filter(|(name, _)| !is_plain_header(name));
                let key = request.tls.iter().filter_map(|tls| tls.identity.as_ref());
                headers.map(|(_, value)| value).chain(key).for_each(|value| self.add(value));
            }
            _ => {}
        }
    }

    fn add_secret(&mut self, secret: &Value) {
        let annotations = secret["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.values());
        let copies = annotations.filter_map(Value::as_str).filter(|text| is_copy(text));
        let copies = Vec::from_iter(copies.filter_map(|text| serde_json::from_str::<Value>(text).ok()));
        for version in copies.iter().chain([secret]) {
            DATA.iter().for_each(|member| self.add_strings(&version[member]));
        }
    }

    fn add_strings(&mut self, value: &Value) {
        match value {
            Value::Object(members) => members.values().for_each(|member| self.add_strings(member)),
            Value::String(text) => {
                self.add(text);
                self.add(&STANDARD.encode(text));
                if let Some(decoded) = STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
                    self.add(&decoded);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, value: &str) {
        let words = value.split(|c: char| c.is_whitespace() || "\"'=:@/,;&".contains(c));
        let whole = Some(value.trim()).filter(|whole| whole.len() >= SHORTEST_VALUE);
        let room = (MOST_PATTERNS + 1).saturating_sub(self.patterns.len());
        let new = whole.into_iter().chain(words.filter(|word| word.len() >= SHORTEST_WORD));
        let new: BTreeSet<_> = new.filter(|pattern| !self.patterns.contains(*pattern)).collect();
        self.patterns.extend(new.into_iter().take(room).map(str::to_owned));
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// The text without these values, whether plain or in base64.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.patterns.len() > MOST_PATTERNS && text.len() >= SHORTEST_VALUE {
            return REDACTED.into();
        }
        let mut spans: Vec<_> = self.patterns.iter().flat_map(|pattern| places(text, pattern)).collect();
        if spans.is_empty() {
            return text.into();
        }
        spans.sort_unstable();
        let (mut scrubbed, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start > done || scrubbed.is_empty() {
                scrubbed.extend([&text[done..start], REDACTED]);
            }
            done = done.max(end);
        }
        (scrubbed + &text[done..]).into()
    }

    /// Scrubs every string in the tree.
    pub fn scrub_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.scrub(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_value(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.scrub_value(member)),
            _ => {}
        }
    }
}

/// Where the text holds the value, or as much of it as a cut has left.
fn places<'a>(text: &'a str, value: &'a str) -> impl Iterator<Item = (usize, usize)> {
    let starts = text.match_indices(truncated(value, SHORTEST_START)).map(|(start, _)| start);
    let last = text.len().saturating_sub(SHORTEST_START)..=text.len().saturating_sub(SHORTEST_VALUE);
    let is_cut_off = |start: &usize| text.get(*start..).is_some_and(|end| value.starts_with(end));
    starts.chain(last.filter(|_| text.len() >= SHORTEST_CUT).filter(is_cut_off)).map(|start| {
        let alike = text[start..].bytes().zip(value.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
        (start, text.floor_char_boundary(start + alike))
    })
}

/// `kubectl apply` and its like keep a whole copy, perhaps of earlier data, in an annotation.
fn is_copy(annotation: &str) -> bool {
    DATA.iter().any(|member| annotation.contains(&format!("\"{member}\"")))
}

/// Every object that a decision was made from.
pub fn objects(decision: &Decision) -> impl Iterator<Item = (&Kind, &Object)> {
    let given = match &decision.input {
        Input::Filter { kind, change } | Input::Keys { kind, change } => {
            [change.before(), change.after()].map(|side| Some((kind, side?)))
        }
        Input::Reconcile { object, .. } => [object.as_ref().map(|(kind, object)| (kind, object)), None],
    };
    let read = decision.reads.iter().flat_map(|read| read.objects().iter().map(|object| (read.kind(), object)));
    given.into_iter().flatten().chain(read)
}

/// The Secret, or the patch of one, that an action writes.
pub fn secret_body(action: &Action) -> Option<&Value> {
    match action {
        Action::Apply { object, .. } | Action::Create { object } if object["kind"] == "Secret" => Some(object),
        Action::Patch { target, body, .. } if target.kind.is_secret() => Some(body),
        _ => None,
    }
}

fn may_set_data(operation: &Value) -> bool {
    let path = operation["path"].as_str().unwrap_or_default();
    !["/metadata/labels", "/metadata/finalizers", "/metadata/ownerReferences"].iter().any(|safe| path.starts_with(safe))
}

fn is_plain_header(name: &str) -> bool {
    PLAIN_HEADERS.iter().any(|plain| name.eq_ignore_ascii_case(plain))
}

/// Redacts a Secret, or a patch of one. The names of its entries stay.
pub fn secret(secret: &mut Value) {
    let mut values = Secrets::default();
    values.add_secret(secret);
    let hide = |value: &mut Value| {
        if !value.is_null() {
            *value = REDACTED.into();
        }
    };
    let operations = secret.as_array_mut().into_iter().flatten().filter(|operation| may_set_data(operation));
    operations.filter_map(|operation| operation.get_mut("value")).for_each(hide);
    for member in DATA {
        match secret.get_mut(member) {
            Some(Value::Object(entries)) => entries.values_mut().for_each(hide),
            other => other.into_iter().for_each(hide),
        }
    }
    let annotations = secret.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for annotation in annotations.into_iter().flat_map(|annotations| annotations.values_mut()) {
        if annotation.as_str().is_some_and(is_copy) { hide(annotation) } else { values.scrub_value(annotation) }
    }
}

/// Redacts the Secret that an action writes.
pub fn action(action: &mut Action) {
    if secret_body(action).is_some()
        && let Action::Apply { object: body, .. } | Action::Create { object: body } | Action::Patch { body, .. } =
            action
    {
        secret(body);
    }
}

/// Redacts the values of a request's headers, and its private key.
pub fn request(request: &mut Request) {
    let key = request.tls.iter_mut().filter_map(|tls| tls.identity.as_mut());
    request.headers.iter_mut().map(|(_, value)| value).chain(key).for_each(|value| *value = REDACTED.into());
}
