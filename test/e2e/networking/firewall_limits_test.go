package networking

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	maxRules   = 1024
	maxEntries = 256
)

// fillVPC adds foreign rules up to Oxide's limit.
func fillVPC(env *fixture.Env) {
	var filler []simctl.FirewallRule
	for i := len(rules(env)); i < maxRules; i++ {
		filler = append(filler, foreignRule(fmt.Sprintf("filler-%d", i)))
	}
	env.OK(env.Sim.AddFirewallRules(simctl.DefaultVPC, filler...))
}

func TestAFullVPCWarnsTheNewcomerAndStillFailsOver(t *testing.T) {
	t.Parallel()
	env := opened(t)
	fillVPC(env)
	env.CreateService("web/late", testbed.Ports(testbed.TCP(80)))
	env.AwaitServed("web/late", "w1")
	env.AwaitEvent("web/late", "FirewallIncomplete", "1024")

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	awaitOpenings(env, appOnW2)
	env.DeleteService(app)
	awaitOpenings(env, "web/late tcp 80 on w2 from anywhere")
	require.Len(t, rules(env), maxRules)
	for _, write := range ruleWrites(env) {
		require.True(t, write.Applied, "Oxide refused a write of %d rules", len(write.Rules))
	}
}

func TestInAFullVPCANewProtocolDoesNotCloseTheOpenOne(t *testing.T) {
	t.Parallel()
	env := managed(t)
	const dns = "web/dns udp 53 on w1 from anywhere"
	env.CreateService("web/dns", testbed.Ports(testbed.UDP(53)))
	awaitOpenings(env, dns)
	fillVPC(env)

	env.EditService("web/dns", testbed.Ports(testbed.UDP(53), testbed.TCP(53)))
	env.AwaitEvent("web/dns", "FirewallIncomplete", "1024")
	require.Equal(t, []string{dns}, openings(rules(env)))
}

func TestListsOverTheLimitAreCutWithAWarning(t *testing.T) {
	t.Parallel()
	env := managed(t)
	var ports []corev1.ServicePort
	var numbers, ranges []string
	for i := range int32(maxEntries + 1) {
		// Neighbours would be folded into one entry.
		ports, numbers = append(ports, testbed.TCP(1000+2*i)), append(numbers, fmt.Sprint(1000+2*i))
		ranges = append(ranges, fmt.Sprintf("10.%d.%d.0/25", i/256, i%256))
	}
	env.CreateService(app, testbed.Ports(slices.Clone(ports[:maxEntries])...), testbed.SourceRanges(ranges[:maxEntries]...),
		func(service *corev1.Service) { service.Spec.AllocateLoadBalancerNodePorts = new(false) })
	full := fmt.Sprintf("web/app tcp %s on w1 from %s", strings.Join(numbers[:maxEntries], ","), strings.Join(ranges[:maxEntries], ","))
	env.AwaitServed(app, "w1")
	awaitOpenings(env, full)
	require.Empty(t, env.Events(testbed.EventFilter{Reason: "FirewallIncomplete"}))

	env.EditService(app, testbed.Ports(ports...), testbed.SourceRanges(ranges...))
	env.AwaitEvent(app, "FirewallIncomplete", "257 source ranges", "256")
	env.AwaitEvent(app, "FirewallIncomplete", "257 TCP port", "256")
	requireRulesAtRest(env, full)
}
