package netlab

import (
	"fmt"
	"path/filepath"
	"slices"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const reportLogLines = 60

// Taking the device down would tell senders at once, which a real fault does not.
const cutLink = `table inet cut {
chain in { type filter hook prerouting priority raw; iifname eth0 drop; }
chain out { type filter hook postrouting priority raw; oifname eth0 drop; }
}
`

var clusterCIDRs = []string{"10.244.0.0/16", "fd00:244::/32"}

// Node is the network of one instance.
type Node struct {
	*Host
	Instance simctl.Instance
	// PodCIDR is the first of the blocks that are routed to the node for its pods.
	PodCIDR string

	lab      *Lab
	podCIDRs []string
	pods     int
	proxy    *testbed.Process
}

// Plug connects an instance's primary NIC to the rack.
func (l *Lab) Plug(instance simctl.Instance) *Node {
	l.T.Helper()
	nic := instance.PrimaryNIC()
	node := &Node{Host: l.Rack.addLeaf(l.T, device(nic), addresses(nic)...), Instance: instance, lab: l}
	l.nodes = append(l.nodes, node)
	node.podCIDRs = node.ofItsFamilies(fmt.Sprintf("10.244.%d.0/24", len(l.nodes)), fmt.Sprintf("fd00:244:%d::/64", len(l.nodes)))
	node.PodCIDR = node.podCIDRs[0]
	for _, block := range node.podCIDRs {
		l.Rack.configure(l.T, node.route(block))
	}
	l.OK(l.sync())
	return node
}

// device names the rack's end of a NIC's link.
func device(nic simctl.NIC) string { return "nic-" + nic.ID[len(nic.ID)-8:] }

func addresses(nic simctl.NIC) []string { return append(ipv4.keep(nic.IPv4), ipv6.keep(nic.IPv6)...) }

func (n *Node) device() string { return device(n.Instance.PrimaryNIC()) }

func (n *Node) ofItsFamilies(blocks ...string) []string {
	return slices.DeleteFunc(slices.Clone(blocks), func(block string) bool { return n.IPLike(block) == "" })
}

// route is the ip(8) command that makes the rack send a block to the node.
func (n *Node) route(block string) string {
	return fmt.Sprintf("route replace %s via %s dev %s onlink", block, n.IPLike(block), n.device())
}

// Unplug cuts the node's link: packets in both directions are lost, and no sender is told.
func (n *Node) Unplug() {
	n.lab.T.Helper()
	n.lab.OK(n.nft(cutLink))
}

// Replug undoes Unplug.
func (n *Node) Replug() {
	n.lab.T.Helper()
	n.lab.OK(n.nft("delete table inet cut\n"))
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
