package failover_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

func refuseAttach(s fixture.Scene, instance string, status int) {
	s.T.Helper()
	s.OK(s.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPAttach, Instance: instance, Status: status}))
}

func TestARefusedAttachGoesToTheNextNode(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusServiceUnavailable} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, noTimers)
			refuseAttach(s, "w2", status)
			s.EditNode("w1", notReady)
			s.AwaitMove("w1", "w3", "NodeNotReady")
			s.AwaitEvent(app, "OxideWriteFailed")
			require.Contains(t, s.OxideWrites(), "floating_ip_attach "+s.Address.Name+" w2 (refused)")
		})
	}
}

func TestARefusedAttachGoesBackToTheOldNode(t *testing.T) {
	t.Parallel()
	s := fixture.NewScene(fixture.WithWorkers(t, "w1", "w2"), noTimers)
	refuseAttach(s, "w2", http.StatusBadRequest)
	s.EditNode("w1", cordoned)
	s.AwaitEvent(app, "FloatingIPAttached", "w1 again")
	s.AwaitHolder(app, "w1")

	// Each further try would reset the connections of a Service that works.
	s.ResetCounts()
	s.HoldOxideWrites()
}

func TestAnAddressFailsOverThoughItsFirstStatusWasNeverStored(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, noTimers)
	env.RefuseStatusWrites()
	// The framework adds its finalizer through the status too.
	env.CreateService(app, func(s *corev1.Service) { s.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"} })
	env.AwaitEvent(app, "StatusWriteFailed")
	env.EditNode("w1", notReady)
	env.AwaitEvent(app, "FloatingIPMoved", "from w1 to w2")
}

func TestARefusedDetachIsRetriedWithoutTheFrameworksBackOff(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	// The framework would take 155 s over five failures, longer than any wait here.
	s.OK(s.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPDetach, Status: http.StatusServiceUnavailable, Times: 5}))
	s.EditNode("w1", notReady)
	s.AwaitMove("w1", "w2", "NodeNotReady")
	s.AwaitFaults(5)
}

func TestAFailedHolderGetsAWarningAndLosesItsAddressOnceStopped(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.OK(s.Sim.SetCrashing("w1"))
	s.AwaitNotServed(app, "OxideWriteFailed", "stopping")
	s.OK(s.Sim.SetState("w1", simctl.Failed))
	s.AwaitNotServed(app, "HolderFailed", "oxide instance stop --instance "+s.Address.HolderID, "recoverFailedHolders")
	require.Contains(t, s.OxideWrites(), refusedDetach(s), "the advice comes only after a try")
	s.HoldOnlyRefusedDetaches()

	s.OK(s.Sim.SetState("w1", simctl.Stopped))
	s.AwaitHolder(app, "w2")
	require.Equal(t, s.Moves("w1", "w2"), s.WritesBesideRefusedDetaches())
}

func TestAMoveSurvivesALostReplyOrACrash(t *testing.T) {
	t.Parallel()
	for _, operation := range []simctl.Operation{simctl.FloatingIPDetach, simctl.FloatingIPAttach} {
		t.Run("lost reply to "+string(operation), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, noTimers)
			s.OK(s.Sim.LoseReply(operation))
			s.EditNode("w1", notReady)
			s.AwaitMove("w1", "w2", "NodeNotReady")
			require.Equal(t, s.Moves("w1", "w2"), s.OxideWrites())
		})
		t.Run("killed after "+string(operation), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, noTimers)
			crashAt(s, simctl.Fault{Operation: operation, AfterEffect: true}, func() { s.EditNode("w1", notReady) })
			s.OK(s.Controller.Restart())
			s.AwaitHolder(app, "w2")
			require.Equal(t, s.Moves("w1", "w2"), s.OxideWrites())
		})
	}
}

// crashAt kills the controller during the call that the trigger leads to.
// That call takes effect only if the fault has AfterEffect.
func crashAt(s fixture.Scene, call simctl.Fault, trigger func()) {
	s.T.Helper()
	call.Hang, call.DropConnection = true, true
	s.OK(s.Sim.Inject(call))
	trigger()
	s.AwaitFaults(1)
	s.Controller.Kill()
	s.OK(s.Sim.ClearFaults())
}

func TestAMoveUnderWayFinishesBeforeTheControllerExits(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	s.OK(s.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPDetach, AfterEffect: true, Delay: time.Second}))
	s.EditNode("w1", cordoned)
	s.AwaitFaults(1)
	s.Controller.Stop()
	s.AwaitHolder(app, "w2")
	require.Contains(t, s.Controller.Output(), "from w1 to w2 (NodeCordoned)")
}

func TestAHangingLookAtTheNextNodeDoesNotHoldUpAFailover(t *testing.T) {
	t.Parallel()
	// Marking pods would keep every instance fresh.
	s := newScene(t, fixture.Settings("{nodes: {markPodsNotReady: false}, loadBalancers: {settleTime: 1h, resyncPeriod: 1h}}"))
	// By the third look at the holder, what is known of w2 is too old to go by.
	s.AwaitMoreCalls(3, simctl.InstanceView)
	s.OK(s.Sim.Inject(simctl.Fault{Operation: simctl.InstanceView, Instance: "w2", Hang: true}))
	s.EditNode("w1", notReady)
	s.AwaitFaults(1)
	fixture.Await(s.Env, "the detach", s.Sim.Counters, func(c simctl.Counters) bool {
		require.Less(t, c.Faults, 3, "the failover is waiting out every try")
		return c.Writes > 0
	})
	s.AwaitMove("w1", "w2", "NodeNotReady")
}
