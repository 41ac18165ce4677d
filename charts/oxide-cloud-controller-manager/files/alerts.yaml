# A Prometheus rule file. Gauges of the work take the maximum over replicas,
# because only the leader does it.
groups:
  - name: oxide-cloud-controller-manager
    rules:
      - alert: OxideCCMDown
        expr: absent(oxide_ccm_credentials_healthy)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Oxide cloud controller manager is being scraped.
          description: While it is down, new Nodes stay tainted and addresses do not fail over.
      - alert: OxideCCMCredentialsUnhealthy
        expr: min without (instance, pod) (oxide_ccm_credentials_healthy) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot read the Oxide project.
          description: Run `oxide-cloud-controller-manager check` in its pod, to tell the Secret from TLS or the rack.
      - alert: OxideCCMRackUnavailable
        expr: >-
          sum without (instance, pod, operation, outcome)
          (rate(oxide_ccm_api_requests_total{outcome=~"unavailable|unreachable"}[5m]))
          / sum without (instance, pod, operation, outcome)
          (rate(oxide_ccm_api_requests_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of calls find the Oxide API unavailable.
          description: Addresses cannot fail over while the rack's API does not answer.
      - alert: OxideCCMAddressStranded
        expr: max without (instance, pod) (oxide_ccm_addresses{state="stranded"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A floating IP is stuck on a node that cannot serve it.
          description: The Service's Events give the cause and the remedy.
      - alert: OxideCCMServiceUnserved
        expr: max without (instance, pod) (oxide_ccm_unserved_services) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A LoadBalancer Service is not being served.
          description: Its oxide.computer/Served condition says why.
      - alert: OxideCCMAddressesFlapping
        expr: sum without (instance, pod, reason) (increase(oxide_ccm_moves_total[10m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Floating IPs have kept moving for an hour.
          description: Each move resets connections. The Services' Events give the reasons.
      - alert: OxideCCMOrphanedAddresses
        expr: max without (instance, pod) (oxide_ccm_orphaned_addresses) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Floating IPs of this cluster have outlived their Services.
          description: "`oxide-cloud-controller-manager addresses` lists them."
