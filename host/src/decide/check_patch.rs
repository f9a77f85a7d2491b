//! What a patch can reach. Judged by its text, since the live object may differ from the cached one.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use super::invalid;
use crate::model::{Failure, PatchFormat};

/// The subtrees that a patch may change, each as a chain of member names.
pub(super) struct Reach(Vec<Vec<String>>);

impl Reach {
    pub fn of(format: PatchFormat, body: &Value) -> Result<Self, Failure> {
        let mut paths = Vec::new();
        if format == PatchFormat::Json {
            let Ok(operations) = Vec::<PatchOperation>::deserialize(body) else {
                return invalid(
                    "a JSON Patch must be a list of operations, each with `op` and a `path` that starts with /",
                );
            };
            let names = |pointer: &json_patch::jsonptr::Pointer| {
                pointer.tokens().map(|token| token.decoded().into_owned()).collect()
            };
            for operation in &operations {
                match operation {
                    PatchOperation::Test(_) => {}
                    PatchOperation::Move(moved) => paths.extend([names(&moved.from), names(&moved.path)]),
                    other => paths.push(names(other.path())),
                }
            }
        } else if body.is_object() {
            merged(body, &mut Vec::new(), &mut paths);
        } else {
            return invalid("a merge patch must be a JSON object");
        }
        Ok(Self(paths))
    }

    pub fn touches(&self, field: &[&str]) -> bool {
        self.0.iter().any(|path| path.iter().zip(field).all(|(ours, theirs)| ours == theirs))
    }

    /// The first subtree that is not within `field`.
    pub fn outside(&self, field: &[&str]) -> Option<String> {
        let within = |path: &&Vec<String>| {
            path.len() >= field.len() && path.iter().zip(field).all(|(ours, theirs)| ours == theirs)
        };
        let path = self.0.iter().find(|path| !within(path))?;
        Some(if path.is_empty() { "the whole object".to_owned() } else { format!("`{}`", path.join(".")) })
    }
}

/// Grants never look deeper than two names.
fn merged(body: &Value, path: &mut Vec<String>, paths: &mut Vec<Vec<String>>) {
    let Some(members) = body.as_object().filter(|_| path.len() < 2) else { return paths.push(path.clone()) };
    for (name, value) in members {
        // A strategic directive acts on the field after its slash, or with no slash on its whole parent.
        match name.strip_prefix('$').map(|directive| directive.split_once('/')) {
            Some(None) => paths.push(path.clone()),
            Some(Some((_, field))) => paths.push([path.clone(), vec![field.to_owned()]].concat()),
            None => {
                path.push(name.clone());
                merged(value, path, paths);
                path.pop();
            }
        }
    }
}

/// The object as the patch would leave it, where that can be told without its schema.
pub(super) fn patched(format: PatchFormat, body: &Value, current: &Value) -> Option<Value> {
    let mut result = current.clone();
    if format == PatchFormat::Json {
        let operations = Vec::<PatchOperation>::deserialize(body).ok()?;
        // Each copy can double the object, so the server, which has a limit for that, is left to try them.
        if operations.iter().any(|operation| matches!(operation, PatchOperation::Copy(_))) {
            return None;
        }
        json_patch::patch_unsafe(&mut result, &operations).ok()?;
    } else {
        json_patch::merge(&mut result, body);
    }
    Some(result)
}
