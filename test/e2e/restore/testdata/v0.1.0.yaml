# What release 0.1.0 (commit 018b2d4) left in a cluster and its project, read
# back from the API server and the simulator. Never edit it to suit a newer
# controller: a later release gets a file of its own.
#
# Descriptions, names and statuses are as the release wrote them, except for
# placeholders where a test cannot choose the ID:
#
#   uid:SERVICE      the Service's UID
#   digest:SERVICE   the first ten hex digits of that UID's SHA-256
#   owned:SERVICE    the IDs of the floating IPs marked for it, sorted, with commas between
#   address:NAME     a floating IP's ID
#   instance:NAME    an instance's ID
#
# Specs leave out what the API server fills in.

settings: |
  clusterID: prod
  loadBalancers: {resyncPeriod: 1s, orphans: release}
  firewall: {enabled: true}
  routes: {enabled: true}

flags: [--cluster-cidr=10.244.0.0/16, --route-reconciliation-period=500ms]

pools:
- name: internal
  ranges: [192.0.2.1-192.0.2.99]
- name: six
  ranges: ['2001:db8::1-2001:db8::ff']
  default: true

instances:
- name: w1
  nics:
  - ipv4: 172.30.0.5
    ipv6: fd00:1122:3344::5
    transit_ips: [10.244.0.0/16]
- name: w2
  nics:
  - ipv4: 172.30.0.6
    ipv6: fd00:1122:3344::6
    transit_ips: [10.244.0.0/16]
- name: w3
  nics:
  - ipv4: 172.30.0.7
    ipv6: fd00:1122:3344::7
    transit_ips: [10.244.0.0/16]

floatingIPs:
- name: kubernetes-web-adopted
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/adopted} service=web/adopted cluster=prod adopted=e39666095b
  ip: 203.0.113.1
  holder: w1
- name: kubernetes-web-departed
  description: Managed by oxide-cloud-controller-manager. v=1 uid=8e506822-6868-4325-b8fb-1ce3e77ae690 service=web/departed cluster=prod retain=true
  ip: 203.0.113.5
- name: kubernetes-web-dual
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/dual} service=web/dual cluster=prod
  ip: 203.0.113.3
  holder: w1
- name: kubernetes-web-dual-acf9f2d974
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/dual} service=web/dual cluster=prod
  ip: 2001:db8::1
  holder: w1
- name: kubernetes-web-local
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/local} service=web/local cluster=prod
  ip: 203.0.113.7
  holder: w3
- name: kubernetes-web-plain
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/plain} service=web/plain cluster=prod
  ip: 203.0.113.2
  holder: w1
- name: kubernetes-web-replaced
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/replaced} service=web/replaced cluster=prod
  ip: 192.0.2.1
  holder: w1
- name: kubernetes-web-retained
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/retained} service=web/retained cluster=prod retain=true
  ip: 203.0.113.4
  holder: w1
- name: terraform
  description: Made by Terraform
  ip: 203.0.113.77
  holder: w1

firewallRules:
- name: k8s-tcp-web-adopted-${digest:web/adopted}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/adopted} service=web/adopted cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['8001'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-borrowed-${digest:web/borrowed}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/borrowed} service=web/borrowed cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['8002'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-dual-${digest:web/dual}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/dual} service=web/dual cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['53'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-local-${digest:web/local}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/local} service=web/local cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w3}
  filters: {ports: ['8006'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-plain-${digest:web/plain}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/plain} service=web/plain cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['443'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-replaced-${digest:web/replaced}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/replaced} service=web/replaced cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['8005'], protocols: [{type: tcp}]}
- name: k8s-tcp-web-retained-${digest:web/retained}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/retained} service=web/retained cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {hosts: [{type: ip_net, value: 198.51.100.0/24}], ports: ['8003'], protocols: [{type: tcp}]}
- name: k8s-udp-web-dual-${digest:web/dual}
  description: Managed by oxide-cloud-controller-manager. v=1 uid=${uid:web/dual} service=web/dual cluster=prod
  status: enabled
  direction: inbound
  action: allow
  priority: 65534
  targets:
  - {type: instance, value: w1}
  filters: {ports: ['53'], protocols: [{type: udp}]}

routes:
- name: k8s-w1-3ece2e2708
  description: Managed by oxide-cloud-controller-manager. v=1 node=w1 cluster=prod
  destination: {type: ip_net, value: 10.244.1.0/24}
  target: {type: instance, value: w1}
- name: k8s-w2-c5f67ad4ef
  description: Managed by oxide-cloud-controller-manager. v=1 node=w2 cluster=prod
  destination: {type: ip_net, value: 10.244.2.0/24}
  target: {type: instance, value: w2}
- name: k8s-w3-0bbae7c30f
  description: Managed by oxide-cloud-controller-manager. v=1 node=w3 cluster=prod
  destination: {type: ip_net, value: 10.244.3.0/24}
  target: {type: instance, value: w3}

nodes:
- metadata:
    name: w1
    labels: {beta.kubernetes.io/instance-type: 4-16, kubernetes.io/os: linux, node.kubernetes.io/instance-type: 4-16}
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs: [10.244.1.0/24]
    providerID: oxide://${instance:w1}
  status:
    conditions:
    - type: NetworkUnavailable
      status: 'False'
      lastHeartbeatTime: '2026-12-25T19:55:27Z'
      lastTransitionTime: '2026-12-25T19:55:27Z'
      reason: RouteCreated
      message: RouteController created a route
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-12-25T19:55:24Z', lastTransitionTime: '2026-12-25T19:55:24Z'}
    addresses:
    - {type: Hostname, address: w1}
    - {type: InternalIP, address: 172.30.0.5}
    - {type: InternalIP, address: 'fd00:1122:3344::5'}
- metadata:
    name: w2
    labels: {beta.kubernetes.io/instance-type: 4-16, kubernetes.io/os: linux, node.kubernetes.io/instance-type: 4-16}
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs: [10.244.2.0/24]
    providerID: oxide://${instance:w2}
  status:
    conditions:
    - type: NetworkUnavailable
      status: 'False'
      lastHeartbeatTime: '2026-12-25T19:55:27Z'
      lastTransitionTime: '2026-12-25T19:55:27Z'
      reason: RouteCreated
      message: RouteController created a route
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-12-25T19:55:24Z', lastTransitionTime: '2026-12-25T19:55:24Z'}
    addresses:
    - {type: Hostname, address: w2}
    - {type: InternalIP, address: 172.30.0.6}
    - {type: InternalIP, address: 'fd00:1122:3344::6'}
- metadata:
    name: w3
    labels: {beta.kubernetes.io/instance-type: 4-16, kubernetes.io/os: linux, node.kubernetes.io/instance-type: 4-16}
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs: [10.244.3.0/24]
    providerID: oxide://${instance:w3}
  status:
    conditions:
    - type: NetworkUnavailable
      status: 'False'
      lastHeartbeatTime: '2026-12-25T19:55:27Z'
      lastTransitionTime: '2026-12-25T19:55:27Z'
      reason: RouteCreated
      message: RouteController created a route
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-12-25T19:55:24Z', lastTransitionTime: '2026-12-25T19:55:24Z'}
    addresses:
    - {type: Hostname, address: w3}
    - {type: InternalIP, address: 172.30.0.7}
    - {type: InternalIP, address: 'fd00:1122:3344::7'}

services:
# Adopted from upstream, which ignored its loadBalancerIP.
- metadata:
    name: adopted
    namespace: web
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8001, protocol: TCP, port: 8001}
    type: LoadBalancer
    loadBalancerIP: 203.0.113.99
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.1, ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:26Z'
      reason: Recorded
      message: v=1 owned=${owned:web/adopted} ports=TCP/8001
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:26Z'
      reason: Attached
      message: Served by node w1
- metadata:
    name: borrowed
    namespace: web
    annotations: {oxide.computer/floating-ip-name: terraform}
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8002, protocol: TCP, port: 8002}
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.77, ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:30Z'
      reason: Recorded
      message: v=1 borrowed=${address:terraform} instances=${instance:w1} ports=TCP/8002
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:30Z'
      reason: Attached
      message: Served by node w1
- metadata:
    name: dual
    namespace: web
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-53, protocol: TCP, port: 53}
    - {name: udp-53, protocol: UDP, port: 53}
    type: LoadBalancer
    ipFamilies: [IPv4, IPv6]
    ipFamilyPolicy: RequireDualStack
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.3, ipMode: Proxy}
      - {ip: '2001:db8::1', ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
      - {ip: 'fd00:1122:3344::5', ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:30Z'
      reason: Recorded
      message: v=1 owned=${owned:web/dual} ports=TCP/53,UDP/53
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:30Z'
      reason: Attached
      message: Served by node w1
- metadata:
    name: local
    namespace: web
    annotations: {oxide.computer/floating-ip-pool: default}
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8006, protocol: TCP, port: 8006}
    type: LoadBalancer
    externalTrafficPolicy: Local
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.7, ipMode: Proxy}
      - {ip: 172.30.0.7, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:32Z'
      reason: Recorded
      message: v=1 owned=${owned:web/local} ports=TCP/8006
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:32Z'
      reason: Attached
      message: Served by node w3
- metadata:
    name: plain
    namespace: web
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-443, protocol: TCP, port: 443}
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.2, ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:29Z'
      reason: Recorded
      message: v=1 owned=${owned:web/plain} ports=TCP/443
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:29Z'
      reason: Attached
      message: Served by node w1
# Its first address, from the default pool, was replaced when the annotation changed.
- metadata:
    name: replaced
    namespace: web
    annotations: {oxide.computer/floating-ip-pool: internal}
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8005, protocol: TCP, port: 8005}
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - {ip: 192.0.2.1, ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:32Z'
      reason: Recorded
      message: v=1 owned=${owned:web/replaced} ports=TCP/8005
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:32Z'
      reason: Attached
      message: Served by node w1
# web/departed was like this one, and has been deleted.
- metadata:
    name: retained
    namespace: web
    annotations: {oxide.computer/floating-ip-pool: default, oxide.computer/floating-ip-retain: 'true'}
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8003, protocol: TCP, port: 8003}
    type: LoadBalancer
    loadBalancerSourceRanges: [198.51.100.0/24]
  status:
    loadBalancer:
      ingress:
      - {ip: 203.0.113.4, ipMode: Proxy}
      - {ip: 172.30.0.5, ipMode: VIP}
    conditions:
    - type: oxide.computer/Claim
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:31Z'
      reason: Recorded
      message: v=1 owned=${owned:web/retained} ports=TCP/8003
    - type: oxide.computer/Served
      status: 'True'
      lastTransitionTime: '2026-12-25T19:55:31Z'
      reason: Attached
      message: Served by node w1
- metadata:
    name: unserved
    namespace: web
    annotations: {oxide.computer/node-selector: role=edge}
    finalizers: [service.kubernetes.io/load-balancer-cleanup]
  spec:
    ports:
    - {name: tcp-8007, protocol: TCP, port: 8007}
    type: LoadBalancer
  status:
    loadBalancer: {}
    conditions:
    - type: oxide.computer/Served
      status: 'False'
      lastTransitionTime: '2026-12-25T19:55:33Z'
      reason: NoEligibleNode
      message: '0 of 3 nodes can take the address: 3 not matched by the node selector; add a node or lift one of these'

pods: {web/local: w3}
