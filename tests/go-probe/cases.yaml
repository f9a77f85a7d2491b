apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: no-call-sees-another}
spec:
  manifest: controller.yaml
  given: [{apiVersion: example.com/v1, kind: Probe, metadata: {name: p}, spec: {do: count}}]
  steps:
    - &first
      reconcile: p
      expect: {actions: [{patch: {body: {status: {seen: {calls: 1}}}}}]}
    - *first
    - *first
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: an-ordinary-call-neither-collects-nor-grows}
spec:
  manifest: controller.yaml
  given: [{apiVersion: example.com/v1, kind: Probe, metadata: {name: p}, spec: {do: allocate}}]
  steps:
    - &quiet
      reconcile: p
      expect: {actions: [{patch: {body: {status: {seen: {collections: 0, grown: 0}}}}}]}
    - *quiet
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: objects-outlast-collections-and-goroutines}
spec:
  manifest: controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Probe, metadata: {name: p}, spec: {do: churn}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {name: a}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {name: b}}
  steps:
    - &intact
      reconcile: p
      expect: {actions: [{patch: {body: {status: {seen: {intact: 600}}}}}]}
    - *intact
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-panic-names-its-place}
spec:
  manifest: controller.yaml
  given: [{apiVersion: example.com/v1, kind: Probe, metadata: {name: p}, spec: {do: panic}}]
  steps:
    - reconcile: p
      expect: {actions: [], outcome: {retry: {$contains: "panicked at main.go:"}}}
    - reconcile: p
      expect: {outcome: {retry: {$contains: "assignment to entry in nil map"}}}
