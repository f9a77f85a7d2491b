//! Comparing JSON trees as the API server does.

use serde_json::{Number, Value};

use super::FieldPath;

/// Equality in which `1.0` is `1`, since the server stores one as the other, and integers stay exact.
pub fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a == b || whole(a).is_some_and(|a| Some(a) == whole(b)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| same_value(a, b)))
        }
        _ => a == b,
    }
}

fn whole(number: &Number) -> Option<i128> {
    let float = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e30);
    number.as_i128().or_else(|| float().map(|float| float as i128))
}

/// The deepest paths at which two objects differ, bookkeeping aside. A list counts as one field.
pub fn changed_paths(before: &Value, after: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    collect(before, after, &mut Vec::new(), &mut found);
    found
}

fn collect<'a>(before: &'a Value, after: &'a Value, path: &mut Vec<&'a str>, found: &mut Vec<FieldPath>) {
    if matches!(path[..], ["metadata", "resourceVersion" | "generation" | "managedFields"]) || same_value(before, after)
    {
        return;
    }
    if ![before, after].iter().all(|side| side.is_object() || side.is_null()) {
        return found.push(FieldPath(path.iter().map(|name| (*name).to_owned()).collect()));
    }
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys());
    for name in names.collect::<std::collections::BTreeSet<_>>() {
        path.push(name);
        collect(&before[name], &after[name], path, found);
        path.pop();
    }
}
