apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebalances.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Rebalance, plural: rebalances}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Complete, type: string, jsonPath: '.status.conditions[?(@.type=="Complete")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Complete")].reason'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [database, port, path]
              properties:
                database: {type: string}
                port: {type: integer, minimum: 1, maximum: 65535}
                path: {type: string, pattern: '^/([-\w.~%:@]+/?)*(\?[-\w.~%:@/&=+,]*)?$'}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
