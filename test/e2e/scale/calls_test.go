package scale_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestABurstOfNodesCostsOneCallEachAndSharedLists(t *testing.T) {
	t.Parallel()
	const (
		nodes = 300
		// The first lists of a burst come close together. A list takes two calls, the second for its empty page.
		firstLists, listsPerSecond = 30, 6
		// Nodes read their own NICs until it is clear that there are many, and again after a lull.
		firstNICReads, nicReadsPerSecond = 64, 2
		// An informer resync, or a stall of the machine, repeats the reads that the workers have in hand.
		workers, repeats = 32, 4
	)
	env := fixture.Standard(t)
	meter := startMeter(env)
	joinNodes(env, "node", nodes)

	counters, seconds := meter.read()
	own := counters.ByOperation[simctl.InstanceExternalIPList].Calls
	assert.GreaterOrEqual(t, own, nodes, "each Node's external IPs are read")
	assert.LessOrEqual(t, own, nodes+workers*repeats, "external-IP calls")
	single := counters.ByOperation[simctl.InstanceNICList].Calls + counters.ByOperation[simctl.InstanceView].Calls
	assert.LessOrEqual(t, single, firstNICReads+nicReadsPerSecond*seconds, "other calls about one instance")
	assert.LessOrEqual(t, counters.Calls-own-single, firstLists+listsPerSecond*seconds, "shared lists")
	assert.Zero(t, counters.Writes)
}

func TestAServiceCostsAtMostThreeCalls(t *testing.T) {
	t.Parallel()
	const services = 80
	env := fixture.Served(t)
	env.AwaitInitialised(env.AddNode("w3").Name)
	meter := startMeter(env)
	serveServices(env, services)

	counters, seconds := meter.read()
	assert.Equal(t, services, counters.ByOperation[simctl.FloatingIPCreate].Calls)
	assert.Equal(t, services, counters.ByOperation[simctl.FloatingIPAttach].Calls)
	assert.Equal(t, 2*services, counters.Writes)
	assert.LessOrEqual(t, counters.Calls, 3*services+idleCallsPerSecond*seconds)
}

// unhurried keeps the controller from saying, in the middle of a count, that these Services have no pods.
var unhurried = fixture.Balancing("settleTime: 1h")

func TestAFailoverCostsTwoCallsAndTwoStatusWritesAnAddress(t *testing.T) {
	t.Parallel()
	const services = 32
	env := fixture.Standard(t, unhurried)
	keys := serveServices(env, services)
	awaitLastWrite(env)
	meter := startMeter(env)
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	for _, key := range keys {
		env.AwaitServed(key, "w2")
	}

	counters, seconds := meter.read()
	assert.Equal(t, 2*services, counters.Writes)
	// A step that starts after the shared read has ended begins another.
	assert.LessOrEqual(t, counters.Calls, 2*services+services/4+idleCallsPerSecond*seconds)
	awaitLastWrite(env)
	if seconds < 5 {
		// One tells the data plane, and one says that it is done. A move that takes longer is reported in a third.
		assert.LessOrEqual(t, len(env.KubernetesWrites("services/status")), 2*services)
	}
}

func TestCallsAtRestDoNotGrowWithTheCluster(t *testing.T) {
	t.Parallel()
	// Many passes over the NotReady Nodes fit in a short rest.
	env := fixture.Served(t, unhurried, fixture.Flags("--node-monitor-period=200ms"))
	assertRests(env, "2 Nodes and a Service")

	for i := range 4 {
		env.AddNode(fmt.Sprintf("holder-%d", i))
	}
	joinNodes(env, "ready", 60)
	joinNodes(env, "not-ready", 60, testbed.Ready(corev1.ConditionFalse))
	serveServices(env, 60)
	assertRests(env, "126 Nodes, 60 of them NotReady, and 61 Services")
}

func TestNodesThatComeAndGoCostServicesNothing(t *testing.T) {
	t.Parallel()
	env := fixture.Served(t, unhurried)
	env.AwaitEvent(fixture.App, "EnsuredLoadBalancer")
	awaitLastWrite(env)
	aboutApp := testbed.EventFilter{Object: fixture.App}
	events := env.Events(aboutApp)
	assert.NotEmpty(t, events)
	env.ResetCounts()

	joinNodes(env, "x", 3)
	env.DeleteNode("x-000")
	awaitLastWrite(env)
	assert.Equal(t, events, env.Events(aboutApp))
	assert.Empty(t, env.KubernetesWrites("services", "services/status"))
}

// awaitLastWrite waits for Events too, which trail the work that they describe.
func awaitLastWrite(env *fixture.Env) {
	env.T.Helper()
	// Much longer than the lull that Events wait for.
	const quiet = 6 * time.Second
	writes, changed := -1, time.Now()
	fixture.Await(env, "the writes to end", func() (time.Duration, error) {
		if now := len(env.KubernetesWrites()); now != writes {
			writes, changed = now, time.Now()
		}
		return time.Since(changed), nil
	}, func(since time.Duration) bool { return since > quiet })
}

// assertRests holds any cluster to one limit, far below a call for each Node or Service.
func assertRests(env *fixture.Env, cluster string) {
	env.T.Helper()
	const (
		window = 6 * time.Second
		// Any window may contain one round of the slow timers.
		slowTimers = 4
	)
	awaitLastWrite(env)
	meter := startMeter(env)
	fixture.Hold(env, "nothing is written to Kubernetes", window,
		func() ([]testbed.Request, error) { return env.Cluster.Writes() },
		func(writes []testbed.Request) bool { return len(writes) == 0 })
	counters, seconds := meter.read()
	assert.LessOrEqual(env.T, counters.Calls, slowTimers+idleCallsPerSecond*seconds, "calls with "+cluster)
	assert.Positive(env.T, counters.Calls, "the holders are still watched with "+cluster)
	assert.Empty(env.T, env.OxideWrites(), cluster)
}

func TestRequestsInFlightStayWithinTheSetting(t *testing.T) {
	t.Parallel()
	const limit = 4
	env := fixture.Standard(t, fixture.Settings(fmt.Sprintf("oxide: {maxConcurrentRequests: %d}", limit)))
	// Slow calls overlap if anything lets them.
	env.OK(env.Sim.SetLatency(100 * time.Millisecond))
	keys := serveServices(env, 16)

	// Failover goes ahead of bulk work, but not past the limit.
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	joinNodes(env, "x", 40)
	for _, key := range keys {
		env.AwaitServed(key, "w2")
	}
	peak := fixture.Must(env.Sim.Counters())(t).PeakInFlight
	assert.LessOrEqual(t, peak, limit)
	assert.Greater(t, peak, 1, "calls never overlapped, so the limit was not tested")
}
