//! Writes that a case has the API server refuse.

use std::fmt;

use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::matching::{matches, stated_members};
use crate::manifest::forms::Stated;
use crate::manifest::{DocumentPath, FieldError};
use crate::model::{ApiError, Operation, Subresource, Write};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct RuleEntry {
    /// Only writes to this version.
    api_version: Stated<Value>,
    /// Only writes to this kind.
    kind: Stated<Value>,
    /// Only writes in this namespace.
    namespace: Stated<Value>,
    /// Only writes to an object of this name.
    name: Stated<Value>,
    /// Only writes of this sort. Conditions and finalizers are written by `patch`.
    verb: Stated<Option<WriteVerb>>,
    /// Only writes to this subresource. Null means the main resource.
    subresource: Stated<Value>,
    /// The refusal's status code, from 400 to 599. Default: 403.
    code: Option<u16>,
    /// The refusal's reason. Default: the usual one for the code.
    reason: Option<String>,
    /// The refusal's message.
    message: Option<String>,
    /// How often it refuses. Default: always.
    times: Option<u32>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WriteVerb {
    Create,
    Apply,
    Patch,
    Delete,
    Evict,
}

impl WriteVerb {
    pub fn of(write: &Write) -> Self {
        match write.operation {
            Operation::Create(_) => Self::Create,
            Operation::Apply { .. } => Self::Apply,
            Operation::Patch { .. } => Self::Patch,
            Operation::Delete { .. } => Self::Delete,
            Operation::Evict { .. } => Self::Evict,
        }
    }
}

impl fmt::Display for WriteVerb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone)]
pub struct RefusalRule {
    pattern: Value,
    error: ApiError,
    times: Option<u32>,
}

impl RefusalRule {
    pub fn new(entry: RuleEntry, at: &DocumentPath) -> Result<Self, FieldError> {
        let code = entry.code.unwrap_or(403);
        if !(400..600).contains(&code) {
            return Err(at.member("code").error("expected 400 to 599"));
        }
        let reason = entry.reason.unwrap_or_else(|| usual_reason(code));
        let error = ApiError::new(code, &reason, entry.message.as_deref().unwrap_or("refused by the case"));
        let pattern = stated_members([
            ("apiVersion", entry.api_version),
            ("kind", entry.kind),
            ("namespace", entry.namespace),
            ("name", entry.name),
            ("verb", Stated(entry.verb.0.map(|verb| json!(verb)))),
            ("subresource", entry.subresource),
        ]);
        Ok(Self { pattern: pattern.into(), error, times: entry.times })
    }

    /// The refusal, if this rule has one left for the write.
    pub fn refuse(&mut self, write: &Write) -> Option<ApiError> {
        let (kind, key) = (&write.target.kind, &write.target.key);
        let described = json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "namespace": key.namespace(), "name": key.name(),
            "verb": WriteVerb::of(write), "subresource": write.subresource.map(Subresource::name),
        });
        if self.times == Some(0) || !matches(&self.pattern, &described) {
            return None;
        }
        self.times = self.times.map(|times| times - 1);
        Some(self.error.clone())
    }
}

fn usual_reason(code: u16) -> String {
    match code {
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("").replace(' ', ""),
    }
}
