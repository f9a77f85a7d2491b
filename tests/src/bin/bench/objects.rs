//! The objects of the jobs, shaped like those of a production cluster.

use serde_json::{Value, json};
use trimtab_testbed::api::MERGE_PATCH;
use trimtab_testbed::prelude::*;

pub const PODS_PER_OWNER: usize = 10;
const HASH: &str = "7d9f8c6b5d";
const STARTED: &str = "2026-01-05T09:12:44Z";

pub fn owner_name(index: usize) -> String {
    format!("shop-{index:06}")
}

pub fn pod_name(owner: &str, suffix: impl std::fmt::Display) -> String {
    format!("{owner}-{HASH}-{suffix:0>5}")
}

/// The restarts of a Pod before anything happens: one in fifty has some.
pub fn first_restarts(pod: usize) -> u32 {
    if pod.is_multiple_of(50) { 3 } else { 0 }
}

fn template(owner: &str) -> Value {
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 10});
    let mounts = json!([
        {"name": "config", "mountPath": "/etc/shop", "readOnly": true},
        {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
    ]);
    let token = json!({"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}});
    let volumes = json!([
        {"name": "config", "configMap": {"name": owner}},
        {"name": "kube-api-access", "projected": {"sources": [token, {"configMap": {"name": "kube-root-ca.crt"}}]}},
    ]);
    let app = json!({
        "name": "app",
        "image": "registry.example.com/shop/storefront:4.18.2",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "DATABASE_HOST", "value": "postgres.shop.svc.cluster.local"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/live"),
        "volumeMounts": mounts,
    });
    let proxy = json!({
        "name": "proxy",
        "image": "registry.example.com/mesh/proxy:1.31.0",
        "args": ["--config", "/etc/shop/proxy.yaml"],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "volumeMounts": mounts,
    });
    json!({
        "metadata": {
            "labels": {"app.kubernetes.io/name": "storefront", "app.kubernetes.io/instance": owner, "pod-template-hash": HASH},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
        },
        "spec": {"containers": [app, proxy], "volumes": volumes, "serviceAccountName": "storefront"},
    })
}

fn workload(kind: Kind, name: &str, owner: &str) -> Value {
    let selector = json!({"matchLabels": {"app.kubernetes.io/instance": owner}});
    let template = template(owner);
    let metadata = json!({"labels": template["metadata"]["labels"]});
    let spec = json!({"replicas": PODS_PER_OWNER, "selector": selector, "template": template});
    kind.object(name, json!({"metadata": metadata, "spec": spec}))
}

/// A WebApp, its Deployment and that one's ReplicaSet.
pub fn create_chain(api: &Api, name: &str) -> [Value; 3] {
    let app = api.create(WEB_APP.object(name, json!({"spec": {"replicas": PODS_PER_OWNER}})));
    let deployment = api.create(owned_by(&app, workload(DEPLOYMENT, name, name)));
    let set = api.create(owned_by(&deployment, workload(REPLICA_SET, &format!("{name}-{HASH}"), name)));
    [app, deployment, set]
}

pub fn create_pod(api: &Api, owner: &str, set: &Value, name: &str) -> Value {
    let mut pod = owned_by(set, POD.object(name, template(owner)));
    pod["metadata"]["generateName"] = format!("{}-", name_of(set)).into();
    pod["spec"]["nodeName"] = "ip-10-0-42-17.eu-west-1.compute.internal".into();
    api.create(pod)
}

/// Writes the status as a kubelet would.
pub fn report_pod(api: &Api, name: &str, ready: bool, restarts: u32) {
    let id =
        |serial: u32| format!("containerd://4be1c0d27a9f3e5861d0b7c4f2a8e6935c1d7b0e4a2f8c6d3b9e5a71c0f4{serial:04}");
    let container = |name: &str, image: &str, restarts: u32| {
        let exit = json!({
            "exitCode": 137, "reason": "OOMKilled", "startedAt": STARTED, "finishedAt": "2026-01-06T17:03:10Z",
            "containerID": id(restarts),
        });
        json!({
            "name": name, "image": format!("registry.example.com/{image}"), "containerID": id(0),
            "imageID": format!("registry.example.com/{image}@sha256:{}", "9c3f61ab".repeat(8)),
            "ready": ready, "started": true, "restartCount": restarts, "state": {"running": {"startedAt": STARTED}},
            "lastState": if restarts > 0 { json!({"terminated": exit}) } else { json!({}) },
        })
    };
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|name| {
            let status = if ready || !name.ends_with("Ready") { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": STARTED})
        });
    let status = json!({
        "phase": "Running", "startTime": STARTED, "conditions": conditions,
        "hostIP": "10.0.42.17", "hostIPs": [{"ip": "10.0.42.17"}], "podIP": "10.244.3.81", "podIPs": [{"ip": "10.244.3.81"}],
        "containerStatuses": [container("app", "shop/storefront:4.18.2", restarts), container("proxy", "mesh/proxy:1.31.0", 0)],
    });
    let path = format!("{}/status?fieldManager=kubelet", api.path(POD, name));
    api.send("PATCH", &path, MERGE_PATCH, &json!({"status": status}));
}

/// A Provider with its Deployment.
pub fn create_provider(api: &Api, name: &str) {
    let provider = api.create(PROVIDER.object(name, json!({"spec": {"package": "registry.example.com/provider:1"}})));
    api.create(owned_by(&provider, workload(DEPLOYMENT, name, name)));
}

/// Leaves only another controller's condition, which every contestant must keep.
pub fn reset_provider(api: &Api, name: &str) {
    let installed = json!({"type": "Installed", "status": "True", "reason": "Done", "message": "Done.", "lastTransitionTime": STARTED});
    api.merge_status(PROVIDER, name, json!({"conditions": [installed]}));
}

/// The status, reason and message of a Deployment's `Available`.
pub fn availability(available: bool) -> [&'static str; 3] {
    if available {
        ["True", "MinimumReplicasAvailable", "Deployment has minimum availability."]
    } else {
        ["False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability."]
    }
}

pub fn report_deployment(api: &Api, name: &str, available: bool) {
    let [status, reason, message] = availability(available);
    let condition = json!({
        "type": "Available", "status": status, "reason": reason, "message": message,
        "lastUpdateTime": STARTED, "lastTransitionTime": STARTED,
    });
    api.merge_status(DEPLOYMENT, name, json!({"observedGeneration": 1, "conditions": [condition]}));
}
