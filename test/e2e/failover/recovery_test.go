package failover_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

var recovering = fixture.Balancing("recoverFailedHolders: true", "resyncPeriod: 1h")

const (
	stopW1  = "instance_stop w1"
	startW1 = "instance_start w1"
)

func (s scene) failW1() { s.OK(s.Sim.SetState("w1", simctl.Failed)) }

func (s scene) refusedDetach() string {
	return "floating_ip_detach " + s.address.Name + " w1 (refused)"
}

func (s scene) awaitW1(state simctl.RunState) {
	s.T.Helper()
	fixture.Await(s.Env, "w1 to be "+string(state),
		func() (simctl.Instance, error) { return s.Sim.Instance("w1") },
		func(instance simctl.Instance) bool { return instance.State == state })
}

func (s scene) instanceWrites() []string {
	return slices.DeleteFunc(s.OxideWrites(), func(write string) bool { return !strings.HasPrefix(write, "instance_") })
}

func owesRestart(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool { return strings.Contains(c.Message, "restart=") })
}

func TestRecoveryStopsMovesAndStartsAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, recovering)
	s.failW1()
	s.AwaitHolder(app, "w2")
	s.AwaitEvent(app, "HolderRecovery", "Stopped", "w1")
	s.AwaitEvent(app, "HolderRecovery", "Started", "w1")
	writes := slices.Concat([]string{s.refusedDetach(), stopW1}, s.moves("w1", "w2"), []string{startW1})
	require.Equal(t, writes, s.OxideWrites())

	// The undertaking ends there: an operator's later stop is left alone.
	s.AwaitService(app, "to owe no restart", func(service *corev1.Service) bool { return !owesRestart(service) })
	s.OK(s.Sim.SetState("w1", simctl.Stopped))
	s.OK(s.Controller.Restart())
	s.HoldOxideWrites(writes...)
}

func TestRecoveryLeavesAnInstanceWithoutAutoRestartStopped(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w2")
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1", NoAutoRestart: true})
	s := serve(env, recovering)
	s.failW1()
	s.AwaitHolder(app, "w2")
	s.HoldOxideWrites(append([]string{s.refusedDetach(), stopW1}, s.moves("w1", "w2")...)...)
}

func TestRecoveryFreesEveryServiceWithOneStop(t *testing.T) {
	t.Parallel()
	s := newScene(t, recovering)
	fixture.Must(s.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "mine"}))(t)
	s.ServeOn("w1", "web/dns", testbed.Ports(testbed.UDP(53)))
	s.ServeOn("w1", "web/borrower", testbed.Ports(testbed.TCP(80)), testbed.Annotation("floating-ip-name", "mine"))
	s.ResetCounts()

	s.failW1()
	for _, key := range []string{app, "web/dns", "web/borrower"} {
		s.AwaitHolder(key, "w2")
	}
	s.awaitW1(simctl.Running)
	require.Equal(t, []string{stopW1, startW1}, s.instanceWrites())
}

func TestRecoveryKilledHalfwayStillStartsTheInstance(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]simctl.Fault{
		"before the stop":  {Operation: simctl.InstanceStop},
		"after the stop":   {Operation: simctl.InstanceStop, AfterEffect: true},
		"after the detach": {Operation: simctl.FloatingIPDetach, AfterEffect: true, Skip: 1}, // The first is refused.
		"before the start": {Operation: simctl.InstanceStart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, recovering)
			s.crashAt(call, s.failW1)
			require.True(t, owesRestart(s.Service(app)), "the intent is recorded first")
			s.OK(s.Controller.Restart())
			s.AwaitHolder(app, "w2")
			s.awaitW1(simctl.Running)
		})
	}
}

func TestRecoveryOutlastsFaults(t *testing.T) {
	t.Parallel()
	s := newScene(t, recovering)
	s.OK(s.Sim.LoseReply(simctl.InstanceStop))
	s.OK(s.Sim.Inject(simctl.Fault{Operation: simctl.InstanceStart, Status: http.StatusServiceUnavailable, Times: 1}))
	s.failW1()
	s.AwaitHolder(app, "w2")
	s.awaitW1(simctl.Running)
}

func TestDeletingTheServiceHalfwayStillStartsTheInstance(t *testing.T) {
	t.Parallel()
	s := newScene(t, recovering)
	s.crashAt(simctl.Fault{Operation: simctl.InstanceStop, AfterEffect: true}, s.failW1)
	s.DeleteService(app)
	s.OK(s.Controller.Restart())
	s.AwaitServiceGone(app)
	s.awaitW1(simctl.Running)
	require.Empty(t, s.FloatingIPs())
}

func TestRecoveryIsOnlyForAFailedHolder(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3", "w4")
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w5", State: simctl.Failed})
	s := serve(env, recovering)

	s.EditNode("w1", notReady)
	s.AwaitHolder(app, "w2")
	s.OK(s.Sim.SetState("w2", simctl.Stopped))
	s.AwaitHolder(app, "w3")
	s.OK(s.Sim.SetCrashing("w3"))
	s.AwaitNotServed(app, "OxideWriteFailed", "stopping")
	s.HoldOxideWrites(s.moves("w1", "w2", "w3")...)
}

func TestRecoverySparesAHolderThatRestartedMeanwhile(t *testing.T) {
	t.Parallel()
	s := newScene(t, recovering)
	s.crashAt(simctl.Fault{Operation: simctl.InstanceStop}, s.failW1)
	s.OK(s.Sim.SetState("w1", simctl.Running))
	s.OK(s.Controller.Restart())
	s.AwaitService(app, "to owe no restart", func(service *corev1.Service) bool { return !owesRestart(service) })
	s.AwaitHolder(app, "w1")
	require.NotContains(t, s.OxideWrites(), stopW1)
}

func TestRecoveryWaitsForSomewhereToGo(t *testing.T) {
	t.Parallel()
	s := serve(fixture.WithWorkers(t, "w1"), recovering)
	s.failW1()
	s.AwaitNotServed(app, "NoEligibleNode", "instance failed")
	require.Empty(t, s.OxideWrites())
	s.AddNode("w2")
	s.AwaitHolder(app, "w2")
}
