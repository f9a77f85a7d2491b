//! `health-check`: a provider's `Ready` follows its Deployment's `Available`, and a shop's follows a custom workload.

use std::time::Instant;

use super::Say;
use crate::prelude::*;

/// Its schema is that of `metav1.Condition`.
pub const SHOP: Kind = Kind::new("health.example.com/v1", "Shop");
/// A workload with no controller: the test writes its status.
pub const FLEET: Kind = Kind::new("health.example.com/v1", "Fleet");

/// A CRD whose conditions have the schema of `metav1.Condition`, with this limit on the message.
pub fn strict_definition(kind: Kind, longest_message: u32) -> Value {
    let entry = json!({
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            "type": {"type": "string", "maxLength": 316},
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "reason": {"type": "string", "maxLength": 1024, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
            "message": {"type": "string", "maxLength": longest_message},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
            "observedGeneration": {"type": "integer", "minimum": 0},
        },
    });
    let status = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": entry}}});
    let mut definition = kind.definition();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"status": status});
    definition
}

/// Starts a host that judges each object of `kind` by its Fleets.
pub fn watch_fleets(ns: &Namespace, kind: Kind, config: Value) -> Host {
    ns.install([FLEET.definition()]);
    let spec = json!({
        "policies": {"health-check": {"config": config}},
        "for": kind.with(json!({})),
        "watches": [FLEET.with(json!({"mapper": "health-check"}))],
        "reconciler": "health-check",
        "writes": [kind.with(json!({"verbs": ["status"]}))],
    });
    ns.host(CONTROLLER.object("fleet-health", json!({"spec": spec}))).start()
}

/// Waits until the object's condition has this status and reason, and gives the condition.
#[track_caller]
pub fn wait_for(ns: &Namespace, kind: Kind, name: &str, wanted: &str, gist: [&str; 2]) -> Value {
    eventually_eq(&format!("{name} has its condition {wanted}"), gist, || {
        let found = condition(&ns.get(kind, name), wanted);
        [found["status"].clone(), found["reason"].clone()]
    });
    condition(&ns.get(kind, name), wanted)
}

/// A Provider with another controller's condition, and its Deployment. Gives the name of the Pod, which is not ready.
pub fn install_provider(ns: &Namespace, name: &str) -> String {
    let provider = ns.create(PROVIDER.object(name, json!({"spec": {}})));
    add_condition(ns, name, "Installed");
    let mut workload = owned_by(&provider, deployment(name, 1));
    workload["metadata"]["ownerReferences"][0]["controller"] = false.into();
    ns.create(workload);
    ns.kubelet().wait_for_pods(&format!("app={name}"), 1).remove(0)
}

/// Adds a condition as a careful controller would: read, change, and write if nothing came between.
pub fn add_condition(ns: &Namespace, name: &str, condition: &str) {
    eventually(&format!("the condition {condition} is written"), || {
        let mut provider = ns.get(PROVIDER, name);
        let mut conditions = items(&provider["status"]["conditions"]).to_vec();
        conditions.push(json!({"type": condition, "status": "True", "reason": "Done", "message": "Not trimtab's."}));
        provider["status"]["conditions"] = conditions.into();
        ns.try_replace(&provider, "/status").is_ok()
    });
}

/// Waits until the Deployment's `Available` has this status, and the Provider's `Ready` says the same.
#[track_caller]
pub fn wait_until_mirrored(ns: &Namespace, name: &str, status: &str) -> Value {
    let available = eventually_some(&format!("Available is {status}"), || {
        Some(condition(&ns.get(DEPLOYMENT, name), "Available")).filter(|available| available["status"] == status)
    });
    let gist = |condition: &Value| ["status", "reason", "message"].map(|field| condition[field].clone());
    eventually_eq("Ready follows Available", gist(&available), || gist(&condition(&ns.get(PROVIDER, name), "Ready")));
    available["reason"].clone()
}

pub fn play(ns: &Namespace, host: &Host, say: Say) {
    let pod = install_provider(ns, "aws");
    let installed = condition(&ns.get(PROVIDER, "aws"), "Installed");
    let reason = wait_until_mirrored(ns, "aws", "False");
    say(&format!("Provider aws owns a Deployment that is not available: Ready=False, reason {reason}."));

    let writes = host.settles().writes;
    let start = Instant::now();
    let timed = [("controller", "health-check"), ("result", "requeue_after")];
    let looks = host.count("controller_runtime_reconcile_total", &timed);
    host.wait_for_count("controller_runtime_reconcile_total", &timed, looks + 2);
    assert!(start.elapsed() >= Duration::from_millis(4900), "it looked twice in {:?}", start.elapsed());
    assert_eq!(host.activity().writes, writes, "an unchanged condition was written");
    say("The host looks again every 5 s. Two more looks cost no write.");

    ns.kubelet().run(&pod, true);
    let reason = wait_until_mirrored(ns, "aws", "True");
    assert_eq!(condition(&ns.get(PROVIDER, "aws"), "Installed"), installed);
    say(&format!("The Pod becomes ready: Ready=True, reason {reason}. Another controller's condition is untouched."));

    play_custom_workload(ns, say);
}

fn play_custom_workload(ns: &Namespace, say: Say) {
    ns.install([strict_definition(SHOP, 32768)]);
    let _host = watch_fleets(ns, SHOP, json!({"rule": "rolled-out"}));
    let shop = ns.create(SHOP.object("books", json!({"spec": {}})));
    ns.create(owned_by(&shop, FLEET.object("tills", json!({"spec": {"replicas": 5}}))));
    let after = |status, gist| {
        ns.merge_status(FLEET, "tills", status);
        wait_for(ns, SHOP, "books", "Ready", gist)["message"].clone()
    };

    let counts = json!({"observedGeneration": "1", "replicas": 5, "readyReplicas": 5, "updatedReplicas": 1});
    let message = after(counts, ["False", "RolloutInProgress"]);
    say("A second host runs `rule: rolled-out` for Shop books, whose custom workload states counts and no condition.");
    say(&format!("All 5 Pods are ready, but 4 are old: Ready=False, {message}."));
    after(json!({"updatedReplicas": 5}), ["True", "PodsReady"]);
    say("The rollout ends: Ready=True.");

    let stalled = json!({"type": "Stalled", "status": "True", "reason": "disk-full", "message": "0 bytes left"});
    let message = after(json!({"conditions": [stalled]}), ["False", "DiskFull"]);
    assert_eq!(message, "disk-full: 0 bytes left");
    say(&format!("It stalls with a reason that the Shop's schema forbids: Ready=False, reason DiskFull, {message}."));
}
