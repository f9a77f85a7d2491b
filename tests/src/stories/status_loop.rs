//! `status-loop`, and the breaker that catches a loop without it.

use super::Say;
use crate::prelude::*;

/// Three controllers whose reconciler writes the time on every pass. Only `unguarded` lacks the predicate.
pub fn manifest() -> String {
    let status = json!({"updated": "$now", "size": "$object/spec/size"});
    let controller = |name: &str, kind: Kind, predicates: &[&str], verb: &str, step: Value| {
        let spec = json!({
            "policies": {"stamp": {"module": "puppet.wasm", "config": {"do": [step]}}},
            "for": kind.with(json!({"labels": format!("controller={name}"), "predicates": predicates})),
            "reconciler": "stamp",
            "writes": [kind.with(json!({"verbs": [verb]}))],
        });
        format!("---\n{:#}\n", CONTROLLER.object(name, json!({"spec": spec})))
    };
    [
        controller("guarded", WIDGET, &["status-loop"], "status", json!({"status": status})),
        controller("guarded-plain", PLAIN_WIDGET, &["status-loop"], "patch", json!({"merge": {"status": status}})),
        controller("unguarded", WIDGET, &[], "status", json!({"status": status})),
    ]
    .concat()
}

pub fn play(ns: &Namespace, host: &Host, say: Say) {
    let create = |kind: Kind, controller: &str| {
        let fields = json!({"metadata": {"labels": {"controller": controller}}, "spec": {"size": 1}});
        ns.create(kind.object(controller, fields));
    };
    let reconciles = |controller| host.count("controller_runtime_reconcile_total", &[("controller", controller)]);
    say("A reconciler writes the time to status.updated on every pass, and each write is a new event.");

    for (kind, name, form) in [(WIDGET, "guarded", "with"), (PLAIN_WIDGET, "guarded-plain", "without")] {
        create(kind, name);
        for size in 1..=3 {
            ns.merge(kind, name, json!({"spec": {"size": size}}));
            ns.wait_for_field(kind, name, "/status/size", size);
        }
        host.settles();
        assert!(ns.get(kind, name)["status"]["updated"].is_number());
        assert_eq!(reconciles(name), 3, "{name} runs once for each version of the spec");
        say(&format!(
            "Behind status-loop, three versions of a spec cost three reconciles, {form} a status subresource."
        ));
    }

    create(WIDGET, "unguarded");
    let event = ns.wait_for_event("HotLoop", "unguarded");
    let message = event["message"].as_str().unwrap_or_default();
    assert_eq!(event["type"], "Warning");
    assert!(message.contains("status.updated"), "{message}");
    // The delays are 1, 2, 4 s and so on, so two more writes span at least the shortest.
    let writes = || host.requests(Match::writes().of("widgets").named("unguarded"));
    let so_far = writes().len();
    let later =
        eventually_some("the slowed key runs twice more", || Some(writes()).filter(|all| all.len() >= so_far + 2));
    let gap = later[so_far + 1].received.duration_since(later[so_far].received);
    assert!(gap.as_secs_f64() >= 0.9, "the loop was not slowed: {gap:#} between writes");
    say(&format!("Without it, the host slows the loop, here to {:.0} s a pass, and warns:", gap.as_secs_f64()));
    say(&format!("  HotLoop: {message}"));
    ns.delete(WIDGET, "unguarded");
}
