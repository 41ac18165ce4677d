package routed_test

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

func TestRoutedServicesShareAPortFailOverAndAreRepaired(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.StartController(quickResync, fixture.SecurePort())
	address := env.ServeOn("w1", app, routed)
	require.Equal(t, address.IP+"/32", address.Block)
	require.Equal(t, []string{"external_subnet_create kubernetes-web-app", "external_subnet_attach kubernetes-web-app w1"}, env.OxideWrites())
	requireIngress(env, app, address.IP)
	env.ServeOn("w1", "web/other", routed, testbed.Ports(testbed.TCP(443), testbed.TCP(10256)))
	env.AwaitMetric("oxide_ccm_addresses", func(n float64) bool { return n == 2 }, `state="serving"`)

	t.Log("a restart changes nothing")
	env.Controller.Stop()
	env.ResetCounts()
	env.OK(env.Controller.Restart())
	env.AwaitMoreCalls(3, simctl.ExternalSubnetList)
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.KubernetesWrites("services"))
	env.RemoveService("web/other")
	require.Len(t, subnets(env), 1)

	t.Log("a failover is complete while no status can be written")
	env.ResetCounts()
	allowStatuses := env.RefuseStatusWrites()
	env.EditNode("w1", notReady)
	env.AwaitOxideWrites(fixture.MoveWrites(address, "w1", "w2")...)
	requireIngress(env, app, address.IP)
	allowStatuses()
	env.AwaitHolder(app, "w2")

	t.Log("changes in the console are undone")
	env.OK(env.Sim.ExternalSubnets().Detach(address.ID))
	env.AwaitHolder(app, "w2")
	env.OK(env.Sim.ExternalSubnets().Describe(address.ID, ""))
	env.AwaitEvent(app, "FloatingIPRepaired", "mark", address.IP)
	env.OK(env.Sim.ExternalSubnets().ForceDelete(address.ID))
	require.Equal(t, address.IP, env.AwaitHolder(app, "w2").Addresses[0].IP)

	env.RemoveService(app)
	require.Empty(t, subnets(env))
	require.Empty(t, env.FloatingIPs())
}

func TestRoutedAddressesAreBorrowedPinnedRetainedAndFoundOrphaned(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	lent := addSubnet(env, simctl.AddressSpec{Name: "lent", Description: "From Terraform", IP: "198.18.65.1"})
	addSubnet(env, simctl.AddressSpec{Name: "block", IP: "198.18.66.0", PrefixLength: 28})
	env.StartController()
	retain := testbed.Annotation("floating-ip-retain", "true")
	require.Equal(t, lent.ID, env.ServeOn("w1", "web/borrower", routed, testbed.Annotation("floating-ip-name", "lent")).ID)
	orphan := env.ServeOn("w1", "web/exact", routed, testbed.LoadBalancerIP("198.18.65.9"))
	require.Equal(t, "198.18.65.9", orphan.IP)
	kept := env.ServeOn("w1", app, routed, retain)
	env.CreateService("web/block", routed, testbed.Annotation("floating-ip-name", "block"))
	env.AwaitNotServed("web/block", "FloatingIPUnavailable", "block", "/32")
	env.CreateService("web/nat", testbed.Annotation("floating-ip-name", "lent"))
	env.AwaitNotServed("web/nat", "FloatingIPUnavailable", "address-mode: routed")

	env.ResetCounts()
	for _, key := range []string{"web/block", "web/nat", "web/borrower", app} {
		env.RemoveService(key)
	}
	require.Equal(t, []string{"external_subnet_detach lent w1", "external_subnet_detach " + kept.Name + " w1"}, env.OxideWrites())
	require.Contains(t, subnets(env), lent)

	t.Log("a new controller finds both the retained address and the orphan, though no Service says routed")
	env.Controller.Kill()
	env.OK(env.Cluster.ForceDeleteService(t.Context(), "web/exact"))
	env.StartController(quickResync)
	env.AwaitEvent("kube-system", "FloatingIPOrphaned", orphan.IP, "web/exact")
	require.Equal(t, kept.ID, env.ServeOn("w1", app, retain).ID)
}

func TestARoutedDualStackLocalServiceTakesItsFirewallRuleAlong(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	for _, name := range []string{"w2", "w3"} {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: name, NICs: simctl.DualStack()})
	}
	addSubnetPool(env, simctl.PoolSpec{Name: "six", Ranges: []string{"2001:db8:5::/120"}, Default: true})
	env.StartController(fixture.Settings("{firewall: {enabled: true}, loadBalancers: {addressMode: routed}}"))
	env.CreateService(app, testbed.Families(corev1.IPFamilyPolicyRequireDualStack, corev1.IPv6Protocol, corev1.IPv4Protocol),
		testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyLocal),
		testbed.Ports(testbed.TCP(443), testbed.TCP(10256)), testbed.SourceRanges("192.0.2.0/24"))

	for _, node := range []string{"w3", "w2"} {
		env.SetEndpoints(app, testbed.Endpoint{Node: "w1"}, testbed.Endpoint{Node: node})
		env.AwaitHolder(app, node)
		requireIngress(env, app, "2001:db8:5::", "198.18.64.0")
		awaitRules(env, fmt.Sprintf("[443] on [{instance %s}] from [{ip_net 192.0.2.0/24}]", node))
	}
	env.AwaitEvent(app, "FirewallIncomplete", "TCP/10256")

	env.RemoveService(app)
	require.Empty(t, subnets(env))
	awaitRules(env)
}

func awaitRules(env *fixture.Env, wanted ...string) {
	env.T.Helper()
	fixture.Await(env, fmt.Sprintf("the managed rules %q", wanted), func() (lines []string, err error) {
		rules, err := env.Sim.FirewallRules(simctl.DefaultVPC)
		for _, rule := range rules {
			if strings.HasPrefix(rule.Description, fixture.UpstreamDescription) {
				lines = append(lines, fmt.Sprintf("%v on %v from %v", rule.Filters.Ports, rule.Targets, rule.Filters.Hosts))
			}
		}
		return lines, err
	}, func(lines []string) bool { return slices.Equal(lines, wanted) })
}
