package startup_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// addRoutableNode adds a new Node that a pod route can lead to.
func addRoutableNode(env *fixture.Env, name, podCIDR string) {
	env.T.Helper()
	nics := []simctl.NICSpec{{TransitIPs: []string{"10.244.0.0/16"}}}
	fixture.Must(env.Sim.CreateInstance(simctl.InstanceSpec{Name: name, NICs: nics}))(env.T)
	env.CreateNode(name, testbed.PodCIDRs(podCIDR))
}

// withServiceAccountCredentials is a cluster whose chart has the further grants that docs/chart.md asks for.
func withServiceAccountCredentials(t testing.TB) *fixture.Env {
	t.Helper()
	cluster := fixture.NewCluster(t, testbed.ClusterOptions{Audit: true})
	env := fixture.Attach(t, cluster, fixture.Must(cluster.InstallChart(t.Context(), fixture.Release))(t), simctl.Options{})
	fixture.Must(cluster.CreateAccount(t.Context(), "token-maker", []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, Verbs: []string{"get", "create"}},
		{APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, Verbs: []string{"create"}},
	}))(t)
	fixture.Must(cluster.Kubectl(t.Context(), "-n", "kube-system", "create", "rolebinding", "token-maker",
		"--clusterrole=token-maker", "--user="+env.Account.User))(t)
	return env
}

func TestALeaderThatWakesAfterItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	kill := func(successor *testbed.Controller) { successor.Kill() }
	for name, c := range map[string]struct {
		newEnv func(testing.TB) *fixture.Env
		flags  []string
		// The successor ends first, so that whatever is written afterwards is the old leader's.
		end func(*testbed.Controller)
	}{
		"the lease is taken":          {fixture.New, nil, kill},
		"the lease is free again":     {fixture.New, nil, func(successor *testbed.Controller) { successor.Stop() }},
		"service account credentials": {withServiceAccountCredentials, []string{"--use-service-account-credentials"}, kill},
		"leader migration": {func(t testing.TB) *fixture.Env {
			env := fixture.New(t)
			env.Account = env.Upstream
			return env
		}, []string{"--enable-leader-migration"}, kill},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := c.newEnv(t)
			env.OK(env.Sim.AddRouter(simctl.DefaultVPC, "pods", simctl.DefaultSubnet))
			replica := []fixture.ControllerOption{
				fixture.Brisk(), fixture.LeaderElect(), fixture.Flags(c.flags...),
				fixture.Settings("{clusterID: test, loadBalancers: {resyncPeriod: 1s}, firewall: {enabled: true}, routes: {enabled: true}}"),
				fixture.Flags("--cluster-cidr=10.244.0.0/16", "--route-reconciliation-period=500ms",
					"--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=8s"),
			}
			addRoutableNode(env, "w1", "10.244.1.0/24")
			leader := env.StartController(replica...)
			env.ServeOn("w1", fixture.App)
			env.ServeOn("w1", "web/old", testbed.Ports(testbed.TCP(81)))
			addRoutableNode(env, "w2", "10.244.2.0/24")
			addRoutableNode(env, "w3", "10.244.3.0/24")
			env.AwaitInitialised("w2")
			env.AwaitInitialised("w3")
			env.LetResync()

			env.OK(leader.Signal(syscall.SIGSTOP))
			successor := env.StartController(replica...)
			env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
			env.AwaitHolder(fixture.App, "w2")
			env.LetResync()
			c.end(successor)

			// Work for each controller: addresses, rules, a route, Nodes, finalizers, statuses and Events.
			env.EditNode("w2", testbed.Ready(corev1.ConditionFalse))
			env.OK(env.Sim.DeleteInstance("w1"))
			addRoutableNode(env, "w4", "10.244.4.0/24")
			env.CreateService("web/new", testbed.Ports(testbed.TCP(82)))
			env.DeleteService("web/old")
			env.ResetCounts()

			env.OK(leader.Signal(syscall.SIGCONT))
			require.Equal(t, 1, fixture.Must(leader.Wait(t.Context()))(t))
			require.Empty(t, env.OxideWrites())
			// A renewal that began before the freeze meets a conflict.
			require.Empty(t, slices.DeleteFunc(env.KubernetesWrites(), func(r testbed.Request) bool {
				return r.Resource == "leases" && r.Code == 409
			}))
		})
	}
}

func TestALeaderThatWakesWithNoSuccessorGoesOn(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	leader := env.StartController(fixture.LeaderElect(), fixture.Flags(
		"--leader-elect-lease-duration=7s", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=3s"))
	env.ServeOn("w1", fixture.App)

	// Frozen between two renewals, the framework starts its deadline afresh on waking.
	env.ResetCounts()
	fixture.Await(env, "a renewal", func() ([]testbed.Request, error) { return env.Cluster.Writes("leases") },
		func(writes []testbed.Request) bool { return len(writes) > 0 })
	env.HoldServed(fixture.App, "w1", time.Second)
	env.OK(leader.Signal(syscall.SIGSTOP))
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	env.HoldServed(fixture.App, "w1", 7*time.Second)

	env.OK(leader.Signal(syscall.SIGCONT))
	env.AwaitHolder(fixture.App, "w2")
	env.AwaitEvent(fixture.App, "FloatingIPMoved")
}
