apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "dovetail.metadata" (dict "root" . "name" .Values.podDisruptionBudget.name) }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # A replica that is not ready protects nothing, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dovetail.selectorLabels" . | nindent 6 }}
