package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const usersIP = "203.0.113.77"

var byName = testbed.Annotation("floating-ip-name", "shop")

// addUsersAddress makes the floating IP "shop", attached to the holder unless that is empty.
func addUsersAddress(env *fixture.Env, holder string) simctl.FloatingIP {
	env.T.Helper()
	spec := simctl.FloatingIPSpec{Name: "shop", Description: "Made by Terraform", IP: usersIP, Holder: holder}
	return fixture.Must(env.Sim.AddFloatingIP(spec))(env.T)
}

func TestABorrowedAddressIsAttachedAndGivenBackUnchanged(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1", "w2")
	original := addUsersAddress(env, "")
	for way, request := range map[string]testbed.ServiceOption{
		"address":             testbed.Annotation("floating-ip", usersIP),
		"spec.loadBalancerIP": testbed.LoadBalancerIP(usersIP),
		"name":                byName,
		"ID":                  testbed.Annotation("floating-ip-name", original.ID),
	} {
		env.ResetCounts()
		require.Equal(t, original.ID, env.ServeOn("w1", app, request).ID, way)
		env.RemoveService(app)
		require.Equal(t, []simctl.FloatingIP{original}, env.FloatingIPs(), way)
		require.Equal(t, []string{"floating_ip_attach shop w1", "floating_ip_detach shop w1"}, env.OxideWrites(), way)
	}
}

func TestAnAddressAttachedOutsideTheClusterIsRefused(t *testing.T) {
	t.Parallel()
	env := running(t, quickResync, "w1")
	fixture.Must(env.Sim.AddInstance("bastion"))(t)
	addUsersAddress(env, "bastion")
	env.CreateService(other, testbed.LoadBalancerIP(usersIP))
	requirePending(env, other, "FloatingIPUnavailable", "outside the cluster")
	env.RemoveService(other)
	env.CreateService(app, byName)
	requirePending(env, app, "FloatingIPUnavailable", "outside the cluster")
	require.Empty(t, env.OxideWrites())

	env.OK(env.Sim.DetachFloatingIP("shop"))
	env.AwaitHolder(app, "w1")

	// Its owner takes it back.
	env.ResetCounts()
	env.OK(env.Sim.ForceAttachFloatingIP("shop", "bastion"))
	requirePending(env, app, "FloatingIPUnavailable", "outside the cluster")
	env.RemoveService(app)
	require.Empty(t, env.OxideWrites())
}

func TestAnAddressThatServesAnotherServiceIsRefused(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1", "w2")
	addUsersAddress(env, "")
	env.ServeOn("w1", app, byName)
	allocated := env.ServeOn("w2", other)
	env.ResetCounts()

	env.CreateService("web/heir", tcp(80), testbed.Annotation("floating-ip", usersIP))
	requirePending(env, "web/heir", "FloatingIPUnavailable", "serves Service "+app)
	env.CreateService("web/rival", tcp(81), testbed.Annotation("floating-ip-name", allocated.Name))
	requirePending(env, "web/rival", "FloatingIPUnavailable", "serves Service "+other)
	env.RemoveService("web/rival")
	require.Empty(t, env.OxideWrites())

	env.RemoveService(app)
	require.Equal(t, usersIP, env.AwaitServed("web/heir").FloatingIPs[0].IP)
}

func TestANamedAddressIsAwaitedAndStaysOnTheNodeThatHasIt(t *testing.T) {
	t.Parallel()
	env := running(t, quickResync, "w1", "w2")
	env.CreateService(app, byName)
	requirePending(env, app, "FloatingIPUnavailable", "no floating IP shop")
	addUsersAddress(env, "w2")
	env.AwaitHolder(app, "w2")
	require.Empty(t, env.OxideWrites())
}

func TestARequestedAddressThatDoesNotExistIsOursToDelete(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	require.Equal(t, usersIP, env.ServeOn("w1", app, testbed.LoadBalancerIP(usersIP)).IP)
	env.RemoveService(app)
	require.Empty(t, env.FloatingIPs())
}

func TestABorrowedAddressLeavesADeletedNode(t *testing.T) {
	t.Parallel()
	for _, isDown := range []bool{false, true} {
		t.Run(fmt.Sprintf("controller down=%t", isDown), func(t *testing.T) {
			t.Parallel()
			env := running(t, noResync, "w1", "w2")
			addUsersAddress(env, "")
			env.ServeOn("w1", app, byName)
			if isDown {
				env.Controller.Kill()
			}
			// The instance runs on, now outside the cluster.
			env.DeleteNode("w1")
			if isDown {
				env.OK(env.Controller.Restart())
			}
			require.Equal(t, usersIP, env.AwaitHolder(app, "w2").FloatingIPs[0].IP)
			env.AwaitEvent(app, "FloatingIPMoved", "NodeRemoved")
		})
	}
}

func TestSwitchingToABorrowedAddressAndBack(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	original := addUsersAddress(env, "")
	ours := env.ServeOn("w1", app)
	env.ResetCounts()

	env.EditService(app, byName)
	awaitPublished(env, "w1", usersIP)
	awaitAddressCount(env, 1)
	require.Equal(t,
		[]string{"floating_ip_attach shop w1", "floating_ip_detach " + ours.Name + " w1", "floating_ip_delete " + ours.Name},
		env.OxideWrites())

	env.EditService(app, testbed.NoAnnotation("floating-ip-name"))
	awaitPublished(env, "w1", firstV4)
	awaitAddresses(env, "shop to be given back", func(all []simctl.FloatingIP) bool { return slices.Contains(all, original) })
}

func TestABorrowedAddressIsGivenBackThoughTheRequestWasRemoved(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	original := addUsersAddress(env, "")
	env.ServeOn("w1", app, byName)
	env.Controller.Kill()
	env.EditService(app, testbed.NoAnnotation("floating-ip-name"), testbed.ServiceType(corev1.ServiceTypeClusterIP))
	env.OK(env.Controller.Restart())

	service := env.AwaitService(app, "to lose its finalizer", func(service *corev1.Service) bool { return len(service.Finalizers) == 0 })
	require.Empty(t, service.Status, "the conditions go too")
	require.Equal(t, []simctl.FloatingIP{original}, env.FloatingIPs())
}

func TestAnAddressOnAControlPlaneNodeIsNotLent(t *testing.T) {
	t.Parallel()
	env := running(t, quickResync, "w1", "w2")
	env.EditNode("w1", testbed.Label("node-role.kubernetes.io/control-plane", ""))
	addUsersAddress(env, "w1")
	env.CreateService(app, byName)
	requirePending(env, app, "FloatingIPUnavailable", "control-plane")
	require.Empty(t, env.OxideWrites())
}

func TestOurOwnAddressIsNotDeletedOnceItIsNamed(t *testing.T) {
	t.Parallel()
	env := running(t, quickResync, "w1")
	address := env.ServeOn("w1", app)
	env.EditService(app, testbed.Annotation("floating-ip-name", address.Name))
	env.RemoveService(app)
	require.Equal(t, address.ID, awaitAddressCount(env, 1)[0].ID)
}
