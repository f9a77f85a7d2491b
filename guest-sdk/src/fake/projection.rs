//! Cutting an object down to a policy's needs, as the host does.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Kind, Needs, json};

const IDENTITY: [&str; 6] =
    ["apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.deletionTimestamp"];

/// The wanted paths. An empty one wants everything.
pub(super) struct Projection<'a>(Vec<Vec<Cow<'a, str>>>);

impl<'a> Projection<'a> {
    pub(super) fn of(needs: &'a Needs, kind: Kind) -> Self {
        let split = |path| json::names(path, true).unwrap_or_else(|error| panic!("the needs of {kind}: {error}"));
        Self(needs.fields_of(kind).map_or(vec![Vec::new()], |paths| paths.chain(IDENTITY).map(split).collect()))
    }

    pub(super) fn covers(&self, path: &[Cow<'_, str>]) -> bool {
        self.0.iter().any(|wanted| path.starts_with(wanted))
    }

    pub(super) fn apply(&self, value: &Value) -> Value {
        match value {
            _ if self.covers(&[]) => value.clone(),
            Value::Object(members) => {
                members.iter().filter_map(|(name, value)| Some((name.clone(), self.member(name, value)?))).collect()
            }
            Value::Array(items) => {
                items.iter().map(|item| if item.is_array() { item.clone() } else { self.apply(item) }).collect()
            }
            _ => value.clone(),
        }
    }

    fn member(&self, name: &str, value: &Value) -> Option<Value> {
        let below = Self(self.0.iter().filter(|path| path[0] == name).map(|path| path[1..].to_vec()).collect());
        let kept = (!below.0.is_empty()).then(|| below.apply(value))?;
        let is_bare_parent = kept.is_null() || kept.as_object().is_some_and(|members| members.is_empty());
        (below.covers(&[]) || !is_bare_parent).then_some(kept)
    }
}
