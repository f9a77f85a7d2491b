apiVersion: v2
name: trimtab
description: A Kubernetes operator host that runs sandboxed WebAssembly policies
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [operator, webassembly]
