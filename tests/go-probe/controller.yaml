apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: probe}
spec:
  policies:
    probe: {module: probe-go.wasm, reuse: false, limits: {time: 60s}}
  for: {apiVersion: example.com/v1, kind: Probe}
  reads:
    - {apiVersion: v1, kind: ConfigMap}
  reconciler: probe
  writes:
    - {apiVersion: example.com/v1, kind: Probe, verbs: [status]}
