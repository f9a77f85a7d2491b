//! What a valid manifest may not mean to say.

use super::document::ControllerSpec;
use super::field::{DocumentPath, FieldError};
use super::rbac;
use super::spec::{Manifest, Source, Verb};
use crate::model::Kind;

/// Idle policies, and grants that amount to more or less than they seem. `spec` is what `manifest` was made from.
pub fn warnings(manifest: &Manifest, spec: &ControllerSpec) -> Vec<FieldError> {
    let (at, mut warnings) = (DocumentPath::of(&["spec"]), Vec::new());
    for name in spec.policies.keys() {
        if !manifest.policies.contains_key(name) {
            warnings.push(at.member("policies").member(name).error("this policy has no role, so it is not loaded"));
        }
    }
    for (at, source) in manifest.sources_with_paths() {
        if source.kind.is_secret() {
            warnings.push(at.error(reach_of_secrets(source)));
        }
    }
    for (at, entry) in at.items("writes", &spec.writes) {
        let (kind, name) = (Kind::new(&entry.api_version, &entry.kind), &entry.kind);
        let edits = entry.verbs.iter().any(|verb| matches!(verb, Verb::Apply | Verb::Create | Verb::Patch));
        if edits && let Some(power) = power_of_writing(&kind) {
            warnings.push(at.error(format!("whoever can write a {name} can {power}")));
        }
        if entry.verbs.contains(&Verb::Own) && !manifest.allows(&kind, Verb::Delete) {
            warnings
                .push(at.error(format!("`own` amounts to `delete`: a {name} is collected once its owners are gone")));
        }
    }
    let stranded = rbac::stranded_kinds(manifest, &[]);
    if !stranded.is_empty() {
        warnings.push(at.member("writes").error(rbac::stranding_warning(&stranded)));
    }
    warnings
}

fn reach_of_secrets(source: &Source) -> String {
    let reach = match source.namespaces.as_slice() {
        [] => "the cluster".to_owned(),
        namespaces => namespaces.join(", "),
    };
    let advice =
        if source.cache { "; `cache: false` under `reads` needs `get` alone, and keeps none in memory" } else { "" };
    format!("this needs access to every Secret in {reach}, tokens included{advice}")
}

fn power_of_writing(kind: &Kind) -> Option<&'static str> {
    Some(match (kind.group(), &*kind.kind) {
        ("", "Pod" | "ReplicationController")
        | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job" | "CronJob") => {
            "run a workload as any service account of its namespace, and mount its Secrets"
        }
        ("", "Secret") => "obtain a token for any service account of its namespace",
        ("", "ServiceAccount") => "change which credentials its workloads get",
        ("", "PersistentVolume") => "give workloads the files of a node",
        ("", "Namespace") => "change its Pod Security level",
        ("", "Node") => "draw workloads, and their Secrets, to one node",
        ("rbac.authorization.k8s.io", _) => "hand the host's own RBAC permissions to anyone",
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io" | "apiextensions.k8s.io", _) => {
            "intercept or block requests to the API server"
        }
        _ => return None,
    })
}
