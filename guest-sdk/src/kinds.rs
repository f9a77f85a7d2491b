//! The built-in kinds that operators use most. [`Kind::new`] names any other.

use crate::Kind;

macro_rules! kinds {
    ($($constant:ident = $api_version:literal $name:literal,)*) => {$(
        #[doc = concat!("`", $api_version, "` `", $name, "`.")]
        pub const $constant: Kind = Kind::new($api_version, $name);
    )*};
}

kinds! {
    CONFIG_MAP = "v1" "ConfigMap",
    NAMESPACE = "v1" "Namespace",
    NODE = "v1" "Node",
    PERSISTENT_VOLUME = "v1" "PersistentVolume",
    PERSISTENT_VOLUME_CLAIM = "v1" "PersistentVolumeClaim",
    POD = "v1" "Pod",
    SECRET = "v1" "Secret",
    SERVICE = "v1" "Service",
    SERVICE_ACCOUNT = "v1" "ServiceAccount",
    DAEMON_SET = "apps/v1" "DaemonSet",
    DEPLOYMENT = "apps/v1" "Deployment",
    REPLICA_SET = "apps/v1" "ReplicaSet",
    STATEFUL_SET = "apps/v1" "StatefulSet",
    CRON_JOB = "batch/v1" "CronJob",
    JOB = "batch/v1" "Job",
    INGRESS = "networking.k8s.io/v1" "Ingress",
    POD_DISRUPTION_BUDGET = "policy/v1" "PodDisruptionBudget",
}
