{{/*
The `spec` of each enabled default policy's controller, by name, as JSON. The manifests and their RBAC are both made
from it. Its kinds still carry `clusterScoped`, which a manifest does not take.
*/}}
{{- define "trimtab.controllers" -}}
{{- $all := .Values.defaultPolicies -}}
{{- $statusLoop := index $all "status-loop" -}}
{{- if $statusLoop.shards -}}
  {{- fail "defaultPolicies.status-loop is a predicate, and has no keys to split into shards" -}}
{{- end -}}
{{- $pod := dict "apiVersion" "v1" "kind" "Pod" -}}
{{- $specs := dict -}}
{{- range $name, $policy := omit $all "status-loop" -}}
  {{- if $policy.enabled -}}
    {{- $for := deepCopy ($policy.for | default dict) -}}
    {{- if not (and $for.apiVersion $for.kind) -}}
      {{- fail (printf "defaultPolicies.%s.for needs an apiVersion and a kind" $name) -}}
    {{- end -}}
    {{- $kind := pick $for "apiVersion" "kind" -}}
    {{- $config := deepCopy ($policy.config | default dict) -}}
    {{- if $policy.guard -}}
      {{- if ne $name "pvc-retention" -}}
        {{- fail (printf "defaultPolicies.%s has no guard; only pvc-retention does" $name) -}}
      {{- end -}}
      {{- $_ := set $config "guard" true -}}
    {{- end -}}
    {{- $spec := dict "for" $for "reconciler" $name "policies" (dict $name (dict "config" $config)) -}}
    {{- $sources := list -}}

    {{- if eq $name "pod-restart" -}}
      {{- range $policy.through -}}
        {{- if not (deepEqual (pick . "apiVersion" "kind") $kind) -}}
          {{- $sources = append $sources . -}}
        {{- end -}}
      {{- end -}}
      {{- $_ := set $spec "reads" $sources -}}
      {{- $_ = set $spec "watches" (list (merge (dict "predicates" (list $name) "mapper" $name) $pod)) -}}
      {{- if ne (toString $config.report) "events" -}}
        {{- $verb := ternary "status" "patch" (eq (toString $config.report) "status") -}}
        {{- $_ = set $spec "writes" (list (set $kind "verbs" (list $verb))) -}}
      {{- end -}}

    {{- else if eq $name "health-check" -}}
      {{- range $policy.workloads -}}
        {{- $sources = append $sources (merge (dict "mapper" $name) .) -}}
      {{- end -}}
      {{- $_ := set $spec "watches" $sources -}}
      {{- $_ = set $spec "writes" (list (set $kind "verbs" (list "status"))) -}}

    {{- else -}}
      {{- $claim := dict "apiVersion" "v1" "kind" "PersistentVolumeClaim" -}}
      {{- $_ := set $spec "reads" (list $pod $claim) -}}
      {{- if not (dig "audit" (hasPrefix "apps.kruise.io/" $for.apiVersion) $config) -}}
        {{- $writes := list (merge (dict "verbs" (list "patch" "own")) $claim) -}}
        {{- range $config.guard | empty | ternary list (list $kind $pod) -}}
          {{- $writes = append $writes (merge (dict "verbs" (list "finalizers")) .) -}}
        {{- end -}}
        {{- $_ = set $spec "writes" $writes -}}
      {{- else if $config.guard -}}
        {{- fail "defaultPolicies.pvc-retention: an audit writes nothing, so the guard needs config.audit: false" -}}
      {{- end -}}
    {{- end -}}

    {{- /* health-check must see a change to the condition that it keeps, and to the one that it waits for. */ -}}
    {{- if and $statusLoop.enabled (ne $name "health-check") -}}
      {{- $_ := set $for "predicates" (list "status-loop") -}}
      {{- $_ = set $spec.policies "status-loop" (dict "config" ($statusLoop.config | default dict)) -}}
    {{- end -}}
    {{- with $.Values.namespaces -}}
      {{- $_ := set $spec "namespaces" . -}}
    {{- end -}}
    {{- with $policy.shards -}}
      {{- $_ := set $spec "shards" (int .) -}}
    {{- end -}}
    {{- $_ := set $specs $name $spec -}}
  {{- end -}}
{{- end -}}
{{- toJson $specs -}}
{{- end -}}
