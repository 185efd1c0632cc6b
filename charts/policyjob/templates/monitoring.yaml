{{- if dig "prometheusRule" "enabled" false .Values.AsMap }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "policyjob.metadataWith" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if dig "dashboard" "enabled" false .Values.AsMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "policyjob.metadataWith" (list . (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
data:
  policyjob.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
