apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: validates}
x-: &w {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}}
spec:
  manifest: ../controller.yaml
  given: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]
  steps:
    - admit: {object: {<<: *w, spec: {size: 3}}, only: validator}
      expect: {allowed: true, warnings: []}
    - admit: {object: {<<: *w, spec: {size: 4}}, oldObject: {<<: *w, spec: {size: 5}}, dryRun: true, only: validator}
      expect:
        allowed: false
        causes: [{field: spec.size, message: must be at most 3}, {field: spec.size, message: must not shrink}]
        warnings: ["Widget shop/w itself, beside 1 Pods"]
    - admit: {object: *w, oldObject: *w, subresource: status, dryRun: true}
      expect: {allowed: true, warnings: ["Widget shop/w status, beside 1 Pods"]}
    - admit: {oldObject: *w, user: {username: zoë, uid: u-1, groups: [dev, ops], extra: {scopes: [read, write]}}}
      expect: {allowed: false, message: "zoë (u-1; dev+ops; read+write) may not delete w", causes: []}
    - admit: {object: {<<: *w, spec: {size: 13}}}
      expect: {failure: {kind: error, message: {$contains: cannot validate}}}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: mutates-and-keeps-the-rest}
x-:
  - &w {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}}
  - &rest {big: 9007199254740993, list: [-9223372036854775807, 0.1, {}], text: "é\n🌍", zero: 0, "off": false, empty: ""}
spec:
  manifest: ../controller.yaml
  steps:
    - admit: {object: {<<: *w, spec: {legacy: 1, rest: *rest}, unheardOf: *rest}}
      expect:
        allowed: true
        warnings: [spec.legacy is dropped]
        object:
          metadata: {name: w, annotations: {example.com/greeting: "grüß \"世界\" 🌍"}}
          spec: {legacy: null, rest: *rest}
          unheardOf: *rest
    - admit: {object: {apiVersion: example.com/v1, kind: Widget, metadata: {generateName: w-, annotations: {kept: "yes"}}}}
      expect: {allowed: true, warnings: [], object: {metadata: {name: null, annotations: {$length: 2}}, spec: null, status: null}}
    - admit: {object: {<<: *w, spec: {size: 14}}}
      expect: {failure: {kind: error, message: {$contains: cannot mutate}}}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: converts}
x-: &w {apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: w}}
spec:
  manifest: ../controller.yaml
  steps:
    - convert: {object: {<<: *w, spec: {size: 9007199254740993, colour: grün}}, to: example.com/v2}
      expect: {object: {apiVersion: example.com/v2, spec: {size: null, replicas: 9007199254740993, colour: grün}}}
    - convert: {object: *w, to: example.com/v2}
      expect: {object: {apiVersion: example.com/v2, spec: null}}
    - convert: {object: *w, to: example.com/v3}
      expect: {failure: {kind: error, message: {$contains: cannot convert to example.com/v3}}}
