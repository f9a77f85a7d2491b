//! `health-check`: a provider's `Ready` follows its Deployment's `Available`.

use std::time::Instant;

use super::Say;
use crate::prelude::*;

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
}
