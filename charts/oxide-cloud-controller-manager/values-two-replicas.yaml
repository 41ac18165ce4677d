# A standby on a second node takes over when the leader's node dies, so
# addresses fail over without waiting for a new pod.
deployment:
  replicas: 2
podDisruptionBudget:
  enabled: true
