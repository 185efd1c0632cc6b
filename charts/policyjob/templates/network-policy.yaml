{{- if .Values.networkPolicy.enabled }}
{{- $namespaces := dict }}
{{- with .Values.watchNamespaces }}
{{- $namespaces = dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .)) }}
{{- end }}
{{- $labels := dict "app.kubernetes.io/name" "policyjob" "app.kubernetes.io/component" "worker" }}
{{- $workers := dict "namespaceSelector" $namespaces "podSelector" (dict "matchLabels" $labels) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "policyjob.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7070}]
      from: [{{ $workers }}]
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "policyjob.clusterMetadata" (list . "-shuffle") | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  podSelector:
    matchLabels:
      policyjob.dev/shuffle: {{ include "policyjob.name" . }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7071}]
      from:
        - {{ $workers }}
        - podSelector:
            matchLabels:
              {{- include "policyjob.selector" . | nindent 14 }}
{{- end }}
