apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "trimtab.fullname" . }}-default-policies
  {{- include "trimtab.metadata" . | nindent 2 }}
  {{- with include "trimtab.unguarded" . | fromJson }}
  annotations:
    # For the next upgrade, should this one's Job fail.
    trimtab.dev/unguarded: {{ toJson . | quote }}
  {{- end }}
{{- with include "trimtab.controllers" . | fromJson }}
data:
  {{- range $name, $spec := . }}
  {{- range concat (list $spec.for) ($spec.watches | default list) ($spec.reads | default list) }}
  {{- $_ := unset . "clusterScoped" }}
  {{- end }}
  {{ $name }}.yaml: |
    apiVersion: trimtab.dev/v1alpha1
    kind: Controller
    metadata:
      name: {{ $name }}
    spec:
      {{- toYaml $spec | nindent 6 }}
  {{- end }}
{{- end }}
