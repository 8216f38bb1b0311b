{{- define "dovetail.hasPlaceholderImage" -}}
{{ if hasPrefix "registry.invalid/" .Values.controller.image.repository }}true{{ end }}
{{- end }}

{{- define "dovetail.dnsPolicy" -}}
{{- $controller := .Values.controller }}
{{- $mayUseServices := or .Values.initContainers $controller.sidecarContainer $controller.envFrom }}
{{- range $controller.env }}
  {{- if regexMatch "(?i)proxy|endpoint" (toString .name) }}{{ $mayUseServices = true }}{{ end }}
{{- end }}
{{- if $mayUseServices }}ClusterFirst{{ else }}Default{{ end }}
{{- end }}

{{/* The fields that the controller's pod and the sweep's have in common. */}}
{{- define "dovetail.pod" -}}
{{- $fields := pick .Values "dnsConfig" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" "schedulerName" "tolerations" }}
{{- $_ := set $fields "securityContext" .Values.podSecurityContext }}
{{- $_ = set $fields "automountServiceAccountToken" true }}
{{- $_ = set $fields "dnsPolicy" (.Values.dnsPolicy | default (include "dovetail.dnsPolicy" .)) }}
{{- include "dovetail.fields" $fields }}
{{- end }}

{{/* And those that their containers have. */}}
{{- define "dovetail.container" -}}
{{- $image := .Values.controller.image }}
{{- $reference := print $image.repository ":" ($image.tag | default .Chart.AppVersion) }}
{{- with $image.digest }}{{ $reference = print $reference "@" . }}{{ end -}}
image: {{ quote $reference }}
{{- with .Values.imagePullPolicy }}
imagePullPolicy: {{ quote . }}
{{- end }}
{{- /* A default in values.yaml would be merged with the user's own, and could exceed a limit that they set. */}}
resources:
  {{- .Values.controller.resources | default (dict "requests" (dict "cpu" "250m" "memory" "192Mi")) | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
  runAsGroup: 65532
  runAsNonRoot: true
  runAsUser: 65532
  {{- $profiles := pick (.Values.controller.securityContext | default dict) "appArmorProfile" "seLinuxOptions" "seccompProfile" }}
  {{- with include "dovetail.fields" $profiles }}{{ nindent 2 . }}{{ end }}
{{- end }}

{{/* `affinity` and `topologySpreadConstraints`. A term with no labelSelector gets one for the controller's pods. */}}
{{- define "dovetail.placement" -}}
{{- $placement := pick .Values "affinity" "topologySpreadConstraints" | deepCopy }}
{{- $terms := $placement.topologySpreadConstraints | default list }}
{{- range pick ($placement.affinity | default dict) "podAffinity" "podAntiAffinity" | values | compact }}
  {{- range .requiredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms . }}{{ end }}
  {{- range .preferredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms .podAffinityTerm }}{{ end }}
{{- end }}
{{- range $terms }}
  {{- if not (hasKey . "labelSelector") }}
    {{- $_ := set . "labelSelector" (dict "matchLabels" (include "dovetail.selectorLabels" $ | fromYaml)) }}
  {{- end }}
{{- end }}
{{- include "dovetail.fields" $placement }}
{{- end }}
