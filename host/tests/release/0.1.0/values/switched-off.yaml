image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
defaultPolicies:
  status-loop: {enabled: false}
  pvc-retention: {enabled: true, config: {audit: true}}
rbac: {create: false}
serviceAccount: {create: false, name: existing}
service: {enabled: false}
podDisruptionBudget: {enabled: false}
