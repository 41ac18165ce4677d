{{- if .Values.metrics.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "oxide.metadata" . | nindent 2 }}
    {{- with .Values.metrics.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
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
