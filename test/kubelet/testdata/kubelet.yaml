apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# Check the kernel's settings rather than write them.
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ${DIRECTORY}/resolv.conf
volumePluginDir: /var/lib/kubelet/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# How soon a changed Secret reaches a pod. The default is a minute.
syncFrequency: 1s
nodeStatusUpdateFrequency: 2s
# Only the test's own namespaces can reach this kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
