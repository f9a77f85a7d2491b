apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: publishes-after-a-time-out}
spec:
  manifest: ../dns-record.yaml
  given:
    - {apiVersion: v1, kind: Secret, metadata: {namespace: dns, name: provider}, data: {token: ZXhhbXBsZQ==}}
    - apiVersion: example.com/v1
      kind: DnsRecord
      metadata: {namespace: shop, name: www, uid: u1}
      spec: {name: www.example.org, type: A, value: 192.0.2.1}
  http:
    - request: {origin: "https://dns.example.org", method: PUT, path: /records/u1}
      answers: [{failed: timeout}, {status: 201}]
  steps:
    - settle: {within: 10m}
      expect:
        objects:
          - kind: DnsRecord
            metadata: {namespace: shop, name: www, finalizers: [example.com/dns-record]}
            status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: withdraws-before-it-lets-go}
spec:
  manifest: ../dns-record.yaml
  now: 2026-01-01T00:00:00Z
  given:
    - {apiVersion: v1, kind: Secret, metadata: {namespace: dns, name: provider}, data: {token: ZXhhbXBsZQ==}}
    - apiVersion: example.com/v1
      kind: DnsRecord
      metadata:
        namespace: shop
        name: www
        uid: u1
        deletionTimestamp: "2026-01-01T00:00:00Z"
        finalizers: [example.com/dns-record, example.com/other]
      spec: {name: www.example.org, type: A, value: 192.0.2.1}
  http:
    - request: {origin: "https://dns.example.org", method: DELETE, path: /records/u1}
      answers: [{status: 500}, {status: 404}]
  steps:
    - settle: {within: 10m}
      expect:
        objects:
          - kind: DnsRecord
            metadata: {namespace: shop, name: www, finalizers: [example.com/other]}
---
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata: {name: with-no-status-subresource-it-sends-nothing}
spec:
  manifest: ../dns-record.yaml
  given:
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: dnsrecords.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: DnsRecord, plural: dnsrecords}
        versions: [{name: v1, served: true, storage: true}]
    - {apiVersion: v1, kind: Secret, metadata: {namespace: dns, name: provider}, data: {token: ZXhhbXBsZQ==}}
    - apiVersion: example.com/v1
      kind: DnsRecord
      metadata: {namespace: shop, name: www}
      spec: {name: www.example.org, type: A, value: 192.0.2.1}
  steps:
    - settle: {}
      expect:
        requests: []
        failure: {kind: invalid, message: {$contains: has no status subresource}}
