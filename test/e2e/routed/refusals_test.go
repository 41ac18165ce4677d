package routed_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func pool(name string) testbed.ServiceOption { return testbed.Annotation("floating-ip-pool", name) }

func TestEachRefusalOfAnAllocationHasARemedyThatWorks(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.OK(env.Sim.ExternalSubnets().SetPoolDefault("default", false))
	addSubnetPool(env, simctl.PoolSpec{Name: "small", Ranges: []string{"198.18.80.0/31"}})
	addSubnet(env, simctl.AddressSpec{Name: "theirs", IP: "198.18.80.0"})
	env.StartController(fixture.Balancing("addressMode: routed"))

	env.CreateService(app)
	env.CreateService("web/full", pool("small"))
	env.CreateService("web/typo", pool("smal"))
	env.CreateService("web/taken", testbed.LoadBalancerIP("198.18.80.0"), testbed.Ports(testbed.TCP(80)))
	env.CreateService("web/outside", testbed.LoadBalancerIP("192.0.2.1"))
	env.AwaitNotServed(app, "AllocationFailed", "link a default subnet pool", "floating-ip-pool")
	env.AwaitNotServed("web/full", "AllocationFailed", "small", "the pool is full", "floating-ip can still ask for")
	env.AwaitNotServed("web/typo", "AllocationFailed", "smal", "correct the name")
	env.AwaitNotServed("web/outside", "AllocationFailed", "192.0.2.1", "silo's subnet pools")
	require.Equal(t, "theirs", env.AwaitHolder("web/taken", "w1").Addresses[0].Name)

	env.EditService(app, pool("default"))
	env.EditService("web/full", testbed.NoAnnotation("floating-ip-pool"), testbed.Annotation("floating-ip", "198.18.80.1"))
	env.AwaitHolder(app, "w1")
	env.AwaitHolder("web/full", "w1")

	t.Log("release 20 calls a free name taken")
	env.OK(env.Sim.SetRelease20Allocation(true))
	env.CreateService("web/second", pool("default"))
	env.AwaitNotServed("web/second", "AllocationFailed", "release 21", "floating-ip")
	env.EditService("web/second", testbed.NoAnnotation("floating-ip-pool"), testbed.Annotation("floating-ip", "198.18.64.7"))
	env.AwaitHolder("web/second", "w1")
}

func TestAnInstanceTakes32SubnetsBesideItsFloatingIPs(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	for i := range 32 {
		addSubnet(env, simctl.AddressSpec{Name: fmt.Sprintf("theirs-%d", i), Holder: "w1"})
	}
	env.StartController()
	env.ServeOn("w1", "web/nat")
	env.CreateService(app, routed)
	env.AwaitNotServed(app, "NoEligibleNode", "add a node")

	env.AddNode("w2")
	env.AwaitHolder(app, "w2")
}

func TestNamedSubnetPoolsWorkWhetherOrNotTheTokenMayReadThem(t *testing.T) {
	t.Parallel()
	for name, mayRead := range map[string]bool{"no role on the silo": false, "a viewer of the silo": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1", NICs: simctl.DualStack()})
			addSubnetPool(env, simctl.PoolSpec{Name: "four", Ranges: []string{"198.18.80.0/24"}})
			addSubnetPool(env, simctl.PoolSpec{Name: "six", Ranges: []string{"2001:db8:5::/120"}})
			if mayRead {
				env.OK(env.Sim.SetSiloRole(simctl.DefaultToken, simctl.Viewer))
			}
			env.StartController(fixture.Balancing("defaultSubnetPool: four", "resyncPeriod: 1s"))
			require.Equal(t, "four", env.ServeOn("w1", "web/plain", routed).Pool)
			env.ServeOn("w1", app, routed, pool("four,six"), testbed.Families(corev1.IPFamilyPolicyRequireDualStack))
			requireIngress(env, app, "198.18.80.1", "2001:db8:5::")

			t.Log("a new controller knows that the addresses are from those pools")
			env.ResetCounts()
			env.OK(env.Controller.Restart())
			env.AwaitMoreCalls(3, simctl.ExternalSubnetList)
			require.Empty(t, env.OxideWrites())

			env.EditService("web/plain", pool("default"))
			fixture.Await(env, "an address from the other pool alone",
				func() (testbed.Serving, error) { return env.Serving("web/plain"), nil },
				func(s testbed.Serving) bool { return len(s.Addresses) == 1 && s.Addresses[0].Pool == "default" })
			require.Empty(t, env.Events(testbed.EventFilter{Type: corev1.EventTypeWarning}))
		})
	}
}
