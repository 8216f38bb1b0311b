{{- define "dovetail.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "dovetail.fullname" -}}
{{- $name := include "dovetail.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "dovetail.serviceAccountName" -}}
{{- $account := .Values.serviceAccount }}
{{- $account.name | default ($account.create | ternary (include "dovetail.fullname" .) "default") }}
{{- end }}

{{- define "dovetail.selectorLabels" -}}
app.kubernetes.io/name: {{ include "dovetail.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
The `metadata` of an object. Takes a dict of `root` and, if need be, of `name`, `namespace`, `clusterScoped`, `labels`
and `annotations`.
*/}}
{{- define "dovetail.metadata" -}}
{{- $root := .root }}
{{- $labels := include "dovetail.selectorLabels" $root | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $_ = set $labels "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_") -}}
metadata:
  name: {{ .name | default (include "dovetail.fullname" $root) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- merge $labels (.labels | default dict) ($root.Values.additionalLabels | default dict) | toYaml | nindent 4 }}
  {{- with merge dict (.annotations | default dict) ($root.Values.additionalAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The entries of a dict that are not empty, as YAML. */}}
{{- define "dovetail.fields" -}}
{{- $given := dict }}
{{- range $key, $value := . }}
  {{- if $value }}{{ $_ := set $given $key $value }}{{ end }}
{{- end }}
{{- if $given }}{{ toYaml $given }}{{ end }}
{{- end }}
