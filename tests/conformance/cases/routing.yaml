apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: filters-and-maps}
x-:
  - &one {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {widget: x}}, spec: {nodeName: one}}
  - &relabelled {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {widget: z}}, spec: {nodeName: one}}
  - &moved {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {widget: z}}, spec: {nodeName: two}}
  - &renamed {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {widget: x}}, spec: {nodeName: one, hostname: p}}
  - &unfiltered {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {widget: x, fail: filter}}, spec: {nodeName: one}}
spec:
  manifest: ../controller.yaml
  given: [{file: objects/family.yaml}]
  steps:
    - event: {after: *one}
      expect: {keys: [shop/x], droppedBy: null}
    - event: {before: *one}
      expect: {keys: [shop/x]}
    - event: {before: *one, after: *moved}
      expect: {keys: [shop/x, shop/z]}
    - event: {before: *one, after: *relabelled}
      expect: {keys: [], droppedBy: policy, reason: "grüß \"世界\" 🌍: Pod shop/p stayed"}
    - event: {before: *one, after: *renamed}
      expect: {keys: [], droppedBy: policy, reason: none of the fields that it needs changed}
    - event: {after: {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: lone}}}
      expect: {keys: [], droppedBy: null}
    - event:
        after:
          apiVersion: v1
          kind: Pod
          metadata: {namespace: shop, name: c, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: set, controller: true}]}
      expect: {keys: [shop/w]}
    - event: {before: *one, after: *unfiltered}
      expect: {keys: [shop/x], failure: {kind: error, message: {$contains: cannot filter}}}
    - event: {after: {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p, labels: {fail: keys}}}}
      expect: {keys: [], failure: {kind: error, message: {$contains: cannot map}}}
