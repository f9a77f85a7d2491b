# Gives each WebApp a Deployment, a Service and a generated password, and counts its containers' restarts.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: webapp
spec:
  policies:
    webapp: {module: webapp.wasm}
  for:
    apiVersion: example.com/v1
    kind: WebApp
    predicates: [status-loop]
  watches:
    # With no selector, a child that lost its label is still seen and repaired, and so is a stranger with its name.
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: v1, kind: Service}
    - {apiVersion: v1, kind: Secret, labels: app.kubernetes.io/managed-by=webapp}
    - apiVersion: v1
      kind: Pod
      labels: app.kubernetes.io/managed-by=webapp
      predicates: [pod-restart]
      mapper: pod-restart
  reads:
    - {apiVersion: apps/v1, kind: ReplicaSet, labels: app.kubernetes.io/managed-by=webapp}
  reconciler: webapp
  writes:
    - {apiVersion: example.com/v1, kind: WebApp, verbs: [status]}
    - {apiVersion: apps/v1, kind: Deployment, verbs: [apply, delete]}
    - {apiVersion: v1, kind: Service, verbs: [apply, delete]}
    - {apiVersion: v1, kind: Secret, verbs: [create]}
