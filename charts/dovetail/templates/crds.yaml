{{- /* Templates, since Helm never upgrades what is in crds/. Deleting one would delete its NodeClaims' nodes. */}}
{{- range (include "dovetail.crds" . | fromJson).ours }}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
{{- end }}
