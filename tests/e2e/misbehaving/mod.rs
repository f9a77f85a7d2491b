//! Policies that break a limit or a grant.

mod limits;
mod loading;
mod misdeeds;
mod modules;

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

const FAILURES: &str = "trimtab_policy_failures_total";

/// An entry of `policies` with these `limits`, and ample time unless they say otherwise.
fn limited(config: Value, limits: Value) -> Value {
    let mut policy = puppet::policy(config);
    limits.as_object().into_iter().flatten().for_each(|(name, value)| policy["limits"][name] = value.clone());
    policy
}

/// The step that takes `step` so many times, or for ever if that is null.
fn repeat(times: impl Into<Value>, step: Value) -> Value {
    json!({"repeat": {"times": times.into(), "do": [step]}})
}

/// The step that makes `$text` so long.
fn fill(bytes: usize) -> Value {
    json!({"fill": {"as": "text", "bytes": bytes}})
}

/// Changes the Widget, and waits until the controller has followed.
#[track_caller]
fn assert_served(ns: &Namespace, name: &str) {
    let size = ns.get(WIDGET, name)["spec"]["size"].as_u64().unwrap() + 1;
    ns.merge(WIDGET, name, json!({"spec": {"size": size}}));
    ns.wait_for_field(WIDGET, name, "/status/size", size);
}
