//! Manifests and objects for `puppet.wasm`, the test policy that does what it is told.
//! `tests/fixtures/puppet/src/step.rs` lists the steps.

use serde_json::{Value, json};

use crate::kinds::{CONTROLLER, WIDGET};

/// A controller whose reconciler takes `steps`, and then the steps in the object's `spec.do`. It reconciles
/// Widgets behind `status-loop` and may write their status; each key of `spec` replaces the one of that name.
pub fn controller(name: &str, steps: Value, spec: Value) -> Value {
    let mut whole = json!({
        "policies": {"puppet": policy(json!({"do": steps}))},
        "for": WIDGET.with(json!({"predicates": ["status-loop"]})),
        "reconciler": "puppet",
        "writes": [WIDGET.with(json!({"verbs": ["status"]}))],
    });
    for (key, value) in spec.as_object().into_iter().flatten() {
        whole[key] = value.clone();
    }
    whole.as_object_mut().expect("a map").retain(|key, value| !value.is_null() || key == "namespaces");
    CONTROLLER.object(name, json!({"spec": whole}))
}

/// An entry of a manifest's `policies`, with time enough for an overloaded machine.
pub fn policy(config: Value) -> Value {
    json!({"module": "puppet.wasm", "config": config, "limits": {"time": "20s"}})
}

/// The step that copies `spec.size` to `status.size`.
pub fn copy_size() -> Value {
    json!({"status": {"size": "$object/spec/size"}})
}

pub fn widget(name: &str, spec: Value) -> Value {
    WIDGET.object(name, json!({"spec": spec}))
}
