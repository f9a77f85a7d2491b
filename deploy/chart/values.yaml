image:
  repository: trimtab
  # Default: the chart's appVersion. A digest, such as sha256:…, wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by with a warm cache. All of them share the keys of a controller that has `shards`.
replicaCount: 2

# A new replica that cannot run a controller which the leader runs does not become ready, so the rollout stalls and the
# old replicas run on. Turn it off to roll out in spite of that.
holdRollouts: true

# Confines the default policies and rbac.extraRules to these namespaces, with Roles. Default: the whole cluster.
namespaces: []

# Each one that is enabled gets its manifest and its RBAC. `config` is the policy's settings. All but status-loop also
# take `shards`, such as 12, to have the replicas share their keys.
# A kind is {apiVersion, kind}, and also takes labels, fieldSelector, optional, resource (an irregular plural) and
# clusterScoped.
defaultPolicies:
  # A predicate: it keeps changes of status alone from waking pod-restart and pvc-retention, and needs no RBAC.
  status-loop:
    enabled: true
    config: {}
  # Counts the container restarts below each object of the `for` kind.
  pod-restart:
    enabled: false
    for: {apiVersion: apps/v1, kind: Deployment}
    # The kinds in the owner chain above a Pod.
    through:
      - {apiVersion: apps/v1, kind: ReplicaSet}
      - {apiVersion: apps/v1, kind: Deployment}
    config: {}
  # Sets a condition on each object of the `for` kind, which you must name, from its workloads.
  health-check:
    enabled: false
    for: {}
    workloads:
      - {apiVersion: apps/v1, kind: Deployment}
    config: {}
  # Keeps the owner references of a StatefulSet's claims in line with its retention policy.
  pvc-retention:
    enabled: false
    for: {apiVersion: apps/v1, kind: StatefulSet}
    # Holds a set, and a Pod, by a finalizer for as long as it owns a claim. What is held cannot be deleted while no
    # host runs. A Job releases it when you uninstall, or turn this off by an upgrade. `config.guard` means the same.
    guard: false
    config: {}

# A ConfigMap of your own manifests and modules, which need not exist yet. Default: FULLNAME-policies.
policyConfigMap: ""

# More policies, by name. Each is a volume source, with `path` if the manifests are not at its top.
policyVolumes: {}
  # shop: {configMap: {name: shop-policies}}
  # scoring: {image: {reference: registry.example.org/scoring:1.4}, path: policies}
  # shared: {persistentVolumeClaim: {claimName: policies}}

# More policies, from a registry: packages that `trimtab push` made. A tag is followed, with no restart.
packages: []
  # - oci://registry.example.org/shop/budgets@sha256:…

registry:
  # A Secret of the type kubernetes.io/dockerconfigjson. Controller resources never use it, but their account's own.
  pullSecret: ""
  # cosign's public keys in PEM. With any, all that is pulled must be signed by one of them.
  verifyKeys: []
  # Certificates in PEM that the host trusts besides the image's, for policies' HTTP calls too.
  ca: ""

# A volume source for pulled packages and compiled code, so that a new Pod can start while the registry is down. All
# replicas mount it at once, and whoever can write to it can run code as the host. Default: it ends with the Pod.
cacheVolume: {}
  # persistentVolumeClaim: {claimName: trimtab-cache}

# Also runs Controller resources, each as a service account of its own namespace.
fromCluster:
  enabled: false
  # Where they are run. The host may impersonate every service account there, and none elsewhere.
  namespaces: []
  # Where their modules may come from, as HOST or HOST/PATH, or "*". Default: only a registry on loopback.
  registries: []
  # What their `calls` may reach: pod, service, exec, or an origin such as https://dns.example.org. Default: nothing.
  calls: []
  # The most that one may ask for. Default:
  # {memory: 256Mi, time: 30s, workers: 32, policies: 16, watches: 64, calls: 100, shards: 16, modules: 32Mi}
  limits: {}
  # Refuses a Controller whose author may not impersonate its account. It needs Kubernetes 1.30.
  admissionPolicy: true

# Serves and registers the `admission` and `conversion` of your manifests.
webhooks:
  enabled: false
  # Of the container. The API server must be able to reach it.
  port: 9443
  # The CRDs that your manifests convert, such as databases.example.com. The host may change these and no others.
  conversion: []
  # A Secret with tls.crt, tls.key and ca.crt that cert-manager or the like fills. Default: the host makes its own.
  secret: ""

rbac:
  create: true
  # For your own policies: the `rules` that `trimtab rbac` prints.
  extraRules: []
  # With the guard and `namespaces`: grants pvc-retention's rights in the whole cluster. Otherwise they go with a
  # namespace that is deleted, and what is held there keeps it from ending.
  outliveNamespaces: false
  # For `shards` in your own manifests or in Controller resources: lets the host list, change and delete every Lease
  # in its namespace, and not only its own. A default policy with `shards` turns it on.
  shards: false

serviceAccount:
  create: true
  # Default: FULLNAME.
  name: ""
  annotations: {}

# Of the probes and /metrics.
port: 8081
service:
  enabled: true
  annotations: {}

# These two need the Prometheus Operator's CRDs. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
  # Default: Prometheus's own.
  interval: ""
# The alerts of files/alerts.yaml. With serviceMonitor, they cover only this release.
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
# files/dashboard.json, in a ConfigMap for Grafana's sidecar. It shows all installations, so one release is enough.
grafanaDashboard:
  enabled: false
  # Default: {grafana_dashboard: "1"}.
  labels: {}

logFormat: json
# More flags for `trimtab run`, such as --kube-api-qps=50.
extraArgs: []
env: []

# The memory for all policy calls at once, such as 256Mi. Default: 128Mi, or the largest `limits.memory` if that is more.
callMemory: ""

# There is no memory limit, since memory follows what is cached. If you set one, make it at least:
#   the caches (twice the sum of trimtab_cache_bytes, since a new list stands beside the old one for a moment)
#   + callMemory
#   + 64Mi
#   + compiling, one module at a time: about 32Mi for one in Rust, and up to 520Mi in other languages.
resources:
  requests: {cpu: 50m, memory: 128Mi}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Longer than --shutdown-timeout, which is 20s.
terminationGracePeriodSeconds: 30

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
# Default: the replicas prefer different nodes.
affinity: {}

# Default: the release's name, with "-trimtab" added unless it holds that word.
fullnameOverride: ""
