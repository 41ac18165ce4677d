package startup_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// startWithLongLease starts a replica whose lease no test can wait out.
func startWithLongLease(env *fixture.Env, more ...fixture.ControllerOption) *testbed.Controller {
	env.T.Helper()
	lease := fixture.Flags("--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m")
	return env.StartController(append(more, fixture.LeaderElect(), lease)...)
}

// startStandby returns once the new replica has found the lease taken.
func startStandby(env *fixture.Env, more ...fixture.ControllerOption) *testbed.Controller {
	env.T.Helper()
	env.ResetCounts()
	standby := startWithLongLease(env, append(more, fixture.As(env.Upstream))...)
	awaitLookAtLease(env, env.Upstream)
	return standby
}

func TestALeaderThatIsStoppedFinishesItsMoveAndHandsOver(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	leader := startWithLongLease(env)
	address := env.ServeOn("w1", fixture.App)
	token := fixture.Must(env.Sim.AddTokenWithRole(simctl.Collaborator))(t)
	startStandby(env, fixture.Setenv("OXIDE_TOKEN", token))

	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPDetach, AfterEffect: true, Delay: time.Second}))
	env.EditNode("w1", testbed.Cordoned(true))
	env.AwaitFaults(1)
	require.Zero(t, leader.Stop())
	stopped := time.Now()
	require.Equal(t, "w2", env.Serving(fixture.App).Holder)

	env.AwaitLog("Successfully acquired lease")
	t.Logf("the standby led %v after the leader's exit", time.Since(stopped))
	require.Equal(t, fixture.MoveWrites(address, "w1", "w2"), env.OxideWrites())
	require.Zero(t, fixture.Must(env.Sim.Counters())(t).ByToken[token].Writes)
	giveWork(env, 3)
}

func TestBothLeasesOfAMigrationAreHandedOver(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	migrating := fixture.Flags("--enable-leader-migration")
	leader := startWithLongLease(env, migrating, fixture.As(env.Upstream))
	requireWorking(env)
	first := leaseHolder(env, mainLease)

	require.Zero(t, startStandby(env, migrating).Stop())
	require.Equal(t, first, leaseHolder(env, mainLease), "a standby has nothing to give up")

	startStandby(env, migrating)
	require.Zero(t, leader.Stop())
	giveWork(env, 2)
	require.NotEqual(t, first, leaseHolder(env, migrationLease))
}

func TestALeaseThatHasPassedToAnotherIsNotGivenUp(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	leader := startWithLongLease(env)
	requireWorking(env)

	env.OK(leader.Signal(syscall.SIGSTOP))
	leases := env.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	fixture.Must(leases.Patch(t.Context(), mainLease, types.MergePatchType, []byte(`{"spec": {"holderIdentity": "another"}}`), metav1.PatchOptions{}))(t)
	env.OK(leader.Signal(syscall.SIGCONT))
	require.Zero(t, leader.Stop())
	require.Equal(t, "another", leaseHolder(env, mainLease))
}
