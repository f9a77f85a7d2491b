apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: makes-as-many-pods-as-it-asks-for}
spec:
  manifest: ../podset.yaml
  given:
    - apiVersion: example.com/v1
      kind: PodSet
      metadata: {namespace: shop, name: web}
      spec: {replicas: 2, template: {spec: {containers: [{name: app, image: "web:1"}]}}}
  steps:
    - reconcile: shop/web
      expect:
        actions:
          - create: {object: {kind: Pod, metadata: {generateName: web-}}}
          - create: {object: {kind: Pod, metadata: {generateName: web-}}}
          - patch: {subresource: status}
          - setCondition: {type: Ready, status: "False"}
    - settle: {within: 1m}
      expect:
        objects:
          - kind: PodSet
            metadata: {namespace: shop, name: web}
            status: {replicas: 2, readyReplicas: 0}
        count: [{of: {kind: Pod}, is: 2}]
    - patch: {kind: PodSet, metadata: {name: web}, spec: {replicas: 5}}
    - settle: {}
      expect: {count: [{of: {kind: Pod}, is: 5}]}
    - patch: {kind: PodSet, metadata: {name: web}, spec: {replicas: 1}}
    - settle: {}
      expect: {count: [{of: {kind: Pod}, is: 1}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: reports-a-refused-pod}
spec:
  manifest: ../podset.yaml
  given:
    - apiVersion: example.com/v1
      kind: PodSet
      metadata: {namespace: shop, name: web}
      spec: {replicas: 2, template: {spec: {containers: [{name: app, image: "web:1"}]}}}
  steps:
    - refuse: {kind: Pod, message: exceeded quota}
    - settle: {within: 2s}
      expect:
        objects:
          - kind: PodSet
            status: {conditions: [{reason: WriteRefused, message: "Pod shop/web-*: exceeded quota"}]}
    - refuse: []
    - settle: {}
      expect:
        count: [{of: {kind: Pod}, is: 2}]
        objects: [{kind: PodSet, status: {conditions: [{reason: PodsNotReady}]}}]
