apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: every-action}
x-:
  - &greeting "grüß \"世界\" 🌍"
  - &w {apiVersion: example.com/v1, kind: Widget, key: shop/w}
  - &a {apiVersion: v1, kind: Pod, key: shop/a}
  - &old {apiVersion: v1, kind: ConfigMap, key: shop/old}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: actions}}
    - {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: old}}
  steps:
    - reconcile: shop/w
      expect:
        outcome: done
        keepGoing: true
        actions:
          - requireUnchanged: {target: *w}
          - apply:
              object: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: forced}, data: {greeting: *greeting}}
              force: true
              manager: null
              subresource: null
          - apply: {object: {metadata: {name: shared}}, force: false, manager: side, subresource: null}
          - apply: {object: {kind: Widget, metadata: {name: w}, spec: null, status: {phase: Up}}, force: true, subresource: status}
          - create: {object: {kind: ConfigMap, metadata: {namespace: shop, name: created}, data: {greeting: *greeting}}}
          - patch: {target: *old, format: merge, body: {data: {a: "1"}}, subresource: null, ifUnchanged: false}
          - patch: {target: *old, format: json, body: [{op: remove, path: /data/b}], subresource: null, ifUnchanged: true}
          - patch: {target: *a, format: strategic, body: {status: {message: hi}}, subresource: status, ifUnchanged: false}
          - patch: {target: *w, format: merge, body: {spec: {replicas: 2}}, subresource: scale, ifUnchanged: false}
          - patch: {target: *old, format: merge, body: {metadata: {annotations: {example.com/by: *greeting}}}}
          - delete: {target: *old, propagation: background, graceSeconds: null, ifUnchanged: false}
          - delete: {target: *a, propagation: foreground, graceSeconds: 0, ifUnchanged: true}
          - evict: {target: *a}
          - setCondition: {target: *w, type: Ready, status: Unknown, reason: Looking, message: *greeting}
          - addFinalizer: {target: *w, name: example.com/a}
          - removeFinalizer: {target: *w, name: example.com/b}
          - notify: {target: *w, warning: false, reason: Greeted, message: *greeting}
          - notify: {target: *a, warning: true, reason: Evicted, message: it had to go}
          - call:
              id: upload
              request:
                peer: {pod: {key: shop/a, port: 8443}}
                tls: {ca: CA, identity: "CERT\nKEY", serverName: a.shop}
                method: PUT
                path: /blob
                headers: [[x-one, "1"]]
                body: {base64: /wA=}
                timeoutMs: 1500
          - call:
              id: greet
              request:
                {peer: {service: {key: shop/api, port: 80}}, tls: null, method: POST, path: /greet, headers: [], body: *greeting, timeoutMs: 30000}
          - exec: {id: dump, request: {pod: shop/a, container: main, command: [dump, --to, a b], timeoutMs: 30000}}
          - forget: {id: stale}
          - count: {name: widget_seen_total, labels: {$length: 0}, by: 1}
          - gauge: {name: widget_size, labels: {part: lid}, value: 0.5}
    - delete: {kind: Pod, metadata: {namespace: shop, name: a}}
    - reconcile: shop/w
      expect: {actions: [], outcome: {retry: {$contains: Pod shop/a does not exist}}}
    - reconcile: shop/nobody
      expect: {actions: [{forget: {id: gone shop/nobody}}], outcome: done, keepGoing: false}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: joined-plans-take-the-most-urgent-outcome}
spec:
  manifest: ../controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: timers}, spec: {do: outcomes, outcomes: [{afterMs: 9000}, {afterMs: 1500}, {afterMs: 4000}, {}]}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: at-once}, spec: {do: outcomes, outcomes: [{afterMs: 0}]}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: hopeless}, spec: {do: outcomes, outcomes: [{afterMs: 1}, {giveUp: never}, {afterMs: 2}]}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: busy}, spec: {do: outcomes, outcomes: [{giveUp: never}, {retry: one}, {retry: two}, {giveUp: no way}]}}
  steps:
    - reconcile: timers
      expect: {actions: [{forget: {id: first}}, {forget: {id: next}}], outcome: {requeueAfterMs: 1500}, keepGoing: false}
    - reconcile: at-once
      expect: {actions: [{forget: {id: first}}], outcome: {requeueAfterMs: 0}}
    - reconcile: hopeless
      expect: {actions: [{forget: {id: first}}], outcome: {giveUp: never}}
    - reconcile: busy
      expect: {actions: [{forget: {id: first}}], outcome: {retry: one}}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-copy-keeps-every-value}
x-: &payload
  big: 9007199254740993
  least: -9223372036854775808
  list: [9223372036854775807, 0.1, 1.0e+300, -1, true, "", "9007199254740993"]
  text: "tab\t nul\0 quote\" slash\\ <&> \u2028 é 🌍"
  __proto__: {ключ: 1}
  empty: {}
spec:
  manifest: ../controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}, spec: {do: copy, payload: *payload}}]
  steps:
    - reconcile: shop/w
      expect:
        outcome: done
        actions:
          - apply: {object: {metadata: {namespace: shop, name: copy}, spec: {payload: *payload}}}
          - patch: {subresource: status, body: {status: {payload: *payload}}}
