//! A difference as dry runs and replay print it.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::model::diff::{Detail, differences};
use crate::model::truncated;

/// Longer values are cut in text, but not in JSON.
const LONGEST_VALUE: usize = 500;

/// A null side is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub after: Value,
}

pub fn field_changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let found = differences(before, after, Detail::Full).into_iter();
    found.map(|one| FieldChange { path: one.place(), before: one.before.clone(), after: one.after.clone() }).collect()
}

/// A line for each side that is present, with no line break at the end. A width is the indentation.
impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = " ".repeat(f.width().unwrap_or_default());
        let sides = [('-', &self.before), ('+', &self.after)].into_iter().filter(|(_, value)| !value.is_null());
        let lines = sides.map(|(sign, value)| {
            let text = value.to_string();
            let cut = if text.len() > LONGEST_VALUE { "…" } else { "" };
            format!("{indent}{sign} {}: {}{cut}", self.path, truncated(&text, LONGEST_VALUE))
        });
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_field_that_differs_has_its_lines() {
        let before = json!({"a": {"b": 1, "same": 1.0}, "gone": true, "list": [1, 2], "pairs": [{"n": 1}]});
        let after = json!({"a": {"b": 2, "same": 1}, "list": [0, 1, 2], "pairs": [{"n": "x\n"}], "x.y": {"z": {}}});
        let lines = Vec::from_iter(field_changes(&before, &after).iter().map(ToString::to_string));
        let wanted = [
            "- a.b: 1\n+ a.b: 2",
            "- gone: true",
            "+ list[0]: 0",
            "- pairs[0].n: 1\n+ pairs[0].n: \"x\\n\"",
            "+ \"x.y\".z: {}",
        ];
        assert_eq!(lines, wanted);
    }
}
