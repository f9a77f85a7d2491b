apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-restart-reaches-the-app-once}
spec:
  manifest: ../../manifests/pod-restart.yaml
  given:
    - {apiVersion: example.com/v1, kind: WebApp, metadata: {namespace: shop, name: web}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        namespace: shop
        name: web
        ownerReferences: [{apiVersion: example.com/v1, kind: WebApp, name: web, controller: true}]
    - apiVersion: apps/v1
      kind: ReplicaSet
      metadata:
        namespace: shop
        name: web-1
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
    - &pod
      apiVersion: v1
      kind: Pod
      metadata:
        namespace: shop
        name: web-1-a
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]
      status: {containerStatuses: [{name: app, restartCount: 0}]}
  steps:
    - event: {after: *pod}
      expect: {droppedBy: pod-restart, reason: no container restarted}
    - event:
        before: *pod
        after: &restarted {<<: *pod, status: {containerStatuses: [{name: app, restartCount: 2}]}}
      expect: {keys: [shop/web]}
    - settle: {}
      expect: {writes: [], events: []}
    - patch: *restarted
    - settle: {}
      expect:
        objects: [{kind: WebApp, metadata: {annotations: {trimtab.dev/restarts: "2"}}}]
        events: [{type: Warning, reason: ContainerRestarted, target: {key: shop/web}}]
    - restart: true
    - settle: {}
      expect: {writes: [], events: []}
    - delete: *pod
    - settle: {}
      expect:
        objects: [{kind: WebApp, metadata: {annotations: null}}]
        events: []
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-pod-counts-once-its-owners-arrive}
spec:
  manifest: ../../manifests/pod-restart.yaml
  given:
    - {apiVersion: example.com/v1, kind: WebApp, metadata: {namespace: shop, name: web}}
    - apiVersion: v1
      kind: Pod
      metadata:
        namespace: shop
        name: web-1-a
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]
      status: {initContainerStatuses: [{name: proxy, restartCount: 1}]}
  steps:
    - settle: {within: 5m}
      expect: {writes: []}
    - create:
        apiVersion: apps/v1
        kind: ReplicaSet
        metadata:
          namespace: shop
          name: web-1
          ownerReferences: [{apiVersion: example.com/v1, kind: WebApp, name: web, controller: true}]
    - settle: {}
      expect:
        objects: [{kind: WebApp, metadata: {annotations: {trimtab.dev/restarts: "1"}}}]
