package services_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

// lifeWrites is how many writes liveOneLife takes when nothing goes wrong.
const lifeWrites = 9

// liveOneLife creates app, moves it to another pool and deletes it, and calls disturb after asking for each.
func liveOneLife(env *fixture.Env, disturb func(done func() bool)) {
	holds := func(pool string) func() bool {
		return func() bool {
			all := env.FloatingIPs()
			return len(all) == 1 && all[0].Name == appName && all[0].Pool == pool && all[0].Holder != ""
		}
	}
	env.CreateService(app)
	disturb(holds("default"))
	awaitOnlyAddress(env, appName, "default")

	env.EditService(app, inPool("internal"))
	disturb(holds("internal"))
	awaitOnlyAddress(env, appName, "internal")

	env.DeleteService(app)
	disturb(func() bool { return len(env.FloatingIPs()) == 0 })
	env.AwaitServiceGone(app)
	require.Empty(env.T, env.FloatingIPs())

	made := 0
	for _, write := range writesOf(env, simctl.FloatingIPCreate) {
		if write.Applied {
			made++
		}
	}
	require.Equal(env.T, 2, made, "addresses made: %v", env.OxideWrites())
}

func TestLosingTheReplyToEveryWriteLeaksNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]simctl.Fault{
		"dropped connection": {DropConnection: true},
		"gateway timeout":    {HTML: true, Status: 504},
		"internal error":     {Status: 500},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newRack(t)
			fault.Operation, fault.AfterEffect = simctl.AllWrites, true
			env.OK(env.Sim.Inject(fault))
			env.StartController(fixture.Brisk())

			liveOneLife(env, func(func() bool) {})
			require.GreaterOrEqual(t, fixture.Must(env.Sim.Counters())(t).Faults, lifeWrites)
		})
	}
}

func TestDyingAfterEveryWriteLeaksNothing(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	// Each write takes effect, and the controller is killed while it waits for the reply.
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.AllWrites, AfterEffect: true, Hang: true}))
	env.StartController(fixture.Brisk())

	kills := 0
	liveOneLife(env, func(done func() bool) {
		for finished := false; !finished; kills++ {
			fixture.Await(env, fmt.Sprintf("write %d", kills+1), env.Sim.Writes, func(writes []simctl.Write) bool { return len(writes) > kills })
			env.Controller.Kill()
			finished = done()
			env.OK(env.Controller.Restart())
		}
	})
	require.GreaterOrEqual(t, kills, lifeWrites)
}
