package operations

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

type planRow struct{ Action, Object, Detail string }

type planReport struct{ Changes, Warnings []planRow }

func plan(env *fixture.Env, with ...fixture.ControllerOption) planReport {
	env.T.Helper()
	report, exitCode := explainAs[planReport](env, "plan", with...)
	require.Zero(env.T, exitCode)
	return report
}

func TestStartingDoesWhatPlanSaid(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1", "w2", "w3")
	kept := publishAsUpstream(env, "web/kept", testbed.Ports(testbed.TCP(80)))
	moved := publishAsUpstream(env, "web/moved", testbed.Ports(testbed.TCP(81)), testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyLocal))
	env.SetEndpoints("web/moved", testbed.Endpoint{Node: "w3"})
	released := publishAsUpstream(env, "web/released", testbed.Ports(testbed.TCP(82)))
	env.DeleteService("web/released")
	// Its port is taken on w1.
	env.CreateService("web/new", testbed.Ports(testbed.TCP(80)))
	env.CreateService("web/classed", testbed.LoadBalancerClass("example.com/other"))
	env.CreateService("web/typo", testbed.Annotation("oxide.computer/floating-ip-version", "v5"))
	fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "bastion", Holder: "w2"}))(t)

	report := plan(env)
	named := func(address simctl.FloatingIP) string { return address.IP + " (" + address.Name + ")" }
	details := map[string]string{}
	for _, row := range report.Changes {
		details[row.Action+" "+row.Object] += row.Detail
	}
	require.Contains(t, details["move web/moved"], moved.IP+" from w1 to w3")
	delete(details, "move web/moved")
	delete(details, "adopt web/released") // Whether it is marked on its way out does not matter.
	require.Equal(t, map[string]string{
		"adopt web/kept":       named(kept),
		"adopt web/moved":      named(moved),
		"create web/new":       "floating IP kubernetes-web-new with an address from the default IPv4 pool",
		"attach web/new":       "the new IPv4 address to w2",
		"release web/released": named(released),
	}, details)
	require.Len(t, report.Warnings, 1)
	require.Equal(t, "web/typo", report.Warnings[0].Object)
	require.Regexp(t, `(?m)^move +web/moved +`+moved.IP, explain(env, "plan").Stdout)

	env.StartController()
	env.AwaitServed("web/moved", "w3")
	env.AwaitServed("web/new", "w2")
	env.AwaitServiceGone("web/released")
	env.AwaitEvent("web/kept", "FloatingIPAdopted")
	env.AwaitEvent("web/typo", "InvalidAnnotation", "v5")
	env.HoldServed("web/kept", "w1", hold)
	env.Controller.Stop()

	calls := map[string][]simctl.Operation{
		"adopt":   {simctl.FloatingIPUpdate},
		"move":    {simctl.FloatingIPDetach, simctl.FloatingIPAttach},
		"create":  {simctl.FloatingIPCreate},
		"attach":  {simctl.FloatingIPAttach},
		"release": {simctl.FloatingIPDetach, simctl.FloatingIPDelete},
	}
	said, done := map[string][]simctl.Operation{}, map[string][]simctl.Operation{}
	for _, row := range report.Changes {
		name := "kubernetes-web-" + row.Object[len("web/"):]
		said[name] = append(said[name], calls[row.Action]...)
	}
	for _, write := range fixture.Must(env.Sim.Writes())(t) {
		done[write.Object] = append(done[write.Object], write.Operation)
	}
	require.Equal(t, said, done)
	require.Contains(t, explain(env, "plan").Stdout, "would change nothing")
}

// Before a first install every Node is still tainted, and starting initialises them.
func TestPlanOnANewCluster(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.AddNode("w1")
	env.CreateService(app)
	report := plan(env, fixture.Flags("--cluster-name=prod"))
	require.Empty(t, report.Warnings)
	require.Subset(t, report.Changes, []planRow{
		{"create", app, "floating IP prod-web-app with an address from the default IPv4 pool"},
		{"attach", app, "the new IPv4 address to w1"},
	})
}

func TestPlanFollowsTheSettings(t *testing.T) {
	t.Parallel()
	env := fixture.Served(t)
	_, orphan := leaveBehind(env)
	require.Empty(t, plan(env).Changes)

	changes := plan(env, fixture.Settings("loadBalancers: {orphans: release}\nfirewall: {enabled: true}")).Changes
	require.Len(t, changes, 2)
	require.Equal(t, planRow{"release", "old/lost", "the orphan " + orphan.IP + " (" + orphan.Name + "), after its grace period"}, changes[0])
	require.Equal(t, "add-rule", changes[1].Action)
	require.Contains(t, changes[1].Detail, "allow tcp 443 on w1 from anywhere")
}

func TestSubcommandsFailRatherThanShowAnEmptyAnswer(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1")
	publishAsUpstream(env, app)
	_, wrong := elsewhere["project"](env)
	for _, c := range []struct {
		subcommand, says string
		with             fixture.ControllerOption
	}{
		{"plan", "give --kubeconfig", fixture.Flags("--kubeconfig=")},
		{"plan", "check OXIDE_HOST", fixture.Setenv("OXIDE_HOST", refusingHost(env))},
		{"plan", "did you mean loadBalancers", fixture.Settings("loadbalancers: {}")},
		{"addresses", "none of this cluster's instances", fixture.Oxide(wrong)},
		{"addresses", "replace it", fixture.Setenv("OXIDE_TOKEN", "oxide-token-00000000")},
		{"addresses", "cannot read the cluster", fixture.Flags("--kubeconfig=" + t.TempDir() + "/absent")},
		{"check", "table or json", fixture.Flags("-o", "yaml")},
	} {
		result := explain(env, c.subcommand, c.with)
		require.Equal(t, 1, result.ExitCode, "%+v", result)
		require.Empty(t, result.Stdout)
		require.Contains(t, result.Stderr, c.says)
	}
}
