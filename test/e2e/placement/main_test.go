// Package placement_test checks which address a Service gets, and on which node.
package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

const (
	app   = fixture.App
	other = "web/other"
)

var (
	notReady = testbed.Ready(corev1.ConditionFalse)

	// With noResync, whatever happens in a test has not waited for a resync.
	noResync    = fixture.Balancing("resyncPeriod: 1h")
	quickResync = fixture.Balancing("resyncPeriod: 1s")
)

// running has a controller, and initialised nodes of these names.
func running(t *testing.T, settings fixture.ControllerOption, nodes ...string) *fixture.Env {
	t.Helper()
	env := fixture.WithWorkers(t, nodes...)
	env.StartController(settings)
	return env
}

// takeRoom attaches floating IPs that belong to no Service.
func takeRoom(env *fixture.Env, holder string, count int) {
	env.T.Helper()
	for i := range count {
		fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: fmt.Sprintf("theirs-%d", i), Holder: holder}))(env.T)
	}
}

func tcp(port int32) testbed.ServiceOption { return testbed.Ports(testbed.TCP(port)) }

// requirePending waits until a Service says why it has no address.
func requirePending(env *fixture.Env, key, reason string, mentions ...string) {
	env.T.Helper()
	require.Empty(env.T, env.AwaitNotServed(key, reason, mentions...).Status.LoadBalancer.Ingress)
}

func awaitAddresses(env *fixture.Env, what string, wanted func([]simctl.FloatingIP) bool) []simctl.FloatingIP {
	env.T.Helper()
	return fixture.Await(env, what, env.Sim.FloatingIPs, wanted)
}

func awaitAddressCount(env *fixture.Env, count int) []simctl.FloatingIP {
	env.T.Helper()
	return awaitAddresses(env, "the number of floating IPs", func(all []simctl.FloatingIP) bool { return len(all) == count })
}
