{{/*
An entry of extraEnv replaces ours of the same name, since server-side apply
refuses duplicates. OXIDE_HOST likewise replaces OXIDE_HOST_FILE, and so on.
*/}}
{{- define "oxide.env" -}}
{{- $env := dict
  "OXIDE_HOST_FILE" "/etc/oxide/credentials/oxide-host"
  "OXIDE_TOKEN_FILE" "/etc/oxide/credentials/oxide-token"
  "OXIDE_PROJECT_FILE" "/etc/oxide/credentials/oxide-project" }}
{{- if .Values.caBundle }}
  {{- $_ := set $env "OXIDE_CA_FILE" "/etc/oxide/config/ca.crt" }}
{{- end }}
{{- if .Values.apiServer.host }}
  {{- $_ := set $env "KUBERNETES_SERVICE_HOST" .Values.apiServer.host }}
  {{- $_ := set $env "KUBERNETES_SERVICE_PORT" (toString .Values.apiServer.port) }}
{{- end }}
{{- $extra := .Values.deployment.extraEnv | default list }}
{{- range $extra }}
  {{- $env = omit $env .name (print .name "_FILE") }}
{{- end }}
{{- $entries := list }}
{{- range $name, $value := $env }}
  {{- $entries = append $entries (dict "name" $name "value" $value) }}
{{- end }}
{{- concat $entries $extra | toYaml }}
{{- end }}

{{- define "oxide.defaultAffinity" -}}
nodeAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      preference:
        matchExpressions:
          - key: node-role.kubernetes.io/control-plane
            operator: Exists
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          {{- include "oxide.selector" . | nindent 10 }}
{{- end }}

{{- define "oxide.affinity" -}}
{{- $affinity := include "oxide.defaultAffinity" . | fromYaml }}
{{- range $kind, $rules := .Values.deployment.affinity }}
  {{- $_ := set $affinity $kind $rules }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}

{{/*
On the host network, probes go to loopback: the pod has no address until its
Node has one, which this controller is there to set.
*/}}
{{- define "oxide.healthCheck" -}}
httpGet:
  scheme: HTTPS
  {{- if .Values.hostNetwork }}
  host: 127.0.0.1
  {{- end }}
  port: https
  path: /healthz
timeoutSeconds: 5
{{- end }}
