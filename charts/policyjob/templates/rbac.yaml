{{- $name := include "policyjob.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
---
# What the controller does in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $name }}], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name }}-shuffle], verbs: [create, list, patch, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-credentials], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  # A plain create cannot be limited to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "policyjob.subjects" . }}
---
# Checking a worker's token is the one thing that cannot be confined to a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "policyjob.clusterMetadata" (list $ "-tokens") | nindent 2 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "policyjob.clusterMetadata" (list $ "-tokens") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-tokens}
{{ include "policyjob.subjects" . }}
---
# What the controller does where jobs run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "policyjob.clusterMetadata" (list $ "-jobs") | nindent 2 }}
rules:
  - {apiGroups: [policyjob.dev], resources: [policyjobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [policyjob.dev], resources: [policypools, policyschedules], verbs: [list, watch]}
  - {apiGroups: [policyjob.dev], resources: [policyjobs/status, policypools/status, policyschedules/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- range .Values.watchNamespaces | uniq | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  {{- include "policyjob.clusterMetadata" (list $ "-jobs") | nindent 2 }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-jobs}
{{ include "policyjob.subjects" $ }}
{{- end }}
