apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Database, metadata: {namespace: shop, name: db}}
