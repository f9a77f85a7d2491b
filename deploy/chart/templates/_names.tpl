{{- define "trimtab.fullname" -}}
{{- $usual := ternary .Release.Name (printf "%s-trimtab" .Release.Name) (contains "trimtab" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "trimtab.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "trimtab.fullname" .) -}}
{{- end -}}

{{- define "trimtab.policyConfigMap" -}}
{{- .Values.policyConfigMap | default (printf "%s-policies" (include "trimtab.fullname" .)) -}}
{{- end -}}

{{- define "trimtab.image" -}}
{{- $image := .Values.image -}}
{{- $image.repository -}}
{{- $image.digest | empty | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) -}}
{{- end -}}

{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "trimtab.labels" -}}
{{ include "trimtab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The namespace and labels of an object in the release's namespace. */}}
{{- define "trimtab.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "trimtab.labels" . | nindent 2 }}
{{- end -}}
