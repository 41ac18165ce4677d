{{- if and ((.Values.settings).routes).enabled (not .Values.clusterCIDR) }}
{{- fail "settings.routes.enabled needs clusterCIDR, the cluster's pod range (such as 10.244.0.0/16)" }}
{{- end }}
