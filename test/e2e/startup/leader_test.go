package startup_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const mainLease, migrationLease = "cloud-controller-manager", "cloud-provider-extraction-migration"

func TestOnlyTheLeaderWritesAndTheStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testbed.Controller){
		"crash":    func(leader *testbed.Controller) { leader.Kill() },
		"shutdown": func(leader *testbed.Controller) { leader.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			replica := []fixture.ControllerOption{fixture.Brisk(), fixture.LeaderElect(), fixture.Flags(
				"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s", "--leader-elect-retry-period=500ms")}
			leader := env.StartController(replica...)
			requireWorking(env)
			address := env.FloatingIPs()[0]
			first := leaseHolder(env, mainLease)

			// Its own token and account tell the standby's writes from the leader's.
			token := fixture.Must(env.Sim.AddTokenWithRole(simctl.Collaborator))(t)
			env.StartController(append(replica, fixture.Setenv("OXIDE_TOKEN", token), fixture.As(env.Upstream))...)
			byStandby := func(request testbed.Request) bool { return request.User == env.Upstream.User }
			awaitLookAtLease(env, env.Upstream)
			giveWork(env, 2)
			env.LetResync()
			require.Zero(t, fixture.Must(env.Sim.Counters())(t).ByToken[token].Writes)
			require.Empty(t, slices.DeleteFunc(env.KubernetesWrites(), func(r testbed.Request) bool { return !byStandby(r) }))

			env.ResetCounts()
			end(leader)
			giveWork(env, 3)
			require.NotEqual(t, first, leaseHolder(env, mainLease))
			require.Equal(t, address.ID, env.AwaitServed(fixture.App, "w1").FloatingIPs[0].ID)
			require.Equal(t, []string{"floating_ip_create kubernetes-web-app-3", "floating_ip_attach kubernetes-web-app-3 w1"}, env.OxideWrites())
		})
	}
}

func TestLeaderMigrationStartsTheProviderOnce(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	// The chart's role covers only the main lease.
	env.StartController(fixture.LeaderElect(), fixture.As(env.Upstream), fixture.Flags("--enable-leader-migration"))
	requireWorking(env)

	probes := slices.DeleteFunc(fixture.Must(env.Cluster.Requests())(t), func(r testbed.Request) bool {
		return r.User != env.Upstream.User || r.Resource != "namespaces"
	})
	require.Len(t, probes, 1, "each start asks for the cluster's ID")
}

func giveWork(env *fixture.Env, number int32) {
	env.T.Helper()
	node, service := fmt.Sprintf("w%d", number), fmt.Sprintf("web/app-%d", number)
	env.AddNode(node)
	env.CreateService(service, testbed.Ports(testbed.TCP(8000+number)))
	env.AwaitInitialised(node)
	env.AwaitServed(service)
}

func leaseHolder(env *fixture.Env, name string) string {
	env.T.Helper()
	leases := env.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	return *fixture.Must(leases.Get(env.T.Context(), name, metav1.GetOptions{}))(env.T).Spec.HolderIdentity
}

// awaitLookAtLease waits until the account has read a lease since ResetCounts. A leader only writes its own.
func awaitLookAtLease(env *fixture.Env, account testbed.Account) {
	env.T.Helper()
	fixture.Await(env, "the standby to ask for the lease", env.Cluster.Requests, func(requests []testbed.Request) bool {
		return slices.ContainsFunc(requests, func(r testbed.Request) bool {
			return r.User == account.User && r.Resource == "leases" && r.Verb == "get"
		})
	})
}
