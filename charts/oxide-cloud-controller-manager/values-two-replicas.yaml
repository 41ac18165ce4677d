# A standby on a second node takes over when the leader's node dies, so
# addresses fail over without waiting for a new pod.
deployment:
  replicas: 2
podDisruptionBudget:
  enabled: true
# Addresses do not move while nobody leads, so the lease is short.
leaderElection:
  leaseDuration: 6s
  renewDeadline: 4s
  retryPeriod: 500ms
