package packets

import (
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

// bothFamilies follows TCP and UDP, over IPv4 and IPv6, through the managed firewall and a failover.
func bothFamilies(mode addressMode) func(*scene) {
	return func(s *scene) {
		const direct = "web/direct"
		mode.addIPv6Pool(s)
		s.w1, s.w2 = s.addNode(simctl.DualStack()...), s.addNode(simctl.DualStack()...)
		stranger := s.AddClient(strangerIP, strangerIPv6)
		s.start(managedFirewall)

		dualStack := testbed.Families(corev1.IPFamilyPolicyRequireDualStack)
		s.CreateForPods(app, []*netlab.Pod{s.w2.AddPod("app")}, mode.choose, dualStack,
			testbed.Ports(testbed.TCP(443), testbed.UDP(53)), testbed.SourceRanges(clientRange, clientRangeV6))
		s.CreateForPods(direct, []*netlab.Pod{s.w2.AddPod("direct")}, mode.choose, dualStack,
			testbed.Ports(testbed.TCP(8443), testbed.UDP(8443)), local)

		s.T.Log("with Local, a pod sees the client's address")
		for _, ip := range s.awaitDualStack(direct) {
			for _, target := range []netlab.Target{netlab.TCP(ip, 8443), netlab.UDP(ip, 8443)} {
				require.Equal(s.T, s.client.IPLike(ip), s.client.AwaitReply(target, "direct").Client, target)
			}
		}

		ips := s.awaitDualStack(app)
		servedBy := func(holder *netlab.Node) {
			for _, ip := range ips {
				for _, target := range []netlab.Target{netlab.TCP(ip, 443), netlab.UDP(ip, 53)} {
					require.Equal(s.T, holder.IPLike(ip), s.client.AwaitReply(target, "app").Client, target)
					stranger.AwaitFirewalled(target)
				}
			}
			s.requireHolder(holder, ips...)
		}
		s.T.Log("only the source ranges get in")
		servedBy(s.w1)

		s.T.Log("the same holds after a failover")
		s.stopHolder(netlab.UDP(ips[1], 53))
		servedBy(s.w2)
	}
}

// awaitDualStack returns a served Service's IPv4 and IPv6 addresses, in that order.
func (s *scene) awaitDualStack(key string) []string {
	s.T.Helper()
	ips := s.awaitAddresses(key, 2)
	require.Equal(s.T, s.client.IPs, []string{s.client.IPLike(ips[0]), s.client.IPLike(ips[1])}, "the families of %v", ips)
	return ips
}
