apiVersion: example.com/v1
kind: Rebalance
metadata:
  name: spread
spec:
  database: db
  port: 8080
  path: /rebalance
