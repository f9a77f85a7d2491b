//! Holds a value against a pattern: maps as subsets, null as absence, lists in length and order.

use std::fmt::Display;

use serde_json::{Map, Value};

use crate::manifest::closest;
use crate::manifest::forms::Stated;
use crate::model::{FieldPath, same_value, truncated};

const OPERATORS: [&str; 3] = ["$contains", "$length", "$exists"];
const LONGEST_VALUE: usize = 300;
const MOST_ITEMS_SHOWN: usize = 20;

/// A pattern of the members that a case has stated.
pub fn stated_members<const N: usize>(members: [(&str, Stated<Value>); N]) -> Map<String, Value> {
    members.into_iter().filter_map(|(name, pattern)| Some((name.to_owned(), pattern.0?))).collect()
}

pub fn matches(pattern: &Value, actual: &Value) -> bool {
    mismatches("", pattern, actual).is_empty()
}

/// One entry for each place that differs, named by its path below `path`.
pub fn mismatches(path: &str, pattern: &Value, actual: &Value) -> Vec<String> {
    let expected = |what: String| vec![format!("{path}: expected {what}, found {}", shown(actual))];
    match (pattern, actual) {
        (Value::Object(members), _) if members.keys().any(|name| OPERATORS.contains(&name.as_str())) => {
            let all_hold = members.iter().all(|(name, operand)| operator_holds(name, operand, actual));
            if all_hold { Vec::new() } else { expected(shown(pattern)) }
        }
        (Value::Object(members), Value::Object(_) | Value::Null) if actual.is_object() || !members.is_empty() => {
            let below = |(name, pattern): (&String, _)| mismatches(&member(path, name), pattern, &actual[name]);
            let found: Vec<_> = members.iter().flat_map(below).collect();
            if actual.is_null() && !found.is_empty() { expected(shown(pattern)) } else { found }
        }
        (Value::Array(patterns), Value::Null) if patterns.is_empty() => Vec::new(),
        (Value::Array(patterns), Value::Array(items)) if patterns.len() == items.len() => {
            let pairs = patterns.iter().zip(items).enumerate();
            pairs
                .flat_map(|(index, (pattern, item))| item_mismatches(&format!("{path}[{index}]"), pattern, item))
                .collect()
        }
        (Value::Array(patterns), Value::Array(items)) => {
            let list: String =
                items.iter().take(MOST_ITEMS_SHOWN).map(|item| format!("\n  - {}", shown(item))).collect();
            vec![format!("{path}: expected a list of {}, found {}{list}", patterns.len(), items.len())]
        }
        _ if same_value(pattern, actual) => Vec::new(),
        _ => expected(shown(pattern)),
    }
}

/// An item with nothing in common, such as another action, is shown whole.
fn item_mismatches(path: &str, pattern: &Value, item: &Value) -> Vec<String> {
    let found = mismatches(path, pattern, item);
    let unrelated = pattern.as_object().is_some_and(|members| members.keys().all(|name| item.get(name).is_none()));
    if unrelated && !found.is_empty() {
        return vec![format!("{path}: expected {}, found {}", shown(pattern), shown(item))];
    }
    found
}

fn operator_holds(name: &str, operand: &Value, actual: &Value) -> bool {
    match (name, actual) {
        ("$exists", _) => *operand == !actual.is_null(),
        ("$contains", Value::String(text)) => operand.as_str().is_some_and(|part| text.contains(part)),
        ("$contains", Value::Array(items)) => items.iter().any(|item| matches(operand, item)),
        ("$length", Value::Null) => *operand == 0,
        ("$length", Value::String(text)) => *operand == text.chars().count(),
        ("$length", Value::Array(items)) => *operand == items.len(),
        ("$length", Value::Object(members)) => *operand == members.len(),
        _ => false,
    }
}

/// Why the pattern can match nothing, where an operator is misspelt or misused.
pub fn slip_in(pattern: &Value) -> Option<String> {
    let Value::Object(members) = pattern else { return pattern.as_array()?.iter().find_map(slip_in) };
    let has_operator = members.keys().any(|name| OPERATORS.contains(&name.as_str()));
    members.iter().find_map(|(name, operand)| match name.as_str() {
        "$exists" if !operand.is_boolean() => Some("`$exists` takes true or false".to_owned()),
        "$length" if !operand.is_u64() => Some("`$length` takes a whole number".to_owned()),
        "$exists" | "$length" => None,
        "$contains" => slip_in(operand),
        _ => match closest(name, &OPERATORS).filter(|_| name.starts_with('$')) {
            Some(meant) => Some(format!("`{name}` is no operator; did you mean `{meant}`?")),
            None if has_operator => Some(format!("`{name}` cannot stand beside an operator")),
            None => slip_in(operand),
        },
    })
}

fn member(path: &str, name: &str) -> String {
    format!("{path}{}{}", if path.is_empty() { "" } else { "." }, FieldPath(vec![name.to_owned()]))
}

pub fn shown(value: &Value) -> String {
    match value.to_string() {
        _ if value.is_null() => "nothing".to_owned(),
        text if text.len() > LONGEST_VALUE => format!("{}…", truncated(&text, LONGEST_VALUE)),
        text => text,
    }
}

/// A heading with lines indented below it.
pub fn section(heading: impl Display, lines: impl IntoIterator<Item = impl Display>) -> String {
    let mut text = heading.to_string();
    for line in lines {
        text += &format!("\n{line}").replace('\n', "\n  ");
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_are_subsets_null_is_absence_and_lists_are_exact() {
        let actual = json!({"a": {"b": 1, "c": [1, {"d": "text"}]}, "big": 9007199254740993_u64});
        let matching = [
            json!({"a": {"b": 1.0}}),
            json!({"z": null, "y": {"x": null}, "w": []}),
            json!({"a": {"c": [1, {}]}}),
            json!({"a": {"c": {"$contains": {"d": {"$contains": "ex"}}, "$length": 2}}}),
            json!({"a": {"$exists": true}, "z": {"$exists": false}}),
        ];
        for pattern in &matching {
            assert!(matches(pattern, &actual), "{pattern}");
        }
        let differing = [
            json!({"a": null}),
            json!({"z": {}}),
            json!({"a": {"b": "1"}}),
            json!({"a": {"b": {"x": null}}}),
            json!({"a": {"c": [1]}}),
            json!({"a": {"c": [{}, 1]}}),
            json!({"a": {"c": {"$contains": 2}}}),
            json!({"a": {"$exists": true, "b": 2}}),
            json!({"big": 9007199254740992_u64}),
        ];
        for pattern in &differing {
            assert!(!matches(pattern, &actual), "{pattern}");
        }
    }

    #[test]
    fn a_difference_names_its_path_and_both_values() {
        let found = mismatches("", &json!({"a.b": [{"c": "x", "d": 1}]}), &json!({"a.b": [{"c": "y"}]}));
        assert_eq!(found, [r#""a.b"[0].c: expected "x", found "y""#, r#""a.b"[0].d: expected 1, found nothing"#]);
    }
}
