package netlab

import (
	"fmt"
	"path/filepath"

	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	clusterCIDR    = "10.244.0.0/16"
	reportLogLines = 60
)

// Node is the network of one instance.
type Node struct {
	*Host
	Instance simctl.Instance
	// PodCIDR is routed to the node.
	PodCIDR string

	lab  *Lab
	pods int
	// podPrefix is PodCIDR's first three bytes.
	podPrefix string
}

// Plug connects an instance's primary NIC to the rack.
func (l *Lab) Plug(instance simctl.Instance) *Node {
	l.T.Helper()
	nic := instance.PrimaryNIC()
	podPrefix := fmt.Sprintf("10.244.%d", len(l.nodes)+1)
	node := &Node{
		Host:     l.Rack.addLeaf(l.T, device(nic), nic.IPv4),
		Instance: instance, PodCIDR: podPrefix + ".0/24", lab: l, podPrefix: podPrefix,
	}
	l.Rack.configure(l.T, fmt.Sprintf("route add %s via %s dev %s onlink", node.PodCIDR, node.IP, device(nic)))
	l.nodes = append(l.nodes, node)
	return node
}

// device names the rack's end of a NIC's link.
func device(nic simctl.NIC) string { return "nic-" + nic.ID[len(nic.ID)-8:] }

// Unplug cuts the node's link for good.
func (n *Node) Unplug() {
	n.lab.T.Helper()
	n.lab.Rack.configure(n.lab.T, "link set "+device(n.Instance.PrimaryNIC())+" down")
}

// StartProxy runs kube-proxy in "nftables" or "iptables" mode. The Node should have its address by now.
func (n *Node) StartProxy(mode string) {
	t := n.lab.T
	t.Helper()
	kubeconfig := fixture.Must(n.lab.Cluster.WriteKubeconfig("kube-proxy-"+n.Instance.Name, proxyToken))(t)
	n.lab.StartDaemon("kube-proxy-"+n.Instance.Name, n.Argv(fixture.Must(testbed.Tool("kube-proxy"))(t),
		"--kubeconfig="+kubeconfig,
		"--hostname-override="+n.Instance.Name,
		"--proxy-mode="+mode,
		"--cluster-cidr="+clusterCIDR,
		// Anything else would resize the whole machine's connection tracking.
		"--conntrack-max-per-core=0",
		"--oom-score-adj=0"))
}

// AddPod starts an echo backend behind the node, without a kubelet.
func (n *Node) AddPod(name string) testbed.Endpoint {
	t := n.lab.T
	t.Helper()
	n.pods++
	pod := n.addLeaf(t, fmt.Sprintf("pod%d", n.pods), fmt.Sprintf("%s.%d", n.podPrefix, n.pods+1))
	var server *echo.Server
	n.lab.OK(pod.Do(func() (err error) {
		server, err = echo.Start(name)
		return err
	}))
	t.Cleanup(server.Close)
	return testbed.Endpoint{Node: n.Instance.Name, IP: pod.IP}
}

// StartDaemon runs a program until the test ends, and shows its log if the test fails.
func (l *Lab) StartDaemon(name string, argv []string) *testbed.Process {
	t := l.T
	t.Helper()
	process := fixture.Must(testbed.Command{Argv: argv}.Start(filepath.Join(t.TempDir(), name+".log")))(t)
	t.Cleanup(func() {
		process.Kill()
		if process.Crashed() {
			t.Errorf("%s exited by itself", name)
		}
		if t.Failed() {
			t.Log(process.Tail(reportLogLines))
		}
	})
	return process
}
