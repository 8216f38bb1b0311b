{{/*
The CRDs of the provider, as JSON. `ours` are for this release to write. `foreign` are in the cluster already, and not
this release's: each is its name and the Helm release that owns it, if one does.
*/}}
{{- define "dovetail.crds" -}}
{{- $ours := list }}
{{- $foreign := dict }}
{{- if and .Values.crds.install (not .Values.dryRun) }}
  {{- range .Files.Get "files/crds.yaml" | print "\n" | splitList "\n---\n" | compact }}
    {{- $crd := fromYaml . }}
    {{- if or (ne $crd.spec.group "karpenter.kwok.sh") (eq $.Values.settings.provider "kwok") }}
      {{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
      {{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present }}
      {{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $present }}
      {{- if or (not $present) (and (eq $release $.Release.Name) (eq $namespace $.Release.Namespace)) }}
        {{- $ours = append $ours $crd }}
      {{- else }}
        {{- $_ := set $foreign $crd.metadata.name $release }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- dict "ours" $ours "foreign" $foreign | toJson }}
{{- end }}
