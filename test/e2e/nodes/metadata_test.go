package nodes_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	primaryIP   = "172.30.0.50"
	primaryIPv6 = "fd00:1122:3344::50"
	secondIP    = "10.1.0.7"
)

// twoNICs lists the primary NIC last, by position, name and address.
func twoNICs(env *fixture.Env) simctl.InstanceSpec {
	fixture.Must(env.Sim.AddSubnet(simctl.SubnetSpec{Name: "storage", IPv4Block: "10.1.0.0/24"}))(env.T)
	return simctl.InstanceSpec{Name: "w1", NICs: []simctl.NICSpec{
		{Name: "aux", Subnet: "storage", IPv4: secondIP},
		{Name: "main", IPv4: primaryIP, IPv6: primaryIPv6, Primary: true},
	}}
}

func TestANewNodeGetsItsIdentityAndLosesOnlyTheCloudTaint(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	instance := addInstance(env, simctl.InstanceSpec{Name: "w1", Hostname: "host-1", CPUs: 6, MemoryBytes: 24 << 30})
	require.NotEmpty(t, instance.SNATIPs)
	env.CreateNode("w1", testbed.Taint("dedicated"))
	env.StartController()

	node := env.AwaitInitialised("w1")
	require.Equal(t, "oxide://"+instance.ID, node.Spec.ProviderID)
	require.Equal(t, []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints)
	require.Equal(t, "6-24", node.Labels[corev1.LabelInstanceTypeStable])
	require.NotContains(t, node.Labels, corev1.LabelTopologyZone)
	require.NotContains(t, node.Labels, corev1.LabelTopologyRegion)
	require.ElementsMatch(t, []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: "host-1"},
		{Type: corev1.NodeInternalIP, Address: instance.PrimaryNIC().IPv4},
	}, node.Status.Addresses)
}

func TestZoneAndRegionComeFromTheSettings(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Settings("nodes: {region: north, zone: rack-7}"))

	require.Subset(t, env.Node("w1").Labels, map[string]string{
		corev1.LabelTopologyRegion: "north",
		corev1.LabelTopologyZone:   "rack-7",
	})
}

func TestEveryAddressIsListedWithThePrimaryNICFirst(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	fixture.Must(env.Sim.AddPool(simctl.PoolSpec{Name: "six", Ranges: []string{"2001:db8::1-2001:db8::ff"}, Default: true}))(t)
	spec := twoNICs(env)
	spec.EphemeralIPs = []string{"v4", "v6"}
	instance := addInstance(env, spec)
	own := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "bastion", Version: "v4", Holder: "w1"}))(t)
	env.CreateNode("w1")
	env.StartController(fixture.Brisk())

	node := env.AwaitInitialised("w1")
	require.Equal(t, []string{primaryIP, primaryIPv6, secondIP}, internalIPs(node))
	require.ElementsMatch(t, append(instance.EphemeralIPs, own.IP), externalIPs(node))
	env.RequireAtRest()
}

func TestAnIPv6OnlyNodeIsInitialised(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	addInstance(env, simctl.InstanceSpec{Name: "w1", NICs: []simctl.NICSpec{{IPv6: primaryIPv6}}})
	env.CreateNode("w1")
	env.StartController()

	require.Equal(t, []string{primaryIPv6}, internalIPs(env.AwaitInitialised("w1")))
}

func TestAddressesFollowOxideButLeaveOutThoseOfServices(t *testing.T) {
	t.Parallel()
	env := fixture.Served(t, fixture.Brisk())
	fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "borrowed"}))(t)
	env.CreateService("web/other", testbed.Ports(testbed.TCP(80)), testbed.Annotation("floating-ip-name", "borrowed"))
	env.AwaitServed("web/other", "w1")

	own := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "bastion", Version: "v4", Holder: "w1"}))(t)
	node := env.AwaitNode("w1", "to list its own floating IP", func(node *corev1.Node) bool {
		return slices.Contains(externalIPs(node), own.IP)
	})
	require.Equal(t, []string{own.IP}, externalIPs(node))

	env.OK(env.Sim.DetachFloatingIP("bastion"))
	env.AwaitNode("w1", "to list no external address", func(node *corev1.Node) bool { return externalIPs(node) == nil })
}

func TestAnInitialisedNodeKeepsItsFirstInternalIP(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	instance := addInstance(env, twoNICs(env))
	env.CreateNode("w1", testbed.Initialised(instance.ID, secondIP, primaryIP))
	env.StartController(fixture.Brisk())

	node := env.AwaitNode("w1", "to gain its IPv6 address", func(node *corev1.Node) bool { return len(internalIPs(node)) == 3 })
	require.Equal(t, []string{secondIP, primaryIP, primaryIPv6}, internalIPs(node))
}

func TestTheNodeIPIsHonouredAndServicesStillUseThePrimaryNIC(t *testing.T) {
	t.Parallel()
	for name, nodeIPs := range map[string][]string{
		"second NIC": {secondIP},
		"v4,v6 pair": {secondIP, primaryIPv6},
		"v6,v4 pair": {primaryIPv6, primaryIP},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			addInstance(env, twoNICs(env))
			env.CreateNode("w1", testbed.NodeIP(nodeIPs...))
			env.CreateService(fixture.App)
			env.StartController(fixture.Brisk())

			require.Equal(t, nodeIPs, internalIPs(env.AwaitInitialised("w1")))
			env.AwaitServed(fixture.App, "w1")
			require.Equal(t, []string{primaryIP}, testbed.HolderIPs(env.Service(fixture.App)))
			env.RequireAtRest()
		})
	}
}

func TestAnUnknownNodeIPGetsAWarningWithTheValidOnes(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	addInstance(env, twoNICs(env))
	env.CreateNode("w1", testbed.NodeIP("192.0.2.9"))
	env.StartController(fixture.Brisk())

	env.AwaitWarning("w1", "192.0.2.9", primaryIP, primaryIPv6, secondIP)
	require.True(t, isWaiting(env.Node("w1")))

	env.EditNode("w1", testbed.NodeIP(primaryIP))
	require.Equal(t, []string{primaryIP}, internalIPs(env.AwaitInitialised("w1")))
}

func TestANewNodeIsToldWhenItsAddressesCannotBeRead(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.InstanceExternalIPList, Status: http.StatusInternalServerError, Message: "no addresses today"}))
	env.AddNode("w1")
	env.StartController()
	env.AwaitEvent("w1", "OxideUnavailable", "no addresses today")

	env.OK(env.Sim.ClearFaults())
	env.AwaitInitialised("w1")
}
