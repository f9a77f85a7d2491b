apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: runs-on-the-hour-and-waits-for-a-running-job}
spec:
  manifest: ../cronjob.yaml
  now: 2026-01-01T00:30:00Z
  given:
    - apiVersion: example.com/v1
      kind: CronJob
      metadata: {namespace: shop, name: report, creationTimestamp: "2026-01-01T00:30:00Z"}
      spec: {schedule: "0 * * * *", concurrencyPolicy: Forbid, jobTemplate: {spec: {backoffLimit: 1}}}
  steps:
    - reconcile: shop/report
      expect:
        outcome: {requeueAfterMs: 1800000}
    - settle: {within: 3h}
      expect:
        objects:
          - kind: Job
            metadata: {namespace: shop, name: report-1767229200}
            spec: {backoffLimit: 1}
          - kind: CronJob
            metadata: {namespace: shop, name: report}
            status: {lastScheduleTime: "2026-01-01T01:00:00Z", active: [report-1767229200]}
