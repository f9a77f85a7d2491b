//! What a write would do to an object, as far as can be told without asking the API server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::difference::{Difference, differences};
use crate::model::{Action, Kind, PatchFormat};
use crate::observe::redact;

/// The members by which Kubernetes tells the items of its lists apart.
const ITEM_KEYS: [&str; 8] = ["uid", "mountPath", "name", "containerPort", "port", "type", "ip", "topologyKey"];

/// `before` is null for a new object. `after` is the write laid over it as a merge patch.
pub fn changes(kind: &Kind, action: &Action, mut before: Value, mut after: Value) -> Vec<Difference> {
    if matches!(action, Action::Apply { .. } | Action::Patch { format: PatchFormat::Strategic, .. }) {
        keep_defaults(&before, &mut after, !matches!(action, Action::Apply { .. }));
    }
    for side in [&mut before, &mut after] {
        // The heading names the object, and the server stores no empty metadata.
        let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
        if let Some(metadata) = side.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata
                .retain(|name, value| !matches!(&**name, "name" | "namespace" | "resourceVersion") && !is_empty(value));
        }
        if let Some(members) = side.as_object_mut() {
            members.retain(|name, value| {
                !(name == "apiVersion" || name == "kind" || name == "metadata" && is_empty(value))
            });
        }
    }
    if before.is_null() {
        before = json!({});
    }
    if !kind.is_secret() {
        return differences(&before, &after);
    }
    if let Some(Value::Object(entries)) = after.as_object_mut().and_then(|members| members.remove("stringData")) {
        let encoded = entries.iter().map(|(name, text)| (name, STANDARD.encode(text.as_str().unwrap_or_default())));
        json_patch::merge(&mut after, &json!({"data": Value::from_iter(encoded)}));
    }
    // That a value changes is shown, but neither value.
    let changed = differences(&before, &after);
    [&mut before, &mut after].into_iter().for_each(redact::secret);
    let mut shown = differences(&before, &after);
    let hidden = changed.into_iter().filter(|change| shown.iter().all(|shown| shown.path != change.path));
    let hidden = hidden.map(|Difference { path, .. }| Difference {
        path,
        before: redact::REDACTED.into(),
        after: redact::REDACTED.into(),
    });
    shown.extend(Vec::from_iter(hidden));
    shown
}

/// The server merges the items of lists and fills in their defaults again, where a merge patch replaces them whole.
fn keep_defaults(live: &Value, planned: &mut Value, keep_items: bool) {
    match (live, planned) {
        (Value::Object(live), Value::Object(planned)) => {
            for (name, member) in planned {
                live.get(name).into_iter().for_each(|live| keep_defaults(live, member, keep_items));
            }
        }
        (Value::Array(live), Value::Array(planned)) => {
            let mut others = Vec::from_iter(live.iter().enumerate());
            for (index, item) in planned.iter_mut().enumerate().filter(|(_, item)| item.is_object()) {
                let key = ITEM_KEYS.into_iter().find(|key| item.get(key).is_some());
                let is_same = |(at, old): &(usize, &Value)| key.map_or(*at == index, |key| old[key] == item[key]);
                if let Some(position) = others.iter().position(is_same) {
                    let old = others.remove(position).1;
                    let mut merged = old.clone();
                    json_patch::merge(&mut merged, item);
                    keep_defaults(old, &mut merged, keep_items);
                    *item = merged;
                }
            }
            let is_keyed = |item: &Value| ITEM_KEYS.iter().any(|key| item.get(key).is_some());
            for (at, item) in others.into_iter().filter(|(_, item)| keep_items && is_keyed(item)) {
                planned.insert(at.min(planned.len()), item.clone());
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(kind: &str, live: &Value, object: Value) -> Vec<String> {
        let mut after = live.clone();
        json_patch::merge(&mut after, &object);
        let action = Action::Apply { object, subresource: None, force: true, manager: None };
        changes(&Kind::new("v1", kind), &action, live.clone(), after).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn what_the_server_filled_in_is_no_change() {
        let ports = json!([{"containerPort": 80, "protocol": "TCP"}]);
        let live =
            json!({"containers": [{"name": "a", "image": "1", "pull": "Always", "ports": ports}, {"name": "b"}]});
        let first = |image| json!({"name": "a", "image": image, "ports": [{"containerPort": 80}]});
        assert_eq!(applied("Pod", &live, json!({"containers": [first("1"), {"name": "b"}]})), [""; 0]);
        assert_eq!(
            applied("Pod", &live, json!({"containers": [first("2")]})),
            ["- containers[0].image: \"1\"\n+ containers[0].image: \"2\"", "- containers[1]: {\"name\":\"b\"}"]
        );
    }

    #[test]
    fn a_secret_shows_which_entries_change_and_no_value() {
        let live = json!({"data": {"same": "YQ==", "other": "YQ=="}});
        assert_eq!(
            applied("Secret", &live, json!({"stringData": {"same": "a", "other": "b", "new": "c"}})),
            ["+ data.new: \"[redacted]\"", "- data.other: \"[redacted]\"\n+ data.other: \"[redacted]\""]
        );
    }
}
