package nodes_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestADeadNodeIsDeletedOnceItIsNotReady(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	env.OK(env.Sim.DeleteInstance("w1"))
	holdNodes(env, "stay", isUp, "w1")

	env.EditNode("w1", testbed.Ready(corev1.ConditionUnknown))
	env.AwaitNodeGone("w1")
	require.True(t, testbed.IsInitialised(env.Node("w2")))
}

func TestANodeIsKeptWhileOxideCannotBeBelieved(t *testing.T) {
	t.Parallel()
	inject := func(fault simctl.Fault) func(*simctl.Sim) error {
		return func(sim *simctl.Sim) error { return sim.Inject(fault) }
	}
	for name, spoil := range map[string]func(*simctl.Sim) error{
		"expired token": func(sim *simctl.Sim) error { return sim.RevokeToken(simctl.DefaultToken) },
		"lost project": func(sim *simctl.Sim) error {
			return sim.SetRole(simctl.DefaultToken, simctl.DefaultProject, simctl.NoRole)
		},
		"503":                inject(simctl.Fault{Status: http.StatusServiceUnavailable}),
		"proxy's 502 page":   inject(simctl.Fault{HTML: true}),
		"proxy's 404 page":   inject(simctl.Fault{HTML: true, Status: http.StatusNotFound}),
		"proxy's login page": inject(simctl.Fault{HTML: true, Status: http.StatusOK}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.Standard(t, fixture.Brisk())
			env.OK(spoil(env.Sim))
			// w2 is really dead, so its deletion afterwards shows that only the fault kept the Nodes.
			env.OK(env.Sim.DeleteInstance("w2"))
			env.EditNode("w1", notReady)
			env.EditNode("w2", notReady)

			env.AwaitMoreCalls(2, simctl.InstanceList, simctl.InstanceView)
			holdNodes(env, "stay", isUp, "w1", "w2")

			env.OK(env.Sim.ClearFaults())
			env.OK(env.Sim.RestoreToken(simctl.DefaultToken))
			env.OK(env.Sim.SetRole(simctl.DefaultToken, simctl.DefaultProject, simctl.Collaborator))
			env.AwaitNodeGone("w2")
			require.True(t, isUp(env.Node("w1")))
		})
	}
}

func TestTheWrongProjectNeverDeletesANode(t *testing.T) {
	t.Parallel()
	for name, peer := range map[string]corev1.ConditionStatus{
		"another Node is Ready": corev1.ConditionTrue,
		"no Node is Ready":      corev1.ConditionUnknown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1"}, notReady)
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2"}, testbed.Ready(peer))
			fixture.Must(env.Sim.AddProject("staging"))(t)
			addInstance(env, simctl.InstanceSpec{Name: "w1", Project: "staging"})
			token := fixture.Must(env.Sim.AddToken(simctl.TokenSpec{Projects: map[string]simctl.Role{"staging": simctl.Collaborator}}))(t)
			env.StartController(fixture.Brisk(), fixture.Oxide(testbed.Credentials{Host: env.Sim.URL, Token: token, Project: "staging"}))

			env.AwaitEvent("w1", "ProjectMismatch", "staging")
			holdNodes(env, "stay", isUp, "w1", "w2")
		})
	}
}

func TestForeignNodesAreNeitherDeletedNorHolders(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	untainted := testbed.NoTaint(testbed.TaintUninitialized)
	env.CreateNode("a-metal-down", untainted, notReady)
	env.CreateNode("a-rke-down", untainted, testbed.ProviderID("rke2://a-1"), notReady)
	// A namesake instance must not make these ours.
	env.AddNode("a-metal", untainted, testbed.InternalIPs("192.0.2.1"))
	env.AddNode("a-rke", untainted, testbed.InternalIPs("192.0.2.2"), testbed.ProviderID("rke2://a-2"))

	env.CreateService(fixture.App)
	env.AwaitServed(fixture.App, "w1")
	holdNodes(env, "stay", isUp, "a-metal-down", "a-rke-down")
	require.Equal(t, []string{"192.0.2.1"}, internalIPs(env.Node("a-metal")))
	require.Equal(t, []string{"192.0.2.2"}, internalIPs(env.Node("a-rke")))
	require.Empty(t, env.Node("a-metal").Spec.ProviderID)
}

// The API server sets a Node's age, so the grace has to be waited out.
func TestAnUnmatchedNodeIsDeletedAfterAGraceAndOthersOutliveIt(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	addInstance(env, simctl.InstanceSpec{Name: "twin-a", Hostname: "ambiguous"})
	addInstance(env, simctl.InstanceSpec{Name: "twin-b", Hostname: "ambiguous"})
	env.CreateNode("ambiguous", notReady)
	env.CreateNode("bare-metal", notReady, testbed.NoTaint(testbed.TaintUninitialized))
	env.CreateNode("still-ready")
	created := env.CreateNode("ghost", notReady).CreationTimestamp.Time
	env.AwaitWarning("ghost", "no instance")

	fixture.Hold(env, "the Node outlasts most of its grace", time.Until(created.Add(40*time.Second)),
		func() (*corev1.Node, error) { return env.Cluster.Node(t.Context(), "ghost") }, isWaiting)
	env.AwaitNodeGone("ghost")
	holdNodes(env, "stay", isUp, "ambiguous", "bare-metal", "still-ready")
}

func TestOnlyAnInstanceThatIsDownGivesTheShutdownTaint(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	down := []simctl.RunState{simctl.Stopped, simctl.Failed}
	up := []simctl.RunState{simctl.Running, simctl.Rebooting, simctl.Migrating}
	for _, state := range append(down, up...) {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: string(state), State: state}, notReady)
	}
	env.StartController(fixture.Brisk())

	env.AwaitNode("stopped", "to be tainted", isShutDown)
	env.AwaitNode("failed", "to be tainted", isShutDown)
	holdNodes(env, "stay untainted", isUp, "running", "rebooting", "migrating")

	env.OK(env.Sim.SetState("running", simctl.Stopped))
	env.OK(env.Sim.SetState("stopped", simctl.Running))
	env.EditNode("stopped", testbed.Ready(corev1.ConditionTrue))
	env.AwaitNode("stopped", "to lose the taint", isUp)
	env.AwaitNode("running", "to be tainted", isShutDown)
	require.True(t, isShutDown(env.Node("failed")))
}
