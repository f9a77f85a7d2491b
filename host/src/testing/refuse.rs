//! Writes that a case has the API server refuse.

use serde_json::{Value, json};

use super::case::text;
use super::matching::matches;
use crate::manifest::yaml::{Error, Node, suggestion};
use crate::model::ApiError;
use crate::model::{Operation, Subresource, Write};

const CONDITIONS: [&str; 6] = ["apiVersion", "kind", "namespace", "name", "verb", "subresource"];
const VERBS: [&str; 5] = ["create", "apply", "patch", "delete", "evict"];

#[derive(Clone)]
pub struct Rule {
    pattern: Value,
    error: ApiError,
    times: Option<u32>,
}

impl Rule {
    pub fn parse(node: &Node<'_>) -> Result<Self, Error> {
        node.only(&[&CONDITIONS[..], &["code", "reason", "message", "times"]].concat())?;
        if let Some(verb) = text(node, "verb")?.filter(|verb| !VERBS.contains(&verb.as_str())) {
            return Err(node.nearest(&["verb"]).error(format!("unknown verb; {}", suggestion(&verb, &VERBS))));
        }
        let code = node.optional("code", |code| {
            Some(code.parse()?)
                .filter(|code| (400..600).contains(code))
                .ok_or_else(|| code.error("expected 400 to 599"))
        });
        let code: u16 = code?.unwrap_or(403);
        let usual_reason = match code {
            422 => "Invalid".to_owned(),
            500 => "InternalError".to_owned(),
            _ => http::StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default()
                .replace(' ', ""),
        };
        let message = text(node, "message")?.unwrap_or_else(|| "refused by the case".to_owned());
        let conditions = node.members()?.into_iter().filter(|(name, _)| CONDITIONS.contains(name));
        Ok(Self {
            pattern: conditions.map(|(name, member)| (name, member.value().clone())).collect(),
            error: ApiError::new(code, &text(node, "reason")?.unwrap_or(usual_reason), message),
            times: node.optional("times", |times| times.parse())?,
        })
    }

    /// The refusal, if this rule has one left for the write.
    pub fn refuse(&mut self, write: &Write) -> Option<ApiError> {
        let (kind, key) = (&write.target.kind, &write.target.key);
        let described = json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "namespace": key.namespace(), "name": key.name(),
            "verb": verb(write), "subresource": write.subresource.map(Subresource::name),
        });
        if self.times == Some(0) || !matches(&self.pattern, &described) {
            return None;
        }
        self.times = self.times.map(|times| times - 1);
        Some(self.error.clone())
    }
}

pub fn verb(write: &Write) -> &'static str {
    match write.operation {
        Operation::Create(_) => "create",
        Operation::Apply { .. } => "apply",
        Operation::Patch { .. } => "patch",
        Operation::Delete { .. } => "delete",
        Operation::Evict { .. } => "evict",
    }
}
