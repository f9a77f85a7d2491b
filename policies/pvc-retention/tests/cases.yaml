apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: claims-follow-the-set-and-an-edit-is-repaired}
spec:
  manifest: ../../manifests/pvc-retention.yaml
  x-claim: &size {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  given:
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {namespace: shop, name: db}
      spec:
        replicas: 2
        selector: {matchLabels: &labels {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
        volumeClaimTemplates: [{metadata: {name: data}, spec: *size}]
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {namespace: shop, name: data-db-0, labels: *labels}
      spec: *size
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {namespace: shop, name: data-db-internal-0, labels: *labels}
      spec: *size
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        namespace: shop
        name: data-db-1
        labels: *labels
        ownerReferences: [{apiVersion: example.com/v1, kind: Backup, name: nightly, controller: true}]
      spec: *size
    - {apiVersion: example.com/v1, kind: Backup, metadata: {namespace: shop, name: nightly}}
  steps:
    - settle: {}
      expect:
        # The set is held. Then the claim is marked, gains its reference, and loses the mark.
        writes: [{target: {key: shop/db}}, &claim {target: {key: shop/data-db-0}}, *claim, *claim]
        events: [{reason: ConflictingController, message: {$contains: data-db-1}}]
        objects:
          - &owned
            kind: PersistentVolumeClaim
            metadata: {name: data-db-0, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
    - patch: {kind: PersistentVolumeClaim, metadata: {name: data-db-0, ownerReferences: null}}
    - settle: {}
      expect: {objects: [*owned]}
    - patch: {kind: StatefulSet, metadata: {name: db}, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}}}
    - settle: {}
      expect:
        absent: [{kind: PersistentVolumeClaim, metadata: {ownerReferences: {$contains: {kind: StatefulSet}}}}]
        count: [{of: {kind: PersistentVolumeClaim}, is: 3}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: an-orphaning-delete-is-left-alone}
spec:
  manifest: ../../manifests/pvc-retention.yaml
  x-claim: &size {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  given:
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {namespace: shop, name: db, finalizers: [orphan]}
      spec:
        selector: {matchLabels: {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
        volumeClaimTemplates: [{metadata: {name: data}, spec: *size}]
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {namespace: shop, name: data-db-0, labels: {app: db}}
      spec: *size
  steps:
    - settle: {}
      expect: {objects: [{kind: PersistentVolumeClaim, metadata: {ownerReferences: [{name: db}]}}]}
    - delete: {kind: StatefulSet, metadata: {name: db}}
    - patch: {kind: PersistentVolumeClaim, metadata: {name: data-db-0, ownerReferences: null}}
    - settle: {}
      expect:
        writes: [{target: {key: shop/db}}]
        objects: [{kind: PersistentVolumeClaim, metadata: {name: data-db-0, ownerReferences: null}}]
        absent: [{kind: StatefulSet, metadata: {finalizers: {$contains: {$contains: trimtab}}}}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-delete-in-a-scale-down-leaves-a-surplus-pod-its-claim}
spec:
  manifest: ../../manifests/pvc-retention.yaml
  x-claim: &size {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  given:
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {namespace: shop, name: db}
      spec:
        replicas: 0
        selector: {matchLabels: &labels {app: db}}
        template: {metadata: {labels: *labels}, spec: &pod {containers: [{name: db, image: db}]}}
        volumeClaimTemplates: [{metadata: {name: data}, spec: *size}]
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Delete}
    - apiVersion: v1
      kind: Pod
      metadata:
        namespace: shop
        name: db-0
        ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
      spec: *pod
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        namespace: shop
        name: data-db-0
        labels: *labels
        ownerReferences: [{apiVersion: v1, kind: Pod, name: db-0, controller: true}]
      spec: *size
  steps:
    - settle: {}
      expect: {objects: [{kind: Pod, metadata: {finalizers: [trimtab.dev/pvc-retention]}}]}
    - delete: {kind: StatefulSet, metadata: {name: db}}
    - settle: {}
      expect:
        # The claim is stamped as fit to go, and keeps its owner. Then the Pod and the set are released.
        writes: [{target: {key: shop/data-db-0}}, {target: {key: shop/db-0}}, {target: {key: shop/db}}]
        events: []
        absent: [{kind: StatefulSet}, {kind: PersistentVolumeClaim, metadata: {ownerReferences: null}}]
