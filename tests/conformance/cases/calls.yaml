apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: calls-are-recorded-before-they-are-sent}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w, uid: w}, spec: {do: calls}}
    - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: ready, uid: r}, status: {conditions: [{type: Ready, status: "True"}]}}
    - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: starting, uid: s}}
  steps:
    - reconcile: shop/w
      attempt: {calls: {stale: pending}}
      expect:
        outcome: done
        actions:
          - patch:
              subresource: status
              body:
                status:
                  calls:
                    - {name: register, id: register/w/1, observedGeneration: 1, state: Running}
                    - {name: ready, id: r/w/1, observedGeneration: 1, state: Running}
                    - {name: starting, id: s/w/1, observedGeneration: 1, state: Waiting}
          - forget: {id: stale}
          - call: {id: register/w/1, request: {peer: {origin: "https://api.example.org"}, method: POST, path: /register, timeoutMs: 30000}}
          - call: {id: r/w/1, request: {peer: {pod: {key: shop/ready, port: 8080}}, method: POST, path: /flush}}
          - setCondition: {type: Complete, status: "False", reason: Counted, message: 0 done}
    - patch:
        kind: Widget
        metadata: {namespace: shop, name: w}
        status: {calls: [{name: register, id: register/w/1, observedGeneration: 1, state: Running}]}
    - reconcile: shop/w
      attempt: {calls: {register/w/1: {failed: timeout}, r/w/1: {answered: {status: 400}}}}
      expect:
        outcome: {requeueAfter: 1s}
        actions:
          - patch:
              body:
                status:
                  calls:
                    - {name: register, state: Retrying, failures: 1, retryAt: 2026-01-01T00:00:01Z, message: timeout}
                    - {name: ready, state: Failed, failures: 1, retryAt: null, message: HTTP 400}
                    - {name: starting, state: Waiting}
          - setCondition: {type: Complete, status: "False", message: "0 done, in doubt"}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: each-call-is-made-until-it-succeeds-and-never-after}
spec:
  manifest: ../controller.yaml
  mayDiffer: [status.calls.failures]
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: calls}}
    - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a}, status: {conditions: [{type: Ready, status: "True"}]}}
  http:
    - {request: {path: /register}, answers: [{status: 401}, {status: 503}, {status: 200}]}
    - {request: {path: /flush}, answers: [{status: 404}]}
  steps:
    - settle: {}
      expect:
        requests: {$length: 4}
        objects:
          - kind: Widget
            status:
              calls: [{name: register, state: Done, failures: 2}, {name: a, state: Done, failures: null}]
              conditions: [{type: Complete, status: "True", message: 2 done}]
    - restart: true
    - settle: {}
      expect: {requests: [], writes: []}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-poll-comes-first-and-outlasts-an-error}
x-: &poll
  poll: {id: health, everyMs: 2000, request: {peer: {service: {key: shop/api, port: 80}}, method: GET, path: /health, timeoutMs: 30000}}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: poll}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: broken}, spec: {do: poll, fail: passing}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: hopeless}, spec: {do: poll, fail: permanent}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: idle}}
  steps:
    - reconcile: shop/w
      expect: {actions: [*poll, {patch: {body: {status: {seen: nothing yet}}}}], outcome: done}
    - reconcile: shop/w
      attempt: {polls: {health: {last: {answered: {status: 500, body: {base64: /wCA}}}, ageMs: 1, unchangedMs: 2, failingMs: 3}}}
      expect:
        actions: [*poll, {patch: {body: {status: {seen: {ms: [1, 2, 3], failed: null}}}}}, {call: {id: echo, request: {body: {base64: /wCA}}}}]
    - reconcile: shop/w
      attempt: {polls: {health: {last: {failed: refused}, ageMs: 0, unchangedMs: 9000, failingMs: 9000}}}
      expect: {actions: [*poll, {patch: {body: {status: {seen: {ms: [0, 9000, 9000], failed: refused}}}}}]}
    - reconcile: shop/broken
      expect: {actions: [*poll], outcome: {retry: {$contains: it broke ☹}}}
    - reconcile: shop/hopeless
      expect: {actions: [*poll], outcome: {giveUp: {$contains: it is hopeless}}}
    - reconcile: shop/idle
      expect: {actions: [], outcome: done}
