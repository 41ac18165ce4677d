package nodes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestTheNodesIPFindsTheInstanceWhenNamesDoNot(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	addInstance(env, simctl.InstanceSpec{Name: "twin-a", Hostname: "twin"})
	twin := addInstance(env, simctl.InstanceSpec{Name: "twin-b", Hostname: "twin"})
	dual := addInstance(env, simctl.InstanceSpec{Name: "dual", NICs: simctl.DualStack()})
	plain := addInstance(env, simctl.InstanceSpec{Name: "plain"})
	env.CreateNode("twin", testbed.NodeIP(twin.PrimaryNIC().IPv4))
	env.CreateNode("by-pair", testbed.NodeIP(dual.PrimaryNIC().IPv6, dual.PrimaryNIC().IPv4))
	env.CreateNode("by-status", testbed.InternalIPs(plain.PrimaryNIC().IPv4))
	wanted := map[string]simctl.Instance{"twin": twin, "by-pair": dual, "by-status": plain}

	plan, check := env.Run("plan"), env.Run("check")
	require.Zero(t, check.ExitCode, check.Stdout)
	env.StartController()
	for node, instance := range wanted {
		require.Regexp(t, "initialise +"+node+" +as instance "+instance.Name, plan.Stdout)
		require.Regexp(t, node+" +instance "+instance.Name+" is running", check.Stdout)
		require.Equal(t, instance.ProviderID(), env.AwaitInitialised(node).Spec.ProviderID, node)
	}
}

func TestANameThatSettlesItWinsOverTheIPAndCostsNoList(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	named, other := addInstance(env, simctl.InstanceSpec{Name: "w1"}), addInstance(env, simctl.InstanceSpec{Name: "other"})
	env.CreateNode("w1", testbed.InternalIPs(other.PrimaryNIC().IPv4))
	env.StartController()

	require.Equal(t, named.ProviderID(), env.AwaitInitialised("w1").Spec.ProviderID)
	require.Zero(t, fixture.Must(env.Sim.Calls(simctl.SubnetNICList))(t))
}

func TestAnIPThatTwoVPCsHaveSettlesNothing(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	first := addInstance(env, simctl.InstanceSpec{Name: "first"})
	ip := first.PrimaryNIC().IPv4
	fixture.Must(env.Sim.AddVPC("lab"))(t)
	addInstance(env, simctl.InstanceSpec{Name: "second", NICs: []simctl.NICSpec{{VPC: "lab", IPv4: ip}}})
	env.CreateNode("worker", testbed.NodeIP(ip))

	env.AwaitEvent("worker", "AmbiguousInstance", "first, second", "IP")
	require.Contains(t, env.Run("check").Stdout, "first, second all have this Node's IP")
	require.True(t, isWaiting(env.Node("worker")))

	env.OK(env.Sim.DeleteInstance("second"))
	require.Equal(t, first.ProviderID(), env.AwaitInitialised("worker").Spec.ProviderID)
}

// The API server sets a Node's age, so the grace has to be waited out.
func TestANodeIsKeptWhileItsIPMatchesOrCannotBeLookedUp(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	stopped := addInstance(env, simctl.InstanceSpec{Name: "db", State: simctl.Stopped})
	// This keeps the Node that matches from getting a provider ID.
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.InstanceExternalIPList, Instance: "db", Status: 500}))
	unreadable := fixture.Must(env.Sim.AddFault(simctl.Fault{Operation: simctl.SubnetNICList, Status: 404}))(t)
	env.CreateNode("matched", notReady, testbed.NodeIP(stopped.PrimaryNIC().IPv4))
	env.CreateNode("unmatched", notReady, testbed.NodeIP("192.0.2.9"))
	created := env.CreateNode("no-ip", notReady).CreationTimestamp.Time
	env.AwaitEvent("unmatched", "OxideUnavailable")

	fixture.Hold(env, "the youngest Node outlasts most of its grace", time.Until(created.Add(40*time.Second)),
		func() (*corev1.Node, error) { return env.Cluster.Node(t.Context(), "no-ip") }, isWaiting)
	env.AwaitNodeGone("no-ip")
	holdNodes(env, "wait", isWaiting, "matched", "unmatched")
	require.Len(t, env.Events(testbed.EventFilter{Object: "unmatched", Reason: "OxideUnavailable"}), 1)

	env.OK(env.Sim.RemoveFault(unreadable))
	env.AwaitNodeGone("unmatched")
	env.AwaitNode("matched", "to be tainted", isShutDown)
	holdNodes(env, "wait", isWaiting, "matched")
}

func TestTheHostnameAddressIsLowerCase(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	addInstance(env, simctl.InstanceSpec{Name: "db", Hostname: "DB-01"})
	env.CreateNode("db-01")
	env.StartController()

	require.Equal(t, []string{"db-01"}, testbed.NodeAddresses(env.AwaitInitialised("db-01"), corev1.NodeHostName))
}
