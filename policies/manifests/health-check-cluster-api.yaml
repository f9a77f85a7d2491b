# Gives each provider of cluster-api-operator a RolledOut condition, from the Deployments that clusterctl labels for it.
# The operator writes Ready itself, so the type is another. There is no `requires: ProviderInstalled`, because an
# upgrade leaves that condition at the generation before.
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: core-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: CoreProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: CoreProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: bootstrap-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: bootstrap-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: BootstrapProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: BootstrapProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: control-plane-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: control-plane-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: ControlPlaneProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: ControlPlaneProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: infrastructure-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: infrastructure-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: InfrastructureProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: InfrastructureProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: ipam-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: ipam-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: IPAMProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: IPAMProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: runtime-extension-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: runtime-extension-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: RuntimeExtensionProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: RuntimeExtensionProvider, verbs: [status]}]
---
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: addon-provider-health}
spec:
  policies:
    health-check:
      config: {condition: RolledOut, rule: rolled-out, label: cluster.x-k8s.io/provider, labelValuePrefix: addon-}
  for: {apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: AddonProvider}
  watches: [{apiVersion: apps/v1, kind: Deployment, labels: cluster.x-k8s.io/provider, mapper: health-check}]
  reconciler: health-check
  writes: [{apiVersion: operator.cluster.x-k8s.io/v1alpha2, kind: AddonProvider, verbs: [status]}]
