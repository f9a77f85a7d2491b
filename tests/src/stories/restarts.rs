//! `pod-restart`: a custom resource hears of a container restart three owners below it.

use super::Say;
use crate::prelude::*;

/// The JSON Pointer of the annotation that holds the count.
pub const RESTARTS: &str = "/metadata/annotations/trimtab.dev~1restarts";

pub fn play(ns: &Namespace, host: &Host, say: Say) {
    let kubelet = ns.kubelet();
    let app = ns.create(WEB_APP.object("shop", json!({"spec": {}})));
    ns.create(owned_by(&app, deployment("shop", 1)));
    let pod = &kubelet.wait_for_pods("app=shop", 1)[0];
    let running = kubelet.run(pod, false);
    let owners: Vec<_> = items(&running["metadata"]["ownerReferences"]).iter().map(|owner| &owner["kind"]).collect();
    assert_eq!(owners, ["ReplicaSet"]);
    host.wait_for_count("controller_runtime_reconcile_total", &[("controller", "pod-restart")], 1);
    let before = host.settles();
    assert_eq!(ns.get(WEB_APP, "shop").pointer(RESTARTS), None);
    say(&format!("WebApp shop owns a Deployment, whose ReplicaSet owns the Pod {pod}. The Pod is not ready."));

    ns.merge(POD, pod, json!({"metadata": {"labels": {"colour": "green"}}}));
    ns.merge_status(POD, pod, json!({"message": "still starting"}));
    ns.merge_status(WEB_APP, "shop", json!({"note": "written by another operator"}));
    assert_eq!(host.settles(), before, "an update that is no restart caused work");
    say("The Pod's labels and status change, and so does the WebApp's status: no reconcile.");

    for count in ["1", "2"] {
        let restarted = kubelet.restart_container(pod);
        assert_eq!(condition(&restarted, "Ready")["status"], "False");
        ns.wait_for_field(WEB_APP, "shop", RESTARTS, count);
    }
    assert_eq!(ns.wait_for_event("ContainerRestarted", "shop")["type"], "Warning");
    say("Its container restarts twice: the WebApp gets trimtab.dev/restarts=2 and a ContainerRestarted Event.");

    let leader = ns.get(POD, pod);
    let worker = || owned_by(&leader, crate::kinds::pod("shop-worker"));
    for _ in 0..3 {
        ns.create(worker());
        kubelet.restart_container("shop-worker");
        ns.wait_for_field(WEB_APP, "shop", RESTARTS, "3");
        ns.delete(POD, "shop-worker");
        ns.wait_until_gone(POD, "shop-worker");
        ns.wait_for_field(WEB_APP, "shop", RESTARTS, "2");
    }
    eventually_eq("each restart is announced once", 5, || announced(ns));
    say(
        "That Pod owns a worker Pod, which restarts and is replaced, three times: each restart counts, and has its Event.",
    );
}

/// How many restarts the namespace's Events tell of.
pub fn announced(ns: &Namespace) -> u64 {
    ns.events("ContainerRestarted").iter().map(|event| event["count"].as_u64().expect("a count")).sum()
}
