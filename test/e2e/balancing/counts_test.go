package balancing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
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
