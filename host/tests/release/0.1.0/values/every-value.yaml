global: {ignored: true}
enabled: true
image: {repository: registry.example.org/trimtab, tag: "7", pullPolicy: Always}
imagePullSecrets: [{name: registry}]
replicaCount: 3
namespaces: [shop, data]
defaultPolicies:
  status-loop: {enabled: true, config: {ignore: [metadata.annotations]}}
  pod-restart:
    enabled: true
    for: {apiVersion: example.com/v1, kind: Gateway, labels: tier=a, fieldSelector: metadata.name!=test}
    through:
      - {apiVersion: apps/v1, kind: StatefulSet, labels: {app: db}}
      - {apiVersion: example.com/v1, kind: Goose, resource: geese, optional: true}
    config: {report: status}
  health-check:
    enabled: true
    for: {apiVersion: example.com/v1, kind: Provider, clusterScoped: true}
    workloads: [{apiVersion: apps/v1, kind: DaemonSet}]
    config: {rule: rolled-out}
  pvc-retention:
    enabled: true
    for: {apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet}
    config: {audit: false}
policyConfigMap: our-policies
policyVolumes:
  shop: {configMap: {name: shop-policies}}
  scoring: {image: {reference: "registry.example.org/scoring:1.4"}, path: policies}
rbac:
  create: true
  extraRules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
serviceAccount: {create: true, name: operator, annotations: {example.com/role: operator}}
port: 9090
service: {enabled: true, annotations: {example.com/scrape: "true"}}
logFormat: text
extraArgs: [--kube-api-qps=50]
env: [{name: NO_PROXY, value: example.org}]
resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
podDisruptionBudget: {enabled: true, maxUnavailable: 2}
podSecurityContext: {runAsUser: 1000}
securityContext: {readOnlyRootFilesystem: false}
terminationGracePeriodSeconds: 60
podAnnotations: {example.com/note: a}
podLabels: {team: platform}
priorityClassName: high
nodeSelector: {zone: a}
tolerations: [{key: operators, operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
fullnameOverride: operators
