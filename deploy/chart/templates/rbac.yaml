{{- if .Values.rbac.create }}
{{- $fullname := include "trimtab.fullname" . }}
{{- /* RBAC cannot confine `create` to one name. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $create := merge (dict "verbs" (list "create")) $leases }}
{{- $hold := merge (dict "verbs" (list "get" "update") "resourceNames" (list $fullname)) $leases }}
{{- $hasShards := .Values.rbac.shards }}
{{- range include "trimtab.controllers" . | fromJson }}{{ $hasShards = or $hasShards .shards }}{{ end }}
{{- if $hasShards }}
{{- /* A replica's Lease is named after an identity that it makes up. */}}
{{- $hold = merge (dict "verbs" (list "delete" "get" "list" "update")) $leases }}
{{- end }}
{{- $election := printf "%s:leader-election" $fullname }}
{{- include "trimtab.role" (dict "root" . "name" $election "namespace" .Release.Namespace "rules" (list $create $hold)) }}
{{- $events := dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "get" "patch") }}
{{- include "trimtab.role" (dict "root" . "name" (printf "%s:events" $fullname) "namespace" .Release.Namespace "rules" (list $events)) }}

{{- /* The name differs from that of a release in another namespace, and from those that `trimtab rbac` prints. */}}
{{- $name := printf "%s:%s:policies" $fullname .Release.Namespace }}
{{- range $namespace, $rules := include "trimtab.rules" . | fromJson }}
{{- include "trimtab.role" (dict "root" $ "name" $name "namespace" $namespace "rules" $rules) }}
{{- end }}

{{- /* Roles only: the right to impersonate must not reach a namespace that is not listed. */}}
{{- $read := dict "apiGroups" (list "trimtab.dev") "resources" (list "controllers") "verbs" (list "get" "list" "watch") }}
{{- $report := dict "apiGroups" (list "trimtab.dev") "resources" (list "controllers/status") "verbs" (list "patch") }}
{{- $act := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "impersonate") }}
{{- $name = printf "%s:%s:resources" $fullname .Release.Namespace }}
{{- range (include "trimtab.fromCluster" . | fromJson).namespaces }}
{{- include "trimtab.role" (dict "root" $ "name" $name "namespace" . "rules" (list $read $report $act)) }}
{{- end }}
{{- end }}
