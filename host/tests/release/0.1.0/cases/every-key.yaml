# The keys of a case, with those that the policies' own cases do not use.
x-rebalance: &rebalance
  apiVersion: example.com/v1
  kind: Rebalance
  metadata: {namespace: shop, name: spread, labels: {tier: gold}}
  spec: {database: db, port: 8080, path: /rebalance}
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: every-key}
spec:
  x-pod: &pod
    apiVersion: v1
    kind: Pod
    metadata:
      namespace: shop
      name: db-0
      labels: {app: db}
      ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, controller: true}]
    status: {podIP: 192.0.2.10, conditions: [{type: Ready, status: "True"}]}
  manifest: [../controllers, ../policies/manifests/pvc-retention.yaml]
  controller: every-field
  now: 2030-05-06T07:08:09Z
  seed: 7
  clusterScoped: [Goose]
  mayDiffer: [status.pods.failures]
  given: [{file: database.yaml}, *pod, *rebalance]
  http:
    - request: {service: shop/api, port: 443, method: PUT, path: /, headers: {accept: text/plain}, json: {a: 1}}
      answers: [{status: 200, body: {a: 1}}]
    - request: {origin: "https://dns.example.org", body: text}
      answers: [{status: 204}]
    - request: {pod: shop/db-0, port: 8080, method: POST, path: /rebalance}
      answers: [{failed: timeout}, {status: 200, headers: {etag: a}, body: done, after: 5s}]
  steps:
    - event: {before: *rebalance, after: {<<: *rebalance, status: {note: a}}}
      controller: every-field
      expect: {droppedBy: quiet}
    - event: {after: *pod}
      expect: {keys: [shop/spread], droppedBy: null}
    - reconcile: shop/spread
      seed: "00000000000000000000000000000000000000000000000000000000000000ff"
      attempt:
        released: false
        refusals:
          - {target: {apiVersion: v1, kind: Pod, key: shop/db-0}, code: 429, reason: TooManyRequests, message: later}
        calls: {a: pending, b: {answered: {status: 200, body: ok}}, c: {failed: timeout}}
      expect:
        actions: {$contains: {call: {request: {method: POST, path: /rebalance, timeoutMs: 5400000}}}}
        keepGoing: false
        outcome: done
    - refuse: [{kind: Rebalance, namespace: shop, name: spread, verb: patch, subresource: status, code: 500, reason: InternalError, message: later, times: 1}]
    - settle: {within: 10m}
      expect:
        objects:
          - kind: Rebalance
            metadata: {name: spread, uid: {$exists: true}, annotations: null}
            status: {pods: {$length: 1}, conditions: [{type: Complete, status: "True", lastTransitionTime: {$contains: "2030-05-06"}}]}
        absent: [{kind: Deployment}]
        count: [{of: {kind: Pod}, is: 1}]
        requests: {$contains: {pod: shop/db-0, method: POST}}
        refusals: []
    - refuse: []
    - restart: true
    - advance: 1h
    - create: {apiVersion: v1, kind: Node, metadata: {name: a}}
    - patch: {kind: Node, metadata: {name: a, labels: {zone: b}}}
    - delete: {kind: Node, metadata: {name: a}}
    - settle: {}
      expect: {writes: [], events: [], requests: []}
