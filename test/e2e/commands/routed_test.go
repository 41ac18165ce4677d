package commands

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestCheckPlanAndAddressesFollowARoutedService(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.CreateService(fixture.App, testbed.Routed())
	says := func(subcommand string, exitCode int, pattern string, flags ...string) {
		t.Helper()
		env.ResetCounts()
		result := env.Run(subcommand, fixture.Flags(flags...))
		require.Equal(t, exitCode, result.ExitCode, "%+v", result)
		require.Regexp(t, pattern, result.Stdout)
		require.Empty(t, env.OxideWrites())
	}
	says("plan", 0, `create +web/app +external subnet kubernetes-web-app .*\nattach +web/app +the new IPv4 address to w1\n$`)
	says("check", 0, `SKIP +subnet-pool +\(default\) .*silo viewer`)

	env.StartController()
	ip := env.AwaitHolder(fixture.App, "w1").Addresses[0].IP
	env.Controller.Stop()
	says("plan", 0, `^Starting now would change nothing`)
	says("addresses", 0, ip+` +kubernetes-web-app +web/app +w1 +serving +\S+ +routed\n`)
	says("addresses", 0, ip+` +kubernetes-web-app +web/app +w1 +attached +\S+ +routed\n`, "--no-cluster")
	says("check", 1, `FAIL +firewall +web/app +the VPC firewall closes TCP/443 on w1`)
	env.EditService(fixture.App, testbed.Ports(testbed.TCP(22)))
	says("check", 0, `OK +firewall +web/app `)

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	says("plan", 0, `move +web/app +`+ip+` from w1 to w2`)
	says("addresses", 0, ip+` .* w1 +stranded `)

	env.EditService(fixture.App, testbed.Annotation("address-mode", "nat"))
	says("plan", 0, `(?s)create +web/app +floating IP .*attach +web/app +the new .*release +web/app +`+ip)

	env.OK(env.Cluster.ForceDeleteService(t.Context(), fixture.App))
	says("addresses", 0, ip+` .* orphaned `)

	env.OK(env.Sim.Fail(simctl.ExternalSubnetList, 403))
	says("addresses", 1, `External subnets are left out.*403`)
	says("addresses", 1, `External subnets are left out.*403`, "--no-cluster")
}
