//! How two JSON trees differ, field by field.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::model::{FieldPath, same_value, truncated};

/// Longer values are cut in text, but not in JSON.
const LONGEST_VALUE: usize = 500;

/// A null side is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub after: Value,
}

pub fn differences(before: &Value, after: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    collect(String::new(), before, after, &mut found);
    found
}

fn collect(path: String, before: &Value, after: &Value, found: &mut Vec<Difference>) {
    let is_map = |side: &Value| side.is_null() || side.is_object();
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys());
    let names = BTreeSet::from_iter(names);
    match (before, after) {
        _ if same_value(before, after) => {}
        _ if is_map(before) && is_map(after) && !names.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            for name in names {
                collect(format!("{path}{dot}{}", FieldPath(vec![name.clone()])), &before[name], &after[name], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let pairs = old.iter().zip(new).enumerate();
            pairs.for_each(|(index, (old, new))| collect(format!("{path}[{index}]"), old, new, found));
        }
        (Value::Array(old), Value::Array(new)) => {
            // Items that only moved, because another came or went, are no difference.
            let [old_texts, new_texts] = [old, new].map(|items| Vec::from_iter(items.iter().map(Value::to_string)));
            for operation in similar::capture_diff_slices(similar::Algorithm::Patience, &old_texts, &new_texts) {
                let (tag, gone, come) = operation.as_tag_tuple();
                for offset in 0..if tag == similar::DiffTag::Equal { 0 } else { gone.len().max(come.len()) } {
                    let (gone, come) = (gone.clone().nth(offset), come.clone().nth(offset));
                    let path = format!("{path}[{}]", come.or(gone).unwrap_or_default());
                    match (gone.map(|index| &old[index]), come.map(|index| &new[index])) {
                        (Some(before), Some(after)) => collect(path, before, after, found),
                        (before, after) => {
                            let [before, after] = [before, after].map(|side| side.cloned().unwrap_or_default());
                            found.push(Difference { path, before, after });
                        }
                    }
                }
            }
        }
        _ => found.push(Difference { path, before: before.clone(), after: after.clone() }),
    }
}

/// A line for each side that is present, with no line break at the end. A width is the indentation.
impl fmt::Display for Difference {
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
        let lines = Vec::from_iter(differences(&before, &after).iter().map(ToString::to_string));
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
