image:
  # One image serves the controller, the workers and the shuffle service. Build it from the Dockerfile.
  repository: policyjob
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:…, to pin the image whatever its tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}], for the controller and the shuffle service. Workers run in other namespaces, and take
  # theirs from their service account or from workers.template.
  pullSecrets: []

# The namespaces in which jobs run. If there are none, all are watched and the operator's role is cluster-wide.
watchNamespaces: []

# For every object of the chart, and for the pods of the controller and the shuffle service.
commonLabels: {}

# Definitions that another release has installed are left to it in any case.
crds:
  install: true

# The controller and the shuffle service get a class that no worker can preempt, unless they name their own.
priorityClass:
  create: true

controller:
  # One replica leads, and the others stand by.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Such as POLICYJOB_LOG, or POLICYJOB_BLOCK_BYTES.
  env: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

shuffle:
  # The most bytes of blocks on one node, and the most of those that one job may hold.
  size: 20Gi
  jobSize: 10Gi
  # The most that one namespace may hold. Default: half of size, or jobSize if that is more; all, if only one is watched.
  namespaceSize: ""
  # A quarter of the memory limit, up to 1Gi, holds blocks; the rest of them go to the node's disk.
  # Unless it is set here, the pod requests ephemeral-storage for all of size.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Lets the built-in roles view, edit and admin cover PolicyJobs and PolicySchedules. Only admin may change PolicyPools.
aggregateRoles: true

# Needs the Prometheus operator's definitions.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The rules of files/alerts.yaml. Needs the Prometheus operator's definitions.
prometheusRule:
  enabled: false
  labels: {}

# files/dashboard.json, in a ConfigMap for Grafana's sidecar. Its default label is grafana_dashboard: "1".
dashboard:
  enabled: false
  labels: {}

# Admits only workers to the controller's and the shuffle service's ports.
networkPolicy:
  enabled: false
  # Who may read the metrics, as a NetworkPolicy's `from`. If empty, anyone may.
  metricsFrom: []

# Evicts one controller replica at a time.
podDisruptionBudget:
  enabled: false
