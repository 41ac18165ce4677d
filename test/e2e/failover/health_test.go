package failover_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAHolderInTroubleLosesItsAddressAtOnce(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		trouble func(scene)
		cause   string
	}{
		"Ready=False":          {func(s scene) { s.EditNode("w1", notReady) }, "NodeNotReady"},
		"stopped while Ready":  {func(s scene) { s.OK(s.Sim.SetState("w1", simctl.Stopped)) }, "InstanceStopped"},
		"stopped when Unknown": {func(s scene) { s.EditNode("w1", unknown); s.OK(s.Sim.SetState("w1", simctl.Stopped)) }, "InstanceStopped"},
		"Node deleted":         {func(s scene) { s.DeleteNode("w1") }, "NodeRemoved"},
		"Node excluded":        {func(s scene) { s.EditNode("w1", testbed.Label(corev1.LabelNodeExcludeBalancers, "")) }, "NodeExcluded"},
		"Node scaled down":     {func(s scene) { s.EditNode("w1", testbed.Taint("ToBeDeletedByClusterAutoscaler")) }, "NodeDeleting"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, noTimers)
			row.trouble(s)
			s.awaitMove("w1", "w2", row.cause)
			require.Equal(t, s.moves("w1", "w2"), s.OxideWrites())
		})
	}
}

func TestAnUnknownHolderKeepsItsAddressForSettleTime(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.EditNode("w1", unknown)
	s.HoldOxideWrites()
	s.AwaitHolder(app, "w1")
}

func TestAnUnknownHolderLosesItsAddressAfterSettleTime(t *testing.T) {
	t.Parallel()
	s := newScene(t, fixture.Balancing("settleTime: 1s", "resyncPeriod: 1h"), fixture.SecurePort())
	s.EditNode("w1", unknown)
	s.awaitMove("w1", "w2", "NodeUnreachable")
	s.AwaitMetric("oxide_ccm_moves_total", equals(1), `reason="NodeUnreachable"`)
}

func TestADeletedInstanceLosesItsAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.OK(s.Sim.DeleteInstance("w1"))
	s.awaitMove("w1", "w2", "InstanceMissing")
}

func TestAHolderThatStoppedWhileNoControllerRanLosesItsAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.Controller.Kill()
	s.OK(s.Sim.SetState("w1", simctl.Stopped))
	s.OK(s.Controller.Restart())
	s.awaitMove("w1", "w2", "InstanceStopped")
}

func TestAHealthyHolderKeepsItsAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t, quickResync)
	s.EditNode("w1", notReady)
	s.awaitMove("w1", "w2", "NodeNotReady")

	s.EditNode("w1", ready)
	s.AddNode("a0")
	s.AwaitInitialised("a0")
	s.HoldOxideWrites(s.moves("w1", "w2")...)

	// The newcomer is first by name, and was eligible all along.
	s.EditNode("w2", notReady)
	s.awaitMove("w2", "a0", "NodeNotReady")
}

func TestAControlPlaneOutageAndItsEndMoveNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, fixture.Balancing("settleTime: 8s"))
	s.EditNode("w1", unknown)
	s.HoldOxideWrites()
	s.EditNode("w2", unknown)
	s.EditNode("w3", unknown)

	service := s.AwaitNotServed(app, "NoEligibleNode", "3 readiness Unknown")
	require.True(t, testbed.IsServed(service), "the address may still work, so it stays published")

	// The holder, long past its settleTime, is the last to report.
	s.EditNode("w3", ready)
	s.EditNode("w2", ready)
	s.HoldOxideWrites()
	s.EditNode("w1", ready)
	s.AwaitHolder(app, "w1")
	s.HoldOxideWrites()
}

func TestAHolderThatNeverReturnsFromAnOutageLosesItsAddress(t *testing.T) {
	t.Parallel()
	s := newScene(t, fixture.Balancing("settleTime: 1s", "resyncPeriod: 1h"))
	for _, node := range []string{"w3", "w2", "w1"} {
		s.EditNode(node, unknown)
	}
	s.AwaitNotServed(app, "NoEligibleNode")
	s.EditNode("w3", ready)
	s.awaitMove("w1", "w3", "NodeUnreachable")
}

func TestARebootOrMigrationIsNoFailureWhileTheNodeIsReady(t *testing.T) {
	t.Parallel()
	for _, state := range []simctl.RunState{simctl.Rebooting, simctl.Migrating} {
		t.Run(string(state), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, noTimers)
			s.OK(s.Sim.SetState("w1", state))
			s.HoldOxideWrites()
			s.AwaitHolder(app, "w1")

			s.EditNode("w1", notReady)
			if state == simctl.Migrating {
				s.AwaitNotServed(app, "OxideWriteFailed", "migrating")
				s.OK(s.Sim.SetState("w1", simctl.Running))
			}
			s.awaitMove("w1", "w2", "NodeNotReady")
		})
	}
}

func TestAFailoverSkipsNodesThatAreNoBetter(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w6")
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2", State: simctl.Stopped})
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w3"}, unknown)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w4"}, cordoned)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w5", State: simctl.Rebooting})
	s := serve(env, noTimers)

	s.EditNode("w1", notReady)
	s.awaitMove("w1", "w6", "NodeNotReady")
	require.Equal(t, s.moves("w1", "w6"), s.OxideWrites())

	// A cordoned node is better than a dead one.
	s.EditNode("w6", notReady)
	s.awaitMove("w6", "w4", "NodeNotReady")
}

func TestAnAddressStaysOnADeadHolderUntilThereIsAnotherNode(t *testing.T) {
	t.Parallel()
	s := serve(fixture.WithWorkers(t, "w1"), noTimers, fixture.SecurePort())
	s.OK(s.Sim.SetState("w1", simctl.Stopped))
	service := s.AwaitNotServed(app, "NoEligibleNode", "w1", "instance stopped")
	require.Equal(t, []string{s.address.IP}, testbed.FloatingIPs(service))
	s.AwaitMetric("oxide_ccm_unserved_services", equals(1))
	s.AwaitMetric("oxide_ccm_addresses", equals(1), `state="stranded"`)
	require.Empty(t, s.OxideWrites())

	s.AddNode("w2")
	s.awaitMove("w1", "w2", "InstanceStopped")
	s.AwaitMetric("oxide_ccm_unserved_services", equals(0))
}

func TestACordonMovesTheAddressOnlyToAnUncordonedNode(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.EditNode("w2", cordoned)
	s.EditNode("w1", cordoned)
	s.awaitMove("w1", "w3", "NodeCordoned")

	s.EditNode("w3", cordoned)
	s.HoldOxideWrites(s.moves("w1", "w3")...)
	s.AwaitHolder(app, "w3")

	s.EditNode("w2", testbed.Cordoned(false))
	s.awaitMove("w3", "w2", "NodeCordoned")
}

func TestMoveOnCordonCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	s := newScene(t, fixture.Balancing("moveOnCordon: false"))
	s.EditNode("w1", cordoned)
	s.HoldOxideWrites()
	s.AwaitHolder(app, "w1")
}
