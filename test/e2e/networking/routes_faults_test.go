package networking

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestWhatProvisioningLacksIsNamedUntilItIsFixed(t *testing.T) {
	t.Parallel()
	attach := func(env *fixture.Env) { addRouter(env, "pods", simctl.DefaultSubnet) }
	setTransit := func(cidrs ...string) func(*fixture.Env) {
		return func(env *fixture.Env) { fixture.Must(env.Sim.SetNICs("w1", transit(cidrs...)))(env.T) }
	}
	good := []simctl.NICSpec{transit(podsV4)}
	needsTransit := []string{"transit_ips", podsV4, "net0", "instance w1", "stop"}
	for name, c := range map[string]struct {
		scene    func(testing.TB) *fixture.Env
		nics     []simctl.NICSpec
		router   string
		mentions []string
		fix      func(*fixture.Env)
	}{
		"no transit_ips": {
			scene: provisioned, nics: []simctl.NICSpec{transit()}, mentions: needsTransit, fix: setTransit(podsV4),
		},
		"transit_ips for the node's own pods only": {
			scene: provisioned, nics: []simctl.NICSpec{transit("10.244.1.0/24")}, mentions: needsTransit,
			fix: setTransit("10.244.0.0/17", "10.244.128.0/17"),
		},
		"transit_ips on the second NIC": {
			scene: provisioned, nics: []simctl.NICSpec{transit(), {Subnet: "storage", TransitIPs: []string{podsV4}}},
			mentions: needsTransit, fix: setTransit("10.0.0.0/8"),
		},
		"no custom router": {
			scene: fixture.New, nics: good, mentions: []string{"subnet default", "custom_router"}, fix: attach,
		},
		"the named router does not exist": {
			scene: fixture.New, nics: good, router: "pods", mentions: []string{"no custom router pods", "routes.router"}, fix: attach,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := c.scene(t)
			fixture.Must(env.Sim.AddSubnet(simctl.SubnetSpec{Name: "storage"}))(t)
			addWorker(env, 1, c.nics...)
			options := routesOn(c.router, podsV4)
			startRouting(env, options)

			env.AwaitEvent("w1", "FailedToCreateRoute", c.mentions...)
			awaitNetworkUnavailable(env, "w1", corev1.ConditionTrue)
			requireLine(t, failedChecks(env, options...), append([]string{"route w1"}, c.mentions...)...)
			require.Empty(t, env.OxideWrites())

			c.fix(env)
			awaitRoutes(env, toW1)
			awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
			require.Empty(t, failedChecks(env, options...))
		})
	}
}

func TestOneBadFamilyOrNodeLeavesTheOthersRouted(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	addWorker(env, 2, simctl.NICSpec{IPv4: simctl.Auto, IPv6: simctl.Auto, TransitIPs: []string{podsV4}})
	env.AddNode("w3", testbed.PodCIDRs("10.99.0.0/24"))
	env.AddNode("w4", testbed.PodCIDRs("fd00:10:244:4::/64"))
	startRouting(env, routesOn("", podsV4, podsV6))

	env.AwaitEvent("w2", "FailedToCreateRoute", "transit_ips", podsV6)
	env.AwaitEvent("w3", "FailedToCreateRoute", "10.99.0.0/24", "--cluster-cidr")
	env.AwaitEvent("w4", "FailedToCreateRoute", "primary NIC", "family")
	awaitRoutes(env, toW1, toW2)
	awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
	awaitNetworkUnavailable(env, "w2", corev1.ConditionTrue)
}

func TestAWeakRoleIsNamedAndALostReplyMakesNoSecondRoute(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	setRole(env, simctl.LimitedCollaborator)
	addWorker(env, 1, transit(podsV4))
	startRouting(env, routesOn("", podsV4))
	env.AwaitEvent("w1", "FailedToCreateRoute", "role", "need collaborator")

	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.RouteCreate, AfterEffect: true, DropConnection: true}))
	setRole(env, simctl.Collaborator)
	awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
	requireRoutesAtRest(env, toW1)
}

func TestAnUnreadableRackCostsNoRoute(t *testing.T) {
	t.Parallel()
	for _, operation := range []simctl.Operation{simctl.RouteList, simctl.InstanceList, simctl.SubnetList} {
		t.Run(string(operation), func(t *testing.T) {
			t.Parallel()
			env := routed(t)
			awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
			env.Controller.Kill()
			env.ResetCounts()
			env.OK(env.Sim.Fail(operation, 404))
			env.OK(env.Controller.Restart())
			env.AwaitMoreCalls(3, operation)
			require.Equal(t, corev1.ConditionFalse, testbed.NodeCondition(env.Node("w1"), corev1.NodeNetworkUnavailable))

			env.OK(env.Sim.ClearFaults())
			requireRoutesAtRest(env, toW1, toW2)
			require.Empty(t, env.OxideWrites())
		})
	}
}

func TestRoutesNeedAClusterID(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	options := append(routesOn("", podsV4), fixture.As(env.Upstream))
	startRouting(env, options)
	env.AwaitEvent("w1", "FailedToCreateRoute", "clusterID")

	env.Controller.Stop()
	startRouting(env, append(options, fixture.Settings("{clusterID: prod, routes: {enabled: true}}")))
	awaitRoutes(env, toW1)
}

func TestRoutesWithoutAUsableClusterCIDRRefuseToStart(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	for _, cidrs := range [][]string{nil, {"10.244.0.0"}, {podsV4, "10.245.0.0/16"}} {
		startRouting(env, routesOn("", cidrs...))
		require.NotZero(t, env.AwaitExit())
		require.Contains(t, env.Controller.Output(), "--cluster-cidr")
	}
}

func TestARouteThatAnotherAlreadyMakesIsRefusedUntilThatOneGoes(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	env.OK(env.Sim.AddRoute(simctl.DefaultVPC, "pods", simctl.Route{
		Name:        "old-cluster",
		Destination: simctl.Target{Type: "ip_net", Value: "10.244.1.0/24"},
		Target:      simctl.Target{Type: "instance", Value: "w7"},
	}))
	startRouting(env, routesOn("", podsV4))
	env.AwaitEvent("w1", "FailedToCreateRoute", "old-cluster", "10.244.1.0/24")

	env.OK(env.Sim.DeleteRoute(simctl.DefaultVPC, "pods", "old-cluster"))
	awaitRoutes(env, toW1)
}

func TestAnotherProvidersNodeGetsNoRouteAndIsNotCutOff(t *testing.T) {
	t.Parallel()
	env := routed(t)
	env.CreateNode("metal", testbed.NoTaint(testbed.TaintUninitialized), testbed.ProviderID("rke2://metal"), testbed.PodCIDRs("10.244.7.0/24"))
	env.AwaitEvent("metal", "RequestNotHonoured", "10.244.7.0/24")
	awaitNetworkUnavailable(env, "metal", corev1.ConditionFalse)
	awaitRoutes(env, toW1, toW2)
}

func TestARouteThatStopsWorkingIsReportedAndKept(t *testing.T) {
	t.Parallel()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	startRouting(env, routesOn("pods", podsV4))
	awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
	env.ResetCounts()

	env.OK(env.Sim.SetSubnetRouter(simctl.DefaultVPC, simctl.DefaultSubnet, ""))
	env.AwaitEvent("w1", "FailedToCreateRoute", "custom_router")
	awaitNetworkUnavailable(env, "w1", corev1.ConditionTrue)

	env.OK(env.Sim.SetSubnetRouter(simctl.DefaultVPC, simctl.DefaultSubnet, "pods"))
	awaitNetworkUnavailable(env, "w1", corev1.ConditionFalse)
	require.Empty(t, env.OxideWrites())
}
