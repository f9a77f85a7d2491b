apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: reads-show-only-what-is-needed}
spec:
  manifest: ../controller.yaml
  now: 2026-03-04T05:06:07Z
  given: [{file: objects/family.yaml}]
  steps:
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: read}}
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - patch:
              body:
                status:
                  seen:
                    pod:
                      apiVersion: v1
                      kind: Pod
                      metadata: {namespace: shop, name: a, labels: {tier: db}, annotations: null, ownerReferences: [{name: set}]}
                      spec: {nodeName: one, hostname: null}
                      status: {phase: null, containerStatuses: [{restartCount: 2, name: null}, {restartCount: 3}]}
                    set: {metadata: {name: set, labels: null, ownerReferences: [{name: w}]}, spec: null}
                    node: one
                    missing: true
                    all: [a, a, b, p-1, p-20, p-x]
                    chosen: [a]
                    owned: [set, shared]
                    nowMs: 1772600767000
                    randomBytes: 5
                    limit: 3
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-bad-query-is-an-error-and-a-missing-grant-ends-the-call}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: bad}, spec: {do: find, labels: "tier in db"}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: nosy}, spec: {do: secret}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: empty}, spec: {do: find, labels: tier=db}}
  steps:
    - reconcile: bad
      expect: {actions: [], outcome: {retry: {$contains: tier in db}}}
    - reconcile: nosy
      expect: {failure: ungranted}
    - reconcile: empty
      expect: {actions: [{patch: {body: {status: {seen: {$exists: true, $length: 0}}}}}], outcome: done}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: searches}
spec:
  manifest: ../controller.yaml
  given: [{file: objects/family.yaml}]
  steps:
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: search}}
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - patch:
              body:
                status:
                  seen:
                    count: 5
                    sum: 5
                    keys: [shop/p-1, shop/p-20]
                    restless: [p-1, a]
                    first: {metadata: {name: a, labels: null}, spec: {nodeName: one}, status: null}
                    above: [top, w]
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: owner-walks}
spec:
  manifest: ../controller.yaml
  given: [{file: objects/family.yaml}]
  steps:
    - patch: {kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: walk}}
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - patch: {body: {status: {seen: {controllers: [], owners: [w, top], controlled: [a], owned: [a, b], children: [set]}}}}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: what-the-host-remembers-of-a-key}
x-:
  - &one {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a}, spec: {nodeName: one}}
  - &two {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a}, spec: {nodeName: two}}
spec:
  manifest: ../controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: attempt}}]
  steps:
    - reconcile: shop/w
      expect:
        actions: [{patch: {body: {status: {seen: {released: false, refusals: [], calls: ["other: unsent"], changes: [], complete: false}}}}}]
    - reconcile: shop/w
      attempt:
        released: true
        refusals: [{target: {apiVersion: v1, kind: ConfigMap, key: shop/x}, code: 422, reason: Invalid, message: zu groß}]
        calls:
          a: pending
          b: {answered: {status: 201, headers: [[ETag, v7]], body: süß}}
          c: {failed: timeout}
          d: {exited: {exitCode: 3, stdout: out, stderr: err}}
        changes: {complete: true, events: [{after: *one}, {before: *one, after: *two}, {before: *two}]}
      expect:
        outcome: done
        actions:
          - patch:
              body:
                status:
                  seen:
                    released: true
                    refusals: [ConfigMap shop/x 422 Invalid zu groß]
                    calls: ["a: pending", "b: 201 v7 süß", "c: failed timeout", "d: exited 3 out err", "other: unsent"]
                    changes: [{key: shop/a, from: null, to: one}, {key: shop/a, from: one, to: two}, {key: shop/a, from: two, to: null}]
                    complete: true
          - forget: {id: a}
          - forget: {id: b}
          - forget: {id: c}
          - forget: {id: d}
---
# With the same randomness in each call, as a snapshot would give, all would want one name.
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: randomness-differs-between-calls}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {do: random}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: b}, spec: {do: random}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: c}, spec: {do: random}}
  steps:
    - settle: {}
      expect: {count: [{of: {kind: ConfigMap}, is: 3}], refusals: []}
