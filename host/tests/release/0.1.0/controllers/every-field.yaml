# Every field of a manifest, and every form that a value may take.
x-kinds:
  - &rebalance {apiVersion: example.com/v1, kind: Rebalance}
  - &pod {apiVersion: v1, kind: Pod}
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: every-field
  labels: {ignored: "yes"}
status: {ignored: true}
spec:
  policies:
    app:
      module: ../policies/examples/rebalancer/rebalancer.wasm
      sha256: c42af8c8bcd63c9a19e227ef5e4b0e3144d0acd43fbdf61f18bdf993dc424f9f
      config: {timeout: 1h30m}
      limits: {memory: 32Mi, time: 20s}
      reuse: on
    quiet: {module: "builtin:status-loop", limits: {time: 20000ms}}
    status-loop:
  namespaces: [shop, data]
  for:
    <<: *rebalance
    labels: tier in (gold,silver),!paused
    predicates: [quiet, status-loop]
  watches:
    - <<: *pod
      labels: {app: db}
      fieldSelector: status.phase!=Failed
      mapper: app
      track: true
    - apiVersion: apps/v1
      kind: Deployment
      namespaces: [shop]
      labels:
        matchLabels: {app: web}
        matchExpressions: [{key: tier, operator: NotIn, values: [test]}, {key: team, operator: Exists}]
  reads:
    - {apiVersion: example.com/v1, kind: Database, track: false}
    - {apiVersion: apps/v1, kind: StatefulSet}
    - {apiVersion: v1, kind: Secret, cache: false}
    - {apiVersion: example.com/v1, kind: Goose, resource: geese, optional: true}
    - {apiVersion: v1, kind: Node}
  reconciler: app
  writes:
    - {<<: *rebalance, verbs: [status, finalizers]}
    - {<<: *pod, verbs: [evict]}
    - {apiVersion: apps/v1, kind: Deployment, verbs: [apply, create, patch, delete, scale, own]}
  calls:
    - {pod: {port: 8080, labels: app=db}, maxConcurrent: 10}
    - service: {name: api, port: 443, namespace: shop}
    - origin: https://dns.example.org
  workers: 2
  resync: 7d
  serviceAccount: shop:operator
---
---
apiVersion: v1
kind: List
items:
  - apiVersion: trimtab.dev/v1alpha1
    kind: Controller
    metadata: {name: in-a-list}
    spec:
      namespaces: [shop]
      serviceAccount: operator
      for: {apiVersion: apps/v1, kind: Deployment}
      watches:
      reconciler: pod-restart
      reads: [{apiVersion: v1, kind: Pod}, {apiVersion: apps/v1, kind: ReplicaSet}]
      writes: [{apiVersion: apps/v1, kind: Deployment, verbs: [patch]}]
      resync: never
  - {apiVersion: example.com/v1, kind: Database, metadata: {name: skipped}}
