apiVersion: example.com/v1
kind: DnsRecord
metadata:
  name: www
spec:
  name: www.example.org
  type: A
  value: 192.0.2.1
  ttl: 300
