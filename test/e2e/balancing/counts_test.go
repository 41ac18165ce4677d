package balancing_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAddressesGoToNodesThatAGroupKeepsApartAndFollowTheCount(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3")
	group := simctl.AntiAffinityGroupSpec{Name: "apart", Policy: simctl.PolicyFail, Members: []string{"w2", "w3"}}
	fixture.Must(env.Sim.AddAntiAffinityGroup(group))(t)
	env.CreateService(app, count("2"))
	env.StartController()
	two := env.AwaitHolders(app, "w2", "w3").Addresses

	env.EditService(app, count("4"))
	require.Subset(t, env.AwaitHolders(app, "w1", "w2", "w3").Addresses, two)
	env.AwaitEvent(app, "NoEligibleNode", "add a node")

	t.Log("an address with nowhere to go leaves the status, and a new controller brings it back")
	env.ResetCounts()
	env.EditNode("w3", notReady)
	env.AwaitHolders(app, "w1", "w2")
	env.OK(env.Controller.Restart())
	env.EditNode("w3", ready)
	require.Subset(t, env.AwaitHolders(app, "w1", "w2", "w3").Addresses, two)
	require.Empty(t, env.OxideWrites())

	env.EditService(app, count("1"))
	require.Equal(t, two[:1], env.AwaitHolder(app, "w2").Addresses)
	fixture.Await(env, "the others' release", env.Sim.FloatingIPs, func(all []simctl.Address) bool { return len(all) == 1 })
}

func TestSeveralAddressesAreServedThoughGroupsCannotBeRead(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.OK(env.Sim.Fail(simctl.AntiAffinityGroupList, 403))
	env.StartController()
	env.CreateService(app, count("2"))
	env.AwaitHolders(app, "w1", "w2")
	env.AwaitFaults(1)

	env.RemoveService(app)
	require.Empty(t, env.FloatingIPs())
}

func TestADownAddressLeavesTheStatusThoughTheControllerStartedWithoutOxide(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.CreateService(app, count("2"))
	env.StartController()
	both := env.AwaitHolders(app, "w1", "w2").Addresses
	env.OK(env.Sim.Fail(simctl.AllOperations, 503))
	env.OK(env.Controller.Restart())

	env.EditNode("w1", notReady)
	env.AwaitService(app, "to list only the address on w2", func(service *corev1.Service) bool {
		return slices.Equal(testbed.FloatingIPs(service), []string{both[1].IP})
	})

	env.EditNode("w1", ready)
	env.OK(env.Sim.ClearFaults())
	require.ElementsMatch(t, both, env.AwaitHolders(app, "w1", "w2").Addresses)
}
