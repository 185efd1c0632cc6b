apiVersion: v1
kind: Namespace
metadata:
  name: tenant
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute}
spec:
  hard: {requests.cpu: "16", requests.memory: 32Gi}
---
apiVersion: policyjob.dev/v1
kind: PolicyPool
metadata: {name: production}
spec:
  weight: 3
  minShare: 2
  workerDefaults:
    template:
      spec:
        containers:
          - {name: worker, envFrom: [{secretRef: {name: storage}}]}
---
apiVersion: policyjob.dev/v1
kind: PolicyPool
metadata: {name: research}
spec:
  weight: 1
  mode: Fifo
  workerDefaults:
    template:
      spec:
        containers:
          - {name: worker, envFrom: [{secretRef: {name: storage}}]}
---
# The right to create a PolicyJob or a PolicySchedule is the right to create a pod, since each carries a pod template.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: job-author}
rules:
  - {apiGroups: [policyjob.dev], resources: [policyjobs, policyschedules], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [policyjob.dev], resources: [policypools], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, pods/log, events, resourcequotas], verbs: [get, list, watch]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: job-author}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: job-author}
subjects:
  - {kind: ServiceAccount, name: deployer}
