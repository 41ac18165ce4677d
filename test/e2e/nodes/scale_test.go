package nodes_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

func TestOxideCallsDoNotGrowWithNotReadyNodes(t *testing.T) {
	t.Parallel()
	const total, unready = 200, 50
	env := fixture.New(t)
	name := func(i int) string { return fmt.Sprintf("w%03d", i) }
	for i := range total {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: name(i)})
	}
	// The address refresh, which does cost a call a Node, stays out of the count.
	env.StartController(fixture.Flags("--node-monitor-period=250ms", "--controllers=cloud-node-lifecycle-controller"))
	env.AwaitMoreCalls(1)

	env.ResetCounts()
	for i := range unready {
		// Half are partitioned, and half are stopped.
		if i%2 == 1 {
			env.OK(env.Sim.SetState(name(i), simctl.Stopped))
		}
		env.EditNode(name(i), notReady)
	}
	for i := 1; i < unready; i += 2 {
		env.AwaitNode(name(i), "to be tainted", isShutDown)
	}
	holdNodes(env, "stay untainted", isUp, name(0), name(unready-2))

	counters := fixture.Must(env.Sim.Counters())(t)
	require.Less(t, counters.Calls, unready/2, "after many passes over %d Nodes: %+v", unready, counters.ByOperation)
	require.Zero(t, counters.ByOperation[simctl.InstanceView].Calls)
}
