# scripts/check-conformance puts the module under test beside a copy of this file.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: conformance}
spec:
  policies:
    policy:
      module: conformance.wasm
      reuse: false
      config: {greeting: "grüß \"世界\" 🌍", limit: 3}
  for: {apiVersion: example.com/v1, kind: Widget}
  watches:
    - {apiVersion: v1, kind: Pod, predicates: [policy], mapper: policy}
    - {apiVersion: v1, kind: ConfigMap}
  reads:
    - {apiVersion: apps/v1, kind: ReplicaSet}
    - {apiVersion: v1, kind: Node}
  reconciler: policy
  admission:
    - {apiVersion: example.com/v1, kind: Widget, mutate: policy}
    - {apiVersion: example.com/v1, kind: Widget, operations: [CREATE, UPDATE, DELETE], validate: policy}
    - {apiVersion: example.com/v1, kind: Widget, subresource: status, operations: [UPDATE], validate: policy}
  conversion:
    - {group: example.com, kind: Widget, converter: policy}
  writes:
    - {apiVersion: example.com/v1, kind: Widget, verbs: [apply, status, scale, finalizers]}
    - {apiVersion: v1, kind: ConfigMap, verbs: [apply, create, patch, delete]}
    - {apiVersion: v1, kind: Pod, verbs: [status, delete, evict]}
  calls:
    - {pod: {}}
    - {service: {name: api, port: 80}}
    - {origin: "https://api.example.org"}
    - {exec: {container: main, command: [dump]}}
