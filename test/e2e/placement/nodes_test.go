package placement_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAWarningCountsTheNodesByWhatRulesThemOut(t *testing.T) {
	t.Parallel()
	excluded := testbed.Label(corev1.LabelNodeExcludeBalancers, "")
	env := fixture.New(t)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1"}, excluded)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2"}, excluded)
	env.StartController(noResync)
	env.CreateService(app)
	requirePending(env, app, "NoEligibleNode", "0 of 2 nodes", "2 labelled "+corev1.LabelNodeExcludeBalancers)

	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w3"}, notReady)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w4", State: simctl.Stopped})
	env.CreateNode("metal", testbed.NoTaint(testbed.TaintUninitialized))
	requirePending(env, app, "NoEligibleNode", "0 of 5 nodes", "2 labelled", "1 NotReady", "1 instance stopped", "1 no Oxide provider ID")
	require.Empty(t, env.FloatingIPs())

	env.EditNode("w2", testbed.NoLabel(corev1.LabelNodeExcludeBalancers))
	env.AwaitHolder(app, "w2")
}

func TestTheAnnotationNarrowsNodeSelector(t *testing.T) {
	t.Parallel()
	edge, blue := testbed.Label("role", "edge"), testbed.Label("team", "blue")
	env := fixture.WithWorkers(t, "w1", "w2", "w3", "w4")
	env.EditNode("w1", blue)
	env.EditNode("w2", edge)
	env.EditNode("w3", edge, blue)
	env.StartController(fixture.Balancing("nodeSelector: role=edge", "resyncPeriod: 1h"))
	env.ServeOn("w2", other, tcp(80))
	env.ServeOn("w3", app, testbed.Annotation("node-selector", "team in (blue, green)"))

	// The annotation cannot reach a node that the setting rules out.
	env.CreateService("web/outside", tcp(81), testbed.Annotation("node-selector", "role!=edge"))
	requirePending(env, "web/outside", "NoEligibleNode", "4 not matched by the node selector")

	// A holder that no longer matches goes on serving until another node does.
	env.EditNode("w3", testbed.NoLabel("team"))
	env.AwaitEvent(app, "NoEligibleNode", "holder w3")
	env.AwaitHolder(app, "w3")
	env.EditNode("w4", edge, blue)
	env.AwaitHolder(app, "w4")
	env.AwaitEvent(app, "FloatingIPMoved", "NodeNotSelected")

	env.EditService(app, testbed.Annotation("node-selector", "!team"))
	env.AwaitHolder(app, "w2")
}

func TestAMalformedNodeSelectorPlacesAndMovesNothing(t *testing.T) {
	t.Parallel()
	malformed := testbed.Annotation("node-selector", "team in (blue")
	env := running(t, noResync, "w1", "w2")
	env.EditNode("w2", testbed.Label("team", "blue"))
	env.ServeOn("w2", app, testbed.Annotation("node-selector", "team=blue"))
	env.ResetCounts()

	env.CreateService(other, malformed)
	requirePending(env, other, "InvalidAnnotation", "oxide.computer/node-selector")
	env.EditService(app, malformed)
	env.AwaitEvent(app, "InvalidAnnotation", "oxide.computer/node-selector")
	env.AwaitHolder(app, "w2")
	require.Empty(t, env.OxideWrites())
}

func TestSpreadFillsNodesEvenlyAndNeverRebalances(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2", "w3")
	serveOnDistinctPorts(env, 6, fixture.Balancing("placement: spread"))
	awaitLoad(env, map[string]int{"w1": 2, "w2": 2, "w3": 2})

	env.EditNode("w1", notReady)
	awaitLoad(env, map[string]int{"w2": 3, "w3": 3})

	env.ResetCounts()
	env.EditNode("w1", testbed.Ready(corev1.ConditionTrue))
	env.HoldOxideWrites()
	env.ServeOn("w1", app)
}

func TestANodeTakesAddressesUpToOxidesLimit(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		w1   simctl.InstanceSpec
		room int
	}{
		"IPv4 only":            {simctl.InstanceSpec{Name: "w1"}, 32},
		"dual-stack NIC":       {simctl.InstanceSpec{Name: "w1", NICs: simctl.DualStack()}, 32},
		"with an ephemeral IP": {simctl.InstanceSpec{Name: "w1", EphemeralIPs: []string{"v4"}}, 31},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const ours = 3
			env := fixture.New(t)
			env.AddInitialisedNode(row.w1)
			takeRoom(env, "w1", row.room-ours)
			serveOnDistinctPorts(env, ours, noResync)
			awaitLoad(env, map[string]int{"w1": row.room})

			env.CreateService(app)
			requirePending(env, app, "NoEligibleNode", "no room for another external IP")
			env.AddNode("w2")
			env.AwaitHolder(app, "w2")
		})
	}
}

func TestServicesThatArriveTogetherOverflowToTheNextNode(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	serveOnDistinctPorts(env, 34, noResync)
	awaitLoad(env, map[string]int{"w1": 32, "w2": 2})
	require.Len(t, env.OxideWrites(), 2*34, "one create and one attach each")
}

func TestAnAttachThatAwaitsItsReplyTakesRoomOnlyOnce(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	takeRoom(env, "w1", 30)
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPAttach, AfterEffect: true, Hang: true, Times: 1}))
	env.StartController(quickResync)
	env.CreateService(app)
	awaitLoad(env, map[string]int{"w1": 31})
	env.AwaitMoreCalls(4, simctl.FloatingIPList)

	env.CreateService(other, tcp(8443))
	require.Equal(t, "w1", env.AwaitServed(other).Holder)
}

func TestPoolsAreKeptApartAndWarnedOfWhenTheyCannotBe(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1", "w2")
	fixture.Must(env.Sim.AddPool(simctl.PoolSpec{Name: "internal", Ranges: []string{"192.0.2.1-192.0.2.9"}}))(t)
	internal := testbed.Annotation("floating-ip-pool", "internal")
	env.ServeOn("w1", app)
	env.ServeOn("w2", "web/admin", tcp(8443), internal)
	env.ServeOn("w2", "web/metrics", tcp(9090), internal)
	require.Empty(t, env.Events(testbed.EventFilter{Reason: "PoolsShareNode"}))

	env.EditNode("w2", notReady)
	env.AwaitHolder("web/admin", "w1")
	require.Equal(t, corev1.EventTypeWarning, env.AwaitEvent("web/admin", "PoolsShareNode", "w1").Type)
}

// serveOnDistinctPorts starts a controller that finds all of the Services waiting.
func serveOnDistinctPorts(env *fixture.Env, count int32, settings fixture.ControllerOption) {
	env.T.Helper()
	for i := range count {
		env.CreateService(fmt.Sprintf("web/s%d", i), tcp(8000+i))
	}
	env.StartController(settings, fixture.Flags("--concurrent-service-syncs=8"))
}

func awaitLoad(env *fixture.Env, wanted map[string]int) {
	env.T.Helper()
	awaitAddresses(env, fmt.Sprintf("addresses by holder to be %v", wanted), func(all []simctl.FloatingIP) bool {
		load := map[string]int{}
		for _, address := range all {
			load[address.Holder]++
		}
		return maps.Equal(load, wanted)
	})
}
