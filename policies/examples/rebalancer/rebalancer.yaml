# POSTs to each Ready Pod of the Database that a Rebalance names. It has no `for`: its keys are those of Rebalances.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: rebalancer
spec:
  policies:
    rebalancer:
      module: rebalancer.wasm
      config: {timeout: 1h}
  watches:
    - {apiVersion: example.com/v1, kind: Rebalance}
    - {apiVersion: v1, kind: Pod, mapper: rebalancer}
  reads:
    - {apiVersion: example.com/v1, kind: Database}
    - {apiVersion: apps/v1, kind: StatefulSet}
  reconciler: rebalancer
  writes:
    - {apiVersion: example.com/v1, kind: Rebalance, verbs: [status]}
  calls:
    # Whoever can create a Rebalance picks the port and the path. Narrow this with `port` and `labels`.
    - {pod: {}, maxConcurrent: 1000}
  # One is enough: a pending call holds none.
  workers: 1
