package packets

import (
	"github.com/stretchr/testify/require"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/testbed/fixture"
)

func clientReachesBackend(s *scene) {
	s.startOpen()
	target := netlab.TCP(s.expose(app, s.w2.AddPod("app")), 443)
	reply := s.client.AwaitReply(target, "app")
	require.Equal(s.T, s.w1.IP, reply.Client, "with the Cluster policy, a pod sees the holder's address")

	s.DeleteService(app)
	s.AwaitServiceGone(app)
	require.Contains(s.T, fixture.Must(s.client.Probe(target))(s.T).Failure, "network is unreachable")
}

func twoServicesOnOnePort(s *scene) {
	s.startOpen()
	// Both pods are on one node, so only the holders tell the Services apart.
	targets := map[string]netlab.Target{
		"shop": netlab.TCP(s.expose("web/shop", s.w1.AddPod("shop")), 443),
		"blog": netlab.TCP(s.expose("web/blog", s.w1.AddPod("blog")), 443),
	}
	for backend, target := range targets {
		s.client.AwaitReply(target, backend)
	}

	// A third has no free node, and must not take the port from either.
	s.CreateService("web/wiki")
	s.setPods("web/wiki", s.w2.AddPod("wiki"))
	s.AwaitWarning("web/wiki", "443")
	for backend, target := range targets {
		s.client.Hold(target, "reaches no other backend", holdPeriod, func(outcome netlab.Outcome) bool {
			return outcome.Backend == backend || outcome.Backend == ""
		})
		s.client.AwaitReply(target, backend)
	}
}

func localShowsClientAddress(s *scene) {
	s.startOpen()
	target := netlab.TCP(s.expose(app, s.w2.AddPod("old"), local), 443)
	require.Equal(s.T, clientIP, s.client.AwaitReply(target, "old").Client)

	s.setPods(app, s.w1.AddPod("new"))
	require.Equal(s.T, clientIP, s.client.AwaitReply(target, "new").Client)
}

func trafficResumes(s *scene) {
	s.startOpen()
	target := netlab.TCP(s.expose(app, s.w2.AddPod("app")), 443)
	s.client.AwaitReply(target, "app")

	s.stopHolder(target)
	s.client.AwaitReply(target, "app")
	s.AwaitServed(app, "w2")
}
