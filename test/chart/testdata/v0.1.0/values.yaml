name: ""
clusterName: kubernetes
clusterCIDR: ""
settings: {}
existingSecret: ""
caBundle: ""
apiServer:
  host: ""
  port: 6443
deployment:
  replicas: 1
  image:
    name: localhost/oxide-cloud-controller-manager
    tag: ""
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  securePort: 10258
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
  nodeSelector: {}
  affinity: {}
  tolerations: []
  unreachableSeconds: 10
  podAnnotations: {}
  podLabels: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
rbac:
  create: true
podDisruptionBudget:
  enabled: false
admissionPolicy:
  enabled: true
metrics:
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
