{{- if .Values.metrics.podMonitor.enabled }}
{{- $scraper := print (include "oxide.objectName" .) "-metrics" }}
{{- $clusterRole := print "system:" $scraper -}}
# The controller's certificate is self-signed, so Prometheus cannot tell who it
# is sending a token to. This account's token can read /metrics and no more.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $scraper }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "oxide.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $scraper }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "oxide.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterRole }}
  labels:
    {{- include "oxide.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
{{ include "oxide.binding" (dict "root" . "name" $clusterRole "role" $clusterRole "account" $scraper) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- mergeOverwrite (include "oxide.metadata" . | fromYaml) (dict "labels" .Values.metrics.podMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "oxide.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .Values.metrics.podMonitor.interval }}
      tlsConfig:
        insecureSkipVerify: true
      authorization:
        credentials:
          name: {{ $scraper }}
          key: token
{{- end }}
