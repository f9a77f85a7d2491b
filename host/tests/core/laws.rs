//! What our own parsers owe any input. Each function panics where a law is broken, so a fuzzer can drive it too.

use serde_json::{Map, Value};
use trimtab::model::{FieldPath, FieldSelector, Fields, Kind, Object, Selector, scan};

/// What is accepted prints as something that means the same.
pub fn printing_keeps_the_meaning(text: &str) {
    if let Ok(selector) = Selector::parse(text) {
        assert_eq!(Selector::parse(&selector.to_string()), Ok(selector), "{text:?}");
    }
    if let Ok(selector) = FieldSelector::parse(text) {
        assert_eq!(FieldSelector::parse(&selector.to_string()), Ok(selector), "{text:?}");
    }
    if let Ok(path) = FieldPath::parse(text) {
        assert!(Fields::parse([text]).unwrap().includes(&path), "{text:?}");
        assert_eq!(FieldPath::parse(&path.to_string()), Ok(path), "{text:?}");
    }
}

/// The scanner survives any text, and on JSON it agrees with a projection of the parsed tree.
pub fn scanning_agrees_with_parsing(text: &str, fields: &Fields) {
    let projected = fields.project(text);
    if let Some(object) = Object::parse(&Kind::pod(), text, fields) {
        drop((object.show(fields), object.uid(), object.controller(), object.generation(), object.label("a")));
    }
    let Ok(tree) = serde_json::from_str::<Value>(text) else { return };
    // A tree keeps one of two members with the same name, and the API server never writes two.
    if has_twin_members(text) {
        return;
    }
    let projected: Value = serde_json::from_str(&projected.expect("whole JSON")).expect("JSON");
    assert_eq!(projected, project(&tree, fields, true), "{text}");
    let parse = |raw| serde_json::from_str::<Value>(raw).unwrap();
    match &tree {
        Value::Object(members) => {
            assert_eq!(
                scan::members(text).map(|(name, raw)| (name.into(), parse(raw))).collect::<Map<_, _>>(),
                *members
            );
            for (name, value) in members {
                assert_eq!(scan::at(text, &[name]).map(parse).as_ref(), Some(value));
            }
        }
        Value::Array(items) => assert_eq!(scan::items(text).map(parse).collect::<Vec<_>>(), *items),
        _ => assert_eq!(scan::string(text.trim()).as_deref(), tree.as_str()),
    }
}

fn has_twin_members(raw: &str) -> bool {
    let mut names = std::collections::HashSet::new();
    scan::members(raw).any(|(name, value)| !names.insert(name) || has_twin_members(value))
        || scan::items(raw).any(has_twin_members)
}

fn project(value: &Value, fields: &Fields, enter_list: bool) -> Value {
    match (value, fields) {
        (Value::Object(members), Fields::Only(_)) => {
            let wanted = members.iter().filter_map(|(name, value)| {
                let below = fields.below(name)?;
                let kept = project(value, below, true);
                let empty = kept.is_null() || kept.as_object().is_some_and(Map::is_empty);
                (*below == Fields::All || !empty).then(|| (name.clone(), kept))
            });
            Value::Object(wanted.collect())
        }
        (Value::Array(items), Fields::Only(_)) if enter_list => {
            items.iter().map(|item| project(item, fields, false)).collect()
        }
        _ => value.clone(),
    }
}
