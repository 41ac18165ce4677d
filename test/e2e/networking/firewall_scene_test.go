package networking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

const (
	appOnW1 = "web/app tcp 443 on w1 from anywhere"
	appOnW2 = "web/app tcp 443 on w2 from anywhere"
)

var firewallOn = fixture.Settings(quickResync + "firewall: {enabled: true}")

// managed has nodes w1 and w2 and a controller that manages the firewall.
func managed(t *testing.T) *fixture.Env {
	t.Helper()
	env := fixture.Standard(t, firewallOn)
	t.Cleanup(func() { auditRuleWrites(env) })
	return env
}

// opened is managed with app served by w1, its port open, and the counts reset.
func opened(t *testing.T) *fixture.Env {
	t.Helper()
	env := managed(t)
	env.CreateService(app)
	env.AwaitServed(app, "w1")
	awaitOpenings(env, appOnW1)
	env.ResetCounts()
	return env
}

// auditRuleWrites checks what holds for every write in every test.
func auditRuleWrites(env *fixture.Env) {
	for _, write := range ruleWrites(env) {
		assert.Subset(env.T, names(write.Rules), []string{"allow-icmp", "allow-internal-inbound", "allow-ssh"})
		for _, rule := range slices.DeleteFunc(write.Rules, isForeign) {
			// To Oxide, an empty list means everything.
			assert.NotEmpty(env.T, rule.Targets, "targets of %s", rule.Name)
			assert.NotEmpty(env.T, rule.Filters.Ports, "ports of %s", rule.Name)
			assert.NotEmpty(env.T, rule.Filters.Protocols, "protocols of %s", rule.Name)
		}
	}
}

func ruleWrites(env *fixture.Env) []simctl.Write {
	return slices.DeleteFunc(fixture.Must(env.Sim.Writes())(env.T),
		func(write simctl.Write) bool { return write.Operation != simctl.FirewallRulesUpdate })
}

func rules(env *fixture.Env) []simctl.FirewallRule {
	return fixture.Must(env.Sim.FirewallRules(simctl.DefaultVPC))(env.T)
}

func isForeign(rule simctl.FirewallRule) bool { return !strings.HasPrefix(rule.Description, mark) }

func names(rules []simctl.FirewallRule) (names []string) {
	for _, rule := range rules {
		names = append(names, rule.Name)
	}
	return names
}

// openings describes each marked rule, like appOnW1.
func openings(rules []simctl.FirewallRule) (lines []string) {
	values := func(targets []simctl.Target, usual string) string {
		var values []string
		for _, target := range targets {
			values = append(values, strings.TrimPrefix(target.Type+":"+target.Value, usual+":"))
		}
		return strings.Join(values, ",")
	}
	for _, rule := range slices.DeleteFunc(slices.Clone(rules), isForeign) {
		_, service, _ := strings.Cut(rule.Description, " service=")
		service, _, _ = strings.Cut(service, " ")
		var protocols []string
		for _, protocol := range rule.Filters.Protocols {
			protocols = append(protocols, protocol.Type)
		}
		line := fmt.Sprintf("%s %s %s on %s from %s", service, strings.Join(protocols, ","), strings.Join(rule.Filters.Ports, ","),
			values(rule.Targets, "instance"), cmp.Or(values(rule.Filters.Hosts, "ip_net"), "anywhere"))
		if kind := rule.Status + " " + rule.Direction + " " + rule.Action; kind != "enabled inbound allow" {
			line += " (" + kind + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func awaitOpenings(env *fixture.Env, wanted ...string) {
	env.T.Helper()
	awaitList(env, "the rules", func() []string { return openings(rules(env)) }, wanted)
}

// awaitApplied waits for the rules in force on an instance, which may differ from those stored.
func awaitApplied(env *fixture.Env, instance string, wanted ...string) {
	env.T.Helper()
	awaitList(env, "the rules on "+instance, func() []string { return applied(env, instance) }, wanted)
}

func applied(env *fixture.Env, instance string) []string {
	return openings(fixture.Must(env.Sim.AppliedRules(instance))(env.T))
}

func ruleUpdateCalls(env *fixture.Env) int {
	return fixture.Must(env.Sim.Calls(simctl.FirewallRulesUpdate))(env.T)
}

func awaitRuleWrites(env *fixture.Env, count int) {
	env.T.Helper()
	fixture.Await(env, fmt.Sprintf("%d writes of the rules", count),
		func() (int, error) { return len(ruleWrites(env)), nil }, func(stored int) bool { return stored >= count })
}

// requireRulesAtRest lets the controller read the rules a few more times, and requires that it writes none.
func requireRulesAtRest(env *fixture.Env, wanted ...string) {
	env.T.Helper()
	before := len(ruleWrites(env))
	env.AwaitMoreCalls(3, simctl.FirewallRulesView)
	require.Len(env.T, ruleWrites(env), before)
	require.ElementsMatch(env.T, wanted, openings(rules(env)))
}

// editOurRules changes the marked rules as someone at the console would.
func editOurRules(env *fixture.Env, edit func(*simctl.FirewallRule)) {
	all := rules(env)
	for i := range all {
		if !isForeign(all[i]) {
			edit(&all[i])
		}
	}
	env.OK(env.Sim.SetFirewallRules(simctl.DefaultVPC, all...))
}

func foreignRule(name string) simctl.FirewallRule {
	return simctl.FirewallRule{
		Name: name, Description: "from Terraform", Status: "enabled", Direction: "inbound", Action: "deny", Priority: 10,
		Targets: []simctl.Target{{Type: "instance", Value: "db"}},
		Filters: simctl.FirewallFilters{Ports: []string{"5432"}},
	}
}
