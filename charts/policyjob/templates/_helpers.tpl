{{- define "policyjob.name" -}}
{{- contains "policyjob" .Release.Name | ternary .Release.Name (printf "%s-policyjob" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "policyjob.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toString }}
{{- end -}}

{{- define "policyjob.selector" -}}
app.kubernetes.io/name: policyjob
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: controller
{{- end -}}

{{- define "policyjob.metadata" -}}
name: {{ include "policyjob.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "policyjob.selector" . | nindent 2 }}
{{- end -}}

{{- define "policyjob.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "policyjob.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end -}}

{{/* The fields of a pod's spec that are set, from a component's values and the image's. */}}
{{- define "policyjob.placement" -}}
{{- $fields := pick (first .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- range $name, $value := set $fields "imagePullSecrets" (last .).pullSecrets }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A large number from a values file would otherwise print with an exponent. */}}
{{- define "policyjob.size" -}}
{{ kindIs "string" . | ternary . (int64 .) }}
{{- end -}}
