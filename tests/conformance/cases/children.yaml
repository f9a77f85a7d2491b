apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: children-are-applied-and-pruned-and-never-adopted}
x-:
  - &owners [{apiVersion: example.com/v1, kind: Widget, name: w, uid: w-uid, controller: true, blockOwnerDeletion: true}]
  - &data {greeting: "grüß \"世界\" 🌍"}
spec:
  manifest: ../controller.yaml
  given:
    - apiVersion: example.com/v1
      kind: Widget
      metadata: {namespace: shop, name: w, uid: w-uid, finalizers: [example.com/other]}
      spec: {do: children, names: [kept, new]}
    - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: kept, ownerReferences: *owners}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: surplus, ownerReferences: *owners}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: theirs}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {namespace: shop, name: going, ownerReferences: *owners, finalizers: [example.com/other], deletionTimestamp: 2026-01-01T00:00:00Z}
  steps:
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - apply: {object: {metadata: {namespace: shop, name: kept, ownerReferences: *owners}, data: *data}, force: true}
          - apply: {object: {metadata: {namespace: shop, name: new, ownerReferences: *owners}, data: *data}, force: true}
          - delete: {target: {apiVersion: v1, kind: ConfigMap, key: shop/surplus}, propagation: background}
    - reconcile: shop/w
      attempt: {released: true}
      expect: {actions: [], outcome: done}
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {names: [new, theirs]}}
    - reconcile: shop/w
      expect: {actions: [], outcome: {retry: {$contains: ConfigMap shop/theirs exists and does not belong to Widget shop/w}}}
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {names: []}}
    - reconcile: shop/w
      expect: {actions: [{delete: {target: {key: shop/kept}}}, {delete: {target: {key: shop/surplus}}}], outcome: done}
    - delete: {kind: Widget, metadata: {namespace: shop, name: w}}
    - reconcile: shop/w
      expect: {actions: [], outcome: done}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: nothing-is-made-for-a-terminating-owner}
x-: &owners [{apiVersion: example.com/v1, kind: Widget, name: w, uid: w-uid, controller: true, blockOwnerDeletion: true}]
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w, uid: w-uid, finalizers: [example.com/other]}, spec: {do: owned}}
  steps:
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - apply: {object: {metadata: {namespace: shop, name: note, ownerReferences: *owners}}, force: true}
          - create: {object: {metadata: {namespace: shop, name: null, generateName: note-, ownerReferences: *owners}}}
    - delete: {kind: Widget, metadata: {namespace: shop, name: w}}
    - reconcile: shop/w
      expect: {actions: [], outcome: done}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-finalizer-goes-through-its-stages}
x-:
  - &w {kind: Widget, metadata: {namespace: shop, name: w}}
  - &finalizer {target: {apiVersion: example.com/v1, kind: Widget, key: shop/w}, name: example.com/cleanup}
spec:
  manifest: ../controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: finalizer, busy: true}}]
  steps:
    - reconcile: shop/w
      expect: {actions: [{addFinalizer: *finalizer}, {notify: {reason: Live}}], keepGoing: false, outcome: {requeueAfter: 1h}}
    - reconcile: shop/w
      attempt: {released: true}
      expect: {actions: [], outcome: done}
    - patch: {kind: Widget, metadata: {namespace: shop, name: w, finalizers: [example.com/cleanup, example.com/other]}}
    - reconcile: shop/w
      expect: {actions: [{notify: {reason: Live}}], keepGoing: true, outcome: {requeueAfter: 1h}}
    - reconcile: shop/w
      attempt: {released: true}
      expect: {actions: [{removeFinalizer: *finalizer}], outcome: done}
    - delete: *w
    - reconcile: shop/w
      expect: {actions: [{notify: {reason: Cleaning}}], keepGoing: true, outcome: done}
    - patch: {<<: *w, spec: {busy: false}}
    - reconcile: shop/w
      expect: {actions: [{notify: {reason: Cleaning}}, {removeFinalizer: *finalizer}], keepGoing: false, outcome: done}
    - settle: {}
      expect: {objects: [{kind: Widget, metadata: {finalizers: [example.com/other]}}]}
    - reconcile: shop/w
      expect: {actions: [], outcome: done}
