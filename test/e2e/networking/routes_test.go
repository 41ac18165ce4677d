package networking

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestRoutesOfBothFamiliesComeAndGoWithNodes(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	nic := simctl.NICSpec{IPv4: simctl.Auto, IPv6: simctl.Auto, TransitIPs: []string{podsV4, podsV6}}
	const toW1V6, toW2V6 = "fd00:10:244:1::/64 to w1 on pods", "fd00:10:244:2::/64 to w2 on pods"
	startRouting(env, routesOn("", podsV4, podsV6))
	addWorker(env, 1, nic)
	awaitRoutes(env, toW1, toW1V6)
	addWorker(env, 2, nic)
	awaitRoutes(env, toW1, toW1V6, toW2, toW2V6)
	awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
	awaitNetworkUnavailable(env, "w2", corev1.ConditionFalse)

	env.OK(env.Controller.Restart())
	requireRoutesAtRest(env, toW1, toW1V6, toW2, toW2V6)

	env.DeleteNode("w1")
	awaitRoutes(env, toW2, toW2V6)
	env.DeleteNode("w2")
	awaitRoutes(env)
}

func TestARouteFollowsItsNodeToANewInstance(t *testing.T) {
	t.Parallel()
	env := routed(t)
	env.Controller.Stop()
	env.DeleteNode("w1")
	env.OK(env.Sim.DeleteInstance("w1"))
	spec := simctl.InstanceSpec{Name: "w1-b", Hostname: "w1", NICs: []simctl.NICSpec{transit(podsV4)}}
	fixture.Must(env.Sim.CreateInstance(spec))(t)
	env.CreateNode("w1", testbed.PodCIDRs("10.244.1.0/24"))
	env.OK(env.Controller.Restart())
	awaitRoutes(env, "10.244.1.0/24 to w1-b on pods", toW2)
}

func TestRouteDriftIsRepairedAndForeignRoutesStay(t *testing.T) {
	t.Parallel()
	env := routed(t)
	list := func() []simctl.Route { return fixture.Must(env.Sim.Routes(simctl.DefaultVPC, "pods"))(t) }
	ours := list()
	// Each lies in the cluster's range and is no Node's, so the framework would delete it if it were listed.
	for name, description := range map[string]string{
		"by-hand": "", "k8s-w9": fixture.UpstreamDescription, "other-cluster": mark + "node=w1 cluster=other",
	} {
		env.OK(env.Sim.AddRoute(simctl.DefaultVPC, "pods", simctl.Route{
			Name: name, Description: description,
			Destination: simctl.Target{Type: "ip_net", Value: "10.244.9.0/24"}, Target: simctl.Target{Type: "instance", Value: "w1"},
		}))
	}
	const foreign = "10.244.9.0/24 to w1 on pods"

	env.OK(env.Sim.DeleteRoute(simctl.DefaultVPC, "pods", ours[0].Name))
	ours[1].Target.Value, ours[1].ID = "w1", ""
	env.Controller.Stop()
	env.OK(env.Sim.DeleteRoute(simctl.DefaultVPC, "pods", ours[1].Name))
	env.OK(env.Sim.AddRoute(simctl.DefaultVPC, "pods", ours[1]))
	env.OK(env.Controller.Restart())
	awaitRoutes(env, toW1, toW2, foreign, foreign, foreign)

	before := list()
	env.DeleteNode("w1")
	awaitRoutes(env, toW2, foreign, foreign, foreign)
	require.Subset(t, before, list())
}

func TestTheNamedRouterAloneGetsRoutes(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	fixture.Must(env.Sim.AddSubnet(simctl.SubnetSpec{Name: "storage"}))(t)
	addRouter(env, "other", "storage")
	addWorker(env, 1, transit(podsV4))
	addWorker(env, 2, simctl.NICSpec{Subnet: "storage", TransitIPs: []string{podsV4}})
	subnets := fixture.Must(env.Sim.VPC(simctl.DefaultVPC))(t).Subnets
	startRouting(env, routesOn("pods", podsV4))

	env.AwaitEvent("w2", "FailedToCreateRoute", "subnet storage", "routes.router")
	awaitRoutes(env, toW1)
	require.Equal(t, subnets, fixture.Must(env.Sim.VPC(simctl.DefaultVPC))(t).Subnets)

	env.OK(env.Sim.SetSubnetRouter(simctl.DefaultVPC, "storage", "pods"))
	awaitRoutes(env, toW1, toW2)
}

func TestEveryRouterOfTheNodesSubnetsGetsEveryRoute(t *testing.T) {
	t.Parallel()
	env := routed(t)
	for _, name := range []string{"east", "unused"} {
		fixture.Must(env.Sim.AddSubnet(simctl.SubnetSpec{Name: name}))(t)
		addRouter(env, name, name)
	}
	addWorker(env, 3, simctl.NICSpec{Subnet: "east", TransitIPs: []string{podsV4}})
	const w1East, w2East = "10.244.1.0/24 to w1 on east", "10.244.2.0/24 to w2 on east"
	awaitRoutes(env, toW1, toW2, "10.244.3.0/24 to w3 on pods", w1East, w2East, "10.244.3.0/24 to w3 on east")

	env.DeleteNode("w3")
	awaitRoutes(env, toW1, toW2, w1East, w2East)
	env.DeleteNode("w2")
	awaitRoutes(env, toW1, w1East)
}

func TestWithRoutesOffTheFrameworksDefaultIsHarmless(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"defaults":            nil,
		"with a cluster CIDR": {"--configure-cloud-routes=true", "--allocate-node-cidrs", "--cluster-cidr=" + podsV4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := provisioned(t)
			addWorker(env, 1, transit(podsV4))
			env.StartController(fixture.Settings(quickResync), fixture.Flags(append(flags, "--route-reconciliation-period=100ms")...))
			env.CreateService(app)
			env.AwaitServed(app, "w1")
			env.AwaitMoreCalls(2, simctl.FloatingIPList)

			require.Zero(t, fixture.Must(env.Sim.Calls(simctl.RouterList, simctl.RouteList, simctl.RouteCreate))(t))
			require.Empty(t, testbed.NodeCondition(env.Node("w1"), corev1.NodeNetworkUnavailable))
		})
	}
}

func TestPlanShowsRouteChanges(t *testing.T) {
	t.Parallel()
	env := routed(t)
	require.Empty(t, plan(env, routesOn("", podsV4)...))
	env.Controller.Stop()
	env.ResetCounts()
	env.DeleteNode("w2")
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w3", NICs: []simctl.NICSpec{transit(podsV4)}}, testbed.PodCIDRs("10.244.3.0/24"))
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w4"}, testbed.PodCIDRs("10.244.4.0/24"))

	rows := plan(env, routesOn("", podsV4)...)
	requireLine(t, rows, "remove-route", "10.244.2.0/24")
	requireLine(t, rows, "add-route w3 10.244.3.0/24")
	requireLine(t, rows, "warn w4", "transit_ips")
	require.Len(t, rows, 3)
	require.Empty(t, env.OxideWrites())
}

// Before the first start no Node is initialised, and that is when provisioning is checked.
func TestPlanAndCheckCoverNodesThatAreNotInitialisedYet(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	addWorker(env, 2, transit())

	requireLine(t, failedChecks(env, routesOn("", podsV4)...), "route w2", "transit_ips")
	requireLine(t, plan(env, routesOn("", podsV4)...), "add-route w1 10.244.1.0/24")
}
