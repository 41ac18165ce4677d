// Package operations tests what an operator meets after installing: credentials, metrics and the subcommands.
package operations

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	app  = fixture.App
	hold = 3 * time.Second
	// quickResync ends inside loadBalancers, so a test can append more keys of that section.
	quickResync         = "loadBalancers:\n  resyncPeriod: 1s\n"
	upstreamDescription = fixture.UpstreamDescription

	requestsMetric = "oxide_ccm_api_requests_total"
	healthyMetric  = "oxide_ccm_credentials_healthy"
)

type options = []fixture.ControllerOption

func TestMain(m *testing.M) { fixture.Main(m) }

// startWatchful starts a controller with metrics, which looks at Oxide and at NotReady Nodes often.
func startWatchful(env *fixture.Env, more ...fixture.ControllerOption) {
	env.T.Helper()
	env.StartController(append(options{fixture.SecurePort(), fixture.Settings(quickResync), fixture.Flags("--node-monitor-period=500ms")}, more...)...)
}

// withNodes is a cluster of initialised Nodes in which no controller runs.
func withNodes(t *testing.T, names ...string) *fixture.Env {
	t.Helper()
	env := fixture.New(t)
	for _, name := range names {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: name})
	}
	return env
}

// serveEach gives each Service a port of its own, so that all fit on w1.
func serveEach(env *fixture.Env, keys ...string) map[string]simctl.FloatingIP {
	env.T.Helper()
	addresses := map[string]simctl.FloatingIP{}
	for i, key := range keys {
		env.CreateService(key, testbed.Ports(testbed.TCP(int32(8000+i))))
		addresses[key] = env.AwaitServed(key, "w1").FloatingIPs[0]
	}
	return addresses
}

// explain runs a subcommand, and fails if it tried to write to Oxide or to the cluster.
func explain(env *fixture.Env, subcommand string, with ...fixture.ControllerOption) testbed.Result {
	env.T.Helper()
	env.ResetCounts()
	result := env.Run(subcommand, with...)
	require.Empty(env.T, env.OxideWrites())
	require.Empty(env.T, env.KubernetesWrites())
	return result
}

// explainAs is explain with -o json. Standard output must be that one document.
func explainAs[T any](env *fixture.Env, subcommand string, with ...fixture.ControllerOption) (document T, exitCode int) {
	env.T.Helper()
	result := explain(env, subcommand, append(options{fixture.Flags("-o", "json")}, with...)...)
	require.NoError(env.T, json.Unmarshal([]byte(result.Stdout), &document), "%+v", result)
	return document, result.ExitCode
}

func is(wanted float64) func(float64) bool {
	return func(value float64) bool { return value == wanted }
}

func positive(value float64) bool { return value > 0 }
