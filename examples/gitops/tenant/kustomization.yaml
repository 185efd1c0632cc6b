# What the platform team gives every tenant.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [tenant.yaml]
