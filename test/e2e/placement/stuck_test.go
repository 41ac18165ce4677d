package placement_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestASecondAddressThatNoNodeAcceptsLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.EditNode("w1", notReady)
	first := env.ServeOn("w2", app)
	env.ResetCounts()
	env.OK(env.Sim.Fail(simctl.FloatingIPAttach, http.StatusBadRequest))

	env.EditService(app, requireDual)
	env.AwaitEvent(app, "NoEligibleNode")
	require.Equal(t, "w2", fixture.Must(env.Sim.FloatingIP(first.ID))(t).Holder)
	require.NotContains(t, env.OxideWrites(), "floating_ip_detach "+first.Name+" w2")

	env.OK(env.Sim.ClearFaults())
	awaitPublished(env, "w2", firstV4, firstV6)
}

func TestAnOptionalAddressThatNoNodeAcceptsDoesNotBlockADrain(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.EditNode("w1", notReady)
	env.ServeOn("w2", app)
	refusal := fixture.Must(env.Sim.AddFault(simctl.Fault{Operation: simctl.FloatingIPAttach, Status: http.StatusBadRequest}))(t)
	env.EditService(app, preferDual)
	awaitAddressCount(env, 2)
	optional := fixture.Must(env.Sim.FloatingIP(firstV6))(t)
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPAttach, FloatingIP: optional.ID, Status: http.StatusBadRequest}))
	env.OK(env.Sim.RemoveFault(refusal))

	env.EditNode("w2", testbed.Cordoned(true))
	awaitPublished(env, "w3", firstV4)
}

func TestAStuckReplacementLeavesTheOldAddressServingAndFailingOver(t *testing.T) {
	t.Parallel()
	for warning, trap := range map[string]func(*fixture.Env) error{
		"HolderFailed": func(env *fixture.Env) error { return env.Sim.SetState("w2", simctl.Failed) },
		"OxideWriteFailed": func(env *fixture.Env) error {
			return env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPDetach, Instance: "w2", Status: http.StatusServiceUnavailable})
		},
	} {
		t.Run(warning, func(t *testing.T) {
			t.Parallel()
			env := fixture.WithWorkers(t, "w1", "w2", "w3")
			addUsersAddress(env, "w2")
			env.EditNode("w2", notReady)
			env.OK(trap(env))
			env.StartController(noResync)
			old := env.ServeOn("w1", app)
			env.EditService(app, byName)
			env.AwaitEvent(app, warning)

			env.EditNode("w1", notReady)
			awaitPublished(env, "w3", old.IP)

			env.OK(env.Sim.ClearFaults())
			env.OK(env.Sim.SetState("w2", simctl.Stopped))
			awaitPublished(env, "w3", usersIP)
			awaitAddressCount(env, 1)
		})
	}
}

func TestAStuckReplacementMovesNoAddressOffAFullHolder(t *testing.T) {
	t.Parallel()
	const roomOnDualStack, replacement = 32, "2001:db8:1::77"
	env := fixture.New(t)
	for _, name := range []string{"w1", "w2", "w3"} {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: name, NICs: simctl.DualStack()})
	}
	takeRoom(env, "w1", roomOnDualStack-2)
	addV6Pool(env)
	fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "shop", IP: replacement, Holder: "w3"}))(t)
	env.OK(env.Sim.SetState("w3", simctl.Failed))
	env.StartController(noResync)
	v4 := env.ServeOn("w1", app, requireDual).IP
	awaitPublished(env, "w1", v4, firstV6)
	env.ResetCounts()

	env.EditService(app, testbed.Annotation("floating-ip", v4+","+replacement))
	env.AwaitEvent(app, "HolderFailed", replacement)
	env.HoldOnlyRefusedDetaches()

	env.OK(env.Sim.SetState("w3", simctl.Stopped))
	awaitPublished(env, "w2", v4, replacement)
}
