package commands

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

type statusReport struct {
	OK       bool
	Leader   struct{ Identity, Detail string }
	Services []struct {
		Service, State, Reason, Message string
		Addresses                       []struct{ Address, Holder string }
	}
}

var noCredentials = fixture.Oxide(testbed.Credentials{})

func status(t *testing.T, env *fixture.Env, exitCode int, with ...fixture.ControllerOption) statusReport {
	t.Helper()
	result := env.Run("status", append(with, noCredentials, fixture.Flags("-o", "json"))...)
	require.Equal(t, exitCode, result.ExitCode, "%+v", result)
	report := decode[statusReport](t, result)
	require.Equal(t, exitCode == 0, report.OK)
	return report
}

func TestStatusFollowsTheLeaderAndTheServices(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	require.Contains(t, status(t, env, 1).Leader.Detail, "there is no Lease kube-system/cloud-controller-manager")
	require.Empty(t, status(t, env, 0, fixture.Flags("--leader-elect=false")).Services)

	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1"})
	env.StartController(fixture.LeaderElect())
	address := env.ServeOn("w1", fixture.App)
	healthy := status(t, env, 0, fixture.As(env.Upstream))
	require.NotEmpty(t, healthy.Leader.Identity)
	require.Equal(t, "served", healthy.Services[0].State)
	require.Equal(t, []struct{ Address, Holder string }{{address.IP, "w1"}}, healthy.Services[0].Addresses)

	env.OK(env.Sim.Inject(simctl.Fault{Status: 503}))
	env.CreateService("web/late", testbed.Ports(testbed.TCP(80)))
	// Its reason depends on whether a list or the allocation fails first.
	env.AwaitService("web/late", "its condition", func(service *corev1.Service) bool {
		return meta.IsStatusConditionFalse(service.Status.Conditions, testbed.AnnotationPrefix+"Served")
	})
	result := env.Run("status", noCredentials)
	require.Equal(t, 1, result.ExitCode)
	require.Regexp(t, `(?m)^web/late +down +- +- +(AllocationFailed|OxideUnavailable): .*503.*\nweb/app +served +`+address.IP+` +w1`, result.Stdout)

	env.Controller.Stop()
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	abandoned := status(t, env, 1)
	require.Contains(t, abandoned.Leader.Detail, "nobody")
	require.Equal(t, []string{fixture.App, "HolderNotReady"}, []string{abandoned.Services[0].Service, abandoned.Services[0].Reason})
}

func TestStatusShowsEachOfSeveralAddressesWhileOxideIsUnreachable(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := twoNodes(t)
			env.CreateService(fixture.App, testbed.Annotation("address-mode", mode), testbed.Annotation("address-count", "2"))
			awaitRow := func(exitCode int, pattern string) {
				t.Helper()
				run := func() (testbed.Result, error) { return env.Run("status", fixture.Flags("--leader-elect=false")), nil }
				fixture.Await(env, pattern, run, func(result testbed.Result) bool {
					return result.ExitCode == exitCode && regexp.MustCompile(`web/app +`+pattern).MatchString(result.Stdout)
				})
			}
			awaitRow(0, `served +[\d.]+,[\d.]+ +(w1,w2|w2,w1) +-\n`)

			env.OK(env.Sim.Inject(simctl.Fault{DropConnection: true}))
			env.EditNode("w2", testbed.Ready(corev1.ConditionFalse))
			awaitRow(0, `degraded +\S*\(withheld\).* is on w2, which is not Ready`)
			env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
			awaitRow(1, `down .*holder w\d`)
		})
	}
}

func TestStatusNeedsACluster(t *testing.T) {
	t.Parallel()
	require.Contains(t, newRack(t).run(1, "status").Stderr, "status needs a cluster")
}
