# top controls w, which controls set, which controls a. w also owns shared, which controls b, but does not control it.
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: top}}
  - apiVersion: example.com/v1
    kind: Widget
    metadata: {namespace: shop, name: w, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: top, controller: true}]}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      namespace: shop
      name: set
      labels: {tier: db}
      ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, controller: true}]
    spec: {replicas: 1}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {namespace: shop, name: shared, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      namespace: shop
      name: a
      labels: {tier: db}
      annotations: {not: needed}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: set, controller: true}]
    spec: {nodeName: one, hostname: a}
    status: {phase: Running, containerStatuses: [{name: main, restartCount: 2}, {name: side, restartCount: 3}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      namespace: shop
      name: b
      labels: {tier: db}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: shared, controller: true}]
    spec: {nodeName: two}
    status: {containerStatuses: [{restartCount: 9}]}
  - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p-1}, spec: {nodeName: one}, status: {containerStatuses: [{restartCount: 7}]}}
  - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p-20}, status: {containerStatuses: [{restartCount: 1}]}}
  - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p-x}}
  - {apiVersion: v1, kind: Pod, metadata: {namespace: blog, name: a, labels: {tier: db}}, spec: {nodeName: one}}
  - {apiVersion: v1, kind: Node, metadata: {name: one}}
