package netlab

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// HealthPort is where kube-proxy serves /healthz.
const HealthPort = 10256

// An answer is one segment with data, and a refusal is one reset.
const answerCounterFormat = `table inet answers {
chain output {
type filter hook output priority filter;
tcp sport %d tcp flags & (psh | rst) != 0 counter
}
}
`

var countedPackets = regexp.MustCompile(`counter packets (\d+)`)

// StartProxy runs kube-proxy in "nftables" or "iptables" mode. The Node should have its addresses by now.
func (n *Node) StartProxy(mode string) {
	t := n.lab.T
	t.Helper()
	kubeconfig := fixture.Must(n.lab.Cluster.WriteKubeconfig("kube-proxy-"+n.Instance.Name, proxyToken))(t)
	n.proxy = n.lab.StartDaemon("kube-proxy-"+n.Instance.Name, n.Argv(fixture.Must(testbed.Tool("kube-proxy"))(t),
		"--kubeconfig="+kubeconfig,
		"--hostname-override="+n.Instance.Name,
		"--proxy-mode="+mode,
		"--cluster-cidr="+strings.Join(n.ofItsFamilies(clusterCIDRs...), ","),
		// Anything else would resize the whole machine's connection tracking.
		"--conntrack-max-per-core=0",
		"--oom-score-adj=0"))
}

// StopProxy ends kube-proxy as a rolling update would. Its rules stay, and its health ports refuse.
func (n *Node) StopProxy() { n.proxy.Stop() }

// AwaitHealthChecks waits until the node has answered or refused that many more checks on a port.
func (n *Node) AwaitHealthChecks(port int32, count int) {
	n.lab.T.Helper()
	n.lab.OK(n.nft(fmt.Sprintf(answerCounterFormat, port)))
	fixture.Await(n.lab.Env, fmt.Sprintf("%d health checks of %s on port %d", count, n.Instance.Name, port), func() (int, error) {
		listing, err := n.run("", "nft", "list", "table", "inet", "answers")
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(countedPackets.FindStringSubmatch(listing)[1])
	}, func(seen int) bool { return seen >= count })
	n.lab.OK(n.nft("delete table inet answers\n"))
}
