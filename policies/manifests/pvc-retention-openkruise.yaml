# Puts an Event on an OpenKruise Advanced StatefulSet for each claim that is left over, or whose owners differ from what
# its retention policy says.
#
# It only audits. OpenKruise applies the policy itself (its feature gate StatefulSetAutoDeletePVC is on by default) and
# writes references of another form, so two writers would undo each other's work.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: openkruise-claims
spec:
  policies:
    pvc-retention:
      config: {audit: true}
  for:
    apiVersion: apps.kruise.io/v1beta1
    kind: StatefulSet
    predicates: [status-loop]
  reads:
    - {apiVersion: v1, kind: Pod}
    - {apiVersion: v1, kind: PersistentVolumeClaim}
  reconciler: pvc-retention
