{{- if .Values.aggregateRoles }}
{{- $write := list "create" "update" "patch" "delete" "deletecollection" }}
{{- $roles := dict "view" (list (list "policyjobs" "policyschedules" "policypools") (list "get" "list" "watch")) }}
{{- $_ := set $roles "edit" (list (list "policyjobs" "policyschedules") $write) }}
{{- $_ := set $roles "admin" (list (list "policypools") $write) }}
{{- range $role, $rule := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "policyjob.name" $ }}-{{ $role }}
  labels: {{ include "policyjob.labels" (list $ (dict (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true")) }}
rules:
  - {apiGroups: [policyjob.dev], resources: {{ first $rule | toJson }}, verbs: {{ last $rule | toJson }}}
{{- end }}
{{- end }}
