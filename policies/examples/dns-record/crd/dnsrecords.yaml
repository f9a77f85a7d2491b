apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsrecords.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: DnsRecord, plural: dnsrecords}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [name, type, value]
              properties:
                name: {type: string}
                type: {type: string, enum: [A, AAAA, CNAME, TXT]}
                value: {type: string}
                ttl: {type: integer, format: int32, minimum: 0}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
