image:
  # One image serves the controller, the workers and the shuffle service. Build it from the Dockerfile.
  repository: policyjob
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}], for the controller and the shuffle service. Workers run in other namespaces, and take
  # theirs from their service account or from workers.template.
  pullSecrets: []

# The namespaces in which jobs run. If there are none, all are watched and the operator's role is cluster-wide.
watchNamespaces: []

controller:
  # One replica leads, and the others stand by.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Such as POLICYJOB_LOG, or POLICYJOB_BLOCK_BYTES.
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

shuffle:
  # The most bytes of blocks on one node, and the most of those that one job may hold.
  size: 20Gi
  jobSize: 10Gi
  # A quarter of the memory limit, up to 1Gi, holds blocks; the rest of them go to the node's disk.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Lets the built-in roles view, edit and admin cover PolicyJobs. Only admin may change PolicyPools.
aggregateRoles: true

# Needs the Prometheus operator's definitions.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Admits only workers to the controller's and the shuffle service's ports.
networkPolicy:
  enabled: false
  # Who may read the metrics, as a NetworkPolicy's `from`. If empty, anyone may.
  metricsFrom: []

# Evicts one controller replica at a time.
podDisruptionBudget:
  enabled: false
