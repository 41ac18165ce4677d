package placement_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const firstV4, firstV6 = "203.0.113.1", "2001:db8:1::1"

var (
	requireDual = testbed.Families(corev1.IPFamilyPolicyRequireDualStack)
	preferDual  = testbed.Families(corev1.IPFamilyPolicyPreferDualStack)
)

// dualStack has the IPv4-only node w1, the dual-stack nodes w2 and w3, and no IPv6 pool.
func dualStack(t *testing.T, settings fixture.ControllerOption) *fixture.Env {
	t.Helper()
	env := fixture.WithWorkers(t, "w1")
	for _, name := range []string{"w2", "w3"} {
		env.AddInitialisedNode(simctl.InstanceSpec{Name: name, NICs: simctl.DualStack()})
	}
	env.StartController(settings)
	return env
}

func addV6Pool(env *fixture.Env) {
	env.T.Helper()
	fixture.Must(env.Sim.AddPool(simctl.PoolSpec{Name: "six", Ranges: []string{firstV6 + "-2001:db8:1::ff"}, Default: true}))(env.T)
}

// awaitPublished waits until the holder serves app on exactly these floating IPs, in order.
func awaitPublished(env *fixture.Env, holder string, ips ...string) {
	env.T.Helper()
	env.AwaitService(app, "to list its floating IPs", func(service *corev1.Service) bool {
		return slices.Equal(testbed.FloatingIPs(service), ips)
	})
	env.AwaitHolder(app, holder)
}

func TestRequireDualStackKeepsTwoAddressesOnOneNode(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, requireDual)
	awaitPublished(env, "w2", firstV4, firstV6)

	env.EditNode("w2", notReady)
	awaitPublished(env, "w3", firstV4, firstV6)

	env.RemoveService(app)
	require.Empty(t, env.FloatingIPs())
}

func TestAddressesFollowTheOrderOfIPFamilies(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, testbed.Families(corev1.IPFamilyPolicySingleStack, corev1.IPv6Protocol))
	awaitPublished(env, "w2", firstV6)
	require.Len(t, env.FloatingIPs(), 1)

	env.EditService(app, requireDual)
	awaitPublished(env, "w2", firstV6, firstV4)

	env.EditService(app, testbed.Families(corev1.IPFamilyPolicySingleStack, corev1.IPv6Protocol))
	awaitPublished(env, "w2", firstV6)
	require.Equal(t, firstV6, awaitAddressCount(env, 1)[0].IP)
}

func TestPreferDualStackMakesDoWithIPv4(t *testing.T) {
	t.Parallel()
	env := dualStack(t, quickResync)
	// With a silo role the controller can see a pool appear.
	env.OK(env.Sim.SetSiloRole(simctl.DefaultToken, simctl.Viewer))
	env.CreateService(app, preferDual)
	awaitPublished(env, "w2", firstV4)
	env.AwaitEvent(app, "IPFamilyUnavailable", "IPv6")
	env.ResetCounts()
	env.HoldOxideWrites()

	addV6Pool(env)
	awaitPublished(env, "w2", firstV4, firstV6)
}

func TestPreferDualStackFailsOverToAnIPv4OnlyNode(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, preferDual)
	awaitPublished(env, "w2", firstV4, firstV6)

	env.EditNode("w3", notReady)
	env.EditNode("w2", notReady)
	awaitAddresses(env, "the IPv4 address to reach w1", func(all []simctl.FloatingIP) bool {
		return slices.ContainsFunc(all, func(address simctl.FloatingIP) bool { return address.IP == firstV4 && address.Holder == "w1" })
	})
	env.AwaitEvent(app, "IPFamilyUnavailable", "w1", "IPv6")
	w1 := fixture.Must(env.Sim.Instance("w1"))(t).PrimaryNIC().IPv4
	env.AwaitService(app, "to be published on w1", func(service *corev1.Service) bool {
		return slices.Equal(testbed.HolderIPs(service), []string{w1})
	})
	require.Len(t, env.FloatingIPs(), 2, "the IPv6 address is kept for later")
}

func TestRequireDualStackSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	env := running(t, quickResync, "w1")
	env.CreateService(app, requireDual)
	requirePending(env, app, "NoEligibleNode", "lacks the address family")

	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2", NICs: simctl.DualStack()})
	env.AwaitEvent(app, "AllocationFailed", "IPv6", "default pool")
	addV6Pool(env)
	awaitPublished(env, "w2", firstV4, firstV6)
}

func TestBecomingDualStackMovesOffAnIPv4OnlyNode(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.ServeOn("w1", app)
	env.EditService(app, requireDual)
	awaitPublished(env, "w2", firstV4, firstV6)
}

func TestAnAnnotationTakesAValueForEachFamily(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, preferDual, testbed.Annotation("floating-ip", "203.0.113.9"))
	awaitPublished(env, "w1", "203.0.113.9")
	env.AwaitEvent(app, "IPFamilyUnavailable", "second value")

	env.EditService(app, requireDual, testbed.Annotation("floating-ip", "2001:DB8:1:0::9, 203.0.113.9"))
	awaitPublished(env, "w2", "203.0.113.9", "2001:db8:1::9")
}

func TestPinningOneFamilyKeepsTheOthersAddress(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, requireDual, testbed.Annotation("floating-ip", "203.0.113.9,2001:db8:1::9"))
	awaitPublished(env, "w2", "203.0.113.9", "2001:db8:1::9")

	env.ResetCounts()
	env.EditService(app, testbed.Annotation("floating-ip", "203.0.113.9"))
	env.AwaitEvent(app, "IPFamilyUnavailable", "second value")
	env.HoldOxideWrites()
	require.Equal(t, []string{"203.0.113.9", "2001:db8:1::9"}, testbed.FloatingIPs(env.Service(app)))
}
