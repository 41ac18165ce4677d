package balancing_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestOnlyASilentHolderLosesItsAddressesBeforeTheSettleTime(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2", "w3")
	proxies := g.listen(g.proxyPort)
	g.startChecking("settleTime: 10m")
	g.ServeOn("w1", app)
	g.ServeOn("w1", "web/routed", testbed.Routed())
	g.awaitProbes(4, proxies["w1"], proxies["w2"], proxies["w3"])
	kubeletProbes := g.kubelets["w1"].connections.Load()

	g.ResetCounts()
	proxies["w1"].status.Store(http.StatusServiceUnavailable)
	g.awaitProbes(5, proxies["w1"])
	require.Empty(t, g.OxideWrites())

	proxies["w1"].status.Store(hangs)
	for _, key := range []string{app, "web/routed"} {
		g.AwaitHolder(key, "w2")
		g.AwaitEvent(key, "FloatingIPMoved", "w1", "w2", "NodeNotAnswering")
	}
	require.Equal(t, kubeletProbes, g.kubelets["w1"].connections.Load(), "a node whose proxy has answered is judged by that alone")
}

func TestAControllerThatReachesNoNodeMovesNothing(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2")
	proxies := g.listen(g.proxyPort)
	g.startChecking()
	g.ServeOn("w1", app)
	g.awaitProbes(2, proxies["w1"], proxies["w2"])

	g.ResetCounts()
	for _, status := range []int32{hangs, http.StatusOK} {
		proxies["w2"].status.Store(status)
		proxies["w1"].status.Store(status)
		g.awaitProbes(5, proxies["w1"], proxies["w2"])
	}
	require.Empty(t, g.OxideWrites())
	require.Empty(t, g.KubernetesWrites("services"))
}

func TestTheKubeletsPortStandsInForAServiceProxy(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2")
	g.startChecking("settleTime: 1s")
	g.ServeOn("w1", app)
	g.awaitProbes(2, g.kubelets["w1"], g.kubelets["w2"])

	g.OK(g.kubelets["w1"].Close())
	g.AwaitHolder(app, "w2")
}

func TestALocalServiceIsCheckedOnItsOwnPort(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2")
	g.listen(g.proxyPort)
	service := g.CreateService(app, testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyLocal))
	g.SetEndpoints(app, testbed.Endpoint{Node: "w1"}, testbed.Endpoint{Node: "w2"})
	own := g.listen(int(service.Spec.HealthCheckNodePort))
	g.startChecking("settleTime: 1s")
	g.AwaitHolder(app, "w1")
	g.awaitProbes(2, own["w1"], own["w2"])

	own["w1"].status.Store(http.StatusServiceUnavailable)
	g.AwaitHolder(app, "w2")
}

func TestAnAddressOnADeadSledLeavesTheStatusAndComesBack(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2", "w3")
	proxies := g.listen(g.proxyPort)
	g.startChecking()
	g.CreateService(app, count("2"), testbed.Routed())
	before := g.AwaitHolders(app, "w1", "w2").Addresses
	g.awaitProbes(2, proxies["w1"], proxies["w2"], proxies["w3"])

	g.OK(g.Sim.KillSled("w1"))
	proxies["w1"].status.Store(hangs)
	require.Equal(t, before[1:], g.AwaitHolders(app, "w2").Addresses)
	g.AwaitServedWith(app, "node w2")

	g.OK(g.Sim.ReturnSled("w1", simctl.Unharmed))
	proxies["w1"].status.Store(http.StatusOK)
	after := fixture.Await(g.Env, "both addresses to serve",
		func() (testbed.Serving, error) { return g.Serving(app), nil },
		func(s testbed.Serving) bool { return len(s.Holders) == 2 }).Addresses
	require.Contains(t, after, before[1])
	require.True(t, slices.ContainsFunc(after, func(a simctl.Address) bool { return a.ID == before[0].ID }))
}

func TestANewLeaderKnowsThatTheSilentHolderUsedToAnswer(t *testing.T) {
	t.Parallel()
	g := withGuests(t, "w1", "w2", "w3")
	proxies := g.listen(g.proxyPort)
	// This leader makes no health checks, so every probe is the standby's.
	leader := g.StartController(fixture.LeaderElect())
	address := g.ServeOn("w1", app)
	g.StartController(fixture.LeaderElect(), g.checking("settleTime: 10m"))
	g.awaitProbes(2, proxies["w1"], proxies["w2"], proxies["w3"])

	g.ResetCounts()
	proxies["w1"].status.Store(hangs)
	g.awaitProbes(5, proxies["w1"])
	require.Empty(t, g.OxideWrites(), "a standby moves nothing")

	require.Zero(t, leader.Stop())
	g.AwaitHolder(app, "w2")
	require.Equal(t, fixture.MoveWrites(address, "w1", "w2"), g.OxideWrites())
}
