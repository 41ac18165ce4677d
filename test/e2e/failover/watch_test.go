package failover_test

import (
	"fmt"
	"testing"
	"time"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

func TestTheWatchCostsTheSameInAnyCluster(t *testing.T) {
	t.Parallel()
	const watchPeriod, callsPerPeriod = 2 * time.Second, 2
	for _, size := range []struct{ nodes, holders int }{{3, 2}, {40, 2}, {40, 20}} {
		t.Run(fmt.Sprintf("%d nodes, %d holders", size.nodes, size.holders), func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			node := func(i int) string { return fmt.Sprintf("w%02d", i) }
			for i := range size.nodes {
				env.AddInitialisedNode(simctl.InstanceSpec{Name: node(i)})
			}
			// The node controller reads every instance once as it starts, which is no part of the watch.
			env.StartController(noTimers, fixture.Flags("--controllers=service-lb-controller"))
			for i := range size.holders {
				env.ServeOn(node(i), "web/on-"+node(i))
			}

			began := time.Now()
			env.ResetCounts()
			fixture.Hold(env, "Oxide gets at most two calls a period", 2*watchPeriod,
				func() (int, error) { return env.Sim.Calls() },
				func(calls int) bool { return calls <= callsPerPeriod*(int(time.Since(began)/watchPeriod)+2) })

			last := node(size.holders - 1)
			env.OK(env.Sim.SetState(last, simctl.Stopped))
			env.AwaitHolder("web/on-"+last, node(size.holders))
		})
	}
}
