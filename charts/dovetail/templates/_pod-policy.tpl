{{/*
The admission policy that limits an account's patches of pods, and its binding. Takes the argument to dovetail.metadata,
with an `account` if that is not the controller's, and `onlyUndoes` if the account may only undo patches.
*/}}
{{- define "dovetail.podPolicy" -}}
{{- $account := .account | default (include "dovetail.serviceAccountName" .root) }}
{{- $user := print "system:serviceaccount:" .root.Release.Namespace ":" $account }}
{{- $free := dict "metadata" (list "annotations" "generation" "managedFields" "ownerReferences") }}
{{- $_ := set $free "spec" (.onlyUndoes | default false | ternary list (list "tolerations")) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "dovetail.metadata" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: is-dovetail
      expression: {{ print "request.userInfo.username == " (toJson $user) | quote }}
  variables:
    {{- range $age, $pod := dict "old" "oldObject" "new" "object" }}
    - name: {{ $age }}Tolerations
      expression: dyn({{ $pod }}).spec.?tolerations.orValue([])
    - name: {{ $age }}Annotations
      expression: dyn({{ $pod }}).metadata.?annotations.orValue({})
    - name: {{ $age }}Record
      expression: variables.{{ $age }}Annotations[?'dovetail.dev/reparented'].orValue('')
    - name: {{ $age }}Controllers
      expression: dyn({{ $pod }}).metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false))
    - name: {{ $age }}OtherOwners
      expression: dyn({{ $pod }}).metadata.?ownerReferences.orValue([]).filter(owner, !owner.?controller.orValue(false))
    {{- end }}
    {{- /* A deletion cost is Dovetail's if its record has the same value. */}}
    - name: setsOwnCost
      expression: >-
        (!('controller.kubernetes.io/pod-deletion-cost' in variables.oldAnnotations) ||
          variables.oldAnnotations[?'controller.kubernetes.io/pod-deletion-cost'] ==
          variables.oldAnnotations[?'dovetail.dev/deletion-cost']) &&
        variables.newAnnotations[?'controller.kubernetes.io/pod-deletion-cost'] ==
        variables.newAnnotations[?'dovetail.dev/deletion-cost']
    - name: keepsController
      expression: >-
        variables.newControllers == variables.oldControllers && variables.newRecord in ['', variables.oldRecord]
    - name: reparents
      expression: >-
        variables.oldControllers.exists(before, variables.newControllers.exists(after,
          before.apiVersion == 'apps/v1' && before.kind == 'ReplicaSet' &&
          after.apiVersion == 'apps/v1' && after.kind == 'Deployment' && !has(after.blockOwnerDeletion) &&
          variables.newRecord.startsWith('replicaSet=' + before.name + ',uid=' + before.uid + ',')))
    - name: restores
      expression: >-
        variables.oldControllers.exists(before, variables.newControllers.exists(after,
          before.apiVersion == 'apps/v1' && before.kind == 'Deployment' &&
          after.apiVersion == 'apps/v1' && after.kind == 'ReplicaSet' && !has(after.blockOwnerDeletion) &&
          variables.oldRecord.startsWith('replicaSet=' + after.name + ',uid=' + after.uid + ',') &&
          variables.newRecord == ''))
  validations:
    # Fields are compared by key, so that those of later Kubernetes releases are covered too.
    {{- range $part, $keys := $free }}
    - expression: >-
        [dyn(object).{{ $part }}, dyn(oldObject).{{ $part }}].all(fields, fields.all(key,
          key in {{ toJson $keys }} || dyn(object).{{ $part }}[?key] == dyn(oldObject).{{ $part }}[?key]))
      message: Dovetail may not change this part of a pod's {{ $part }}
      reason: Forbidden
    {{- end }}
    - expression: >-
        variables.oldTolerations.all(toleration, toleration in variables.newTolerations) &&
        variables.newTolerations.all(toleration, toleration in variables.oldTolerations || (
          toleration.?key.orValue('') == 'dovetail.dev/reserved' &&
          toleration.?operator.orValue('') == 'Equal' &&
          toleration.?effect.orValue('') == 'NoSchedule'))
      message: Dovetail may not change a pod's tolerations, but to add one of dovetail.dev/reserved for a NodeClaim
      reason: Forbidden
    - expression: >-
        [variables.oldAnnotations, variables.newAnnotations].all(annotations, annotations.all(key,
          variables.newAnnotations[?key] == variables.oldAnnotations[?key] ||
          key == 'dovetail.dev/deletion-cost' && !(key in variables.newAnnotations) ||
          (key in ['dovetail.dev/reparented', 'dovetail.dev/failed-starts'] ||
            key in ['controller.kubernetes.io/pod-deletion-cost', 'dovetail.dev/deletion-cost'] &&
            variables.setsOwnCost &&
            variables.newAnnotations[?'controller.kubernetes.io/pod-deletion-cost'] !=
            variables.oldAnnotations[?'controller.kubernetes.io/pod-deletion-cost'])
          {{- if .onlyUndoes }} && !(key in variables.newAnnotations){{ end }}))
      message: Dovetail may not change this annotation of a pod
      reason: Forbidden
    - expression: >-
        variables.newOtherOwners == variables.oldOtherOwners &&
        (variables.keepsController || variables.restores{{ if not .onlyUndoes }} || variables.reparents{{ end }})
      message: >-
        Dovetail may not change a pod's owners or its annotation dovetail.dev/reparented, but to swap the ReplicaSet that
        the annotation records and a Deployment
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "dovetail.metadata" . }}
spec:
  policyName: {{ quote .name }}
  validationActions: [Deny]
{{- end }}
