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
