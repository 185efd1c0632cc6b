{{- define "policyjob.name" -}}
{{- contains "policyjob" .Release.Name | ternary .Release.Name (printf "%s-policyjob" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "policyjob.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toString }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{- define "policyjob.selector" -}}
app.kubernetes.io/name: policyjob
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: controller
{{- end -}}

{{/* The common labels, under those of a dictionary. */}}
{{- define "policyjob.labels" -}}
{{ merge dict (last . | default dict) ((first .).Values.commonLabels | default dict) | toJson }}
{{- end -}}

{{/* For an object of the release's own name, with some more labels. */}}
{{- define "policyjob.metadataWith" -}}
{{- $root := first . }}
{{- $labels := merge (include "policyjob.selector" $root | fromYaml) (last . | default dict) -}}
name: {{ include "policyjob.name" $root }}
namespace: {{ $root.Release.Namespace }}
labels: {{ include "policyjob.labels" (list $root $labels) }}
{{- end -}}

{{- define "policyjob.metadata" -}}
{{ include "policyjob.metadataWith" (list . dict) }}
{{- end -}}

{{/* For an object whose name has a suffix, and that has no namespace or gives its own. */}}
{{- define "policyjob.clusterMetadata" -}}
name: {{ include "policyjob.name" (first .) }}{{ last . }}
labels: {{ include "policyjob.labels" (list (first .) dict) }}
{{- end -}}

{{/* The chart's own PriorityClass, if some pod uses it. */}}
{{- define "policyjob.priorityClass" -}}
{{- $isUnused := and .Values.controller.priorityClassName .Values.shuffle.priorityClassName }}
{{- if and (dig "priorityClass" "create" true .Values.AsMap) (not $isUnused) }}{{ include "policyjob.name" . }}{{ end }}
{{- end -}}

{{- define "policyjob.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "policyjob.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end -}}

{{/* The fields of a pod's spec that are set, from the root and a component's values. */}}
{{- define "policyjob.placement" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $fields := pick $component "tolerations" "affinity" }}
{{- $_ := set $fields "nodeSelector" (merge dict ($component.nodeSelector | default dict) (dict "kubernetes.io/os" "linux")) }}
{{- $_ := set $fields "priorityClassName" ($component.priorityClassName | default (include "policyjob.priorityClass" $root)) }}
{{- range $name, $value := set $fields "imagePullSecrets" $root.Values.image.pullSecrets }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A large number from a values file would otherwise print with an exponent. */}}
{{- define "policyjob.size" -}}
{{ kindIs "string" . | ternary . (int64 .) }}
{{- end -}}
