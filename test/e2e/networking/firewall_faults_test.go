package networking

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestABrokenFirewallStopsNoFailoverAndIsReported(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]simctl.Fault{
		"write hangs":        {Operation: simctl.FirewallRulesUpdate, Hang: true, Status: 500},
		"write fails":        {Operation: simctl.FirewallRulesUpdate, Status: 500},
		"read fails":         {Operation: simctl.FirewallRulesView, Status: 503},
		"read finds nothing": {Operation: simctl.FirewallRulesView, Status: 404},
		"read is not JSON":   {Operation: simctl.FirewallRulesView, Status: 200, HTML: true},
		"read is cut off":    {Operation: simctl.FirewallRulesView, DropConnection: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := opened(t)
			env.OK(env.Sim.Inject(fault))
			env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
			env.AwaitServed(app, "w2")
			if fault.Hang {
				require.NotContains(t, env.Controller.Output(), "may not have reached every sled", "the failover waited for the write to time out")
			}
			env.AwaitEvent(app, "FirewallFailed")
			if fault.Operation == simctl.FirewallRulesView {
				require.Empty(t, ruleWrites(env))
			}

			env.OK(env.Sim.ClearFaults())
			awaitOpenings(env, appOnW2)
		})
	}
}

func TestAWriteWhoseReplyIsLostIsRepeatedUntilOneSucceeds(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]simctl.Fault{"dropped": {DropConnection: true}, "500": {Status: 500}, "503": {Status: 503}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := opened(t)
			fault.Operation, fault.AfterEffect = simctl.FirewallRulesUpdate, true
			env.OK(env.Sim.Inject(fault))
			env.EditService(app, testbed.Ports(testbed.TCP(80)))
			awaitOpenings(env, "web/app tcp 80 on w1 from anywhere")
			env.AwaitEvent(app, "FirewallFailed", "stored", "repeated")

			env.OK(env.Sim.ClearFaults())
			awaitRuleWrites(env, 2)
			requireRulesAtRest(env, "web/app tcp 80 on w1 from anywhere")
		})
	}
}

func TestAWriteThatHangsUnstoredIsSentAgainBeforeItTimesOut(t *testing.T) {
	t.Parallel()
	for _, requests := range []int{4, 32} {
		t.Run(fmt.Sprint(requests, " requests"), func(t *testing.T) {
			t.Parallel()
			env := fixture.Served(t, fixture.Settings(fmt.Sprintf("firewall: {enabled: true}\noxide: {maxConcurrentRequests: %d}", requests)), fixture.SecurePort())
			awaitOpenings(env, appOnW1)
			release := hang(env, simctl.Fault{Operation: simctl.FirewallRulesUpdate, Times: 1})
			env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
			awaitApplied(env, "w2", appOnW2)
			requireNoTimeout(env)

			// The lost write is stored after all, with rules that are out of date.
			stored := len(ruleWrites(env))
			release()
			fixture.Await(env, "the late write", func() (int, error) { return len(ruleWrites(env)), nil }, func(now int) bool { return now > stored })
			awaitOpenings(env, appOnW2)
		})
	}
}

func TestOnASlowRackASlowWriteIsNotTakenForLost(t *testing.T) {
	t.Parallel()
	env := opened(t)
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FirewallRulesView, AfterEffect: true, Delay: 3 * time.Second}))
	// Lets a read end that began before the fault.
	env.AwaitFaults(1)
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FirewallRulesUpdate, Delay: 4 * time.Second}))
	wanted := openPort(env, 80)
	awaitOpenings(env, wanted)

	env.OK(env.Sim.ClearFaults())
	requireRulesAtRest(env, wanted)
	require.Equal(t, 1, ruleUpdateCalls(env))
	requireNoWriteGivenUp(env)
}

func TestARefusedWriteIsRetriedOnlyAfterAFreshRead(t *testing.T) {
	t.Parallel()
	env := opened(t)
	release := hang(env, simctl.Fault{Operation: simctl.FirewallRulesUpdate, Status: 503})
	env.EditService(app, testbed.Ports(testbed.TCP(80)))
	env.AwaitFaults(1)
	env.OK(env.Sim.AddFirewallRules(simctl.DefaultVPC, foreignRule("db")))
	release()

	awaitOpenings(env, "web/app tcp 80 on w1 from anywhere")
	require.Contains(t, rules(env), foreignRule("db"))
}

func TestAWriteThatSomeoneOverwroteIsNoticed(t *testing.T) {
	t.Parallel()
	env := managed(t)
	theirs := append(rules(env), foreignRule("db"))
	release := hang(env, simctl.Fault{Operation: simctl.FirewallRulesUpdate, AfterEffect: true})
	env.CreateService(app)
	awaitOpenings(env, appOnW1)
	env.AwaitServed(app, "w1")
	env.OK(env.Sim.SetFirewallRules(simctl.DefaultVPC, theirs...))
	// Holding the second write keeps the first one's verdict in view.
	releaseSecond := hang(env, simctl.Fault{Operation: simctl.FirewallRulesUpdate})
	release()

	env.AwaitEvent(app, "FirewallFailed", "another program")
	releaseSecond()
	awaitOpenings(env, appOnW1)
	require.Subset(t, rules(env), theirs)
}

func TestChangesDuringARoundShareTheNextWrite(t *testing.T) {
	t.Parallel()
	env := managed(t)
	// A held write would be sent again after 2 s, so the read before it is held.
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FirewallRulesView, Hang: true}))
	var keys, wanted []string
	for port := int32(8000); port < 8010; port++ {
		key := fmt.Sprintf("web/s%d", port)
		env.CreateService(key, testbed.Ports(testbed.TCP(port)))
		keys, wanted = append(keys, key), append(wanted, fmt.Sprintf("%s tcp %d on w1 from anywhere", key, port))
	}
	for _, key := range keys {
		env.AwaitServed(key, "w1")
	}
	env.OK(env.Sim.ClearFaults())

	awaitOpenings(env, wanted...)
	require.LessOrEqual(t, len(ruleWrites(env)), 2)
}

func TestAWeakRoleIsNamedAndBlocksNothingElse(t *testing.T) {
	t.Parallel()
	env := managed(t)
	setRole(env, simctl.LimitedCollaborator)
	env.CreateService("web/brief", testbed.Ports(testbed.TCP(80)))
	env.CreateService(app)
	env.AwaitServed(app, "w1")
	env.AwaitEvent(app, "FirewallFailed", "role", "need collaborator")
	env.AwaitServed("web/brief", "w1")
	env.DeleteService("web/brief")
	env.AwaitServiceGone("web/brief")

	setRole(env, simctl.Collaborator)
	awaitOpenings(env, appOnW1)
}
