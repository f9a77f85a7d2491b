//! What is known about kinds with no cluster to ask.

use super::field::{DocumentPath, FieldError};
use super::values::{is_dns_label, is_dns_name};
use crate::model::Kind;

/// A version, its namespaced kinds, and its cluster-scoped kinds.
const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("events.k8s.io/v1", "Event", ""),
    ("flowcontrol.apiserver.k8s.io/v1", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

/// Each built-in kind, and whether it is namespaced.
fn built_in() -> impl Iterator<Item = (Kind, bool)> {
    BUILT_IN.iter().flat_map(|(version, namespaced, cluster)| {
        let kinds =
            |names: &'static str, scope| names.split_whitespace().map(move |name| (Kind::new(version, name), scope));
        kinds(namespaced, true).chain(kinds(cluster, false))
    })
}

/// `None` for a kind that is not built in.
pub fn is_namespaced(kind: &Kind) -> Option<bool> {
    static KINDS: std::sync::LazyLock<Vec<(Kind, bool)>> = std::sync::LazyLock::new(|| built_in().collect());
    KINDS.iter().find(|(ours, _)| ours.is_named_by(&kind.api_version, &kind.kind)).map(|(_, namespaced)| *namespaced)
}

/// Right for every built-in kind, and the usual choice for a custom one.
pub fn plural(kind: &Kind) -> String {
    let name = kind.kind.to_ascii_lowercase();
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if name == "endpoints" => name,
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| name.ends_with(end)) => format!("{name}es"),
        _ => format!("{name}s"),
    }
}

/// A kind as one line of a manifest, with `more` members after it.
pub(super) fn inline(kind: &Kind, more: &str) -> String {
    format!("{{apiVersion: {}, kind: {}{more}}}", kind.api_version, kind.kind)
}

/// The kind that the entry at `at` names. What passes is safe in a URL path and needs no escape in JSON.
pub(super) fn checked(version: &str, name: &str, at: &DocumentPath) -> Result<Kind, FieldError> {
    let is_grouped = |text: &str| text.split_once('/').is_some_and(|(g, v)| is_dns_name(g) && is_dns_label(v));
    if version != "v1" && (!is_grouped(version) || version == "core/v1") {
        let cause = match version.to_ascii_lowercase().as_str() {
            "v1" | "core/v1" => format!("`{version}` is written `v1`"),
            lower if is_grouped(lower) => format!("`{version}` is written in lower case: `{lower}`"),
            _ => format!("`{version}` is neither `v1` nor a group and version such as `apps/v1`"),
        };
        return Err(at.member("apiVersion").error(cause));
    }
    if !is_dns_label(&name.to_ascii_lowercase()) {
        return Err(at.member("kind").error(format!("`{name}` is not the name of a kind, such as `Deployment`")));
    }
    let kind = Kind::new(version, name);
    let meant = match correction(&kind) {
        None => return Ok(kind),
        Some(meant) if meant.group() == kind.group() => meant.kind.to_string(),
        Some(meant) => inline(&meant, ""),
    };
    Err(at.member("kind").error(format!("no `{kind}`; did you mean `{meant}`?")))
}

/// The built-in kind that was meant, where this one is in a built-in group and is surely a mistake.
fn correction(kind: &Kind) -> Option<Kind> {
    if is_namespaced(kind).is_some() || !built_in().any(|(ours, _)| ours.group() == kind.group()) {
        return None;
    }
    let name = kind.kind.to_ascii_lowercase();
    let close = |ours: &Kind| plural(ours) == name || strsim::osa_distance(&ours.kind.to_ascii_lowercase(), &name) <= 1;
    built_in().map(|(ours, _)| ours).filter(close).min_by_key(|ours| ours.group() != kind.group())
}
