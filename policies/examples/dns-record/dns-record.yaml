# Keeps a record at a DNS provider for each DnsRecord, and removes it before the DnsRecord goes.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata:
  name: dns-record
spec:
  policies:
    dns-record:
      module: dns-record.wasm
      config:
        origin: https://dns.example.org
        secret: dns/provider
        timeout: 30s
  for:
    apiVersion: example.com/v1
    kind: DnsRecord
    predicates: [status-loop]
  reads:
    # Needs only `get` permission, and keeps no Secret in memory.
    - {apiVersion: v1, kind: Secret, cache: false, namespaces: [dns]}
  reconciler: dns-record
  writes:
    - {apiVersion: example.com/v1, kind: DnsRecord, verbs: [status, finalizers]}
  calls:
    - {origin: "https://dns.example.org", maxConcurrent: 10}
