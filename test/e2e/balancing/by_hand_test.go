package balancing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestThePreferredNodeHoldsTheAddressWhileItIsSteady(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3")
	env.StartController(fixture.Balancing("settleTime: 500ms", "resyncPeriod: 1h"))
	address := env.ServeOn("w1", app)

	env.ResetCounts()
	env.EditService(app, testbed.Annotation("preferred-node", "w33"))
	env.AwaitEvent(app, "RequestNotHonoured", "w33", "stays on w1")
	env.EditService(app, testbed.Annotation("preferred-node", " W3 "))
	env.AwaitHolder(app, "w3")
	env.EditNode("w3", notReady)
	env.AwaitHolder(app, "w1")
	env.EditNode("w3", ready)
	env.AwaitHolder(app, "w3")
	require.Equal(t, fixture.MoveWrites(address, "w1", "w3", "w1", "w3"), env.OxideWrites())
}

func TestAPausedServiceIsLeftAloneAndItsStatusStaysTrue(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3")
	env.StartController(fixture.Balancing("resyncPeriod: 1s"))
	address := env.ServeOn("w1", app)
	paused := testbed.Annotation("paused", "true")
	env.EditService(app, paused)
	env.AwaitServedWith(app, "paused")

	env.ResetCounts()
	env.EditNode("w1", notReady)
	env.AwaitNotServed(app, "Paused", "w1", "remove oxide.computer/paused")
	env.AwaitMoreCalls(2, simctl.FloatingIPList)
	env.OK(env.Sim.ForceAttachFloatingIP(address.ID, "w3"))
	env.AwaitHolder(app, "w3")
	env.EditNode("w3", notReady)
	env.AwaitNotServed(app, "Paused", "w3")
	require.Empty(t, env.OxideWrites())

	env.EditService(app, testbed.NoAnnotation("paused"))
	env.AwaitHolder(app, "w2")
	env.EditService(app, paused)
	env.RemoveService(app)
	require.Empty(t, env.FloatingIPs())
}
