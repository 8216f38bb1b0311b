{{- if and .Values.settings.steering (not .Values.dryRun) }}
{{- $policy := dict "root" . "name" (print (include "dovetail.fullname" .) "-tickets") "clusterScoped" true }}
{{- $user := print "system:serviceaccount:" .Release.Namespace ":" (include "dovetail.serviceAccountName" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dovetail.metadata" $policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: is-the-controller
      expression: {{ print "request.userInfo.username == " (toJson $user) | quote }}
  variables:
    - name: before
      expression: dyn(oldObject).spec.?tolerations.orValue([])
    - name: after
      expression: dyn(object).spec.?tolerations.orValue([])
  validations:
    # Fields are compared by key, so that those of later Kubernetes releases are covered too.
    {{- range $part, $free := dict "metadata" (list "generation" "managedFields") "spec" (list "tolerations") }}
    - expression: >-
        [dyn(object).{{ $part }}, dyn(oldObject).{{ $part }}].all(fields, fields.all(key,
          key in {{ toJson $free }} || dyn(object).{{ $part }}[?key] == dyn(oldObject).{{ $part }}[?key]))
      message: Dovetail may only add dovetail.dev/reserved tolerations to a pod, and this changes more of its {{ $part }}
      reason: Forbidden
    {{- end }}
    - expression: >-
        variables.before.all(toleration, toleration in variables.after) &&
        variables.after.all(toleration, toleration in variables.before || (
          toleration.?key.orValue('') == 'dovetail.dev/reserved' &&
          toleration.?operator.orValue('') == 'Equal' &&
          toleration.?effect.orValue('') == 'NoSchedule'))
      message: Dovetail may only add dovetail.dev/reserved tolerations to a pod, each for one NodeClaim
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dovetail.metadata" $policy }}
spec:
  policyName: {{ quote $policy.name }}
  validationActions: [Deny]
{{- end }}
