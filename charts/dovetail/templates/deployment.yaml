{{- $controller := .Values.controller }}
{{- /* `helm template` prints no notes. */}}
{{- range include "dovetail.warnings" . | splitList "\n" | compact }}
# {{ . }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "dovetail.metadata" (dict "root" .) }}
spec:
  {{- /* Two dry runs would only say everything twice. */}}
  replicas: {{ .Values.dryRun | ternary (min 1 .Values.replicas) (int64 .Values.replicas) }}
  {{- pick .Values "revisionHistoryLimit" "strategy" | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- include "dovetail.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      {{- $labels := merge (include "dovetail.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) }}
      {{- include "dovetail.fields" (dict "labels" $labels "annotations" .Values.podAnnotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "dovetail.serviceAccountName" . | quote }}
      {{- include "dovetail.pod" . | nindent 6 }}
      {{- with include "dovetail.placement" . }}{{ nindent 6 . }}{{ end }}
      {{- $extras := pick .Values "initContainers" "terminationGracePeriodSeconds" }}
      {{- with include "dovetail.fields" (set $extras "volumes" .Values.extraVolumes) }}{{ nindent 6 . }}{{ end }}
      containers:
        - name: {{ $controller.containerName | default "controller" | quote }}
          {{- include "dovetail.container" . | nindent 10 }}
          args: [run, --provider, {{ quote .Values.settings.provider }}]
          env:
            {{- include "dovetail.env" . | nindent 12 }}
          {{- with include "dovetail.fields" (dict "envFrom" $controller.envFrom "volumeMounts" $controller.extraVolumeMounts) }}
          {{- nindent 10 . }}
          {{- end }}
          ports:
            - name: http-metrics
              containerPort: {{ $controller.metrics.port }}
            - name: http
              containerPort: {{ $controller.healthProbe.port }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 30
        {{- range $controller.sidecarContainer }}
        {{- $mounts := concat (.volumeMounts | default list) ($controller.extraVolumeMounts | default list) ($controller.sidecarVolumeMounts | default list) }}
        {{- omit . "volumeMounts" | merge (dict "volumeMounts" ($mounts | default list)) | list | toYaml | nindent 8 }}
        {{- end }}
