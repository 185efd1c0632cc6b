{{- if include "policyjob.priorityClass" . }}
# Workers are of no use without the controller and the shuffle service, so no class of theirs may preempt those.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "policyjob.clusterMetadata" (list . "") | nindent 2 }}
# The highest that a class of one's own may have.
value: 1000000000
description: The controller and the shuffle service of policyjob.
{{- end }}
