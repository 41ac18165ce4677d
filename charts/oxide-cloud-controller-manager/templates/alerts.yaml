{{- if .Values.metrics.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- mergeOverwrite (include "oxide.metadata" . | fromYaml) (dict "labels" .Values.metrics.alerts.labels) | toYaml | nindent 2 }}
spec:
  {{- $file := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- with .Values.metrics.alerts.docsURL | trim | trimSuffix "/" }}
    {{- $docs := . }}
    {{- range $group := $file.groups }}
      {{- range $group.rules }}
        {{- $_ := set .annotations "runbook_url" (print $docs (trimPrefix "docs" .annotations.runbook_url)) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- toYaml $file | nindent 2 }}
{{- end }}
