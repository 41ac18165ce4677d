package routed_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAChangeOfModeReplacesTheAddressAndSubnetsAreReadOnlyWhileInUse(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.StartController(quickResync)
	old := env.ServeOn("w1", app)
	requireNoSubnetCalls(env)

	env.EditService(app, testbed.Annotation("address-mode", " Routed "))
	subnet := awaitOnly(env, app, "w1", simctl.ExternalSubnetKind)
	env.AwaitOxideWrites(
		"external_subnet_create "+subnet.Name, "external_subnet_attach "+subnet.Name+" w1",
		"floating_ip_detach "+old.Name+" w1", "floating_ip_delete "+old.Name)
	requireIngress(env, app, subnet.IP)

	env.ResetCounts()
	env.EditService(app, nat)
	back := awaitOnly(env, app, "w1", simctl.FloatingIPKind)
	env.AwaitOxideWrites(
		"floating_ip_create "+back.Name, "floating_ip_attach "+back.Name+" w1",
		"external_subnet_detach "+subnet.Name+" w1", "external_subnet_delete "+subnet.Name)
	requireNoSubnetCalls(env)
}

func requireNoSubnetCalls(env *fixture.Env) {
	env.T.Helper()
	env.AwaitMoreCalls(2, simctl.FloatingIPList)
	env.ResetCounts()
	env.AwaitMoreCalls(3, simctl.FloatingIPList)
	for operation := range fixture.Must(env.Sim.Counters())(env.T).ByOperation {
		require.NotRegexp(env.T, "external_subnet|subnet_pool|anti_affinity", operation)
	}
}

func TestTheDefaultModeAppliesOnlyToNewServices(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.StartController()
	env.ServeOn("w1", app)
	env.Controller.Stop()

	env.ResetCounts()
	// Routed mode needs nothing that upstream's role lacks.
	env.StartController(fixture.Balancing("addressMode: routed"), fixture.As(env.Upstream))
	subnet := env.ServeOn("w1", "web/new")
	require.Equal(t, []string{"external_subnet_create " + subnet.Name, "external_subnet_attach " + subnet.Name + " w1"}, env.OxideWrites())
	awaitOnly(env, app, "w1", simctl.FloatingIPKind)

	env.CreateService("web/typo", testbed.Annotation("address-mode", "bgp"))
	env.AwaitNotServed("web/typo", "InvalidAnnotation", "address-mode", "bgp", "routed")
}

func TestAFloatingIPWithoutItsNodeIPFailsOverAcrossARestart(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.StartController()
	address := env.ServeOn("w1", app)
	alone := []corev1.LoadBalancerIngress{{IP: address.IP, IPMode: new(corev1.LoadBalancerIPModeProxy)}}

	env.ResetCounts()
	env.EditService(app, testbed.Annotation("publish-node-ip", "false"))
	env.AwaitService(app, "to lose its node entry", func(s *corev1.Service) bool { return len(testbed.HolderIPs(s)) == 0 })
	require.Equal(t, alone, env.Service(app).Status.LoadBalancer.Ingress)

	env.OK(env.Controller.Restart())
	env.EditNode("w1", notReady)
	holderIP := env.AwaitHolder(app, "w2").Addresses[0].HolderIP
	require.Equal(t, alone, env.Service(app).Status.LoadBalancer.Ingress)

	env.EditService(app, testbed.NoAnnotation("publish-node-ip"))
	env.AwaitService(app, "to list its node again", func(s *corev1.Service) bool { return slices.Contains(testbed.HolderIPs(s), holderIP) })
	require.Equal(t, fixture.MoveWrites(address, "w1", "w2"), env.OxideWrites())
}
