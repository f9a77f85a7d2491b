{{- define "trimtab.plural" -}}
{{- $name := lower .kind -}}
{{- if .resource -}}{{ .resource }}
{{- else if regexMatch "[^aeiou]y$" $name -}}{{ trimSuffix "y" $name }}ies
{{- else if regexMatch "(s|x|z|ch|sh)$" $name -}}{{ $name }}es
{{- else -}}{{ $name }}s
{{- end -}}
{{- end -}}

{{/*
What `trimtab rbac` would print for the default policies, as JSON: lists of rules by namespace, with "" for the whole
cluster. It knows only the verbs that they use.
*/}}
{{- define "trimtab.rules" -}}
{{- $namespaces := .Values.namespaces | default (list "") -}}
{{- $rules := dict -}}
{{- range $spec := include "trimtab.controllers" . | fromJson -}}
  {{- $writes := $spec.writes | default list -}}
  {{- $outlives := and $.Values.rbac.outliveNamespaces (dig "policies" "pvc-retention" "config" "guard" false $spec) -}}
  {{- range $source := concat (list $spec.for) ($spec.watches | default list) ($spec.reads | default list) -}}
    {{- $plural := include "trimtab.plural" $source -}}
    {{- $verbs := dict $plural (list "get" "list" "watch") -}}
    {{- range $write := $writes -}}
      {{- if has "own" $write.verbs -}}
        {{- $_ := set $verbs (printf "%s/finalizers" $plural) (list "update") -}}
      {{- end -}}
      {{- if and (eq $write.apiVersion $source.apiVersion) (eq $write.kind $source.kind) -}}
        {{- range $write.verbs -}}
          {{- if eq . "status" -}}
            {{- $_ := set $verbs (printf "%s/status" $plural) (list "patch") -}}
          {{- else -}}
            {{- $_ := set $verbs $plural (append (get $verbs $plural) (get (dict "own" "delete" "finalizers" "patch") . | default .)) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}

    {{- $group := regexReplaceAll "/?[^/]*$" $source.apiVersion "" -}}
    {{- range $scope := ternary (list "") $namespaces (or $source.clusterScoped $outlives | empty | not) -}}
      {{- $scoped := get $rules $scope | default list -}}
      {{- range $resource, $allowed := $verbs -}}
        {{- $scoped = append $scoped (dict "apiGroups" (list $group) "resources" (list $resource) "verbs" $allowed) -}}
      {{- end -}}
      {{- $_ := set $rules $scope (uniq $scoped) -}}
    {{- end -}}

    {{- /* The Events of a cluster-scoped object go to `default`. */ -}}
    {{- $events := dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "get" "patch") -}}
    {{- range $scope := and $source.clusterScoped $.Values.namespaces (list "default") | default $namespaces -}}
      {{- $_ := set $rules $scope (append (get $rules $scope | default list) $events | uniq) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $scope := $namespaces -}}
  {{- range $.Values.rbac.extraRules -}}
    {{- $_ := set $rules $scope (append (get $rules $scope | default list) .) -}}
  {{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/*
A role and its binding. It takes `root`, `name`, `rules`, and `namespace` or "" for the whole cluster. It may also take
`annotations`, and an `account` other than the host's.
*/}}
{{- define "trimtab.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name "labels" (include "trimtab.labels" .root | fromYaml) -}}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "trimtab.serviceAccount" .root) | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
