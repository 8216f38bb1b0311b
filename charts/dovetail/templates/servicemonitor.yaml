{{- $monitor := .Values.serviceMonitor }}
{{- if and $monitor.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "dovetail.metadata" (dict "root" . "labels" $monitor.additionalLabels) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels:
      {{- include "dovetail.selectorLabels" . | nindent 6 }}
  {{- if not (kindIs "invalid" $monitor.sampleLimit) }}
  sampleLimit: {{ int64 $monitor.sampleLimit }}
  {{- end }}
  endpoints:
    {{- $relabelings := include "dovetail.fields" (pick $monitor "relabelings" "metricRelabelings") | fromYaml }}
    {{- $endpoint := dict "port" "http-metrics" "path" "/metrics" }}
    {{- mergeOverwrite $endpoint $relabelings ($monitor.endpointConfig | default dict) | list | toYaml | nindent 4 }}
{{- end }}
