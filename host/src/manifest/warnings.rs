//! What a valid manifest may not mean to say.

use super::policies::role_nodes;
use super::{Manifest, Source, Verb, rbac};
use crate::manifest::yaml::{Error, Node};
use crate::model::Kind;

/// Idle policies, and grants that amount to more than they seem. `spec` is what `manifest` was read from.
pub fn warnings(manifest: &Manifest, spec: &Node<'_>) -> Result<Vec<Error>, Error> {
    let mut warnings = Vec::new();
    let roles = role_nodes(spec)?;
    for (name, node) in spec.optional("policies", Node::members)?.unwrap_or_default() {
        if !roles.iter().any(|(_, role)| role.value() == name) {
            warnings.push(node.error("this policy has no role, so it is not loaded"));
        }
    }
    for (source, (_, node)) in manifest.sources.iter().zip(super::parse::source_nodes(spec)?) {
        warnings.extend(reading(source).map(|cause| node.error(cause)));
    }
    for node in spec.list("writes")? {
        let kind = super::values::kind(&node)?;
        let verbs = node.list("verbs")?.iter().map(|verb| verb.text_as(Verb::parse)).collect::<Result<Vec<_>, _>>()?;
        if verbs.iter().any(|verb| matches!(verb, Verb::Apply | Verb::Create | Verb::Patch)) {
            let cause = |power| format!("whoever can write a {} can {power}", kind.kind);
            warnings.extend(power_of_writing(&kind).map(|power| node.error(cause(power))));
        }
        if verbs.contains(&Verb::Own) && !manifest.allows(&kind, Verb::Delete) {
            warnings.push(
                node.error(format!("`own` amounts to `delete`: a {} is collected once its owners are gone", kind.kind)),
            );
        }
    }
    let stranded = rbac::stranded_kinds(manifest, &[]);
    if !stranded.is_empty() {
        warnings.push(spec.nearest(&["writes"]).error(rbac::stranding_warning(&stranded)));
    }
    Ok(warnings)
}

fn reading(source: &Source) -> Option<String> {
    let reach = match source.namespaces.as_slice() {
        [] => "the cluster".to_owned(),
        namespaces => namespaces.join(", "),
    };
    let advice =
        if source.cache { "; `cache: false` under `reads` needs `get` alone, and keeps none in memory" } else { "" };
    source.kind.is_secret().then(|| format!("this needs access to every Secret in {reach}, tokens included{advice}"))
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
