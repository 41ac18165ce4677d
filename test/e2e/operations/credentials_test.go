package operations

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func awaitHealthz(env *fixture.Env) {
	env.T.Helper()
	fixture.Await(env, "/healthz", func() (int, error) {
		status, _, err := env.Controller.Get(env.T.Context(), "/healthz", "")
		return status, err
	}, func(status int) bool { return status == http.StatusOK })
}

func TestARotatedTokenIsUsedWithoutARestart(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1", "w2")
	secret := simulatorSecret(env)
	startWatchful(env, secret.mounted)
	serveEach(env, app)
	env.ResetCounts()

	fresh := fixture.Must(env.Sim.AddTokenWithRole(simctl.LimitedCollaborator))(t)
	secret.setToken(fresh + "\n")
	fixture.Await(env, "a call with the new token", env.Sim.Counters,
		func(counters simctl.Counters) bool { return counters.ByToken[fresh].Calls > 0 })
	env.OK(env.Sim.RevokeToken(simctl.DefaultToken))
	env.HoldServed(app, "w1", hold)
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.Events(testbed.EventFilter{Type: corev1.EventTypeWarning}))

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	env.AwaitServed(app, "w2")
	require.NotContains(t, env.Controller.Output(), fresh)
}

func TestWorkHeldUpByARevokedTokenResumesWithItsReplacement(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1", "w2")
	secret := simulatorSecret(env)
	startWatchful(env, secret.mounted)
	address := serveEach(env, app)[app]
	env.AwaitMetric(healthyMetric, is(1))

	env.OK(env.Sim.RevokeToken(simctl.DefaultToken))
	env.AwaitMetric(healthyMetric, is(0))
	env.AwaitMetric(requestsMetric, positive, `outcome="unauthorized"`)
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	env.CreateService("web/new")
	env.AwaitWarning("web/new", "token", "replace it")
	awaitHealthz(env)

	secret.setToken(fixture.Must(env.Sim.AddTokenWithRole(simctl.Collaborator))(t))
	require.Equal(t, address.ID, env.AwaitServed(app, "w2").FloatingIPs[0].ID)
	env.AwaitServed("web/new", "w2")
	env.AwaitMetric(healthyMetric, is(1))
}

func TestALateSecretIsAwaited(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(secret){
		"absent":      func(secret) {},
		"empty":       func(s secret) { s.set(testbed.Credentials{}) },
		"blank token": func(s secret) { s.setToken(" \n") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			env.AddNode("w1")
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "down"}, testbed.Ready(corev1.ConditionUnknown))
			env.CreateService(app)
			secret := absentSecret(env)
			prepare(secret)
			startWatchful(env, secret.mounted)

			env.AwaitLog("Waiting for Oxide credentials")
			env.AwaitEvent("w1", "OxideUnavailable", secret.path("oxide-token"), "absent or empty")
			env.AwaitWarning(app, "waiting for Oxide credentials")
			env.AwaitMetric(healthyMetric, is(0))
			awaitHealthz(env)
			require.Zero(t, fixture.Must(env.Sim.Calls())(t))
			require.False(t, testbed.IsInitialised(env.Node("w1")))

			secret.setToken(simctl.DefaultToken)
			env.AwaitInitialised("w1")
			env.AwaitServed(app, "w1")
			env.AwaitMetric(healthyMetric, is(1))
			require.True(t, testbed.IsInitialised(env.Node("down")))
		})
	}
}

func TestAnEmptiedOrMangledSecretLeavesTheEarlierCredentialsInUse(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1", "w2")
	secret := simulatorSecret(env)
	startWatchful(env, secret.mounted)
	serveEach(env, app)

	secret.set(testbed.Credentials{})
	env.AwaitLog("keeping the earlier ones")
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	env.AwaitServed(app, "w2")

	// The fixture fails a test whose log has the token.
	secret.set(testbed.Credentials{Host: env.Sim.URL, Token: simctl.DefaultProject, Project: simctl.DefaultToken})
	env.AwaitLog("OXIDE_PROJECT: holds what looks like a token")
	env.DeleteService(app)
	env.AwaitServiceGone(app)
	require.Empty(t, env.FloatingIPs())
}

// elsewhere makes a project that is not the cluster's, and returns credentials that can write to it.
var elsewhere = map[string]func(*fixture.Env) (project string, credentials testbed.Credentials){
	"project": func(env *fixture.Env) (string, testbed.Credentials) {
		fixture.Must(env.Sim.AddProject("staging"))(env.T)
		token := fixture.Must(env.Sim.AddToken(simctl.TokenSpec{Projects: map[string]simctl.Role{"staging": simctl.Admin}}))(env.T)
		return "staging", testbed.Credentials{Host: env.Sim.URL, Token: token, Project: "staging"}
	},
	"silo": func(env *fixture.Env) (string, testbed.Credentials) {
		const project = "lab/" + simctl.DefaultProject
		env.OK(env.Sim.AddSilo("lab"))
		fixture.Must(env.Sim.AddProject(project))(env.T)
		fixture.Must(env.Sim.AddPool(simctl.PoolSpec{Name: "lab", Silo: "lab", Ranges: []string{"192.0.2.1-192.0.2.9"}, Default: true}))(env.T)
		token := fixture.Must(env.Sim.AddToken(simctl.TokenSpec{Silo: "lab", SiloRole: simctl.Admin}))(env.T)
		return project, testbed.Credentials{Host: env.Sim.URL, Token: token, Project: simctl.DefaultProject}
	},
}

func TestASecretThatPointsElsewhereLosesNothing(t *testing.T) {
	t.Parallel()
	for name, create := range elsewhere {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const deleted, retyped = "web/deleted", "web/retyped"
			env := withNodes(t, "w1", "w2")
			secret := simulatorSecret(env)
			startWatchful(env, secret.mounted, fixture.Settings(quickResync+"  orphans: release\n"))
			addresses := serveEach(env, app, deleted, retyped)

			project, wrong := create(env)
			for _, name := range []string{"w1", "w2"} {
				fixture.Must(env.Sim.CreateInstance(simctl.InstanceSpec{Name: name, Project: project}))(t)
			}
			namesake := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{
				Name: addresses[deleted].Name, Description: upstreamDescription, Project: project, Holder: "w1",
			}))(t)
			env.ResetCounts()
			secret.set(wrong)
			env.AwaitEvent(app, "ProjectMismatch")
			env.EditNode("w2", testbed.Ready(corev1.ConditionUnknown))
			env.DeleteService(deleted)
			env.EditService(retyped, testbed.ServiceType(corev1.ServiceTypeClusterIP))
			env.CreateService("web/new")
			env.AwaitEvent("w2", "ProjectMismatch")

			nothingIsLost := func() {
				t.Helper()
				env.AwaitWarning(deleted, "none of this cluster's instances")
				env.HoldServed(app, "w1", hold)
				require.Empty(t, env.OxideWrites())
				for _, key := range []string{deleted, retyped} {
					require.NotEmpty(t, env.Service(key).Finalizers, key)
				}
				for _, name := range []string{"w1", "w2"} {
					require.True(t, testbed.IsInitialised(env.Node(name)), name)
				}
			}
			nothingIsLost()

			// After a restart with no Node Ready, nothing remembers the right project.
			env.Controller.Kill()
			env.EditNode("w1", testbed.Ready(corev1.ConditionUnknown))
			env.OK(env.Controller.Restart())
			env.AwaitEvent("w1", "ProjectMismatch")
			nothingIsLost()

			env.EditNode("w1", testbed.Ready(corev1.ConditionTrue))
			secret.setToken(simctl.DefaultToken)
			env.AwaitServiceGone(deleted)
			env.AwaitService(retyped, "to lose its finalizer", func(s *corev1.Service) bool { return len(s.Finalizers) == 0 })
			added := env.AwaitServed("web/new", "w1").FloatingIPs[0]
			require.ElementsMatch(t, []simctl.FloatingIP{addresses[app], added, namesake}, env.FloatingIPs())
		})
	}
}

// A provider ID cannot be changed, so one from the wrong project would be for good.
func TestANewNodeDoesNotTakeANamesakeFromAnotherProject(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1")
	project, wrong := elsewhere["silo"](env)
	fixture.Must(env.Sim.CreateInstance(simctl.InstanceSpec{Name: "w2", Project: project}))(t)
	instance := env.AddNode("w2")
	secret := absentSecret(env)
	secret.set(wrong)
	startWatchful(env, secret.mounted)
	env.AwaitEvent("w2", "ProjectMismatch")
	require.Empty(t, env.Node("w2").Spec.ProviderID)

	secret.setToken(simctl.DefaultToken)
	require.Equal(t, instance.ProviderID(), env.AwaitInitialised("w2").Spec.ProviderID)
}

func TestTheTokenAppearsNowhere(t *testing.T) {
	t.Parallel()
	// Half of the random part, so that a token that was cut short is noticed too.
	fragment := strings.TrimPrefix(simctl.DefaultToken, "oxide-token-")[:20]
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			env := withNodes(t, "w1")
			startWatchful(env, fixture.Flags("-v=10", "--logging-format="+format))
			serveEach(env, app)
			var shown []string

			env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.AllWrites, EchoAuthorization: true}))
			env.CreateService("web/new")
			env.DeleteService(app)
			env.AwaitWarning("web/new", "[redacted]")
			env.AwaitWarning(app, "[redacted]")
			for name, fault := range map[string]simctl.Fault{
				"error":      {EchoAuthorization: true, Status: http.StatusUnauthorized},
				"proxy-page": {EchoAuthorization: true, HTML: true},
				"login-page": {EchoAuthorization: true, HTML: true, Status: http.StatusOK},
			} {
				id := fixture.Must(env.Sim.AddFault(fault))(t)
				env.AddNode(name)
				env.AwaitWarning(name)
				for _, subcommand := range []string{"check", "plan", "addresses"} {
					result := env.Run(subcommand, fixture.Flags("-o", strings.Replace(format, "text", "table", 1)))
					require.Equal(t, 1, result.ExitCode, "%s: %+v", subcommand, result)
					shown = append(shown, result.Stdout, result.Stderr)
				}
				env.OK(env.Sim.RemoveFault(id))
			}

			env.AwaitLog("Called Oxide")
			_, configz, err := env.Controller.Get(t.Context(), "/configz", env.Cluster.AdminToken)
			env.OK(err)
			objects := fixture.Must(env.Cluster.Kubectl(t.Context(), "get", "events,services,nodes", "-A", "-o", "json"))(t)
			shown = append(shown, configz, objects.Stdout, string(fixture.Must(env.Controller.Metrics(t.Context()))(t)))
			env.Controller.Stop()
			lines := strings.Split(strings.Join(append(shown, env.Controller.Output()), "\n"), "\n")
			require.Empty(t, slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, fragment) }))
		})
	}
}
