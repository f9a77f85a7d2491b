# yaml-language-server: $schema=.trimtab/schema.json
# Run against the compiled module by `trimtab test .`
apiVersion: trimtab.dev/v1alpha1
kind: Test
metadata:
  name: a-deployment-of-three-gets-a-budget
spec:
  manifest: controller.yaml
  given:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        namespace: shop
        name: web
        labels: {example.com/budget: "true"}
      spec:
        replicas: 3
        selector: {matchLabels: {app: web}}
  steps:
    - settle: {within: 1m}
      expect:
        objects:
          - kind: PodDisruptionBudget
            metadata:
              namespace: shop
              name: web
              ownerReferences: [{kind: Deployment, name: web, controller: true}]
            spec:
              maxUnavailable: 1
              selector: {matchLabels: {app: web}}
