package services_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// leaveFromUpstream makes a Service and its address as Oxide's own controller leaves them.
func leaveFromUpstream(env *fixture.Env, key string, spec simctl.FloatingIPSpec, options ...testbed.ServiceOption) simctl.FloatingIP {
	env.T.Helper()
	spec.Name, spec.Description = "kubernetes-"+strings.ReplaceAll(key, "/", "-"), upstreamDescription
	address := addAddress(env, spec)
	publish(env, key, address, options...)
	return address
}

func publish(env *fixture.Env, key string, address simctl.FloatingIP, options ...testbed.ServiceOption) {
	env.T.Helper()
	env.CreateService(key, options...)
	fixture.Must(env.Cluster.PublishService(env.T.Context(), key, address.IP, address.HolderIP))(env.T)
}

// swapImage starts our controller with only the access that upstream's chart grants.
func swapImage(env *fixture.Env) { env.StartController(fixture.Brisk(), fixture.As(env.Upstream)) }

func awaitAdopted(env *fixture.Env, key string, address simctl.FloatingIP) {
	env.T.Helper()
	uid := string(env.Service(key).UID)
	fixture.Await(env, address.Name+" to be marked for "+key,
		func() (simctl.FloatingIP, error) { return env.Sim.FloatingIP(address.ID) },
		func(now simctl.FloatingIP) bool { return strings.Contains(now.Description, uid) })
}

func TestStartingOverUpstreamsAddressesUnderItsRBACMovesNothing(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	on := func(holder string) simctl.FloatingIPSpec { return simctl.FloatingIPSpec{Holder: holder} }
	left := map[string]simctl.FloatingIP{}
	leave := func(key string, spec simctl.FloatingIPSpec, options ...testbed.ServiceOption) {
		left[key] = leaveFromUpstream(env, key, spec, append(options, onPort(int32(8000+len(left))))...)
	}
	leave(app, on("w1"))
	leave("web/not-first", on("w2"))
	leave("web/pool", simctl.FloatingIPSpec{Holder: "w1", Pool: "internal"}, inPool("internal"))
	leave("web/exact", simctl.FloatingIPSpec{Holder: "w1", IP: "203.0.113.77"}, testbed.Annotation("floating-ip", "203.0.113.77"))
	leave("web/version", on("w1"), testbed.Annotation("floating-ip-version", "v4"))
	// Upstream ignores these three parts of the spec.
	leave("web/dual", on("w1"), testbed.Families(corev1.IPFamilyPolicyRequireDualStack))
	leave("web/spec-ip", on("w1"), testbed.LoadBalancerIP("203.0.113.99"))
	leave("web/local", on("w2"), testbed.TrafficPolicy(corev1.ServiceExternalTrafficPolicyLocal))
	swapImage(env)

	for key, address := range left {
		awaitAdopted(env, key, address)
	}
	env.LetResync()
	require.Empty(t, writesOf(env, simctl.FloatingIPCreate, simctl.FloatingIPAttach))
	for key, address := range left {
		requireUndisturbed(env, key, address)
		require.Equal(t, address.Name, reread(env, address).Name, "upstream finds addresses by name")
	}
	env.RequireAtRest()

	log := env.Controller.Output()
	require.Equal(t, 1, strings.Count(log, "extras are off"), log)
	require.Regexp(t, `extras are off.*kube-system.*endpointslices`, log)
	require.NotContains(t, log, "is forbidden")
}

func TestUnderUpstreamsRBACWeDoAllThatUpstreamDoes(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	adopted := leaveFromUpstream(env, "web/old", simctl.FloatingIPSpec{Holder: "w1"}, onPort(80))
	swapImage(env)
	awaitAdopted(env, "web/old", adopted)
	deleteAndWait(env, "web/old")

	env.AddNode("w3")
	env.AwaitInitialised("w3")
	liveOneLife(env, func(func() bool) {})

	env.OK(env.Sim.DeleteInstance("w3"))
	env.EditNode("w3", testbed.Ready(corev1.ConditionUnknown))
	env.AwaitNodeGone("w3")
}

func TestTheChartsRBACLeavesNoExtraOff(t *testing.T) {
	t.Parallel()
	env, _ := servedRack(t)
	require.NotContains(t, env.Controller.Output(), "extras are off")
	require.NotContains(t, env.Controller.Output(), "is forbidden")
}

func TestOfTwoServicesThatUpstreamGaveOneAddressTheOlderKeepsIt(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	const older, younger = "a/b-c", "a-b/c"
	shared := leaveFromUpstream(env, older, simctl.FloatingIPSpec{Holder: "w1"})
	// Creation times are whole seconds.
	time.Sleep(time.Until(env.Service(older).CreationTimestamp.Add(time.Second)))
	publish(env, younger, shared, onPort(80))
	swapImage(env)

	awaitAdopted(env, older, shared)
	env.AwaitWarning(younger, shared.IP)
	env.AwaitService(younger, "to get its own address", func(service *corev1.Service) bool {
		return testbed.IsServed(service) && testbed.FloatingIPs(service)[0] != shared.IP
	})
	env.AwaitServed(younger)
	requireUndisturbed(env, older, shared)

	deleteAndWait(env, younger)
	require.Len(t, env.FloatingIPs(), 1)
	require.Equal(t, shared.ID, awaitAddress(env, older).ID)
}

func TestAnAddressIsAdoptedOnEitherKindOfEvidence(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	// Upstream died before it published this one.
	byName := addAddress(env, simctl.FloatingIPSpec{Name: appName, Description: upstreamDescription, Holder: "w2"})
	env.CreateService(app)
	// This one was made under another --cluster-name, and upstream died while moving it.
	byStatus := addAddress(env, simctl.FloatingIPSpec{Name: "old-web-other", Description: upstreamDescription, Holder: "w2"})
	publish(env, "web/other", byStatus, onPort(80))
	env.OK(env.Sim.DetachFloatingIP(byStatus.ID))
	swapImage(env)

	awaitAdopted(env, app, byName)
	awaitAdopted(env, "web/other", byStatus)
	require.Equal(t, byStatus.ID, awaitAddress(env, "web/other").ID)
	env.AwaitServed(app, "w2")
	requireUndisturbed(env, app, byName)
	require.Len(t, env.FloatingIPs(), 2)
}

func TestABareUnattachedNameMatchIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	stranger := addAddress(env, simctl.FloatingIPSpec{Name: appName, Description: upstreamDescription})
	env.CreateService(app)
	swapImage(env)

	env.AwaitEvent(app, "FloatingIPNotAdopted", appName)
	require.NotEqual(t, stranger.ID, awaitAddress(env, app).ID)
	deleteAndWait(env, app)
	require.Equal(t, []simctl.FloatingIP{stranger}, env.FloatingIPs())
}

func TestAListedAddressThatIsAttachedOutsideTheClusterIsNotTaken(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	fixture.Must(env.Sim.AddInstance("their-node"))(t)
	taken := leaveFromUpstream(env, app, simctl.FloatingIPSpec{Holder: "their-node"})
	swapImage(env)

	require.NotEqual(t, taken.ID, env.AwaitServed(app, "w1").FloatingIPs[0].ID)
	deleteAndWait(env, app)
	require.Equal(t, []simctl.FloatingIP{taken}, env.FloatingIPs())
}

func TestADeletionThatUpstreamLeftUnfinishedReleasesItsAddress(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	leaveFromUpstream(env, app, simctl.FloatingIPSpec{Holder: "w1"})
	env.DeleteService(app)
	swapImage(env)

	env.AwaitServiceGone(app)
	require.Empty(t, env.FloatingIPs())
}

func TestAdoptedAddressesLeaveBadHoldersAsAtAnyOtherTime(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "cordoned"}, testbed.Cordoned(true))
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "stopped", State: simctl.Stopped}, testbed.Ready(corev1.ConditionUnknown))
	leaveFromUpstream(env, "web/cordoned", simctl.FloatingIPSpec{Holder: "cordoned"}, onPort(80))
	leaveFromUpstream(env, "web/stopped", simctl.FloatingIPSpec{Holder: "stopped"}, onPort(81))
	leaveFromUpstream(env, "web/clash-a", simctl.FloatingIPSpec{Holder: "w1"})
	leaveFromUpstream(env, "web/clash-b", simctl.FloatingIPSpec{Holder: "w1"})
	swapImage(env)

	env.AwaitServed("web/cordoned", "w1")
	env.AwaitServed("web/stopped", "w1")
	fixture.Await(env, "the clashing Services to be on a node each",
		func() (string, error) {
			return env.Serving("web/clash-a").Holder + env.Serving("web/clash-b").Holder, nil
		},
		func(holders string) bool { return holders == "w1w2" || holders == "w2w1" })
	require.Empty(t, writesOf(env, simctl.FloatingIPCreate, simctl.FloatingIPDelete))
	require.Len(t, writesOf(env, simctl.FloatingIPDetach), 3)
}

func TestAnAdoptedServiceGetsAnotherFamilyOnceItsSpecAsks(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	address := leaveFromUpstream(env, app, simctl.FloatingIPSpec{Holder: "w2"})
	swapImage(env)
	awaitAdopted(env, app, address)

	env.EditService(app, testbed.Families(corev1.IPFamilyPolicyRequireDualStack))
	env.AwaitService(app, "to have two addresses", func(service *corev1.Service) bool { return len(testbed.FloatingIPs(service)) == 2 })
	require.Equal(t, address.ID, env.AwaitServed(app, "w2").FloatingIPs[0].ID)
}

func TestDeletingOneOfTwoServicesWithOneAddressAndPortFreesTheOther(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	// The first is both the older and the first by name, so it adopts the address.
	const first, second = "a-b/c", "a/b-c"
	shared := leaveFromUpstream(env, first, simctl.FloatingIPSpec{Holder: "w1"})
	publish(env, second, shared)
	swapImage(env)
	awaitAdopted(env, first, shared)
	env.AwaitEvent(second, "PortConflict")

	deleteAndWait(env, first)
	env.AwaitHolder(second, "w1")
	require.Len(t, env.FloatingIPs(), 1)
}

func TestAnAddressWhoseHolderIsDeletedAsWeStartIsStillAdopted(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	address := leaveFromUpstream(env, app, simctl.FloatingIPSpec{Holder: "w1"})
	// The addresses are read before the deletion, and the instances after it.
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.InstanceList, Hang: true}))
	env.ResetCounts()
	env.StartController()
	fixture.Await(env, "the address list", func() (int, error) { return env.Sim.Calls(simctl.FloatingIPList) },
		func(pages int) bool { return pages >= 2 })
	env.OK(env.Sim.DeleteInstance("w1"))
	env.DeleteNode("w1")
	env.OK(env.Sim.ClearFaults())

	require.Equal(t, address.ID, env.AwaitServed(app, "w2").FloatingIPs[0].ID)
}
