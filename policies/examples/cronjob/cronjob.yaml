# Starts Jobs on the schedule of each example.com CronJob, and prunes the finished ones.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: cronjob
spec:
  policies:
    cronjob: {module: cronjob.wasm}
  for:
    apiVersion: example.com/v1
    kind: CronJob
    predicates: [status-loop]
  watches:
    - {apiVersion: batch/v1, kind: Job}
  reconciler: cronjob
  writes:
    - {apiVersion: example.com/v1, kind: CronJob, verbs: [status]}
    - {apiVersion: batch/v1, kind: Job, verbs: [create, delete]}
