apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: CronJob, plural: cronjobs}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Scheduled, type: string, jsonPath: '.status.conditions[?(@.type=="Scheduled")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Scheduled")].reason'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schedule, jobTemplate]
              properties:
                schedule: {type: string}
                jobTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
                suspend: {type: boolean}
                concurrencyPolicy: {type: string, enum: [Allow, Forbid, Replace]}
                startingDeadlineSeconds: {type: integer, format: int32, minimum: 0}
                successfulJobsHistoryLimit: {type: integer, format: int32, minimum: 0}
                failedJobsHistoryLimit: {type: integer, format: int32, minimum: 0}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
