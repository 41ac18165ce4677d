package networking

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	podsV4 = "10.244.0.0/16"
	podsV6 = "fd00:10:244::/56"
	toW1   = "10.244.1.0/24 to w1 on pods"
	toW2   = "10.244.2.0/24 to w2 on pods"
)

// routesOn suits both the controller and its subcommands. router may be empty.
func routesOn(router string, clusterCIDRs ...string) []fixture.ControllerOption {
	return []fixture.ControllerOption{
		fixture.Settings(fmt.Sprintf("%sroutes: {enabled: true, router: %q}", quickResync, router)),
		fixture.Flags("--cluster-cidr=" + strings.Join(clusterCIDRs, ",")),
	}
}

func startRouting(env *fixture.Env, options []fixture.ControllerOption) {
	env.StartController(append(options, fixture.Flags("--route-reconciliation-period=500ms"))...)
}

// provisioned has the router "pods" on the default subnet, and nothing else.
func provisioned(t testing.TB) *fixture.Env {
	t.Helper()
	env := fixture.New(t)
	addRouter(env, "pods", simctl.DefaultSubnet)
	return env
}

// routed is provisioned with a controller that has made routes to w1 and w2.
func routed(t *testing.T) *fixture.Env {
	t.Helper()
	env := provisioned(t)
	addWorker(env, 1, transit(podsV4))
	addWorker(env, 2, transit(podsV4))
	startRouting(env, routesOn("", podsV4))
	awaitRoutes(env, toW1, toW2)
	return env
}

func addRouter(env *fixture.Env, name string, subnets ...string) {
	env.OK(env.Sim.AddRouter(simctl.DefaultVPC, name, subnets...))
}

func transit(cidrs ...string) simctl.NICSpec { return simctl.NICSpec{TransitIPs: cidrs} }

// addWorker adds an instance and a new Node, "wN", with a pod CIDR for each family of its first NIC.
func addWorker(env *fixture.Env, n int, nics ...simctl.NICSpec) {
	name := fmt.Sprintf("w%d", n)
	fixture.Must(env.Sim.CreateInstance(simctl.InstanceSpec{Name: name, NICs: nics}))(env.T)
	var v6 []string
	if nics[0].IPv6 != "" {
		v6 = append(v6, fmt.Sprintf("fd00:10:244:%d::/64", n))
	}
	env.CreateNode(name, testbed.PodCIDRs(fmt.Sprintf("10.244.%d.0/24", n), v6...))
}

// routes describes each route of every custom router, like toW1.
func routes(env *fixture.Env) (lines []string) {
	for _, router := range fixture.Must(env.Sim.VPC(simctl.DefaultVPC))(env.T).Routers {
		for _, route := range router.Routes {
			if router.Kind == "custom" {
				lines = append(lines, fmt.Sprintf("%s to %s on %s", route.Destination.Value, route.Target.Value, router.Name))
			}
		}
	}
	return lines
}

func awaitRoutes(env *fixture.Env, wanted ...string) {
	env.T.Helper()
	awaitList(env, "the routes", func() []string { return routes(env) }, wanted)
}

func awaitNetworkUnavailable(env *fixture.Env, node string, status corev1.ConditionStatus) {
	env.T.Helper()
	env.AwaitNode(node, "to have NetworkUnavailable="+string(status), func(node *corev1.Node) bool {
		return testbed.NodeCondition(node, corev1.NodeNetworkUnavailable) == status
	})
}

// requireRoutesAtRest lets the route controller run a few more rounds, and requires that it writes nothing.
func requireRoutesAtRest(env *fixture.Env, wanted ...string) {
	env.T.Helper()
	before := env.OxideWrites()
	env.AwaitMoreCalls(4, simctl.RouteList)
	require.Equal(env.T, before, env.OxideWrites())
	require.ElementsMatch(env.T, wanted, routes(env))
}
