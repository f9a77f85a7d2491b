//! The kinds that tests use, and small helpers for their objects.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
}

pub const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const POD: Kind = Kind::new("v1", "Pod");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const SERVICE: Kind = Kind::new("v1", "Service");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");

/// A manifest.
pub const CONTROLLER: Kind = Kind::new("trimtab.dev/v1alpha1", "Controller");

pub const WEB_APP: Kind = Kind::new("example.com/v1", "WebApp");
pub const PROVIDER: Kind = Kind::new("example.com/v1", "Provider");
pub const WIDGET: Kind = Kind::new("example.com/v1", "Widget");
/// A Widget with no status subresource.
pub const PLAIN_WIDGET: Kind = Kind::new("example.com/v1", "PlainWidget");
/// A cluster-scoped Widget.
pub const CLUSTER_WIDGET: Kind = Kind::new("example.com/v1", "ClusterWidget");
/// Shaped like a StatefulSet. No controller makes its Pods or claims.
pub const STATEFUL_WIDGET: Kind = Kind::new("example.com/v1", "StatefulWidget");

impl<'a> Kind<'a> {
    pub const fn new(api_version: &'a str, kind: &'a str) -> Self {
        Self { api_version, kind }
    }

    #[track_caller]
    pub fn of(object: &'a Value) -> Self {
        let text = |field: &str| object[field].as_str().unwrap_or_else(|| panic!("no {field} in {object}"));
        Self::new(text("apiVersion"), text("kind"))
    }

    /// `fields`, with this kind added: a manifest's source or grant.
    pub fn with(self, mut fields: Value) -> Value {
        fields["apiVersion"] = self.api_version.into();
        fields["kind"] = self.kind.into();
        fields
    }

    /// `fields`, with this kind and that name added.
    pub fn object(self, name: &str, fields: Value) -> Value {
        let mut fields = self.with(fields);
        fields["metadata"]["name"] = name.into();
        fields
    }

    /// A namespaced CRD with a status subresource, which takes any fields.
    pub fn definition(self) -> Value {
        let (group, version) = self.api_version.split_once('/').expect("a custom kind has a group");
        let plural = format!("{}s", self.kind.to_lowercase());
        let version = json!({
            "name": version, "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        });
        let names = json!({"kind": self.kind, "plural": plural});
        let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
        CRD.object(&format!("{plural}.{group}"), json!({"spec": spec}))
    }
}

/// The CRDs of the custom kinds above.
pub fn definitions() -> Vec<Value> {
    let mut plain = PLAIN_WIDGET.definition();
    plain["spec"]["versions"][0]["subresources"] = json!({});
    let mut cluster_wide = CLUSTER_WIDGET.definition();
    cluster_wide["spec"]["scope"] = "Cluster".into();
    let mut stateful = STATEFUL_WIDGET.definition();
    stateful["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    vec![WEB_APP.definition(), PROVIDER.definition(), WIDGET.definition(), plain, cluster_wide, stateful]
}

/// A Pod template with the label `app` and one container, `main`.
pub fn pod_template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]},
    })
}

/// A Pod whose label `app` is its name.
pub fn pod(name: &str) -> Value {
    POD.object(name, pod_template(name))
}

/// A Deployment whose Pods have its name as their label `app`.
pub fn deployment(name: &str, replicas: u32) -> Value {
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name)});
    DEPLOYMENT.object(name, json!({"spec": spec}))
}

/// A controlling reference to an object that the API server returned.
pub fn owner_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner),
        "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    })
}

pub fn owned_by(owner: &Value, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([owner_reference(owner)]);
    object
}

#[track_caller]
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("an object with a name")
}

/// The items of a list, which may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The object's condition of that type, or null.
pub fn condition(object: &Value, name: &str) -> Value {
    items(&object["status"]["conditions"]).iter().find(|one| one["type"] == name).cloned().unwrap_or_default()
}
