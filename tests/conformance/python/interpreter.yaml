# Cases for interpreter.py, which scripts/check-python runs beside the suite's manifest.
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: each-source-of-randomness-differs-between-calls}
spec:
  manifest: controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {do: python, part: draw}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: b}, spec: {do: python, part: draw}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: c}, spec: {do: python, part: draw}}
  steps:
    - settle: {}
      expect: {count: [{of: {kind: ConfigMap}, is: 21}], refusals: []}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: the-standard-library-imports-late}
spec:
  manifest: controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {do: python, part: library}}]
  steps:
    - advance: 90s
    - settle: {}
      expect:
        objects:
          - kind: Widget
            status:
              strptime: "2026-03-02T23:00:00Z"
              encodings: [e9, e9, e900, 786e2d2d396361, 5c786539]
              common: b
              host: "::1"
              inFunction: colorsys
              seeded: 137
              spare: 3145728
              time: "2026-01-01T00:01:30Z"
              now: "2026-01-01T00:01:30Z"
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: a-call-sees-nothing-of-the-last}
spec:
  manifest: controller.yaml
  given: [{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {do: python, part: state}}]
  steps:
    - reconcile: w
    - reconcile: w
      expect: {actions: [{forget: {id: call 1}}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: an-exception-names-its-place}
spec:
  manifest: controller.yaml
  given:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: late}, spec: {do: python, part: late}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: codec}, spec: {do: python, part: codec}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: raise}, spec: {do: python, part: raise}}
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: exit}, spec: {do: python, part: exit}}
  steps:
    - reconcile: late
      expect: {outcome: {retry: {$contains: "wave is not in the module: import it at the top of app.py (interpreter.py:"}}}
    - reconcile: codec
      expect: {outcome: {retry: {$contains: "call codecs.lookup for it at the top of app.py"}}}
    - reconcile: raise
      expect: {outcome: {retry: {$contains: "ValueError: invalid literal for int() with base 10: 'raise' (interpreter.py:"}}}
    - reconcile: exit
      expect: {outcome: {retry: {$contains: "SystemExit: 3"}}}
