{{- if and .Values.settings.steering (not .Values.dryRun) }}
{{- $name := print (include "dovetail.fullname" .) "-tickets" }}
{{ include "dovetail.podPolicy" (dict "root" . "name" $name "clusterScoped" true) }}
{{- end }}
