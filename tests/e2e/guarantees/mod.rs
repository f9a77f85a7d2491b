//! The guarantees, each in tests named after it, and every action and kind of source.
//! Every host here has only the rights that `trimtab rbac` prints.

mod actions;
mod cache;
mod dependencies;
mod isolation;
mod nothing_missed;
mod queue;
mod sources;
mod writes;

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

/// A host with one controller, as [`puppet::controller`] makes it. [`said`] reads its log.
fn puppet_host(ns: &Namespace, steps: Value, spec: Value) -> Launch {
    ns.host(puppet::controller("puppet", steps, spec)).flags(["--log-format", "json"])
}

/// The step that logs a Widget as `NAME:SIZE`, or as `NAME:` once it is gone.
fn say_size() -> Value {
    json!({"log": "${key/name}:${object/spec/size}"})
}

/// What the policies have logged, in the order in which their calls were concluded.
fn said(host: &Host) -> Vec<String> {
    let log = host.log();
    let lines = log.lines().filter_map(|line| line.parse::<Value>().ok());
    lines
        .filter(|line| line["message"] == "policy says")
        .filter_map(|line| Some(line["text"].as_str()?.into()))
        .collect()
}

/// Waits until a policy has logged `text`, and gives the place of its first time among all such lines.
#[track_caller]
fn wait_until_said(host: &Host, text: &str) -> usize {
    trimtab_testbed::wait::eventually_ok(&format!("a policy says {text:?}"), || {
        let lines = said(host);
        lines.iter().position(|line| line == text).ok_or_else(|| format!("{lines:?}"))
    })
}

fn resize(ns: &Namespace, name: &str, size: u32) {
    ns.merge(WIDGET, name, json!({"spec": {"size": size}}));
}

fn sized(name: &str, size: u32) -> Value {
    puppet::widget(name, json!({"size": size}))
}

/// A source with no options.
fn source(kind: Kind) -> Value {
    kind.with(json!({}))
}

fn grant(kind: Kind, verbs: &[&str]) -> Value {
    kind.with(json!({"verbs": verbs}))
}

/// The step that reads the object of that name into the variable `found`.
fn get(kind: Kind, name: &str) -> Value {
    json!({"get": kind.with(json!({"as": "found", "name": name}))})
}

/// Makes the host list `resource` again, and holds that list until the rule is lifted.
fn hold_a_new_list(proxy: &Proxy, resource: &str) -> trimtab_testbed::proxy::Rule {
    eventually_eq("the watch is open", 1, || proxy.open_watches(Match::any().of(resource)));
    let held = proxy.on(Match::lists().of(resource), Fault::Hold);
    proxy.on(Match::watches().of(resource), Fault::Gone).lift();
    held.wait_for_hits(1);
    held
}
