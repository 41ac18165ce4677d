{{- $app := .Values.name | default .Chart.Name }}
{{- $name := ternary .Release.Name (print .Release.Name "-" $app) (contains $app .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- $selector := dict "app.kubernetes.io/name" $app "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $image := .Values.deployment.image -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:{{ $name }}"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: ["*"]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [services, services/status], verbs: [list, watch, patch, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [configmaps, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:{{ $name }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $name }}"}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ .Values.deployment.replicas }}
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata: {labels: {{ $selector }}}
    spec:
      serviceAccountName: {{ $name }}
      hostNetwork: true
      tolerations: [{key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}]
      containers:
        - name: {{ $app }}
          image: {{ $image.name }}:{{ $image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.deployment.imagePullPolicy }}
          command: [/usr/bin/oxide-cloud-controller-manager, --cloud-provider=oxide]
          env:
            {{- range list "host" "token" "project" }}
            - name: OXIDE_{{ upper . }}
              valueFrom: {secretKeyRef: {name: {{ $name }}, key: oxide-{{ . }}}}
            {{- end }}
