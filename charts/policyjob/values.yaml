image:
  # One image serves the controller, the workers and the shuffle service. Build it from the Dockerfile.
  repository: policyjob
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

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
