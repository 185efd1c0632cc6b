{{- /* A cluster has one of each definition. The release that installed one upgrades it, and any other leaves it alone. */}}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml .).metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $isOwnName := eq (get $owner "meta.helm.sh/release-name") $.Release.Name }}
{{- $isOwnNamespace := eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace }}
{{- if and (dig "crds" "install" true $.Values.AsMap) (or (empty $found) (and $isOwnName $isOwnNamespace)) }}
---
{{ . }}
{{- end }}
{{- end }}
