apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: only-a-change-outside-status-passes}
spec:
  manifest: ../../manifests/pod-restart.yaml
  given:
    - &app {apiVersion: example.com/v1, kind: WebApp, metadata: &name {namespace: shop, name: web}, spec: {replicas: 1}}
  steps:
    - event: {before: *app, after: {<<: *app, status: {ready: true}}}
      expect: {droppedBy: status-loop}
    - event: {before: *app, after: {<<: *app, spec: {replicas: 2}}}
      expect: {keys: [shop/web]}
    - event: {before: *app, after: {<<: *app, metadata: {<<: *name, finalizers: [example.com/hold]}}}
      expect: {keys: [shop/web]}
    - event: {before: *app}
      expect: {keys: [shop/web]}
