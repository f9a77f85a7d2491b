apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: serving}
spec:
  for: {apiVersion: example.com/v1, kind: Shop}
  watches: [{apiVersion: example.com/v1, kind: Fleet, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: example.com/v1, kind: Shop, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: finished}
spec:
  policies: {health-check: {config: {rule: rolled-out}}}
  for: {apiVersion: example.com/v1, kind: Shop}
  watches: [{apiVersion: example.com/v1, kind: Fleet, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: example.com/v1, kind: Shop, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: counts-alone-tell-and-an-unreadable-one-takes-ready-back}
spec:
  controller: serving
  given:
    - {apiVersion: example.com/v1, kind: Shop, metadata: {name: books}}
    - apiVersion: example.com/v1
      kind: Fleet
      metadata: {name: tills, ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: books}]}
      spec: {replicas: 2}
      status: {replicas: 2, readyReplicas: 2}
  steps:
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "True", reason: PodsReady}]}}]}
    - patch: {kind: Fleet, metadata: {name: tills}, status: {readyReplicas: some}}
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "False", reason: UnreadableStatus}]}}]}
    - patch: {kind: Fleet, metadata: {name: tills}, status: {readyReplicas: 1}}
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "False", reason: PodsNotReady}]}}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: old-pods-that-serve-are-no-finished-rollout}
spec:
  controller: finished
  given:
    - {apiVersion: example.com/v1, kind: Shop, metadata: {name: books}}
    - apiVersion: example.com/v1
      kind: Fleet
      metadata: {name: tills, generation: 7, ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: books}]}
      spec: {replicas: 4}
      status:
        conditions: [{type: Available, status: "True", reason: Open}]
        observedGeneration: "7"
        replicas: 4
        availableReplicas: 4
        updatedReplicas: 1
  steps:
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "False", reason: RolloutInProgress}]}}]}
    - patch: {kind: Fleet, metadata: {name: tills}, status: {updatedReplicas: 4}}
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "True", reason: Open}]}}]}
    - patch: {kind: Fleet, metadata: {name: tills}, spec: {image: "tills:2"}}
    - settle: {}
      expect: {objects: [{kind: Shop, status: {conditions: [{status: "False", reason: GenerationNotObserved}]}}]}
