apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "oxide.metadata" . | nindent 2 }}
data:
  {{- include "oxide.configFiles" . | nindent 2 }}
