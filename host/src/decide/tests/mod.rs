mod check;
mod lower;

use serde_json::{Value, json};

use crate::model::{Action, Key, Kind, Object, Target};

const API: &str = "example.com/v1";

fn target(kind: &str, key: &str) -> Target {
    Target::new(&Kind::new(API, kind), &Key::parse(key))
}

/// As a policy would write it.
fn body(kind: &str, key: &str, more: Value) -> Value {
    let key = Key::parse(key);
    let metadata = json!({"namespace": key.namespace(), "name": key.name()});
    let mut body = json!({"apiVersion": API, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut body, &more);
    body
}

/// At version 7, with the UID `KIND-NAME`.
fn stored(kind: &str, key: &str, more: Value) -> Object {
    let mut object = body(kind, key, more);
    let uid = format!("{kind}-{}", Key::parse(key).name());
    json_patch::merge(&mut object, &json!({"metadata": {"uid": uid, "resourceVersion": "7"}}));
    Object::from_value(&object).unwrap()
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner =
        json!({"apiVersion": API, "kind": kind, "name": name, "uid": format!("{kind}-{name}"), "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn action(name: &str, fields: Value) -> Action {
    serde_json::from_value(json!({name: fields})).unwrap()
}

/// An action on the Widget `a/x`.
fn on_widget(name: &str, mut fields: Value) -> Action {
    fields["target"] = json!(target("Widget", "a/x"));
    action(name, fields)
}

fn apply(object: Value) -> Action {
    action("apply", json!({"object": object}))
}

fn patch(subresource: Option<&str>, format: &str, body: Value) -> Action {
    on_widget("patch", json!({"subresource": subresource, "format": format, "body": body}))
}

fn ready(status: &str, reason: &str) -> Action {
    on_widget("setCondition", json!({"type": "Ready", "status": status, "reason": reason, "message": ""}))
}

fn finalizer(name: &str) -> Action {
    on_widget(name, json!({"name": "ours"}))
}
