{{- if .Values.metrics.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "oxide.objectName" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $usual := dict "grafana_dashboard" "1" }}
    {{- mergeOverwrite $usual (include "oxide.labels" . | fromYaml) .Values.metrics.dashboard.labels | toYaml | nindent 4 }}
data:
  {{ .Chart.Name }}.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
