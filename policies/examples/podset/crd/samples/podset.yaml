apiVersion: example.com/v1
kind: PodSet
metadata:
  name: web
spec:
  replicas: 3
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: app, image: "nginx:1.29"}
