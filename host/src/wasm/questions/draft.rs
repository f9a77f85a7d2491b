//! A plan that the policy is still building: a head, and actions that stay text.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use trimtab_logic::{Plan, Urgency, status};

use super::context::document;
use super::object::Document;
use crate::model::{Action, Outcome, PatchFormat, scan, tree};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Head {
    keep_going: bool,
    outcomes: Vec<Outcome>,
}

#[derive(Default)]
pub struct Draft<'a> {
    pub keep_going: bool,
    pub outcome: Outcome,
    pub actions: Vec<Cow<'a, str>>,
}

fn urgency(outcome: &Outcome) -> Urgency {
    match outcome {
        Outcome::Done => Urgency::Done,
        Outcome::RequeueAfterMs(delay) => Urgency::RequeueAfter(Duration::from_millis(*delay)),
        Outcome::Retry(_) => Urgency::Retry,
        Outcome::GiveUp(_) => Urgency::GiveUp,
    }
}

/// The action that replaces these members of status. It makes a tree of the stored ones, for which the caller reserves.
pub fn set_status(object: &Document<'_>, members: Value, if_unchanged: bool) -> Action {
    let stored = scan::members(object.at(&["status"]).unwrap_or_default());
    // The patch depends only on the names within a stored object.
    let replaced = stored.filter(|(name, _)| members.get(&**name).is_some_and(Value::is_object));
    let current = Value::Object(Map::from_iter(replaced.map(|(name, raw)| (name.into_owned(), tree::outline(raw)))));
    Action::Patch {
        target: object.target.clone(),
        subresource: Some("status".into()),
        format: PatchFormat::Merge,
        body: status::patch(members, |name| &current[name]),
        if_unchanged,
    }
}

impl<'a> Draft<'a> {
    pub fn new(Head { keep_going, outcomes }: Head, actions: Vec<Cow<'a, str>>) -> Self {
        outcomes.into_iter().fold(Self { keep_going, outcome: Outcome::Done, actions }, Self::ending)
    }

    fn ending(self, outcome: Outcome) -> Self {
        if urgency(&outcome).replaces(urgency(&self.outcome)) { Self { outcome, ..self } } else { self }
    }

    pub fn push(mut self, action: &Action) -> Self {
        self.actions.push(document(action).into());
        self
    }

    pub fn into_documents(self) -> Vec<String> {
        let head = json!({"keepGoing": self.keep_going, "outcomes": [self.outcome]}).to_string();
        [head].into_iter().chain(self.actions.into_iter().map(Cow::into_owned)).collect()
    }
}

impl<'a> Plan for Draft<'a> {
    type Object = Document<'a>;
    type Request = Box<RawValue>;

    fn then(mut self, next: Self) -> Self {
        self.actions.extend(next.actions);
        self.ending(next.outcome)
    }

    fn requeue_after(self, delay: Duration) -> Self {
        self.ending(Outcome::RequeueAfterMs(delay.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    fn set_status(self, object: &Document<'a>, members: Value) -> Self {
        self.push(&set_status(object, members, false))
    }

    fn add_finalizer(self, object: &Document<'a>, name: &str) -> Self {
        self.push(&Action::AddFinalizer { target: object.target.clone(), name: name.into() })
    }

    fn remove_finalizer(self, object: &Document<'a>, name: &str) -> Self {
        self.push(&Action::RemoveFinalizer { target: object.target.clone(), name: name.into() })
    }

    fn call(mut self, id: &str, request: Box<RawValue>) -> Self {
        self.actions.push(format!(r#"{{"call":{{"id":{},"request":{request}}}}}"#, document(id)).into());
        self
    }

    fn forget(self, id: String) -> Self {
        self.push(&Action::Forget { id })
    }
}
