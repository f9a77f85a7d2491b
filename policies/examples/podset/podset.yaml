# Keeps as many Pods as each PodSet asks for, and never one more.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: podset
spec:
  policies:
    podset: {module: podset.wasm}
  for:
    apiVersion: example.com/v1
    kind: PodSet
    predicates: [status-loop]
  watches:
    - {apiVersion: v1, kind: Pod}
  reconciler: podset
  writes:
    - {apiVersion: example.com/v1, kind: PodSet, verbs: [status]}
    - {apiVersion: v1, kind: Pod, verbs: [create, delete]}
