defaultPolicies:
  pod-restart: {enabled: true}
  health-check: {enabled: true, for: {apiVersion: example.com/v1, kind: Provider}}
  pvc-retention: {enabled: true}
