//! Controllers and steps that several of these tests share.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, copy_size};
use trimtab_testbed::requests::Request;

pub const FINALIZER: &str = "example.com/cleanup";

pub fn grant(kind: Kind, verbs: &[&str]) -> Value {
    kind.with(json!({"verbs": verbs}))
}

/// A controller that copies each Widget's size to its status.
pub fn copier() -> Value {
    controller("copier", json!([copy_size()]), json!({}))
}

/// A controller of Widgets that may make children of these kinds, and hears of them.
pub fn parent_of(kinds: &[Kind], steps: Value) -> Value {
    let watches: Vec<_> = kinds.iter().map(|kind| kind.with(json!({}))).collect();
    let children = kinds.iter().map(|kind| grant(*kind, &["apply", "create"]));
    let writes: Vec<_> = children.chain([grant(WIDGET, &["status", "finalizers"])]).collect();
    controller("parent", steps, json!({"watches": watches, "writes": writes}))
}

/// The step that applies a ConfigMap with the Widget's name.
pub fn apply_child() -> Value {
    json!({"applyChild": CONFIG_MAP.object("$key/name", json!({"data": {"size": "${object/spec/size}"}}))})
}

/// Edits the Widget, and waits for the reconcile that copies its size.
#[track_caller]
pub fn resize(ns: &Namespace, name: &str, size: u32) {
    ns.merge(WIDGET, name, json!({"spec": {"size": size}}));
    ns.wait_for_field(WIDGET, name, "/status/size", size);
}

pub fn uid(object: &Value) -> Value {
    object["metadata"]["uid"].clone()
}

/// The seconds from each request to the next.
pub fn gaps(requests: &[Request]) -> Vec<f64> {
    requests.windows(2).map(|pair| pair[1].received.duration_since(pair[0].received).as_secs_f64()).collect()
}

/// Waits for so many more reconciles.
#[track_caller]
pub fn more_reconciles(host: &Host, more: u64) {
    host.wait_for_count("controller_runtime_reconcile_total", &[], host.reconciles() + more);
}
