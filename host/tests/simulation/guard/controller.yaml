apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: claims}
spec:
  policies:
    pvc-retention:
      config: {guard: true}
      limits: {time: 1m}
  for: {apiVersion: example.com/v1, kind: Cluster}
  reads:
    - {apiVersion: v1, kind: Pod}
    - {apiVersion: v1, kind: PersistentVolumeClaim}
  reconciler: pvc-retention
  writes:
    - {apiVersion: v1, kind: PersistentVolumeClaim, verbs: [patch, own]}
    - {apiVersion: v1, kind: Pod, verbs: [finalizers]}
    - {apiVersion: example.com/v1, kind: Cluster, verbs: [finalizers]}
