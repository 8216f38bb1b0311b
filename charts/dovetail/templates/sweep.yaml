{{- /* This runs once the controller has lost its rights, so no taint can come back. */}}
{{- /* With the placeholder image no controller ran, and the Job would only fail the uninstall. */}}
{{- if not (or .Values.dryRun (include "dovetail.hasPlaceholderImage" .)) }}
{{- $name := print (include "dovetail.fullname" . | trunc 57 | trimSuffix "-") "-sweep" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $object := dict "root" . "name" $name "annotations" $hook }}
{{- $role := merge (dict "clusterScoped" true "account" $name) $object }}
{{- /* Pods may be left reparented from before steering was turned off. Without the policy's API it was never on. */}}
{{- $hasPolicyApi := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- $restoresPods := or .Values.settings.steering $hasPolicyApi }}
{{- if $restoresPods }}
{{- /* The controller's policy has gone by now. This one is created before the role. */}}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{ include "dovetail.podPolicy" (dict "root" . "name" $name "clusterScoped" true "annotations" $first "account" $name "onlyUndoes" true) }}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "dovetail.metadata" $object }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "dovetail.metadata" $role }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: {{ $restoresPods | ternary "[get, list, patch]" "[list]" }}
---
{{ include "dovetail.binding" $role }}
---
apiVersion: batch/v1
kind: Job
{{ include "dovetail.metadata" (dict "root" . "name" $name "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  # Less than Helm's timeout of 5 minutes, so that a pod that cannot start is given up with a reason.
  activeDeadlineSeconds: 240
  backoffLimit: 3
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # A mesh's sidecar would keep the Job from finishing.
      labels:
        {{- $labels := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name "sidecar.istio.io/inject" "false" }}
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: {{ quote $name }}
      restartPolicy: Never
      {{- include "dovetail.pod" . | nindent 6 }}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: sweep
          {{- include "dovetail.container" . | nindent 10 }}
          args: [sweep]
{{- end }}
