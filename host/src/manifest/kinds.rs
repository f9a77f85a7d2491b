//! What is known about kinds with no cluster to ask.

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

/// The built-in kind that was meant, where this one is in a built-in group and is surely a mistake.
pub(super) fn correction(kind: &Kind) -> Option<Kind> {
    if is_namespaced(kind).is_some() || !built_in().any(|(ours, _)| ours.group() == kind.group()) {
        return None;
    }
    let name = kind.kind.to_ascii_lowercase();
    let close = |ours: &Kind| plural(ours) == name || strsim::osa_distance(&ours.kind.to_ascii_lowercase(), &name) <= 1;
    built_in().map(|(ours, _)| ours).filter(close).min_by_key(|ours| ours.group() != kind.group())
}
