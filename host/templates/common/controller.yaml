# yaml-language-server: $schema=.trimtab/schema.json
# Gives each labelled Deployment of two or more replicas a disruption budget.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: "@NAME@"
spec:
  policies:
    budget:
      module: @MODULE@
      config: {maxUnavailable: 1}
  for:
    apiVersion: apps/v1
    kind: Deployment
    labels: example.com/budget=true
  watches: # a change to a budget wakes the Deployment that owns it
    - {apiVersion: policy/v1, kind: PodDisruptionBudget}
  reconciler: budget
  writes:
    - {apiVersion: policy/v1, kind: PodDisruptionBudget, verbs: [apply, delete]}
