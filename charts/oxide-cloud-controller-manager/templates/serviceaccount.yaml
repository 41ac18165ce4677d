apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oxide.metadata" . | nindent 2 }}
