{{- /* The hooks that release what the guard holds. _guard.tpl says when they run. */}}
{{- $guards := list (dict "key" "trimtab.dev/guard" "operator" "Exists") }}
{{- with include "trimtab.guarded" . | fromJson }}
{{- include "trimtab.release" (dict "root" $ "task" "uninstall" "on" "post-delete" "spec" . "after" $guards) }}
{{- end }}
{{- with include "trimtab.guardLabel" . }}
{{- $guards = append $guards (dict "key" "trimtab.dev/guard" "operator" "NotIn" "values" (list .)) }}
{{- end }}
{{- with include "trimtab.unguarded" . | fromJson }}
{{- include "trimtab.release" (dict "root" $ "task" "unguard" "on" "post-upgrade" "spec" . "after" $guards) }}
{{- end }}

{{- /* It takes `root`, `task`, the hook's event as `on`, a manifest's `spec`, and as `after` the hosts to wait for. */}}
{{- define "trimtab.release" }}
{{- $values := .root.Values }}
{{- $name := include "trimtab.hookName" . }}
{{- $hook := dict "helm.sh/hook" .on "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}

{{- /* An account of its own, unless the user's RBAC names the host's. An uninstall has deleted that one by now. */}}
{{- $own := and $values.rbac.create $values.serviceAccount.create }}
{{- $account := $own | empty | ternary (include "trimtab.serviceAccount" .root) $name }}
{{- if or $own (and $values.serviceAccount.create (eq .on "post-delete")) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  {{- include "trimtab.metadata" .root | nindent 2 }}
  annotations: {{ toJson $first }}
{{- end }}

{{- /* Not Roles: none can be made in a namespace that is ending or gone. The manifest confines the Job. */}}
{{- if $values.rbac.create }}
{{- $rules := list }}
{{- range list .spec.for (dict "apiVersion" "v1" "kind" "Pod") }}
{{- $resources := dict "apiGroups" (list (regexReplaceAll "/?[^/]*$" .apiVersion "")) "resources" (list (include "trimtab.plural" .)) }}
{{- $rules = append $rules (set $resources "verbs" (list "get" "list" "patch")) }}
{{- end }}
{{- $role := printf "%s:%s:%s" (include "trimtab.fullname" .root) .root.Release.Namespace .task }}
{{- include "trimtab.role" (dict "root" .root "name" $role "namespace" "" "rules" $rules "annotations" $first "account" $account) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  {{- include "trimtab.metadata" .root | nindent 2 }}
  annotations: {{ toJson $first }}
data:
  pvc-retention.yaml: |
    apiVersion: trimtab.dev/v1alpha1
    kind: Controller
    metadata:
      name: pvc-retention
    spec:
      {{- $_ := unset .spec.for "clusterScoped" }}
      {{- toYaml .spec | nindent 6 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  {{- include "trimtab.metadata" .root | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  # A Job that Helm has given up on must not wait for ever, and release what a later guard holds.
  activeDeadlineSeconds: 900
  template:
    metadata:
      # Another name than the host's, whose Service and disruption budget must not select this Pod.
      labels:
        {{- $labels := set (include "trimtab.labels" .root | fromYaml) "app.kubernetes.io/name" "trimtab-release" }}
        {{- merge $labels ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $account }}
      automountServiceAccountToken: true
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      containers:
        - name: release
          image: {{ include "trimtab.image" .root | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: [release, /etc/trimtab/guard, --finalizer=trimtab.dev/pvc-retention]
          {{- with $values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml $values.securityContext | nindent 12 }}
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: guard, mountPath: /etc/trimtab/guard, readOnly: true}
      volumes:
        - name: guard
          configMap: {name: {{ quote $name }}}
      affinity:
        {{- with ($values.affinity | default dict).nodeAffinity }}
        nodeAffinity: {{ toJson . }}
        {{- end }}
        # All Linux nodes have the same value of this key, so one such host anywhere keeps the Pod waiting.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/os
              labelSelector:
                matchLabels:
                  {{- include "trimtab.selector" .root | nindent 18 }}
                matchExpressions: {{ toJson .after }}
      {{- range $field, $value := pick $values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
{{- end }}
