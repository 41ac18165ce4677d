package placement_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

var retain = testbed.Annotation("floating-ip-retain", "true")

func TestARetainedAddressReturnsOnlyToItsNamesake(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	kept := env.ServeOn("w1", app, retain)
	env.RemoveService(app)
	env.AwaitEvent(app, "FloatingIPReleased", "retained")
	require.Empty(t, fixture.Must(env.Sim.FloatingIP(kept.ID))(t).Holder)

	env.OK(env.Controller.Restart())
	require.NotEqual(t, kept.ID, env.ServeOn("w1", "shop/app", tcp(80)).ID)
	require.Equal(t, kept.ID, env.ServeOn("w1", app).ID)
	env.AwaitEvent(app, "FloatingIPAdopted", kept.IP)

	// The new Service did not ask for retention.
	env.RemoveService(app)
	require.Len(t, env.FloatingIPs(), 1)
}

func TestRetainCountsAsItStandsAtDeletion(t *testing.T) {
	t.Parallel()
	env := running(t, noResync, "w1")
	kept := env.ServeOn("w1", app)
	env.ServeOn("w1", other, tcp(80), retain)
	env.Controller.Kill()
	env.EditService(app, testbed.Annotation("floating-ip-retain", "True"))
	env.EditService(other, testbed.NoAnnotation("floating-ip-retain"))
	env.DeleteService(app)
	env.DeleteService(other)
	env.OK(env.Controller.Restart())

	env.AwaitServiceGone(app)
	env.AwaitServiceGone(other)
	require.Len(t, env.FloatingIPs(), 1)
	require.Equal(t, kept.ID, env.ServeOn("w1", app).ID)
}

func TestAnotherClustersRetainedAddressIsLeftAlone(t *testing.T) {
	t.Parallel()
	env := running(t, fixture.Settings("clusterID: east"), "w1")
	env.ServeOn("w1", app, retain)
	env.RemoveService(app)
	theirs := env.FloatingIPs()[0]
	env.Controller.Kill()

	env.StartController(fixture.Settings("clusterID: west"))
	require.NotEqual(t, theirs.ID, env.ServeOn("w1", app, retain).ID)
	require.Contains(t, env.FloatingIPs(), theirs)
}

func TestBothAddressesOfADualStackServiceAreRetained(t *testing.T) {
	t.Parallel()
	env := dualStack(t, noResync)
	addV6Pool(env)
	env.CreateService(app, requireDual, retain)
	awaitPublished(env, "w2", firstV4, firstV6)
	env.RemoveService(app)
	require.Len(t, env.FloatingIPs(), 2)

	env.CreateService(app, requireDual)
	awaitPublished(env, "w2", firstV4, firstV6)
}
