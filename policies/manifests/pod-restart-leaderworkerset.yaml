# Puts a Warning Event on a LeaderWorkerSet for each container restart in its leader and worker Pods.
#
# The set owns a StatefulSet of leader Pods, and each of those owns a StatefulSet of workers. By default a restart has
# the whole group deleted and made anew, so a total of the Pods that exist would say little.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: leaderworkerset-restarts
spec:
  for:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
  watches:
    - apiVersion: v1
      kind: Pod
      labels: leaderworkerset.sigs.k8s.io/name
      predicates: [pod-restart]
      mapper: pod-restart
  reads:
    - {apiVersion: apps/v1, kind: StatefulSet}
  reconciler: pod-restart
  policies:
    pod-restart:
      config: {report: events}
