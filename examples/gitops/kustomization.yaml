# Two tenants, each with a namespace, a quota, pools, roles, a weekly retrain with a gate, and nightly scores.
# Point Flux or Argo CD at this folder.
# The buckets and the Secret `storage`, with the object store's credentials, are yours to supply.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [marketing, pharmacy]
