package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAServiceWaitsForItsPortAndStartsWhenThereIsRoom(t *testing.T) {
	t.Parallel()
	const third = "shop/third"
	for name, row := range map[string]struct {
		makeRoom func(*fixture.Env)
		holder   string
	}{
		"a node joins":        {func(env *fixture.Env) { env.AddNode("w3") }, "w3"},
		"a user is deleted":   {func(env *fixture.Env) { env.DeleteService(other) }, "w2"},
		"a user changes port": {func(env *fixture.Env) { env.EditService(app, tcp(8443)) }, "w1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := running(t, noResync, "w1", "w2")
			env.ServeOn("w1", app)
			env.ServeOn("w2", other)
			env.CreateService(third, testbed.Ports(testbed.TCP(80), testbed.TCP(443)))
			requirePending(env, third, "NoEligibleNode", "TCP/443", app, other)
			require.Len(t, env.FloatingIPs(), 2)

			row.makeRoom(env)
			env.AwaitHolder(third, row.holder)
		})
	}
}

func TestServicesThatArriveTogetherNeverShareAPortOnANode(t *testing.T) {
	t.Parallel()
	nodes := []string{"w1", "w2", "w3", "w4", "w5"}
	env := fixture.WithWorkers(t, nodes...)
	for i := range len(nodes) + 2 {
		env.CreateService(fmt.Sprintf("web/s%d", i))
	}
	env.StartController(noResync, fixture.Flags("--concurrent-service-syncs=8"))

	fixture.Await(env, "five Services served and two Pending",
		func() (*corev1.ServiceList, error) {
			return env.Cluster.Client.CoreV1().Services("web").List(t.Context(), metav1.ListOptions{})
		},
		func(list *corev1.ServiceList) bool {
			var published []string
			concluded := 0
			for _, service := range list.Items {
				published = append(published, testbed.HolderIPs(&service)...)
				concluded += min(1, len(service.Status.Conditions))
			}
			require.Len(t, published, len(slices.Compact(slices.Sorted(slices.Values(published)))), "a node is published twice")
			return len(published) == len(nodes) && concluded == len(list.Items)
		})
	var holders []string
	for _, address := range env.FloatingIPs() {
		holders = append(holders, address.Holder)
	}
	require.ElementsMatch(t, nodes, holders)
}

func TestOtherProtocolsAndPortsShareANode(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1", "w2")
	env.ServeOn("w1", app)
	env.ServeOn("w1", "web/quic", testbed.Ports(testbed.UDP(443)))
	env.ServeOn("w1", "web/plain", tcp(80))
	env.ServeOn("w2", other, testbed.Ports(testbed.TCP(8080), testbed.UDP(443)))
}

func TestAFailoverNeverTakesAnotherServicesPort(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1", "w2")
	env.ServeOn("w1", app)
	env.ServeOn("w2", other)
	env.CreateService("web/newcomer")
	requirePending(env, "web/newcomer", "NoEligibleNode")
	env.ResetCounts()
	env.EditNode("w1", notReady)
	env.AwaitNotServed(app, "NoEligibleNode", "TCP/443 by "+other)
	require.Empty(t, env.OxideWrites())

	// The Service that has clients gets the free node.
	env.AddNode("w3")
	env.AwaitHolder(app, "w3")
	env.AwaitHolder(other, "w2")
}

func TestInAClashTheEditedServiceMovesThoughItIsOlder(t *testing.T) {
	t.Parallel()
	for _, isDown := range []bool{false, true} {
		t.Run(fmt.Sprintf("controller down=%t", isDown), func(t *testing.T) {
			t.Parallel()
			env := running(t, noResync, "w1", "w2")
			edited := env.ServeOn("w1", app, tcp(80))
			env.ServeOn("w1", other)
			env.ResetCounts()

			if isDown {
				env.Controller.Kill()
			}
			env.EditService(app, tcp(443))
			if isDown {
				env.OK(env.Controller.Restart())
			}
			env.AwaitHolder(app, "w2")
			env.AwaitEvent(app, "FloatingIPMoved", "PortInUse")
			env.AwaitHolder(other, "w1")
			require.Equal(t, fixture.MoveWrites(edited, "w1", "w2"), env.OxideWrites())
		})
	}
}

func TestAClashWithNowhereToGoWithdrawsTheNodeEntry(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	edited := env.ServeOn("w1", app, tcp(80))
	env.ServeOn("w1", other)
	env.ResetCounts()

	env.EditService(app, testbed.Ports(testbed.TCP(80), testbed.TCP(443)))
	env.AwaitEvent(app, "PortConflict", "TCP/443", other)
	env.AwaitNotServed(app, "NoEligibleNode", "TCP/443", other)

	// After a restart, being older still does not win it the port.
	env.OK(env.Controller.Restart())
	env.HoldOxideWrites()
	env.AwaitHolder(other, "w1")
	require.Empty(t, testbed.HolderIPs(env.Service(app)))
	require.Equal(t, []string{edited.IP}, testbed.FloatingIPs(env.Service(app)))

	env.EditService(app, tcp(80))
	env.AwaitHolder(app, "w1")
	require.Empty(t, env.OxideWrites())
}

func TestAClashIsUndoneWhileOxideIsDown(t *testing.T) {
	t.Parallel()
	for _, isRestarted := range []bool{false, true} {
		t.Run(fmt.Sprintf("restarted=%t", isRestarted), func(t *testing.T) {
			t.Parallel()
			env := running(t, noResync, "w1", "w2")
			env.ServeOn("w1", app, tcp(80))
			env.ServeOn("w1", other)
			env.OK(env.Sim.Fail(simctl.AllOperations, 503))
			if isRestarted {
				env.OK(env.Controller.Restart())
			}
			env.EditService(app, tcp(443))
			env.AwaitService(app, "to lose its node entry", func(service *corev1.Service) bool { return len(testbed.HolderIPs(service)) == 0 })
			env.AwaitHolder(other, "w1")

			env.OK(env.Sim.ClearFaults())
			env.AwaitHolder(app, "w2")
		})
	}
}

func TestTheKubeletsAndKubeProxysPortsAreNeverTaken(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	env.EditNode("w1", func(node *corev1.Node) { node.Status.DaemonEndpoints.KubeletEndpoint.Port = 20250 })
	ports := []int32{10249, 10256, 20250}
	// The API server of 1.30 refuses this one itself.
	if fixture.Must(env.Cluster.Client.Discovery().ServerVersion())(t).Minor != "30" {
		ports = append(ports, 10250)
	}
	for _, port := range ports {
		key := fmt.Sprintf("web/p%d", port)
		env.CreateService(key, tcp(port))
		requirePending(env, key, "NoEligibleNode", "needed by the node itself", fmt.Sprintf("TCP/%d", port))
	}
	require.Empty(t, env.FloatingIPs())

	env.ServeOn("w1", app, testbed.Ports(testbed.UDP(20250)))
	env.EditService(app, tcp(20250))
	require.Empty(t, testbed.HolderIPs(env.AwaitNotServed(app, "NoEligibleNode", "TCP/20250")))
}

func TestControlPlanePortsAreTakenOnlyOnWorkers(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "cp"}, testbed.Label("node-role.kubernetes.io/control-plane", ""))
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "etcd"}, testbed.Label("node-role.kubernetes.io/etcd", "true"))
	env.StartController(noResync)
	env.ServeOn("cp", app)

	var keys []string
	for _, port := range []int32{6443, 2379, 2380, 9345} {
		key := fmt.Sprintf("web/p%d", port)
		keys = append(keys, key)
		env.CreateService(key, tcp(port))
		requirePending(env, key, "NoEligibleNode", "2 port needed by the node itself", fmt.Sprintf("TCP/%d", port))
	}
	env.AddNode("w1")
	for _, key := range keys {
		env.AwaitHolder(key, "w1")
	}

	env.EditService(app, tcp(6443))
	require.Empty(t, testbed.HolderIPs(env.AwaitNotServed(app, "NoEligibleNode", "node cp needs TCP/6443")))
}

func TestPort22IsServedWithAWarning(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	env.ServeOn("w1", app)
	env.ServeOn("w1", "web/git", tcp(22))
	require.Equal(t, corev1.EventTypeWarning, env.AwaitEvent("web/git", "SSHPortTaken", "w1").Type)
	require.Len(t, env.Events(testbed.EventFilter{Reason: "SSHPortTaken"}), 1)
}
