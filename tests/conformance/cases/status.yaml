apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: members-of-status-are-replaced-whole}
x-: &w {apiVersion: example.com/v1, kind: Widget, key: shop/w}
spec:
  manifest: ../controller.yaml
  given:
    - apiVersion: example.com/v1
      kind: Widget
      metadata: {namespace: shop, name: w}
      spec: {do: status, status: {lag: {b: 2, deep: {z: 1}}}}
      status: {lag: {a: 1, deep: {x: 1}}, phase: Up}
  steps:
    - reconcile: shop/w
      expect:
        actions: [{patch: {target: *w, subresource: status, format: merge, ifUnchanged: false, body: {status: {lag: {$length: 3}, phase: null}}}}]
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {guarded: true}}
    - reconcile: shop/w
      expect: {actions: [{patch: {target: *w, subresource: status, ifUnchanged: true}}]}
    - settle: {}
      expect: {objects: [{kind: Widget, status: {lag: {a: null, b: 2, deep: {x: null, z: 1}}, phase: Up}}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-condition-is-made-valid}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: valid}, spec: {do: condition, reason: DiskFull}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: dashed}, spec: {do: condition, reason: disk-full, message: 0 left}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: foreign}, spec: {do: condition, reason: 満杯}}
  steps:
    - reconcile: valid
      expect: {actions: [{setCondition: {type: Ready, status: "False", reason: DiskFull, message: ""}}]}
    - reconcile: dashed
      expect: {actions: [{setCondition: {type: Ready, status: "False", reason: DiskFull, message: "disk-full: 0 left"}}]}
    - reconcile: foreign
      expect: {actions: [{setCondition: {type: Ready, status: "False", reason: Unspecified, message: 満杯}}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-refused-write-shows-in-the-condition}
x-:
  - &a {apply: {object: {metadata: {name: a}}}}
  - &b {apply: {object: {metadata: {name: b}}}}
  - &ready {setCondition: {target: {kind: Widget, key: shop/w}, type: Ready, status: "True", reason: Applied}}
spec:
  manifest: ../controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: refusal, names: [a, b]}}]
  steps:
    - reconcile: shop/w
      expect: {actions: [*a, *b, *ready], keepGoing: false, outcome: done}
    - reconcile: shop/w
      attempt: {refusals: [{target: {apiVersion: v1, kind: ConfigMap, key: shop/b}, code: 403, reason: Forbidden, message: no room}]}
      expect:
        actions: [*a, {setCondition: {type: Ready, status: "False", reason: WriteRefused, message: "ConfigMap shop/b: no room"}}, *b]
        keepGoing: true
        outcome: {requeueAfterMs: 0}
    - refuse: {kind: ConfigMap, name: a, message: no room}
    - settle: {}
      expect:
        objects:
          - {kind: Widget, status: {conditions: [{type: Ready, status: "False", reason: WriteRefused}]}}
          - {kind: ConfigMap, metadata: {name: b}}
    - refuse: []
    - settle: {within: 10m}
      expect: {objects: [{kind: Widget, status: {conditions: [{type: Ready, status: "True"}]}}]}
