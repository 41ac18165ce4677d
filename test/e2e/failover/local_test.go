package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

var local = testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyLocal)

// Each pod keeps one IP for life, as the controller would see it.
func pod(node, ip string) testbed.Endpoint { return testbed.Endpoint{Node: node, IP: "10.244.0." + ip} }

func starting(pod testbed.Endpoint) testbed.Endpoint {
	pod.NotReady = true
	return pod
}

func draining(pod testbed.Endpoint) testbed.Endpoint {
	pod.Terminating = true
	return pod
}

// newLocalScene has nodes w1 to w4, with app served by the first pod's node.
func newLocalScene(t *testing.T, pods ...testbed.Endpoint) scene {
	t.Helper()
	env := fixture.WithWorkers(t, "w1", "w2", "w3", "w4")
	env.StartController(noTimers)
	env.CreateService(app, local)
	env.SetEndpoints(app, pods...)
	address := env.AwaitHolder(app, pods[0].Node).FloatingIPs[0]
	env.ResetCounts()
	return scene{env, address}
}

// step sets the endpoints, and checks that the holder then serves and goes on serving.
func (s scene) step(holder string, pods ...testbed.Endpoint) {
	s.T.Helper()
	s.SetEndpoints(app, pods...)
	s.AwaitHolder(app, holder)
	s.HoldServed(app, holder, 400*time.Millisecond)
}

func TestLocalFollowsItsOnlyEndpointAndOutlivesIt(t *testing.T) {
	t.Parallel()
	s := newLocalScene(t, pod("w1", "1"))
	s.SetEndpoints(app, pod("w2", "2"))
	s.awaitMove("w1", "w2", "NoReadyEndpoint")

	s.SetEndpoints(app)
	s.AwaitNotServed(app, "NoEligibleNode", "no ready endpoint")
	s.HoldOxideWrites(s.moves("w1", "w2")...)
	require.Equal(t, "w2", s.Serving(app).Holder, "it stays allocated and published")

	s.step("w2", pod("w1", "3"), pod("w2", "4"))
}

func TestLocalWaitsForAReadyEndpointOnAHealthyNode(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3")
	env.EditNode("w2", notReady)
	env.StartController(noTimers)
	env.CreateService(app, local)
	// Some operators make pods only once the Service has an address.
	env.AwaitService(app, "to list an address", func(service *corev1.Service) bool { return len(testbed.FloatingIPs(service)) == 1 })
	env.AwaitNotServed(app, "NoEligibleNode", "no ready endpoint")
	address := env.Serving(app).FloatingIPs[0]

	env.SetEndpoints(app, starting(pod("w1", "1")), pod("w2", "2"), draining(pod("w3", "3")))
	env.HoldOxideWrites("floating_ip_create " + address.Name)
	waiting := env.AwaitNotServed(app, "NoEligibleNode", "1 NotReady", "2 no ready endpoint")
	require.Equal(t, []string{address.IP}, testbed.FloatingIPs(waiting))
	require.Empty(t, testbed.HolderIPs(waiting))

	env.SetEndpoints(app, pod("w2", "2"), pod("w3", "4"))
	require.Equal(t, address.ID, env.AwaitHolder(app, "w3").FloatingIPs[0].ID)
}

func TestLocalFailsOverToANodeWithAnEndpoint(t *testing.T) {
	t.Parallel()
	s := newLocalScene(t, pod("w1", "1"), pod("w3", "2"))
	s.EditNode("w1", notReady)
	s.awaitMove("w1", "w3", "NodeNotReady")
}

func TestChangingTheTrafficPolicyKeepsTheAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.SetEndpoints(app, pod("w3", "1"))
	s.EditService(app, local)
	s.awaitMove("w1", "w3", "NoReadyEndpoint")

	s.EditService(app, testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyCluster))
	s.step("w3", pod("w2", "2"))
}

func TestARollingUpdateOntoOtherNodesMovesOnce(t *testing.T) {
	t.Parallel()
	old1, old2, new1, new2 := pod("w1", "1"), pod("w2", "2"), pod("w3", "3"), pod("w4", "4")
	s := newLocalScene(t, old1, old2)
	s.step("w1", old1, old2, starting(new1))
	s.step("w1", old1, old2, new1)
	// w2 is first by name, but its pod is the next to go.
	s.step("w3", draining(old1), old2, new1, starting(new2))
	s.step("w3", old2, new1, new2)
	s.step("w3", draining(old2), new1, new2)
	require.Equal(t, s.moves("w1", "w3"), s.OxideWrites())
}

func TestARollingUpdateInPlaceMovesNothing(t *testing.T) {
	t.Parallel()
	old, other, successor := pod("w1", "1"), pod("w2", "2"), pod("w1", "3")
	s := newLocalScene(t, old, other)
	s.step("w1", old, other, starting(successor))
	s.step("w1", draining(old), other, starting(successor))
	s.step("w1", draining(old), other, successor)
	s.step("w1", other, successor)
	require.Empty(t, s.OxideWrites())
}

func TestADaemonSetUpdateMovesToANodeThatItHasDone(t *testing.T) {
	t.Parallel()
	old1, old2, old3 := pod("w1", "1"), pod("w2", "2"), pod("w3", "3")
	new1, new2, new3 := pod("w1", "4"), pod("w2", "5"), pod("w3", "6")
	s := newLocalScene(t, old1, old2, old3)
	s.step("w1", old1, old2, draining(old3))
	s.step("w1", old1, old2, new3)
	s.step("w3", draining(old1), old2, new3)
	s.step("w3", new1, draining(old2), new3)
	s.step("w3", new1, new2, new3)
	require.Equal(t, s.moves("w1", "w3"), s.OxideWrites())
}

func TestLocalServicesOnOnePortWhosePodsSwapNodesWaitForAThirdNode(t *testing.T) {
	t.Parallel()
	const other = "web/other"
	s := newLocalScene(t, pod("w1", "1"))
	s.CreateService(other, local)
	s.SetEndpoints(other, pod("w2", "2"))
	s.AwaitHolder(other, "w2")

	// Neither may yield its port: its clients would reach the other's pods.
	s.SetEndpoints(app, pod("w2", "3"))
	s.SetEndpoints(other, pod("w1", "4"))
	s.AwaitNotServed(app, "NoEligibleNode", "TCP/443 by "+other)
	s.AwaitNotServed(other, "NoEligibleNode", "TCP/443 by "+app)

	s.SetEndpoints(app, pod("w2", "3"), pod("w3", "5"))
	s.AwaitHolder(app, "w3")
	s.AwaitHolder(other, "w1")
}

// Kubernetes marks the pods of an Unknown node unready, in a control-plane outage too.
func TestLocalWaitsSettleTimeOnAnUnknownHolder(t *testing.T) {
	t.Parallel()
	s := newLocalScene(t, pod("w1", "1"), pod("w2", "2"))
	s.EditNode("w1", unknown)
	s.HoldOxideWrites()
	s.SetEndpoints(app, starting(pod("w1", "1")), pod("w2", "2"))
	s.HoldOxideWrites()
	s.AwaitHolder(app, "w1")
}
