apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: marketing
resources: [../tenant, schedules.yaml]
