{{/* Binds a role. Takes the role's argument to dovetail.metadata, with an `account` if that is not the controller's. */}}
{{- define "dovetail.binding" -}}
{{- $kind := .clusterScoped | default false | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "dovetail.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "dovetail.serviceAccountName" .root) | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
