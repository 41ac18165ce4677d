package networking

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// killBystander kills a sled that has an instance in the VPC and no Node, so that every write hangs.
func killBystander(env *fixture.Env) {
	fixture.Must(env.Sim.AddInstance("db"))(env.T)
	env.OK(env.Sim.KillSled("db"))
}

// openPort gives app one port, and returns how its rule should read.
func openPort(env *fixture.Env, port int32) string {
	env.EditService(app, testbed.Ports(testbed.TCP(port)))
	return fmt.Sprintf("web/app tcp %d on w1 from anywhere", port)
}

// requireNoWriteGivenUp shows that nothing so far has waited for a write to time out.
func requireNoWriteGivenUp(env *fixture.Env) {
	env.T.Helper()
	require.Empty(env.T, env.Events(testbed.EventFilter{Reason: "FirewallFailed"}))
	require.NotContains(env.T, env.Controller.Output(), "may not have reached every sled")
}

func TestRulesThatASledRefusedAreWrittenUntilItHasThem(t *testing.T) {
	t.Parallel()
	env := opened(t)
	env.OK(env.Sim.SetSledRefusesRules("w1", true))
	wanted := openPort(env, 80)
	env.AwaitEvent(app, "FirewallFailed", "a sled may not have them")
	awaitRuleWrites(env, 2)
	require.Equal(t, []string{appOnW1}, applied(env, "w1"))

	env.OK(env.Sim.SetSledRefusesRules("w1", false))
	awaitApplied(env, "w1", wanted)
	requireRulesAtRest(env, wanted)
}

func TestADeadSledHoldsUpNoRuleAndNoMove(t *testing.T) {
	t.Parallel()
	env := fixture.Served(t, firewallOn, fixture.SecurePort())
	awaitOpenings(env, appOnW1)
	killBystander(env)
	awaitApplied(env, "w1", openPort(env, 80))
	awaitApplied(env, "w1", openPort(env, 81))

	env.EditNode("w1", testbed.Cordoned(true))
	env.AwaitServed(app, "w2")
	awaitApplied(env, "w2", "web/app tcp 81 on w2 from anywhere")
	requireNoTimeout(env)
}

// requireNoTimeout needs a controller with a SecurePort.
func requireNoTimeout(env *fixture.Env) {
	env.T.Helper()
	metrics := fixture.Must(env.Controller.Metrics(env.Context()))(env.T)
	_, hasRequests := metrics.Sum("oxide_ccm_api_requests_total")
	require.True(env.T, hasRequests)
	timedOut, _ := metrics.Sum("oxide_ccm_api_requests_total", `operation="vpc_firewall_rules_update"`, `outcome="no_reply"`)
	require.Zero(env.T, timedOut, "a rule waited for an earlier write to time out")
}

func TestADeletionDoesNotWaitForADeadSled(t *testing.T) {
	t.Parallel()
	env := opened(t)
	env.OK(env.Sim.KillSled("w2"))
	env.DeleteService(app)
	env.AwaitServiceGone(app)
	require.Empty(t, openings(rules(env)))
	requireNoWriteGivenUp(env)

	// The write is still owed, with no Service left to ask for it.
	env.OK(env.Sim.SetHangTime(0))
	env.AwaitLog("may not have reached every sled")
	require.Equal(t, []string{appOnW1}, applied(env, "w2"))
	env.OK(env.Sim.ReturnSled("w2", simctl.Unharmed))
	awaitApplied(env, "w2")
}

func TestWritesThatHungTogetherAreFollowedByOneAlone(t *testing.T) {
	t.Parallel()
	env := opened(t)
	killBystander(env)
	awaitOpenings(env, openPort(env, 80))
	wanted := openPort(env, 81)
	awaitOpenings(env, wanted)

	env.OK(env.Sim.ReturnSled("db", simctl.Unharmed))
	awaitRuleWrites(env, 3)
	awaitApplied(env, "db", wanted)
	requireRulesAtRest(env, wanted)
	requireNoWriteGivenUp(env)
}

func TestOnlySoManyWritesHangAtOnce(t *testing.T) {
	t.Parallel()
	env := fixture.Served(t, fixture.Settings("firewall: {enabled: true}\noxide: {maxConcurrentRequests: 8}"))
	awaitOpenings(env, appOnW1)
	killBystander(env)
	env.ResetCounts()
	awaitOpenings(env, openPort(env, 80))
	awaitOpenings(env, openPort(env, 81))
	wanted := openPort(env, 82)
	env.AwaitEvent(app, "FirewallFailed", "earlier writes still wait for a sled")
	require.Equal(t, 2, ruleUpdateCalls(env))

	env.OK(env.Sim.ReturnSled("db", simctl.Unharmed))
	awaitApplied(env, "db", wanted)
}
